import joblib
import numpy as np
import pytest
from helpers import with_holes
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import check_estimator

import methbridge as mb
from methbridge.pp import _em


def error(filled, holed, truth):
    return np.sqrt(np.nanmean(np.square(filled - truth)[np.isnan(holed)]))


@pytest.mark.parametrize(
    "name", ["tcga_coad_450k", "tcga_coad_chr21", "arthritis_gse42861", "hansen2011_pancancer"]
)
def test_em_is_no_worse_than_impute_knn_on_real_values(needs, real_cohort, name):
    needs("impute")
    adata = real_cohort(name)
    holed = with_holes(adata)
    em, knn = (
        error(mb.pp.impute(holed, method, copy=True).X, holed.X, adata.X) for method in ("em", "r.knn")
    )
    assert em <= knn


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 40), st.floats(0, 0.9))
def test_only_missing_values_change_and_stay_within_their_sites_range(
    monkeypatch, seed, n_samples, n_sites, share
):
    monkeypatch.setattr(_em, "LARGEST_GROUP", 5)
    rng = np.random.default_rng(seed)
    betas = np.where(rng.random((n_samples, n_sites)) < share, np.nan, rng.random((n_samples, n_sites)))
    imputer = mb.pp.EMImputer().fit(betas)
    for filled in (imputer.completed_, imputer.transform(betas)):
        np.testing.assert_array_equal(filled[~np.isnan(betas)], betas[~np.isnan(betas)])
        np.testing.assert_array_equal(np.isnan(filled).any(axis=0), np.isnan(betas).all(axis=0))
        assert not ((filled < np.fmin.reduce(betas)) | (filled > np.fmax.reduce(betas))).any()


@given(st.integers(0, 10**6))
def test_the_expectation_is_that_of_the_conditional_normal(seed):
    rng = np.random.default_rng(seed)
    covariance = np.cov(rng.normal(size=(6, 20)))
    missing = rng.random((10, 6)) < 0.4
    deviations = np.where(missing, 0, rng.normal(size=missing.shape))
    _em._expect(deviations, missing, np.linalg.inv(covariance))
    for row, holes in zip(deviations, missing, strict=True):
        weights = np.linalg.solve(covariance[np.ix_(~holes, ~holes)], row[~holes])
        np.testing.assert_allclose(row[holes], covariance[np.ix_(holes, ~holes)] @ weights, atol=1e-9)


def test_new_samples_are_filled_alone_and_better_than_by_the_mean(real_cohort):
    adata = real_cohort("tcga_coad_450k")
    holed = with_holes(adata).X
    imputer, new = mb.pp.EMImputer().fit(holed[30:]), holed[:30]
    filled = imputer.transform(new)
    np.testing.assert_array_equal(imputer.transform(new[4:5]), filled[4:5])
    assert error(filled, new, adata.X[:30]) < 0.95 * error(imputer.completion_.means, new, adata.X[:30])


def test_the_order_of_sites_and_samples_has_no_say(cohort):
    holed = with_holes(cohort).X.astype(np.float64)
    np.testing.assert_allclose(
        mb.pp.EMImputer().fit_transform(holed[::-1, ::-1])[::-1, ::-1],
        mb.pp.EMImputer().fit_transform(holed),
        atol=1e-6,
    )


def test_it_is_a_scikit_learn_transformer():
    results = check_estimator(mb.pp.EMImputer(), on_fail=None, on_skip=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


def test_a_backend_of_processes_changes_nothing(cohort, monkeypatch):
    monkeypatch.setattr(_em, "_BLOCK_SITES", 100)
    expected = mb.pp.impute(holed := with_holes(cohort), copy=True).X
    with joblib.parallel_config("loky", n_jobs=2):
        np.testing.assert_array_equal(mb.pp.impute(holed, copy=True).X, expected)
