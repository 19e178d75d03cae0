"""BMIQ (Teschendorff et al. 2013) on histograms, so that every probe counts and their order has no say.

Each probe type gets a mixture of three beta distributions. Type II values in the unmethylated class, and
above the mean of the methylated class, go to the same quantile of type I. Those between are stretched to fit.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge.illumina.signals import Values

# Bins are even on the logit scale, which keeps them fine where most betas lie.
_REACH, _BINS = 14.0, 4096
_EDGES = special.expit(np.linspace(-_REACH, _REACH, _BINS + 1))
_CENTRES = (_EDGES[:-1] + _EDGES[1:]) / 2
_LOGS = np.array([np.log(_CENTRES), np.log1p(-_CENTRES)])
# BMIQ's own settings. It stops early on purpose: a converged mixture drifts from the three states.
_THRESHOLDS, _ROUNDS, _TOLERANCE = (0.2, 0.75), 5, 1e-3
_FEWEST = 5


class _Mixture(NamedTuple):
    """`shapes` has a row (a, b) for each class, and `thresholds` the two betas that part the classes."""

    shapes: Array
    thresholds: Array

    @property
    def means(self) -> Array:
        return self.shapes[:, 0] / self.shapes.sum(axis=1)


def bmiq(type_one: Values, type_two: Values) -> Values:
    """One sample's type II betas on the scale of its type I betas. Neither has missing values."""
    places = _places(type_two)
    counts_one, counts_two = (
        np.bincount(each.astype(np.intp), minlength=_BINS) for each in (_places(type_one), places)
    )
    one = _fit(counts_one, np.array(_THRESHOLDS))
    low, high = one.thresholds
    shifts = (
        _mode(counts_two, 0, 0.4) - _mode(counts_one, 0, low),
        _mode(counts_two, 0.6, 1) - _mode(counts_one, high, 1),
    )
    two = _fit(counts_two, one.thresholds + shifts)

    used = np.flatnonzero(counts_two)
    edges = _EDGES[used[0] : used[-1] + 2]
    end_of_low, start_of_high = two.thresholds[0], max(two.means[2], two.thresholds[1])
    below = np.append(edges[edges < end_of_low], end_of_low)
    above = np.append(start_of_high, edges[edges > start_of_high])
    mapped = [_same_quantile(part, two.shapes[k], one.shapes[k]) for k, part in ((0, below), (2, above))]
    if not (end_of_low < start_of_high and mapped[0][-1] < mapped[1][0]):
        raise InputError("its unmethylated and methylated probes overlap")
    table = np.interp(_EDGES, np.append(below, above), np.concatenate(mapped)).astype(np.float32)
    bins = places.astype(np.intp)
    return table[bins] + (places - bins).astype(np.float32) * np.diff(table)[bins]


def _places(betas: Values) -> Values:
    """Where each beta lies among the bins. As in BMIQ, 0 and 1 become the nearest value between them."""
    inside = (betas > 0) & (betas < 1)
    if inside.sum() < 3 * _FEWEST:
        raise InputError("it has too few values")
    if not inside.all():
        betas = betas.clip(betas[inside].min(), betas[inside].max())
    places = (np.log(betas / (1 - betas)) + np.float32(_REACH)) * np.float32(_BINS / (2 * _REACH))
    return places.clip(0, _BINS - 1e-3)


def _fit(counts: NDArray[np.intp], thresholds: Array) -> _Mixture:
    used = counts > 0
    centres, logs, counts = _CENTRES[used], _LOGS[:, used], counts[used]
    membership = (np.searchsorted(thresholds, centres) == np.arange(3)[:, None]).astype(np.float64)
    means = np.full(3, np.inf)
    for _ in range(_ROUNDS):
        weights = membership * counts
        sizes = weights.sum(axis=1)
        if sizes.min() < _FEWEST:
            raise InputError("its betas lack an unmethylated, a middle or a methylated class")
        shapes = _beta_shapes(weights / sizes[:, None], centres, logs)
        log_density = (shapes - 1) @ logs + (np.log(sizes) - special.betaln(*shapes.T))[:, None]
        membership = special.softmax(log_density, axis=0)
        previous, means = means, shapes[:, 0] / shapes.sum(axis=1)
        if np.abs(means - previous).max() < _TOLERANCE:
            break
    # Where the middle class takes over from each outer one. It may win again in the far tails.
    grid = np.linspace(means[0], means[2], 2000)
    log_density = (shapes - 1) @ [np.log(grid), np.log1p(-grid)]
    likeliest = (log_density + (np.log(sizes) - special.betaln(*shapes.T))[:, None]).argmax(axis=0)
    if not (means[0] < means[1] < means[2] and (likeliest == 1).any()):
        raise InputError("its three classes of betas cannot be told apart")
    return _Mixture(shapes, grid[likeliest == 1][[0, -1]])


def _beta_shapes(weights: Array, centres: Array, logs: Array) -> Array:
    """The maximum-likelihood shapes for each row of weights, by Newton's method from the moments."""
    mean, mean_logs = weights @ centres, weights @ logs.T
    variance = weights @ centres**2 - mean**2
    if variance.min() < 1e-9:
        raise InputError("a class of its betas has no spread")
    shapes = np.column_stack([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1)[:, None]
    for _ in range(8):
        total = shapes.sum(axis=1, keepdims=True)
        gradient = mean_logs - special.digamma(shapes) + special.digamma(total)
        curvature = special.zeta(2, shapes)[:, :, None] * np.eye(2) - special.zeta(2, total)[:, :, None]
        shapes = np.maximum(shapes + np.linalg.solve(curvature, gradient[..., None])[..., 0], shapes / 4)
    return shapes


def _mode(counts: NDArray[np.intp], low: float, high: float) -> float:
    """The peak between two betas of a kernel density with R's default bandwidth."""
    counts = np.where((low < _CENTRES) & (high > _CENTRES), counts, 0)
    if (total := counts.sum()) < _FEWEST:
        raise InputError("its betas lack an unmethylated or a methylated peak")
    cumulative = np.append(0, counts.cumsum())
    deviation = np.sqrt(np.average((_CENTRES - np.average(_CENTRES, weights=counts)) ** 2, weights=counts))
    quartile_range = np.ptp(np.interp([0.25 * total, 0.75 * total], cumulative, _EDGES))
    bandwidth = 0.9 * min(deviation, quartile_range / 1.34) * total**-0.2
    grid, step = np.linspace(low, high, 1025, retstep=True)
    heights = np.diff(np.interp(grid, _EDGES, cumulative))
    density = ndimage.gaussian_filter1d(heights, max(bandwidth / step, 0.5), mode="constant")
    return float(grid[density.argmax()] + step / 2)


def _same_quantile(betas: Array, source: Array, target: Array) -> Array:
    """Each tail is worked from its own end, where the probabilities keep their digits."""
    lower = betas < source[0] / source.sum()
    from_below = special.betaincinv(*target, special.betainc(*source, betas[lower]))
    from_above = special.betaincinv(*target[::-1], special.betainc(*source[::-1], 1 - betas[~lower]))
    return np.append(from_below, 1 - from_above)
