"""How the noise of neighbouring sites goes together, measured on the residuals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.compiled import compiled
from methbridge.select._clusters.evidence import Channel
from methbridge.select._clusters.line import Line

# Close to 1, the slightest departure from the model would count as overwhelming evidence.
MAX_CORRELATION = 0.95
WINDOW = 4


def neighbour_correlations(channel: Channel, line: Line) -> Array:
    """Each site's correlation with the one before, shrunk towards what is usual at that distance."""
    raw = _cosines(channel.sketch, line.gaps)
    untested = np.isnan(channel.z)
    known = ~(np.isnan(raw) | untested | np.roll(untested, 1))
    width, correlations = channel.sketch.shape[1], np.zeros(len(line))
    if known.any():
        # With very few residuals the cosine is near ±1 whatever the truth, and only its mean informs.
        limit = 0.995 if width > 3 else 0.8
        fisher = np.arctanh(raw[known].clip(-limit, limit))
        shrunk = _shrink(fisher, line.bins[known], 1 / max(width - 2, 0.5))
        correlations[known] = np.tanh(shrunk).clip(0, MAX_CORRELATION)
    return correlations


def excess_variance(channel: Channel, line: Line, correlations: Array) -> Array:
    """How much more a stretch's mean varies than the correlations of next neighbours imply. At least 1.

    The sites of a CpG island all move together, which a first-order chain takes for fresh evidence.
    """
    ratios = _window_ratios(channel.sketch, line.gaps, correlations)
    known, width = ratios > 0, channel.sketch.shape[1]
    excess = np.ones(len(line))
    if known.any():
        classes = (4 * correlations[known]).astype(np.intp)
        excess[known] = np.exp(_shrink(np.log(ratios[known]), classes, 2 / width)).clip(1)
    return excess


def _shrink(values: Array, groups: NDArray[np.intp], error_variance: float) -> Array:
    """Empirical Bayes estimates, around the mean of each value's group."""
    sizes = np.bincount(groups)
    means = (np.bincount(groups, values) + 2 * values.mean()) / (sizes + 2)
    apart = values - means[groups]
    variances = (np.bincount(groups, apart**2) + 10 * np.mean(apart**2)) / (sizes + 10)
    return means[groups] + apart * (1 - error_variance / np.maximum(variances, error_variance))[groups]


@compiled
def _cosines(sketch: NDArray[Any], gaps: Array) -> Array:
    result = np.empty(len(sketch))
    for site in range(len(sketch)):
        result[site] = np.nan
        if gaps[site] < np.inf:
            both = first = second = 0.0
            for k in range(sketch.shape[1]):
                here, before = float(sketch[site, k]), float(sketch[site - 1, k])
                both += here * before
                first += here * here
                second += before * before
            result[site] = both / np.sqrt(first * second)
    return result


@compiled
def _window_ratios(sketch: NDArray[Any], gaps: Array, correlations: Array) -> Array:
    """The variance of the summed innovations around each site, over what it is if they are independent."""
    n_sites, width, span = len(sketch), sketch.shape[1], 2 * WINDOW + 1
    result = np.zeros(n_sites)
    recent, sizes = np.zeros((span, width)), np.zeros(span)
    total, before = np.zeros(width), np.zeros(width)
    start = 0
    while start < n_sites:
        stop = start + 1
        while stop < n_sites and gaps[stop] < np.inf:
            stop += 1
        expected = 0.0
        for k in range(width):
            total[k] = 0.0
        for site in range(start, stop + WINDOW if stop - start > 2 else start):
            slot = site % span
            if site - span >= start:
                expected -= sizes[slot]
                for k in range(width):
                    total[k] -= recent[slot, k]
            if site < stop:
                r, length, size = correlations[site], 0.0, 0.0
                for k in range(width):
                    length += float(sketch[site, k]) ** 2
                scale, damping = (1 / np.sqrt(length) if length > 0 else 0.0), 1 / (1 + r)
                for k in range(width):
                    value = sketch[site, k] * scale if length > 0 else 0.0
                    step = (value - r * before[k]) * damping
                    before[k], recent[slot, k] = value, step
                    total[k] += step
                    size += step * step
                sizes[slot] = size
                expected += size
            if site - WINDOW >= start and expected > 1e-9:
                found = 0.0
                for k in range(width):
                    found += total[k] * total[k]
                result[site - WINDOW] = max(found / expected, 0.01)
        start = stop
    return result
