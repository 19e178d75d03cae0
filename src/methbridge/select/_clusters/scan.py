"""A scan for stretches that stand out, which learns nothing and so treats condition and decoys alike."""

import numpy as np
from numpy.typing import NDArray

from methbridge.core.compiled import compiled
from methbridge.select._clusters.evidence import Single
from methbridge.select._linear_model import Array

# A stretch is an exponentially weighted sum. These give it about 1, 3, 7 and 19 sites.
DECAYS = np.array([0.0, 0.5, 0.75, 0.9])


def scan(z: Single, gaps: Array, correlations: Array, excess: Array) -> tuple[Array, Array]:
    """The largest squared score of each column of `z`, and that of the first column at each site."""
    peaks, by_site = np.zeros(z.shape[1]), np.zeros(len(z))
    _scan(z, np.isfinite(gaps), correlations, excess, DECAYS, peaks, by_site)
    return peaks, by_site


def chance_of_nothing(peaks: Array) -> float:
    """The p-value of the first column's peak among those of the decoys."""
    return float(np.mean(peaks >= peaks[0]))


@compiled
def _scan(
    z: Single,
    joined: NDArray[np.bool_],
    correlations: Array,
    excess: Array,
    decays: Array,
    peaks: Array,
    by_site: Array,
) -> None:
    sums = np.zeros((len(decays), z.shape[1]))
    variances, with_last = np.zeros(len(decays)), np.zeros(len(decays))
    for site in range(len(z)):
        # Sites that repeat their neighbour count for less.
        following = correlations[site + 1] if site + 1 < len(z) else 0.0
        weight = 1 / (1 + correlations[site]) + 1 / (1 + following) - 1
        for k in range(len(decays)):
            decay = decays[k] if joined[site] else 0.0
            shared = decay * correlations[site] * with_last[k]
            variances[k] = decay * decay * variances[k] + 2 * weight * shared + weight * weight
            with_last[k] = shared + weight
            scale = 1 / (variances[k] * (excess[site] if decay else 1.0))
            for column in range(z.shape[1]):
                total = decay * sums[k, column] + weight * z[site, column]
                sums[k, column] = total
                peaks[column] = max(peaks[column], total * total * scale)
            by_site[site] = max(by_site[site], sums[k, 0] * sums[k, 0] * scale)
