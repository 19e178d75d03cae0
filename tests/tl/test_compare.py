import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, NATIVE, QUICK, as_cohort, with_holes
from scipy import stats
from sklearn import metrics
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression

import methbridge as mb

USUAL = ["clusters", "moderated_t"]
BRIEF = {"top_k": 10, "panel_sizes": [], "repeats": 1, "baselines": False}


def compare(adata, methods="moderated_t", **options):
    return mb.tl.compare(adata, methods=methods, **{**CONTRAST, **BRIEF, **options})


def mean_difference(X, y):
    return (X[y == 1].mean() - X[y == 0].mean()).abs()


@pytest.mark.parametrize(
    "names",
    [
        USUAL,
        pytest.param([name for name in [*NATIVE, "r.limma"] if name not in USUAL], marks=pytest.mark.slow),
    ],
)
def test_with_shuffled_labels_every_method_is_at_chance(r, names):
    """Few samples and many sites, where selecting before splitting would score far above 0.55."""
    methods = {name: QUICK.get(name, {}) for name in names} | {"own": mean_difference}
    areas = []
    for seed in range(10):
        adata = with_holes(mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=80, seed=seed)[:, :300], 0.01)
        adata.obs["condition"] = np.random.default_rng(seed).permutation(adata.obs["condition"])
        mb.pp.impute(adata, "mean")
        areas.append(
            compare(adata, methods, folds=3, prefilter=100, seed=seed).summary[["auroc", "rf_auroc"]]
        )
    means = pd.concat(areas).groupby("method").mean()
    assert means.stack().between(0.45, 0.55).all(), means


@pytest.mark.parametrize("design", ["cv", "split"])
def test_a_fit_sees_whole_subjects_and_nothing_of_the_others(cohort, design):
    cohort.X[:, 0] = np.arange(cohort.n_obs) / 64
    holed, seen = with_holes(cohort, 0.02), []
    holed.X[:, 0] = cohort.X[:, 0]

    def spy(X, y):
        seen.append(X.set_axis((X[cohort.var_names[0]] * 64).astype(int)))
        return X.std()

    compare(mb.pp.impute(holed, copy=True), spy, design=design, repeats=2)
    subjects = cohort.obs["subject"].to_numpy()
    assert len(seen) == 1 + (10 if design == "cv" else 2)
    for part in seen[:-1]:
        assert not set(subjects[part.index]) & set(np.delete(subjects, part.index))
        assert 0.7 < len(part) / cohort.n_obs < 0.9
        np.testing.assert_allclose(part, mb.pp.EMImputer().fit_transform(holed.X[part.index]), atol=1e-6)


def test_the_summary_its_tests_and_the_truth(cohort):
    noise = lambda X, y: np.random.default_rng(len(X)).random(X.shape[1])  # noqa: E731
    result = compare(
        cohort,
        ["moderated_t", ("noise", noise), SelectKBest(k=7), LogisticRegression()],
        repeats=2,
        panel_sizes=[1, 5],
    )
    summary, markers = result.summary, result.markers["moderated_t"]
    assert list(summary.index) == ["moderated_t", "noise", "SelectKBest", "LogisticRegression"]
    assert (summary["auroc"].drop("noise") > 0.9).all()
    assert (
        (summary["auroc_low"] < summary["auroc"] - 0.02) & (summary["auroc"] <= summary["auroc_high"])
    ).all()
    assert summary.loc["SelectKBest", "selected"] == 7
    assert summary.loc["moderated_t", "stability"] > 0.5
    assert result.overlap.loc["noise", "noise"] == 10
    pd.testing.assert_frame_equal(markers, mb.tl.select(cohort, method="moderated_t", **CONTRAST))
    expected = metrics.average_precision_score(cohort.var["truth"][markers.index], markers["score"])
    assert summary.loc["moderated_t", "truth_auprc"] == pytest.approx(expected)

    areas = result.scores.query("k == 10 and classifier == 'svm'").groupby("method")["auroc"]
    test = result.tests.set_index(["classifier", "metric", "method", "against"]).loc[
        "svm", "auroc", "moderated_t", "noise"
    ]
    plain = stats.ttest_rel(areas.get_group("moderated_t"), areas.get_group("noise"), alternative="greater")
    assert test["p_plain"] == pytest.approx(plain.pvalue)
    assert test["p_corrected"] == pytest.approx(stats.t.sf(plain.statistic / (1 + 10 / 4) ** 0.5, 9))


def test_the_order_of_samples_and_the_number_of_workers_have_no_say(cohort):

    expected = compare(cohort).summary.filter(regex="^(auroc|mcc|stability)")
    with joblib.parallel_config(n_jobs=1):
        pd.testing.assert_frame_equal(compare(cohort[::-1]).summary[expected.columns], expected)


def test_failures_are_shown_and_the_others_finish(cohort, monkeypatch, tmp_path):
    def fails_in_a_fold(X, y):
        return X.std() if len(X) == cohort.n_obs else 1 / 0

    mb.r.shutdown()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("R_HOME", raising=False)
    summary = compare(cohort, ["r.limma", fails_in_a_fold, "ttest"]).summary
    assert summary["status"].str.partition(":")[0].tolist() == ["not installed", "failed", "ok"]
    assert summary["auroc"].isna().tolist() == [True, True, False]
    assert (
        "cannot adjust for 'age'"
        in compare(cohort, mean_difference, covariates="age").summary["status"].item()
    )


class Interrupted(mb.select.ModeratedT):
    fits, limit = [], np.inf

    def _score(self, problem):
        if len(self.fits) >= self.limit:
            raise KeyboardInterrupt
        self.fits.append(problem)
        return super()._score(problem)


def test_an_interrupted_run_resumes_and_other_data_start_afresh(cohort, tmp_path, monkeypatch):

    methods = ["clusters", "cdreg", Interrupted()]
    monkeypatch.setattr(Interrupted, "limit", 3)
    with pytest.raises(KeyboardInterrupt), joblib.parallel_config(n_jobs=1):
        compare(cohort, methods, checkpoint=tmp_path)
    monkeypatch.setattr(Interrupted, "limit", np.inf)
    resumed = compare(cohort, methods, checkpoint=tmp_path)
    assert len(Interrupted.fits) == 6
    fresh = compare(cohort, methods)
    pd.testing.assert_frame_equal(resumed.scores, fresh.scores)
    for part, name in (("markers", "clusters"), ("regions", "clusters"), ("embeddings", "cdreg")):
        assert getattr(resumed, part)[name].to_csv() == getattr(fresh, part)[name].to_csv()
    cohort.X[0, 0] /= 2
    assert compare(cohort, [Interrupted()], checkpoint=tmp_path).summary["status"].tolist() == ["ok"]
    assert len(Interrupted.fits) == 18


def test_an_independent_cohort_is_matched_by_locus_and_cleared_of_known_subjects():
    adata = mb.datasets.confounded_cohort(n_pairs=30, n_unpaired=40, effect=1.5, seed=2)[:, :500]
    first = pd.factorize(adata.obs["subject"])[0] % 2 == 0
    train, test = adata[first].copy(), adata[~first | (np.arange(adata.n_obs) == 0), 450:0:-1].copy()
    test.var_names = test.var_names + "_TC21"
    with pytest.warns(mb.MethbridgeWarning, match=f"training saw their subjects: '{adata.obs_names[0]}'"):
        result = compare(train, test=test, repeats=None)
    assert len(result.markers["moderated_t"]) == 450
    assert result.scores["draw"].nunique() == 10
    assert result.summary["auroc"].item() > 0.9
    test.obs["condition"] = test.obs["condition"].map({"case": "control", "control": "case"})
    assert compare(train, test=test).summary["auroc"].item() < 0.1
    with pytest.raises(mb.InputError, match="Every sample or subject"):
        compare(train, test=train)


def test_what_has_seen_the_labels_is_never_called_held_out(cohort):
    mb.pp.filter_by_test(cohort, **CONTRAST)
    with pytest.raises(mb.InputError, match="filter_by_test has used the labels"):
        compare(cohort)
    with pytest.warns(mb.MethbridgeWarning, match="no held-out figure"):
        result = mb.tl.discover(cohort, **CONTRAST)
    assert "auroc" not in result.summary
    assert len(result.markers["clusters"]) == cohort.n_vars


def test_a_perfect_split_of_few_samples_keeps_a_wide_interval(real_cohort):
    summary = compare(real_cohort("prostate_epic_chr7"), case="tumor", control="normal").summary
    assert summary["auroc"].item() == 1
    assert summary["auroc_low"].item() < 0.65


def test_functions_are_told_apart_and_keep_their_order(cohort, tmp_path):
    methods = {"up": lambda X, y: X[y == 1].mean(), "tiny": lambda X, y: pd.Series(-(0.5 ** np.arange(400)))}
    markers = compare(cohort, methods, checkpoint=tmp_path).markers
    assert list(markers["tiny"].index[:3]) == list(cohort.var_names[:-4:-1])
    assert markers["up"].index[0] == cohort[cohort.obs["condition"] == "case"].to_df().mean().idxmax()


def test_an_interval_rests_on_the_subjects_that_were_tested(cohort):
    whole, part = (compare(cohort, design=design).summary["auroc_low"].item() for design in ("cv", "split"))
    assert part < whole - 0.1


def test_discover_judges_only_the_sites_that_are_selected():
    """Two clear markers, and a hundred that are too weak to be selected but would classify together."""
    rng, is_case = np.random.default_rng(0), np.arange(120) % 2
    effects = np.concatenate([np.full(2, 0.9), np.full(100, 0.22), np.zeros(400)])
    betas = 0.5 + 0.05 * (rng.normal(size=(120, len(effects))) + is_case[:, None] * effects)
    adata = as_cohort(pd.DataFrame(betas.T).rename(index="cg{}".format, columns="s{}".format))
    adata.obs["condition"] = np.where(is_case, "case", "control")
    result = mb.tl.discover(adata, method="ttest", **CONTRAST)
    assert "the sites that each fold selected (" in result.run["judged"]
    by_size = result.curves["auroc"].droplevel(["method", "classifier"])
    assert by_size[15] == by_size[50] == result.summary["auroc"].item()
    assert compare(adata, "ttest").run["judged"] == "the top 10 sites"


def test_a_fold_that_selects_nothing_is_chance_and_a_cohort_that_does_has_no_figure(cohort, monkeypatch):
    score = mb.select.TTest._score

    def selects_from(fewest):
        def patched(self, study):
            columns = score(self, study)
            return columns | {"selected": columns["selected"] & (len(study.rows) >= fewest)}

        monkeypatch.setattr(mb.select.TTest, "_score", patched)
        return mb.tl.discover(cohort, method="ttest", **CONTRAST)

    result = selects_from(cohort.n_obs)
    assert result.summary["auroc"].item() == pytest.approx(0.5)
    assert "5 folds without any counted as chance" in result.run["judged"]
    result = selects_from(cohort.n_obs + 1)
    assert result.curves.empty
    assert "auroc" not in result.summary


def test_discover_holds_nothing_out_of_a_few_subjects(cohort):
    with mb._runtime.errors.quiet() as notes:
        result = mb.tl.discover(cohort[:8], method="ttest", **CONTRAST)
    assert result.curves.empty
    assert "fewer than 5 subjects" in result.run["not_judged"]
    assert not any("held-out" in note for note in notes)
    assert "not_judged" not in mb.tl.discover(cohort[:20], **CONTRAST).run


def test_a_tie_is_told_and_goes_to_the_more_stable_list(cohort, tmp_path):
    def shaky(X, y):
        return mean_difference(X, y) * np.random.default_rng(int(X.sum().sum())).uniform(0.3, 1, X.shape[1])

    result = compare(cohort, [shaky, mean_difference])
    result.summary["auroc"] = 1.0
    with pytest.warns(mb.MethbridgeWarning, match="mean_difference ties with shaky"):
        assert result.best == "mean_difference"
    assert "mean_difference and shaky tie" in mb.report.write_comparison(cohort, result, tmp_path).read_text()


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_baselines_are_judged_on_unseen_samples(is_shuffled, monkeypatch):
    """Only the best tenth of the sites is read, as on a whole array."""
    monkeypatch.setattr("methbridge.tl._model.screening._MOST_SITES", 300)
    monkeypatch.setattr("methbridge.tl._model.screening._FEWEST_SITES", 300)
    adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=120, effect=1)
    if is_shuffled:
        adata.obs["condition"] = np.random.default_rng(0).permutation(adata.obs["condition"])
    areas = compare(adata, baselines=True).baselines["auroc"]
    assert list(areas.index) == ["ridge", "elastic net", "default model of train"]
    assert (areas.between(0.3, 0.65) if is_shuffled else areas > 0.9).all()
    assert compare(adata[:80], test=adata[80:], baselines=True).baselines["auroc"].notna().all()
