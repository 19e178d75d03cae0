import numpy as np
import pandas as pd
import pytest
from helpers import rscript
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.stats.empirical_bayes import robust_variance_prior, variance_prior
from methbridge.stats.lowess import weighted_lowess

LIMMA = """fit <- limma::eBayes(limma::lmFit(t(values), cbind(1, 0:7 %% 2)), trend = {}, robust = {})
result <- data.frame(t = fit$t[, 2], p_value = fit$p.value[, 2])"""
# By trend and robust, the p-values that `LIMMA` gives in limma 3.62.2 for every 100th site of `simulated`.
STORED = {
    (False, False): [0.69102936, 0.89859365, 0.085047004, 0.024113224, 0.10735206, 0.061989683],
    (False, True): [0.73629696, 0.89783092, 0.13988584, 0.022718974, 0.13072151, 0.061622706],
    (True, False): [0.67846845, 0.90272326, 0.072190202, 0.03263024, 0.091848304, 0.052471692],
    (True, True): [0.74083332, 0.90196999, 0.15107738, 0.030410359, 0.14207288, 0.050450698],
}


def simulated():
    """Samples by sites, with a trend in the variances, some outlying ones, and missing values."""
    rng = np.random.RandomState(0)  # Its stream is the same in every release of NumPy.
    means = rng.uniform(0.3, 0.7, 600)
    spreads = 0.02 * means * np.sqrt(6 / rng.chisquare(6, 600)) * np.where(np.arange(600) % 200 < 3, 9, 1)
    values = means + spreads * rng.normal(size=(8, 600))
    values[:4][rng.random_sample((4, 600)) < 0.1] = np.nan
    return pd.DataFrame(values.astype(np.float32).astype(float)).add_prefix("site")


def moderated_t(trend, robust):
    test = mb.select.ModeratedT(scale="beta", trend=trend, robust=robust)
    return test.fit(simulated(), np.arange(8) % 2, join_replicates=False).table_


@pytest.mark.parametrize(("trend", "robust"), STORED)
def test_with_missing_values_the_p_values_are_those_stored_from_limma(trend, robust):
    np.testing.assert_allclose(moderated_t(trend, robust)["p_value"][::100], STORED[trend, robust], rtol=1e-6)


@pytest.mark.parametrize(("trend", "robust"), STORED)
def test_with_missing_values_every_site_is_as_in_the_installed_limma(has_likelihood_prior, trend, robust):
    if not has_likelihood_prior:
        pytest.skip("this limma has no fitFDistUnequalDF1")
    expected = rscript(LIMMA.format(str(trend).upper(), str(robust).upper()), values=simulated())
    np.testing.assert_allclose(moderated_t(trend, robust)[list(expected)], expected, rtol=1e-6)


@pytest.mark.parametrize("prior", [variance_prior, robust_variance_prior])
def test_both_estimators_recover_the_prior(prior):
    rng = np.random.default_rng(0)
    for df in (np.full(20_000, 6.0), rng.integers(1, 12, 20_000).astype(float)):
        prior_df, scale = prior(0.3 * df * rng.f(df, 5), df)
        assert (np.median(prior_df), scale) == pytest.approx((5, 0.3), rel=0.07)


@given(
    st.lists(st.tuples(st.sampled_from([0, 1e-30, 0.1, 1, 1e9]), st.integers(1, 300)), min_size=1),
    st.booleans(),
)
def test_any_variances_give_a_usable_prior(sites, trend):
    squares, df = np.array(sites, float).T
    for prior in (variance_prior, robust_variance_prior):
        prior_df, scale = prior(squares, df, np.arange(len(df)) // 2 / 7 if trend else None)
        assert np.all(prior_df >= 0)
        assert np.all(np.isfinite(scale) & (scale >= 0))


@pytest.mark.parametrize(("n", "span", "digits"), [(40, 1, 9), (900, 0.3, 9), (900, 0.5, 1)])
def test_weighted_lowess_is_limmas(needs, n, span, digits):
    needs("limma")
    rng = np.random.default_rng(n)
    points = pd.DataFrame({"x": rng.normal(size=n).round(digits), "w": rng.lognormal(size=n)})
    points["y"] = np.sin(2 * points["x"]) + rng.normal(size=n)
    code = f"result <- with(points, limma::weightedLowess(x, y, w, span = {span}, iterations = 1))$fitted"
    found = weighted_lowess(*points[["x", "y", "w"]].to_numpy().T, span)
    np.testing.assert_allclose(found, rscript(code, points=points)["x"], atol=1e-9)
