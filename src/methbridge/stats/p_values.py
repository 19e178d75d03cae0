"""p-values and q-values of many tests."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import interpolate, special, stats

from methbridge._runtime.arrays import Array
from methbridge.matrix.blocks import by_parts, evenly_spaced, spans

_EXACT_QUANTILES = 500
_TABLE_END, _TABLE_STEPS = 8, 1024
# The factor by which a part's false discovery rate may exceed the whole's, as it does by chance.
_FDR_SLACK = 1.1


def two_sided_p(t: NDArray[np.float64], df: NDArray[np.float64]) -> NDArray[np.float64]:
    """Where many sites share their df, the usual sizes of t are looked up in a table that is good to 1e-9."""
    distinct, counts = np.unique(evenly_spaced(df, _TABLE_STEPS), return_counts=True)
    is_common = (counts / counts.sum() * len(df) > 4 * _TABLE_STEPS) & (counts > 8) & (distinct >= 1)
    tables = {common: _table_of_log_p(float(common)) for common in distinct[is_common]}

    def of_part(t: Array, df: Array) -> Array:
        sizes, p_values, is_left = np.abs(t, dtype=np.float64), np.empty(len(t)), np.ones(len(t), bool)
        for common, table in tables.items():
            is_left &= ~(is_tabulated := (df == common) & (sizes < _TABLE_END))
            p_values[is_tabulated] = _tabulated_p(sizes[is_tabulated], table)
        p_values[is_left] = 2 * special.stdtr(df[is_left], -sizes[is_left])
        return p_values

    return by_parts(of_part, t, df)


def _table_of_log_p(df: float) -> Array:
    """The coefficients of a cubic spline."""
    steps = np.arange(_TABLE_STEPS + 1)
    return interpolate.CubicSpline(steps, np.log(2 * special.stdtr(df, -steps * _TABLE_END / _TABLE_STEPS))).c


def _tabulated_p(sizes: Array, table: Array) -> Array:
    # The spline's own call would search for each interval.
    places = sizes * (_TABLE_STEPS / _TABLE_END)
    intervals, logs = places.astype(np.intp), np.zeros(len(sizes))
    places -= intervals
    for coefficients in table:
        logs *= places
        logs += coefficients.take(intervals, mode="wrap")
    return np.exp(logs, out=logs)


def minus_log_p(
    p_values: NDArray[np.float64], t: NDArray[np.float64], df: NDArray[np.float64]
) -> NDArray[Any]:
    """-log(p). Where p underflows, as it does in large cohorts, the tail's leading term stands in."""
    result = by_parts(lambda each: np.abs(np.log(np.maximum(each, 1e-300))), p_values)
    far = p_values < 1e-300
    size, df = np.abs(t[far], dtype=np.float64), np.minimum(df[far], 1e9)
    result[far] = -stats.t.logpdf(size, df) - np.log(2 * (df + size**2) / (df * size))
    return result


def benjamini_hochberg(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """q-values over the sites that were tested."""
    # SciPy's version sorts stably, which takes a tenth of a whole array's test and changes nothing.
    n_tested = len(p_values) - int(np.count_nonzero(is_untested := np.isnan(p_values)))
    q_values = np.where(is_untested, -np.inf, p_values)
    worst_first, least = np.argsort(q_values)[::-1][:n_tested], np.inf
    for part in spans(n_tested, 2**18):
        adjusted = p_values.take(worst_first[part]) * n_tested / (n_tested - np.arange(part.start, part.stop))
        q_values[worst_first[part]] = adjusted = np.minimum.accumulate(np.minimum(adjusted, least))
        least = adjusted[-1]
    q_values[is_untested] = np.nan
    return q_values


def f_test_p(f: Array, tested_df: Array, df: Array) -> tuple[Array, Array]:
    """p and -log(p). Where p underflows, the tail's leading term stands in for the logarithm."""
    df = np.minimum(df, 1e9)
    p_values = special.fdtrc(tested_df, df, f)
    with np.errstate(divide="ignore"):
        evidence = np.abs(np.log(p_values))
    far = p_values < 1e-300
    f, tested_df, df = f[far], tested_df[far], df[far]
    evidence[far] = -stats.f.logpdf(f, tested_df, df) - np.log(2 * (df + tested_df * f) / (df * tested_df))
    return p_values, evidence


def interval_factors(df: Array) -> Array:
    """How many standard errors a 95% interval reaches to each side."""
    if len(np.unique(evenly_spaced(df, 4 * _EXACT_QUANTILES))) <= _EXACT_QUANTILES:
        codes, distinct = pd.factorize(df, use_na_sentinel=False)
        return special.stdtrit(distinct, 0.975)[codes]
    # The quantile is slow to compute, and its logarithm is smooth in 1 / df.
    grid = np.linspace(1e-12, 1, _EXACT_QUANTILES)
    spline = interpolate.CubicSpline(grid, np.log(special.stdtrit(1 / grid, 0.975)))
    return by_parts(lambda part: np.exp(spline(1 / part.clip(1))).astype(df.dtype), df)


def q_values_within(kept: NDArray[np.bool_], p_values: Array, q_values: Array, fdr: float) -> Array:
    """`q_values` of all tests, made to hold for the `kept` ones where the others bring the discoveries.

    Thousands of sites that differ by sex would otherwise let hundreds of autosomal ones pass by chance.
    """
    tested, found = ~np.isnan(p_values), q_values <= fdr
    if not (found & kept).any() or found[tested].mean() <= _FDR_SLACK * found[tested & kept].mean():
        return q_values
    among_all, among_kept = (benjamini_hochberg(np.where(each, p_values, np.nan)) for each in (tested, kept))
    raised = np.minimum(q_values * among_kept / np.maximum(among_all, 1e-300), 1)
    return np.where(kept & (among_all > 1e-300), raised, q_values)
