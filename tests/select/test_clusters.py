from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, fit_info, is_case, select, with_holes
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score

import methbridge as mb
from methbridge.select._clusters import windows
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.sketch import PERMUTATIONS, UNIT, WIDTH, Sketcher
from methbridge.select._clusters.windows import t_to_z
from methbridge.stats.whitening import WhitenedModel
from methbridge.study.design import Design

confounded = mb.datasets.confounded_cohort
SEEDS = st.integers(0, 2**32 - 1)


def clusters(adata, **options):
    return select(adata, "clusters", **options).loc[adata.var_names]


def auprc(adata, method="clusters", truth=None):
    truth = adata.var["truth"] if truth is None else truth
    return average_precision_score(truth, -select(adata, method)["rank"][adata.var_names])


def false_share(adata, markers):
    return 1 - adata.var["kind"][markers["selected"]].isin(["marker", "isolated"]).mean()


def assert_one_verdict(table):
    selected = table["selected"]
    assert selected.equals(table["rank"] <= selected.sum())
    assert selected.equals(table["verdict"].isin(["run", "lone", "isolated"]))
    assert selected.equals((table["q_value"] <= 0.05) & (table["verdict"] != "untested"))
    assert (table["p_value"][selected] <= 0.05).all()


def random_model(rng, n_samples, correlation):
    subjects = np.arange(n_samples) // 2 if correlation else np.arange(n_samples)
    table = pd.DataFrame({"subject": subjects, "dose": rng.normal(size=n_samples)})
    return WhitenedModel(Design.build(np.arange(n_samples) % 2, table), correlation)


@given(SEEDS, st.sampled_from([10, 40, 200]), st.sampled_from([0, 0.6, 1]))
def test_a_sketch_keeps_correlations_and_its_permutations_have_unit_variance(seed, n_samples, correlation):
    rng = np.random.default_rng(seed)
    model = random_model(rng, n_samples, correlation)
    sketcher = Sketcher.of(model, model.design.tested[:, 0], np.arange(n_samples), rng)
    # Unit noise of the model's own covariance.
    projection = sketcher.sums - sketcher.loadings @ sketcher.directions
    noise = projection @ model.whiten(np.eye(n_samples), -1)
    np.testing.assert_allclose(np.square(sketcher.contrasts @ noise).sum(axis=1), np.ones(PERMUTATIONS), 1e-3)
    np.testing.assert_allclose(projection @ model.design.model_matrix, 0, atol=1e-4)

    values = rng.normal(size=(n_samples, 1)) + rng.normal(size=(n_samples, 2))
    first, second = sketcher.sketch(values, np.zeros(2), None, is_complete=True) / UNIT
    exact = model.residuals(model.whiten(values))
    exact /= np.linalg.norm(exact, axis=0)
    assert first @ second == pytest.approx(
        exact[:, 0] @ exact[:, 1], abs=0.003 if n_samples <= WIDTH else 0.4
    )


@given(SEEDS)
def test_a_window_has_the_t_test_of_its_sum(seed):
    rng = np.random.default_rng(seed)
    is_case = np.arange(20) % 2 == 0
    values = rng.normal(size=(3, 20)) + 3 * is_case
    means = np.array([values[:, group].mean(axis=1) for group in (~is_case, is_case)])
    residuals = (values - means[is_case * 1].T).astype(np.float32)
    effects = ((means[1] - means[0]) * np.sqrt(5)).astype(np.float32)[:, None]
    sites = windows._Sites(effects, residuals, np.ones(3, "f"), np.array([3, 2, 1]))
    none = np.zeros(len(windows.LENGTHS))
    found, _ = windows._test_windows(
        sites,
        np.zeros((1, 20), "f"),
        windows._Noise(18.0, none, none, np.ones(2)),
        PRIORS,
    )
    assert sorted(found[:, 1:3].tolist()) == [[0, 2], [0, 3], [1, 3]]
    for _, start, stop, z in found:
        total = values[int(start) : int(stop)].sum(axis=0)
        assert z == pytest.approx(
            t_to_z(stats.ttest_ind(total[is_case], total[~is_case]).statistic, 18), 1e-4
        )


@pytest.mark.parametrize("n_pairs", [0, 4, 30])
def test_without_factors_its_test_is_the_moderated_t_given_holes_covariates_and_depth(n_pairs):
    adata = confounded(n_pairs=n_pairs, n_unpaired=60 - 2 * n_pairs, effect=1, exposure_effect=0)
    adata, rng = with_holes(adata[:, :600], 0.1), np.random.default_rng(0)
    adata.obs["age"] = rng.normal(size=60) + is_case(adata)
    depth = adata.layers["coverage"] = rng.choice([2, 60], adata.shape)
    adata.X = (rng.binomial(depth, np.nan_to_num(adata.X)) / depth + 0 * adata.X).astype(np.float32)

    markers = clusters(adata, covariates="age", hidden_factors=False)
    floor = select(adata, "moderated_t", covariates="age").loc[markers.index]
    columns = ["effect", "se", "ci_low", "p_value", "delta_beta"]
    pd.testing.assert_frame_equal(markers[columns], floor[columns])
    assert markers["selected"][floor["selected"]].all()
    assert markers["selected"].sum() > floor["selected"].sum() > 0


@pytest.mark.parametrize("name", ["tcga_coad_chr21", "tcga_coad_450k", "tcga_luad_450k"])
def test_tumours_keep_their_markers(real_cohort, name):
    adata, contrast = real_cohort(name), {"case": "tumor", "control": "normal"}
    markers = clusters(adata, **contrast)
    assert_one_verdict(markers)
    floor = select(adata, "moderated_t", **contrast).loc[markers.index]
    assert markers["selected"][floor["selected"] & (floor["p_value"] < 0.05 / len(floor))].all()
    assert markers["selected"].sum() >= 0.95 * floor["selected"].sum()
    assert not fit_info(markers)["cautions"]


def test_an_unrecorded_batch_in_blood_selects_nothing(real_cohort):
    blood, selecting, unadjusted = real_cohort("arthritis_gse42861"), 0, 0
    for seed in range(10):
        rng, adata = np.random.default_rng(seed), mb.datasets.plant_runs(blood, n_runs=0, seed=seed)
        batch = rng.random(adata.n_obs) < np.where(is_case(adata), 0.7, 0.3)
        values = logit(adata.X.clip(0.001, 0.999))
        shifts = rng.normal(size=adata.n_vars) * (rng.random(adata.n_vars) < 0.3) * values.std(axis=0)
        adata.X = expit(values + np.outer(batch, shifts))
        markers = clusters(adata)
        selecting += markers["selected"].any()
        unadjusted += (markers["verdict"] == "confounded").sum()
    assert selecting <= 1
    assert unadjusted > 300


def test_regions_that_only_some_cases_carry_are_found(real_cohort):
    adata = real_cohort("dmseg_chr10")
    options = {"case": "case", "control": "control", "folds": 2, "repeats": 1, "plant": 6}
    planted = mb.tl.compare(adata, methods=["clusters", "moderated_t"], **options).planted
    planted = planted.set_index(["method", "carriers"])
    assert planted.loc["clusters", "found"].min() >= 0.75
    assert planted.loc["clusters", "false_share"].max() <= 0.1
    assert planted.loc[("clusters", 0.4), "found"] > planted.loc[("moderated_t", 0.4), "found"]
    with pytest.raises(mb.InputError, match="no room to plant"):
        mb.tl.compare(adata[:, ::20], **options)


def test_sites_at_one_position_make_no_false_runs():
    rng = np.random.default_rng(0)
    sites = pd.DataFrame({"chrom": "chr1", "pos": np.full(20_000, 5)})
    table = mb.select.Clusters().fit(rng.beta(5, 5, (20, 20_000)), np.arange(20) % 2, sites=sites).table_
    assert not table["selected"].any()


def test_key_added_keeps_a_result_that_survives_saving(cohort, tmp_path):
    markers, regions = (
        select(cohort, "clusters", key_added="m"),
        mb.tl.regions(cohort, key_added="r", **CONTRAST),
    )
    for name in ("cohort.h5ad", "cohort.zarr"):
        kept = mb.read(mb.write(cohort, tmp_path / name)).uns
        pd.testing.assert_frame_equal(kept["m"], markers, check_categorical=False)
        pd.testing.assert_frame_equal(kept["r"], regions, check_categorical=False)
    with pytest.raises(mb.InputError, match="key_added"):
        select(cohort, "clusters", key_added="methbridge")


@given(st.floats(-30, 30), st.integers(3, 500))
def test_z_has_the_tail_area_of_t(t, df):
    exact = np.sign(t) * stats.norm.isf(stats.t.sf(abs(t), df))
    assert t_to_z(np.array(t), df) == pytest.approx(exact, rel=0.03, abs=1e-6)


def test_pairs_expose_confounded_runs():
    adata = confounded(seed=1)
    markers, kind = clusters(adata), adata.var["kind"]
    assert average_precision_score(adata.var["truth"], markers["score"]) > 0.9
    assert (markers["verdict"][kind == "subject_specific"] == "confounded").mean() > 0.95
    assert (markers["selected"] & (kind == "subject_specific")).sum() <= 2


@pytest.mark.parametrize(
    ("n_pairs", "n_unpaired", "effect", "run_length", "floor"),
    [
        (0, 8, 2, None, 0.85),
        (4, 0, 1.5, None, 0.86),
        (3, 20, 1, None, 0.81),
        (0, 60, 0.8, 3, 0.53),
        (30, 0, 0.5, (3, 30), 0.89),
    ],
    ids=["4+4", "4 pairs", "few pairs", "no pairs", "only pairs"],
)
def test_every_design_beats_the_site_wise_test(n_pairs, n_unpaired, effect, run_length, floor):
    adata = confounded(
        n_pairs=n_pairs, n_unpaired=n_unpaired, effect=effect, exposure_effect=0, run_length=run_length
    )
    assert auprc(adata) > max(floor, auprc(adata, "moderated_t") + 0.05)


@pytest.mark.parametrize(("setting", "floor"), [(1, 0.5), (2, 0.55)])
def test_the_papers_simulation_is_ranked_twice_as_well_as_published(setting, floor):
    assert np.mean([auprc(mb.datasets.cdreg_simulation(setting, seed=seed)) for seed in range(4)]) > floor


def test_false_discoveries_stay_below_the_stated_rate():
    cohorts = [confounded(n_pairs=60, n_unpaired=60, effect=0.4, seed=seed) for seed in range(6)]
    assert np.mean([false_share(adata, clusters(adata)) for adata in cohorts]) <= 0.05


def test_shuffled_labels_select_nothing_in_real_data(real_cohort):
    adata = real_cohort("tcga_luad_450k")
    shuffles = [mb.datasets.plant_runs(adata, n_runs=0, seed=seed) for seed in range(20)]
    assert sum(clusters(each)["selected"].any() for each in shuffles) <= 2


def test_runs_planted_in_real_data_are_found(real_cohort):
    adata = real_cohort("dmseg_chr10")
    studies = [mb.datasets.plant_runs(adata, n_runs=8, run_length=5, effect=0.5, seed=k) for k in range(10)]
    truth = studies[0].var["truth"].to_numpy()
    assert truth.sum() == 40
    np.testing.assert_array_equal(studies[0].X[:, ~truth], adata.X[:, ~truth])
    own, floor = (
        np.mean([auprc(each, method) for each in studies]) for method in ("clusters", "moderated_t")
    )
    assert own > max(0.6, floor + 0.1)
    with pytest.raises(mb.InputError, match="no room"):
        mb.datasets.plant_runs(adata, n_runs=500)


def test_the_direction_of_the_contrast_has_no_say(cohort):
    forward, reverse = clusters(cohort), clusters(cohort, case="control", control="case")
    columns = ["score", "p_value", "p_run"]
    pd.testing.assert_frame_equal(forward[columns], reverse[columns], atol=1e-3)
    np.testing.assert_allclose(forward["t"], -reverse["t"], atol=1e-3)


def test_the_order_of_columns_has_no_say_even_where_positions_tie(cohort):
    cohort.var["pos"] //= 300
    shuffled = cohort[:, np.random.default_rng(0).permutation(400)]
    pd.testing.assert_frame_equal(clusters(shuffled).loc[cohort.var_names], clusters(cohort), atol=1e-4)


def test_a_covariate_removes_the_runs_that_it_explains():
    adata = confounded(n_pairs=0, n_unpaired=120, effect=1)
    specific = adata.var["kind"] == "subject_specific"
    assert clusters(adata)["selected"][specific].mean() > 0.5
    assert clusters(adata, covariates="exposed")["selected"][specific].mean() < 0.05


def test_without_positions_it_is_a_site_wise_test():
    adata = confounded(n_pairs=0, n_unpaired=60, effect=1, exposure_effect=0)
    adata.var = adata.var.drop(columns=["chrom", "pos", "gene"])
    truth = adata.var["kind"].isin(["marker", "isolated"])
    with pytest.warns(mb.MethbridgeWarning, match="No site has a position"):
        markers = clusters(adata)
    assert set(markers["verdict"]) == {"lone", "noise"}
    assert markers["selected"].equals(select(adata, "moderated_t")["selected"][markers.index])
    assert auprc(adata, truth=truth) > auprc(adata, "moderated_t", truth) - 0.02


def test_a_strong_isolated_site_is_selected_and_makes_no_region(cohort):
    adata = cohort[:, cohort.var["kind"] == "null"].copy()
    adata.X[:, 50] = adata.X[:, 50] / 5 + 0.7 * is_case(adata)
    site = clusters(adata).iloc[50]
    assert (site["rank"], site["verdict"], site["selected"]) == (1, "isolated", True)
    assert mb.tl.regions(adata, **CONTRAST).empty


def test_of_two_sites_with_one_t_the_larger_difference_in_beta_ranks_first():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    logits = rng.normal(size=(40, 300)) * 0.4
    # Twenty copies of one site's M-values, of which every second lies near zero and is a little stronger.
    logits[:, :20] = logits[:, :1] + labels[:, None] * np.tile([1.6, 1.5], 10) + np.tile([-4.5, -0.7], 10)
    table = mb.select.Clusters(hidden_factors=False).fit(expit(logits), labels, join_replicates=False).table_
    assert table["t"][0:20:2].min() > table["t"][1:20:2].max()
    assert table["rank"][1:20:2].max() < table["rank"][0:20:2].min()


def test_where_every_site_differs_the_strongest_come_first(cohort):
    shifts = np.random.default_rng(0).uniform(0.3, 0.7, 400)
    cohort.X = (cohort.X * 0.25 + 0.02 + is_case(cohort)[:, None] * shifts).astype(np.float32)
    markers = clusters(cohort)
    assert markers["selected"].all()
    assert stats.spearmanr(markers["rank"], markers["p_value"]).statistic > 0.8


@given(SEEDS, st.sampled_from([1, 2, 5, 70]), st.sampled_from([8, 13, 40]), st.sampled_from([0, 0.2]))
def test_small_cohorts_give_probabilities(seed, n_sites, n_samples, missing):
    rng = np.random.default_rng(seed)
    betas = np.where(rng.random((n_samples, n_sites)) < missing, np.nan, rng.beta(1, 1, (n_samples, n_sites)))
    betas[:6] = rng.random((6, n_sites))
    sites = pd.DataFrame({"chrom": "chr1", "pos": rng.integers(1, 100 * n_sites, n_sites)})
    subjects = pd.DataFrame({"subject": np.maximum(np.arange(n_samples), rng.integers(2))})
    table = mb.select.Clusters().fit(betas, np.arange(n_samples) % 2, sites=sites, design=subjects).table_
    assert table[["score", "q_value", "p_run"]].stack().dropna().between(0, 1).all()
    assert_one_verdict(table)


def test_regions_are_the_stretches_of_selected_sites(cohort):
    regions, markers = mb.tl.regions(cohort, **CONTRAST), clusters(cohort)
    members = markers.groupby("region", observed=True)["pos"].agg(["min", "max", "size"]).loc[regions.index]
    assert len(regions) == 3
    assert members.to_numpy().tolist() == regions[["start", "end", "n_sites"]].to_numpy().tolist()
    assert set(markers["verdict"][markers["region"].notna()]) <= {"run", "supporting"}
    np.testing.assert_allclose(
        markers.groupby("region", observed=True)["effect"].mean()[regions.index], regions["effect"]
    )
    assert (regions["ci_low"] * regions["ci_high"] > 0).all()
    assert (regions["q_value"] <= 0.05).all()

    null = cohort[:, cohort.var["kind"] == "null"]
    assert list(mb.tl.regions(null, method="clusters", **CONTRAST).index) == []
    with pytest.raises(mb.InputError, match="finds no regions"):
        mb.tl.regions(cohort, method="ttest", **CONTRAST)


def test_threads_give_the_same_answer(cohort):
    expected = clusters(cohort)
    with ThreadPoolExecutor(4) as pool:
        for markers in pool.map(clusters, [cohort] * 4):
            pd.testing.assert_frame_equal(markers, expected, atol=1e-6)


@pytest.mark.parametrize("option", [{"fdr": 5}, {"max_gap": -1}, {"isolated_weight": "high"}])
def test_impossible_options_are_refused(cohort, option):
    with pytest.raises(mb.InputError, match=f"{next(iter(option))}.* must be a float in the range"):
        clusters(cohort, **option)
