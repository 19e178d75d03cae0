"""One sample's betas as a mixture of profiles, by iteratively reweighted least squares.

A beta of n reads at the level p has the variance p (1 - p) (phi / n + rho), where phi is the overdispersion
of the reads and rho the variation between people. An array's beta has infinite depth.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array

# Conversion and sequencing errors keep every level this far from 0 and 1.
_ERROR_RATE = 0.02
_ROUNDS, _HUBER_K = 4, 1.345
_MEAN_ABSOLUTE_Z = np.sqrt(2 / np.pi)


def level_variance(levels: NDArray[Any]) -> NDArray[Any]:
    """p (1 - p), which no level takes to zero."""
    levels = levels.clip(0, 1)
    return (levels + _ERROR_RATE) * (1 - levels + _ERROR_RATE)


class MixtureFit(NamedTuple):
    """`information` is the profiles' weighted products, and `dispersion` the z-scores' squared scale."""

    shares: Array
    information: Array
    dispersion: float


def fit_mixture(
    betas: Array,
    profiles: Array,
    *,
    start: Array,
    variances: Callable[[Array], Array],
    solve: Callable[[Array, Array, Array], NDArray[Any]],
    tolerance: Array | None = None,
) -> MixtureFit:
    """Fit `betas` by `shares @ profiles`, with each site's `variances` at the shares of the round before.

    `solve` takes the normal equations and those shares, and applies its constraint or prior. With a
    `tolerance`, a residual gets Huber's weight beyond that and 1.345 standard deviations more.
    """
    shares, robustness = start, np.ones(len(betas))
    for _ in range(_ROUNDS):
        variance = variances(shares)
        weighted = profiles * (robustness / variance)
        information = weighted @ profiles.T
        shares = solve(information, weighted @ betas, shares)
        misses, deviations = np.abs(betas - shares @ profiles), np.sqrt(variance)
        scale = float(np.mean(misses / deviations)) / _MEAN_ABSOLUTE_Z
        if tolerance is not None:
            limits = tolerance + _HUBER_K * max(scale, 1) * deviations
            robustness = limits / np.maximum(misses, limits)
    return MixtureFit(shares, information, scale**2)


def on_simplex(information: Array, moments: Array, _: Array) -> Array:
    """The solution of the normal equations among shares that are not negative and sum to one."""
    from scipy.optimize import nnls

    # On the simplex the objective is this quadratic form plus a constant, chosen to make it definite. A row
    # of ones then only sets the scale, so dividing by the sum gives the exact constrained optimum.
    offset = moments @ np.linalg.lstsq(information, moments)[0] + np.trace(information)
    form = information - moments - moments[:, None] + offset
    values, vectors = np.linalg.eigh(form / np.trace(form))
    system = np.vstack([(vectors * np.sqrt(values.clip(0))).T, np.ones(len(form))])
    shares = nnls(system, np.append(np.zeros(len(form)), 1))[0]
    return shares / shares.sum()
