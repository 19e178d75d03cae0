"""The selectors as scikit-learn estimators, which must agree with `mb.tl.select`."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, NATIVE, is_case, run, select
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import methbridge as mb
from methbridge.cli._methods import markdown_table

TINY = {
    "stability_lasso": {"n_rounds": 1, "share": 1.0},
    "rf_elimination": {"n_trees": 5, "n_trees_later": 5},
    "consensus": {"n_rounds": 1, "share": 1.0, "n_trees": 5, "n_trees_later": 5},
    "subset_svm": {"n_draws": 2, "max_iter": 1, "n_folds": 2, "fine": (1,), "broad": (2,)},
}


@pytest.mark.parametrize("method", NATIVE)
def test_scikit_learns_checks(method):
    selector = mb.select.make_selector(method, top_k=1, scale="beta", **TINY.get(method, {}))
    results = check_estimator(selector, on_fail=None, on_skip=None)
    assert len(results) > 30
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize("method", ["clusters", "moderated_t", "cdreg"])
def test_fit_takes_a_cohorts_depths_positions_and_subjects(cohort, method):
    rng = np.random.default_rng(0)
    cohort.layers["coverage"] = depth = 1 + rng.negative_binomial(1, 0.1, cohort.shape)
    cohort.X = (rng.binomial(depth, cohort.X) / depth).astype(np.float32)
    cohort.obs["normalization_failed"] = np.arange(cohort.n_obs) == 30
    labels = pd.Series(is_case(cohort), cohort.obs_names)
    table = mb.select.make_selector(method).fit(cohort, labels.sample(frac=1, random_state=0)).table_
    expected = select(cohort, method)
    pd.testing.assert_frame_equal(table.loc[expected.index], expected[table.columns], check_names=False)


def test_both_entrances_select_the_same_sites_of_real_read_counts(shared):
    folder = shared / "data/cohorts/rrbs_counts_lts_sts"
    adata = mb.read(
        folder / "betas.tsv.gz", samples=folder / "samples.csv", coverage=folder / "coverage.tsv.gz"
    )
    markers = select(adata, "cdreg", case="STS", control="LTS")
    fitted = mb.select.CDReg().fit(adata, adata.obs["condition"])
    assert set(fitted.get_feature_names_out()) == set(markers.index[markers["selected"]])
    assert markers["selected"].any()
    assert list(adata.var_names[fitted.order_[:25]]) == list(markers.index[:25])


def test_a_cohort_is_transformed_by_id(cohort):
    pipeline = make_pipeline(mb.select.ModeratedT(top_k=5), LogisticRegression()).fit(cohort, is_case(cohort))
    kept = pipeline[0].get_feature_names_out()
    np.testing.assert_array_equal(pipeline[0].transform(cohort[:, ::-1]), cohort[:, kept].X)
    assert pipeline.score(cohort, is_case(cohort)) > 0.9
    with pytest.raises(mb.InputError, match=f"lacks the selected sites '{kept[0]}'"):
        pipeline[0].transform(cohort[:, cohort.var_names != kept[0]])


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {"fdr": 5}) for method in ("clusters", "moderated_t", "ttest", "r.limma", "r.dmrcate")),
        ("moderated_t", {"top_k": 3}),
        ("moderated_t", {"scale": "logit"}),
        ("cdreg", {"max_iter": 0.5}),
        ("r.lasso", {"alpha": 2}),
    ],
    ids=str,
)
def test_an_option_that_cannot_be_meant_is_refused(cohort, method, options):
    with pytest.raises(mb.InputError, match=next(iter(options))):
        select(cohort, method, **options)


def test_an_estimator_checks_its_options_when_it_is_fitted(cohort):
    with pytest.raises(mb.InputError, match="fdr"):
        mb.select.TTest(fdr=5).fit(cohort.X, is_case(cohort))


@pytest.mark.parametrize(
    "turned", [lambda p: p, stats.rankdata, stats.false_discovery_control, lambda p: (p * len(p)).clip(0, 1)]
)
def test_a_function_that_is_lowest_at_the_best_sites_is_refused(cohort, turned):
    def p_values(X, y):
        return stats.ttest_ind(X[y == 1], X[y == 0]).pvalue

    backwards = mb.select.Foreign(estimator=lambda X, y: turned(p_values(X, y)))
    with pytest.raises(mb.InputError, match=r"return -log10\(p\)"):
        backwards.fit(cohort, is_case(cohort))
    forwards = mb.select.Foreign(estimator=lambda X, y: -np.log10(p_values(X, y))).fit(
        cohort, is_case(cohort)
    )
    assert cohort.var["kind"].iloc[forwards.order_[0]] != "null"


def test_a_prefilter_keeps_what_the_method_has_found(cohort):
    result = mb.tl.compare(
        cohort, methods=["cdreg", "clusters"], prefilter=60, folds=2, repeats=1, **CONTRAST
    )
    assert result.embeddings["cdreg"].shape == (cohort.n_obs, 6)
    assert result.markers["cdreg"].attrs["methbridge"]["fit"]["screened"] == 60
    assert "screened" not in result.markers["clusters"].attrs["methbridge"]["fit"]


NEW_SELECTOR = """
from methbridge.select import Selector, SelectorMethod

class Difference(Selector):
    record = SelectorMethod(description="the difference in means", citation="A source.")

    def _score(self, study):
        return {"score": abs(study.delta_beta), "selected": abs(study.delta_beta) > 0.2}
"""


def test_an_effect_without_its_own_test_does_not_take_the_interval_of_another(cohort):
    class Doubled(mb.select.Selector):
        def _score(self, study):
            return {
                "score": abs(study.delta_beta),
                "selected": study.delta_beta > 0.2,
                "effect": 2 * study.delta_beta,
            }

    table = mb.tl.compare(
        cohort,
        case="case",
        control="control",
        methods={"own": Doubled()},
        folds=2,
        repeats=1,
        baselines=False,
    ).markers["own"]
    np.testing.assert_allclose(table["effect"], (table["ci_low"] + table["ci_high"]) / 2, atol=1e-5)
    np.testing.assert_allclose(table["method_effect"], 2 * table["delta_beta"], atol=0.05)


def test_a_new_selector_takes_one_file_and_one_line(cohort, tmp_path, monkeypatch):
    (tmp_path / "_difference.py").write_text(NEW_SELECTOR)
    monkeypatch.setattr(mb.select, "__path__", [*mb.select.__path__, str(tmp_path)])
    monkeypatch.setitem(mb.select.METHODS.places, "difference", "._difference:Difference")
    data, out = mb.write(cohort, tmp_path / "cohort.h5ad"), tmp_path / "out"
    result = run(
        "discover", data, "--case=case", "--control=control", "--method=difference", "--folds=2", "-o", out
    )
    del sys.modules["methbridge.select._difference"]
    assert result.output.startswith("difference selected")
    assert "difference (the difference in means; A source)" in (out / "report.html").read_text()
    assert "| `difference` | the difference in means |" in markdown_table(mb.select.METHODS)
