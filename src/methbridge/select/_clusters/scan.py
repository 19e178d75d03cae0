"""A scan for stretches that stand out, which learns nothing and so treats permutations alike."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.compiled import compiled
from methbridge.matrix.blocks import spans
from methbridge.select._clusters.evidence import PERMUTATIONS, Single

# A stretch is an exponentially weighted sum. These give it about 1, 3, 7 and 19 sites.
DECAYS = np.array([0.0, 0.5, 0.75, 0.9])


def scan(
    scores: Callable[[slice], Single], gaps: Array, correlations: Array, excess: Array
) -> tuple[Array, Array]:
    """The largest squared score of each column of `scores`, and that of the first column at each site."""
    peaks, by_site, joined = np.zeros(1 + PERMUTATIONS), np.zeros(len(gaps)), np.isfinite(gaps)
    carried = np.zeros((len(DECAYS), 1 + PERMUTATIONS)), np.zeros(len(DECAYS)), np.zeros(len(DECAYS))
    for part in spans(len(gaps), 2**13):
        _scan(scores(part), part.start, joined, correlations, excess, DECAYS, *carried, peaks, by_site)
    return peaks, by_site


def global_p_value(peaks: Array) -> float:
    """The p-value of the first column's peak among those of the permutations."""
    return float(np.mean(peaks >= peaks[0]))


@compiled
def _scan(
    z: Single,
    first: int,
    joined: NDArray[np.bool_],
    correlations: Array,
    excess: Array,
    decays: Array,
    sums: Array,
    variances: Array,
    with_last: Array,
    peaks: Array,
    by_site: Array,
) -> None:
    for site in range(first, first + len(z)):
        # Sites that repeat their neighbour count for less.
        following = correlations[site + 1] if site + 1 < len(joined) else 0.0
        weight = 1 / (1 + correlations[site]) + 1 / (1 + following) - 1
        for k in range(len(decays)):
            decay = decays[k] if joined[site] else 0.0
            shared = decay * correlations[site] * with_last[k]
            variances[k] = decay * decay * variances[k] + 2 * weight * shared + weight * weight
            with_last[k] = shared + weight
            scale = 1 / (variances[k] * (excess[site] if decay else 1.0))
            for column in range(z.shape[1]):
                total = decay * sums[k, column] + weight * z[site - first, column]
                sums[k, column] = total
                peaks[column] = max(peaks[column], total * total * scale)
            by_site[site] = max(by_site[site], sums[k, 0] * sums[k, 0] * scale)
