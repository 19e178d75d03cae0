"""p-values and q-values of many t-tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from methbridge._runtime.parallel import parallel_map
from methbridge.matrix.blocks import spans


def two_sided_p(t: NDArray[np.float64], df: NDArray[np.float64]) -> NDArray[np.float64]:
    tails = parallel_map(lambda part: special.stdtr(df[part], -np.abs(t[part])), spans(len(t), 2**15))
    return 2 * np.concatenate(tails)


def minus_log_p(
    p_values: NDArray[np.float64], t: NDArray[np.float64], df: NDArray[np.float64]
) -> NDArray[Any]:
    """-log(p). Where p underflows, as it does in large cohorts, the tail's leading term stands in."""
    with np.errstate(divide="ignore"):
        result = np.abs(np.log(p_values))
    far = p_values < 1e-300
    size, df = np.abs(t[far]), df[far]
    result[far] = -stats.t.logpdf(size, df) - np.log(2 * (df + size**2) / (df * size))
    return result


def benjamini_hochberg(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """q-values over the sites that were tested."""
    # SciPy's version sorts stably, which takes a tenth of a whole array's test and changes nothing.
    tested = np.flatnonzero(~np.isnan(p_values))
    worst_first = tested[np.argsort(-p_values[tested])]
    q_values = np.full(len(p_values), np.nan)
    adjusted = p_values[worst_first] * len(tested) / np.arange(len(tested), 0, -1)
    q_values[worst_first] = np.minimum.accumulate(adjusted)
    return q_values
