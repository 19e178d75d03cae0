"""Read depth as a weight in site-wise tests.

A value's variance is biological plus sampling noise, a + b / depth, so its weight is depth / (depth + b / a).
Depth itself would trust deep samples far beyond their biological variation, and inflate the tests.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge.cohort.scale import m_values

_DEEPEST = 1000.0


def depth_weights(depth: NDArray[Any], half_weight_depth: float) -> NDArray[np.float64]:
    depth = np.fmax(depth, 1, dtype=np.float64)
    return depth / (depth + half_weight_depth)


def half_weight_depth(betas: NDArray[Any], depth: NDArray[Any]) -> float:
    """The b / a that best explains how far shallow and deep values lie from their site's mean."""
    values = m_values(betas)
    observed = ~np.isnan(values)
    squares = np.square(values - np.nanmean(values, axis=0))
    squares /= np.maximum(np.nanmean(squares, axis=0), 1e-12)
    inverse = np.where(observed, 1 / np.fmax(depth, 1), np.nan)
    typical = np.nanmean(inverse, axis=0)
    # Only differences between the samples of one site tell, since each site has its own variance.
    within = (inverse - typical)[observed]
    if not (np.abs(within) > 1e-6).any():
        return 0.0

    def misfit(candidate: float) -> float:
        expected = (1 + candidate * inverse) / (1 + candidate * typical)
        return float(np.square(squares - expected)[observed].sum())

    return float(min([0.0, *np.geomspace(0.5, _DEEPEST, 23)], key=misfit))
