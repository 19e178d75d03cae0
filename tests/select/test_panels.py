import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, assert_close, fit_info, frame, is_case, rscript, select
from scipy import stats
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

import methbridge as mb
from methbridge.select._stability.lasso import one_standard_error_fit
from methbridge.select._subset_svm import SubsetScorer, draw_subset
from methbridge.study.design import Design


@pytest.fixture(scope="module")
def unrelated():
    return mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=200, effect=0.5, seed=3)[:, :300].copy()


@pytest.mark.parametrize(("measure", "n_free"), [("auc", 0), ("deviance", 1)])
def test_one_round_of_the_lasso_is_cv_glmnet(r, unrelated, measure, n_free):
    x, y, folds = stats.zscore(unrelated.X.astype(np.float64)), is_case(unrelated), np.arange(200) // 2 % 10
    expected = rscript(
        f"""cv <- glmnet::cv.glmnet(as.matrix(x), obs$y, family = "binomial", type.measure = "{measure}",
                                    foldid = obs$fold + 1, standardize = FALSE, thresh = 1e-10,
                                    penalty.factor = as.numeric(seq_len(ncol(x)) > {n_free}))
        result <- as.matrix(coef(cv, s = "lambda.1se"))""",
        x=pd.DataFrame(x),
        obs=pd.DataFrame({"y": y.astype(int), "fold": folds}),
    ).iloc[:, 0]
    rows = np.ascontiguousarray(np.vstack([np.ones(200), x.T]), np.float32)
    ours = one_standard_error_fit(rows, y.astype(np.float32), 1 + n_free, folds, measure == "auc", 100)
    assert np.count_nonzero(expected) > 3
    np.testing.assert_allclose(ours, expected, atol=0.02)
    assert ((ours != 0) != (expected != 0)).sum() <= 2


def test_forests_agree_with_varselrf_as_its_seeds_do_with_each_other(reference):
    table, expected = reference("varselrf/input"), reference("varselrf/output_features")
    adata = as_cohort(table.drop(columns="y").T, table[["y"]])
    markers = mb.tl.select(
        adata, method="rf_elimination", condition="y", case=1, control=0, drop=0.2, n_trees_later=1000
    )
    importance, votes = (
        expected.filter(like="importance").mean(axis=1),
        expected.filter(like="selected").sum(axis=1),
    )
    assert markers["importance"].corr(importance) > 0.98
    assert markers["importance"].max() == pytest.approx(importance.max(), rel=0.15)
    assert (votes[markers.index[markers["selected"]]] > 0).mean() > 0.75


def test_the_consensus_is_the_intersection(unrelated):
    lasso, forest, both = (
        select(unrelated, name) for name in ("stability_lasso", "rf_elimination", "consensus")
    )
    chosen = both.index[both["selected"]]
    assert set(chosen) == set(lasso.query("selected").index) & set(forest.query("selected").index) != set()
    assert_close(
        both["coefficient_se"],
        mb.tl.coefficients(unrelated, sites=chosen, **CONTRAST)["se"].drop("intercept"),
    )
    with pytest.warns(mb.MethbridgeWarning, match="none is in both"):
        assert not select(unrelated[:, unrelated.var["kind"] == "null"], "consensus", threshold=1)[
            "selected"
        ].any()


def test_coefficients_are_those_of_glm(r, unrelated):
    adata = unrelated[:, :5].copy()
    adata.X[:, 4] = adata.X[:, 0]
    expected = rscript(
        """fit <- glm(obs$condition == "case" ~ t(betas) + obs$exposed, binomial,
                      control = list(epsilon = 1e-14))
        result <- summary(fit)$coefficients[2:5, ]""",
        betas=frame(adata[:, :4]),
        obs=adata.obs,
    )
    table = mb.tl.coefficients(adata, sites=adata.var_names, covariates="exposed", **CONTRAST)
    np.testing.assert_allclose(table.iloc[1:5, :4], expected, rtol=1e-5)
    assert table.iloc[5, :4].isna().all()
    assert set(table["contrast"]) == {"case vs control"}


def test_perfect_separation_gives_firths_estimate():
    """For one site of 0 and 1, that is the odds ratio with a half added to each cell."""
    table = pd.DataFrame([[0.0] * 6 + [1.0] * 4], ["cg1"], list("abcdefghij"))
    adata = as_cohort(table, pd.DataFrame({"condition": ["control"] * 6 + ["case"] * 4}, table.columns))
    with pytest.warns(mb.MethbridgeWarning, match="parts the groups perfectly"):
        result = mb.tl.coefficients(adata, sites=["cg1"], **CONTRAST)
    assert result.loc["cg1", "coefficient"] == pytest.approx(np.log(6.5 * 4.5 / 0.25))


@pytest.mark.parametrize(
    ("kernel", "theirs"), [("linear", "linear"), ("gaussian", "rbf"), ("polynomial", "poly")]
)
def test_subsets_get_the_predictions_of_svc(unrelated, kernel, theirs):
    design = Design.build(is_case(unrelated), unrelated.obs[["exposed"]])
    judge = SubsetScorer(unrelated.X.astype(float), design, folds := np.arange(200) % 5, kernel)
    x = judge.inputs[[*range(0, 300, 3), 300]].T
    expected = cross_val_predict(
        SVC(kernel=theirs, gamma="auto"), x, design.is_case, cv=PredefinedSplit(folds)
    )
    np.testing.assert_array_equal(judge.predictions(np.arange(0, 300, 3)), expected)


def test_draws_favour_the_significant_deciles():
    rng = np.random.default_rng(0)
    deciles = np.bincount(np.concatenate([draw_subset(1000, 100, rng) for _ in range(300)]) // 100)
    np.testing.assert_allclose(deciles / deciles[0], np.linspace(1, 0.1, 10), atol=0.04)


def test_the_filter_and_the_stopping_rules(unrelated):
    options = {"max_p": 0.05, "n_draws": 4, "fine": [1, 2, 4], "broad": [30]}
    markers = select(unrelated, "subset_svm", **options)
    plain = stats.linregress(unrelated[:, markers.index[0]].X.ravel().astype(float), is_case(unrelated))
    assert markers["filter_p"].iloc[0] == pytest.approx(plain.pvalue)
    assert (markers["filter_p"][markers["selected"]] < 0.05).all()
    assert (fit_info(markers)["stopped_by"], fit_info(markers)["size"]) == (
        "max_iter",
        markers["selected"].sum(),
    )
    for rule, stop in (({"desired": 0.6}, "desired hit rate"), ({"rule": "confidence"}, "no ")):
        assert fit_info(select(unrelated, "subset_svm", **options, **rule, max_iter=50))[
            "stopped_by"
        ].startswith(stop)
    with pytest.warns(mb.MethbridgeWarning, match="No site passes"):
        assert not select(unrelated, "subset_svm", max_p=1e-99)["selected"].any()
    assert mb.pl.hit_rates(markers).get_xlabel() == "Sites in the subset"


def test_several_cohorts_share_only_the_sites_that_hold_in_each(unrelated):
    adata = unrelated.copy()
    adata.obs["cohort"] = np.repeat(["a", "b"], 100)
    shift = (
        0.2
        * is_case(adata)[:, None]
        * np.where((adata.obs["cohort"] == "a").to_numpy()[:, None], [1, 1, 1], [1, 0, -1])
    )
    adata.X[:, :3] = 0.5 + shift + np.random.default_rng(0).normal(0, 0.03, (200, 3))
    p_values = select(adata, "subset_svm", covariates="cohort", cohorts="cohort")["filter_p"]
    assert (p_values[adata.var_names[:3]] < 0.005).tolist() == [True, False, False]
