"""The prior that sites' variances are moderated towards (Smyth 2004, Phipson et al. 2016).

As in limma from 3.62, it is fitted by moments if all sites have the same degrees of freedom, and otherwise by
likelihood (`fitFDistUnequalDF1`).
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from methbridge._runtime.arrays import Array
from methbridge.matrix.algebra import natural_spline_basis
from methbridge.stats.lowess import lowess, weighted_lowess
from methbridge.stats.p_values import benjamini_hochberg

# The shares of the lowest and of the highest variances that the robust prior winsorises.
_TAILS = np.array([0.05, 0.1])
_FEWEST_SITES, _OUTLIER_Q = 3, 0.3


def variance_prior(residual_squares: Array, df: Array, means: Array | None = None) -> tuple[float, Any]:
    """Degrees of freedom and scale of the prior. With the sites' `means`, the scale has one value a site."""
    variances = residual_squares / df
    if len(variances) < _FEWEST_SITES:
        return 0.0, float(variances.mean())
    if np.ptp(df) and variances.any():
        return _likelihood_prior(variances, df, means, np.ones(len(df)))
    # The floor follows the median, which is slow to find and at most twice the mean.
    if variances.min() <= 2e-5 * variances.mean():
        variances = np.maximum(variances, 1e-5 * (np.median(variances) or 1))
    centred = np.log(variances) - _log_bias(df[0] / 2)
    expected, n_fitted = (centred.mean(), 1) if means is None else _spline_fit(means, centred)
    excess = np.square(centred - expected).sum() / (len(df) - n_fitted) - special.polygamma(1, df[0] / 2)
    if excess <= 0:
        return np.inf, float(variances.mean()) if n_fitted == 1 else np.exp(expected)
    # The trigamma function lies between 1/x and 1/x + 1/x², which brackets its inverse.
    half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 0.5 / excess, 1 + 2 / excess)
    return 2 * half, np.exp(expected + _log_bias(half))


def _log_bias(half_df: Any) -> Any:
    """The mean logarithm of a χ² variable over its degrees of freedom."""
    return special.digamma(half_df) - np.log(half_df)


def _likelihood_prior(variances: Array, df: Array, means: Array | None, weights: Array) -> tuple[float, Any]:
    """The scale from the log variances, each weighted by its precision, and then the most likely df."""
    if variances.min() <= 1e-12 * variances.max():
        variances = np.maximum(variances, 1e-12 * np.median(variances[(variances > 0) & (weights > 0)]))
    # Sites share a few values of df, and the gamma functions are slow.
    which, halves = pd.factorize(df / 2)
    centred = np.log(variances) - _log_bias(halves)[which]
    precisions = weights / special.polygamma(1, halves)[which]
    if means is None:
        expected = precisions @ centred / precisions.sum()
    else:
        span = min(0.3 + 0.7 * np.cbrt(500 / len(df)), 1)
        precisions = (precisions / np.quantile(precisions, 0.75)).clip(1e-8, 100)
        expected = weighted_lowess(means, centred, precisions, span)
    ratios, totals = df / 2 * variances / np.exp(expected), np.bincount(which, weights)
    powers = np.stack([weights * df / 2, weights])

    def minus_log_likelihood(share: float) -> float:
        half = share / (1 - share)
        log_scale = special.digamma(half)
        constants = special.gammaln(halves + half) - special.gammaln(half) - halves * log_scale
        return powers @ np.log1p(ratios * np.exp(-log_scale)) @ [1, half] - totals @ constants

    # With the bounds and the coarse tolerance of limma's search, it stops at the same point.
    share = optimize.fminbound(minus_log_likelihood, 0.5, 0.9998, xtol=np.finfo(float).eps ** 0.25)
    half = share / (1 - share)
    return 2 * half, np.exp(expected + _log_bias(half))


def _spline_fit(x: Array, y: Array) -> tuple[Any, int]:
    """A natural spline with limma's knots, and its number of parameters."""
    n_knots = min(1 + (len(x) >= 3) + (len(x) >= 6) + (len(x) >= 30), len(x) - 1)
    basis = natural_spline_basis(x, n_knots)
    if basis.shape[1] == 1:
        return y.mean(), 1
    return basis @ np.linalg.lstsq(basis, y)[0], basis.shape[1]


def robust_variance_prior(residual_squares: Array, df: Array, means: Array | None = None) -> tuple[Any, Any]:
    """As `variance_prior`, with less say for outlying variances, whose sites get fewer degrees of freedom."""
    plain_df, plain_scale = variance_prior(residual_squares, df, means)
    variances = residual_squares / df
    if len(df) < 1 / _TAILS.max() or np.median(variances) <= 0:
        return plain_df, plain_scale
    if np.ptp(df):
        return _reweighted_prior(variances, df, means, plain_df, plain_scale)
    return _winsorised_prior(variances, df[0], means, plain_df, plain_scale)


def _reweighted_prior(
    variances: Array, df: Array, means: Array | None, plain_df: float, plain_scale: Any
) -> tuple[Any, Any]:
    """Fits again, with the q-value of each outlier from the plain prior as its weight."""
    ratios = variances / plain_scale
    upper = special.fdtrc(df, plain_df, ratios)
    lower = 1 - upper
    is_low = lower < 1e-3
    lower[is_low] = special.fdtr(df[is_low], plain_df, ratios[is_low])
    q_values = benjamini_hochberg(2 * np.minimum(lower, upper))
    if q_values.min() > _OUTLIER_Q:
        return plain_df, plain_scale
    prior_df, scale = _likelihood_prior(variances, df, means, np.where(q_values > _OUTLIER_Q, 1, q_values))
    return _outliers_df(ratios, upper, df, prior_df), scale


def _winsorised_prior(
    variances: Array, df: float, means: Array | None, plain_df: float, plain_scale: Any
) -> tuple[Any, Any]:
    """Matches the moments of the winsorised log variances."""
    variances = np.maximum(variances, 1e-12 * np.median(variances))
    logs = np.log(variances)
    trend = stats.trim_mean(logs, _TAILS[1]) if means is None else lowess(means, logs, 0.4)
    winsorised = np.clip(logs - trend, *np.quantile(logs - trend, [_TAILS[0], 1 - _TAILS[1]]))

    def misfit(share: float) -> float:
        prior_df = share / (1 - share) if share < 1 else np.inf
        return np.log(winsorised.var(ddof=1) / _winsorised_moments(df, prior_df)[1])

    if misfit(1) <= 0:
        prior_df = np.inf
    elif np.isinf(plain_df):
        return plain_df, plain_scale
    elif misfit(lowest := plain_df / (1 + plain_df)) >= 0:
        prior_df = plain_df
    else:
        prior_df = 1 / (1 / optimize.brentq(misfit, lowest, 1) - 1)
    scale = np.exp(trend + winsorised.mean() - _winsorised_moments(df, prior_df)[0])
    ratios = variances / scale
    return _outliers_df(ratios, _ratio_distribution(df, prior_df).sf(ratios), df, prior_df), scale


def _ratio_distribution(df: Any, prior_df: float) -> Any:
    """That of a site's variance over the prior's scale."""
    return stats.f(df, prior_df) if np.isfinite(prior_df) else stats.chi2(df, scale=1 / df)


def _winsorised_moments(df: float, prior_df: float) -> tuple[float, float]:
    """The mean and the variance of the winsorised log ratio."""
    nodes, weights = special.roots_legendre(64)
    shares = _TAILS[0] + (1 - _TAILS.sum()) * np.array([0, 1, *(nodes + 1) / 2])
    logs = np.log(_ratio_distribution(df, prior_df).ppf(shares))
    weights = np.array([*_TAILS, *weights / 2 * (1 - _TAILS.sum())])
    mean = weights @ logs
    return mean, weights @ (logs - mean) ** 2


def _outliers_df(ratios: Array, tails: Array, df: Any, prior_df: float) -> Any:
    """The prior's degrees of freedom, lowered at each site by the chance that it is an outlier."""
    order = np.argsort(tails, kind="stable")
    is_usual = np.minimum(tails * len(ratios) / (len(ratios) + 0.5 - stats.rankdata(ratios)), 1)[order]
    if (is_usual == 1).all():
        return prior_df
    if np.isinf(prior_df):
        lowered = np.where(is_usual < 1, is_usual * len(ratios) * df, np.inf)
    else:
        # An outlier's df are those under which the largest variance is a typical one.
        worst = order[0] if np.ndim(df) else ratios.argmax()
        outlier_df = prior_df * np.log(0.5) / np.log(max(tails[worst], 1e-300))
        tail = special.fdtrc(np.broadcast_to(df, len(ratios))[worst], outlier_df, ratios[worst])
        outlier_df *= np.log(0.5) / np.log(max(tail, 1e-300))
        if np.ndim(df) and not tails[worst]:
            outlier_df = 0.0
        lowered = is_usual * prior_df + (1 - is_usual) * outlier_df
        running = np.cumsum(lowered) / np.arange(1, len(ratios) + 1)
        lowered[: running.argmin() + 1] = running.min()
    result = np.empty(len(ratios))
    result[order] = np.maximum.accumulate(lowered)
    return result
