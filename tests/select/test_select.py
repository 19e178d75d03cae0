"""What holds for every method."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import NATIVE, QUICK, is_case, select, with_holes
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import methbridge as mb

COLUMNS = ["rank", "score", "delta_beta", "p_value", "q_value", "selected", "chrom", "pos", "gene"]


@pytest.fixture(params=[*NATIVE, "r.limma", "r.lasso", "r.enet"])
def method(request):
    if request.param.startswith("r."):
        request.getfixturevalue("r")
    return request.param


def test_marker_table_has_every_site_in_rank_order(cohort, method):
    cohort = with_holes(cohort)
    before = cohort.copy()
    markers = select(cohort, method)

    assert list(markers.columns[:9]) == COLUMNS
    assert sorted(markers.index) == sorted(cohort.var_names)
    assert markers["rank"].tolist() == list(range(1, 401))
    assert markers["score"].is_monotonic_decreasing
    assert markers["score"].between(0, 1).all()
    assert markers[["p_value", "q_value"]].stack().between(0, 1).sum() == 800
    assert (cohort.var["kind"][markers.index[:5]] != "null").all()
    means = cohort.to_df().groupby(is_case(cohort)).mean()
    np.testing.assert_allclose(markers["delta_beta"], means.diff().iloc[1][markers.index], atol=1e-6)
    assert markers["pos"].tolist() == cohort.var["pos"][markers.index].tolist()
    np.testing.assert_array_equal(cohort.X, before.X)
    pd.testing.assert_frame_equal(cohort.var, before.var)


def test_names_of_groups_have_no_say(cohort, method):
    renamed = cohort.copy()
    renamed.obs["condition"] = np.where(is_case(cohort), "stage II", "a control")
    markers = select(renamed, method, case="stage II", control="a control")
    pd.testing.assert_frame_equal(
        *(each.drop(columns="contrast") for each in (markers, select(cohort, method)))
    )


@pytest.mark.parametrize("method", NATIVE)
def test_order_of_samples_and_sites_has_no_say(cohort, method):
    rng = np.random.default_rng(0)
    markers = select(cohort[rng.permutation(40), rng.permutation(400)], method)
    pd.testing.assert_frame_equal(markers, select(cohort, method), atol=1e-4)


def test_untestable_sites_rank_last_and_leave_the_others_alone(cohort, method):
    cohort.X[:3, 9] = 0, 1, 0
    expected = select(cohort[:, 3:], method)
    cohort.X[:, 0], cohort.X[:, 1] = 0.3, np.nan
    cohort.X[is_case(cohort), 2] = np.nan
    markers = select(cohort, method)

    assert list(markers.index[-3:]) == list(cohort.var_names[:3])
    assert not markers["selected"][-3:].any()
    assert markers["p_value"][-3:].isna().all()
    pd.testing.assert_frame_equal(markers[:-3], expected, atol=1e-3, check_categorical=False)


@pytest.mark.parametrize("method", ["cdreg", "sgl", "moderated_t", "r.limma", "r.lasso"], indirect=True)
def test_a_covariate_removes_the_sites_that_it_explains(method):
    adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=200, effect=0.8, exposure_effect=4, seed=2)
    shares = [
        (
            adata.var["kind"][select(adata, method, covariates=covariates).index[:200]] == "subject_specific"
        ).sum()
        for covariates in ([], ["exposed"])
    ]
    assert shares[1] < shares[0] / 2


def test_a_method_that_cannot_adjust_refuses_covariates(cohort):
    with pytest.raises(mb.InputError, match="cannot adjust for covariates.*age"):
        select(cohort, "ttest", covariates=["age"])


@pytest.mark.parametrize("method", NATIVE)
def test_a_bare_anndata_is_enough(cohort, method):
    bare = AnnData(cohort.X.astype(np.float64), obs=cohort.obs[["condition"]])
    markers = select(bare, method)
    assert cohort.var["kind"].iloc[int(markers.index[0])] != "null"
    assert markers[["chrom", "pos", "gene"]].isna().all().all()


def test_a_ranking_without_any_significant_site_says_so(cohort):
    with pytest.warns(mb.MethbridgeWarning, match="may be noise"):
        select(cohort[:, cohort.var["kind"] == "null"], "cdreg")


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda betas: betas * 100, "values='percent'"),
        (lambda betas: np.log2(betas / (1 - betas)), "values='m'"),
        (lambda betas: betas - betas.mean(axis=0), "centred"),
        (lambda betas: betas * np.nan, "missing"),
        (lambda betas: betas + np.inf, "infinite"),
    ],
)
def test_values_that_are_not_betas_are_refused(cohort, transform, message):
    cohort.X = transform(cohort.X)
    with pytest.raises(mb.InputError, match=message):
        select(cohort, "cdreg")


def test_unknown_methods_and_options_are_refused(cohort):
    with pytest.raises(mb.InputError, match="choose from.*cdreg"):
        select(cohort, "limma")
    with pytest.raises(mb.InputError, match="no option 'lambda1'"):
        select(cohort, "cdreg", lambda1=1)


@pytest.mark.parametrize("method", NATIVE)
def test_selectors_work_inside_cross_validation(cohort, method):
    selector = clone(mb.select.make_selector(method, top_k=10, **QUICK.get(method, {})))
    step = type(selector).__name__.lower()
    scores = cross_val_score(
        make_pipeline(selector, LogisticRegression()),
        cohort.to_df(),
        is_case(cohort),
        groups=cohort.obs["subject"],
        cv=GroupKFold(3),
        scoring="roc_auc",
        params={f"{step}__sites": cohort.var, f"{step}__design": cohort.obs[["subject"]]},
    )
    assert scores.mean() > 0.8


def test_estimators_join_sites_and_design_by_id(cohort):
    X, y, design = cohort.to_df(), is_case(cohort), cohort.obs[["subject", "age"]]
    expected = mb.select.CDReg().fit(X, y, sites=cohort.var, design=design)
    shuffled = mb.select.CDReg().fit(
        X, y, sites=cohort.var[::-1], design=design.sample(frac=1, random_state=0)
    )
    np.testing.assert_allclose(shuffled.coef_, expected.coef_)
    assert list(expected.get_feature_names_out()) == list(X.columns[expected.table_["selected"]])
