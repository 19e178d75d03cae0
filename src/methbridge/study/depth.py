"""Read depth as a weight.

Of n reads at a site with level p and dispersion φ, the methylated share has the variance p (1 - p) / w, where
w = n / (1 + φ (n - 1)) is the effective number of reads. It levels off, since more reads remove the counting
noise but not the variation between people.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index

DISPERSIONS = (1e-4, 0.9)


def effective_reads(depth: NDArray[Any], dispersion: float) -> Array:
    reads = np.fmax(depth, 1, dtype=np.float64)
    return reads / (1 - dispersion + dispersion * reads)


def common_dispersion(betas: NDArray[Any], depth: NDArray[Any], classes: Index) -> float:
    """By the analysis of variance of the reads: between a class's samples, against that within samples."""
    reads = np.where(np.isnan(betas), 0, np.fmax(depth, 1)).astype(np.float64)
    betas, between, total = np.nan_to_num(betas), 0.0, 0.0
    for number in np.unique(classes):
        shares, counts = betas[classes == number], reads[classes == number]
        pooled = counts.sum(axis=0).clip(1)
        level = (shares * counts).sum(axis=0) / pooled
        df = (np.count_nonzero(counts, axis=0) - 1).clip(0)
        squares = (counts * np.square(shares - level)).sum(axis=0)
        within = (counts * shares * (1 - shares)).sum(axis=0) / (pooled - df - 1).clip(1)
        size = (pooled - np.square(counts).sum(axis=0) / pooled) * (pooled > df + 1)
        # Each site counts by its samples, so that a few very deep ones do not decide.
        weight = df / size.clip(1) * (size > 0)
        between += weight @ (squares - df * within)
        total += weight @ (squares - df * within + size * within)
    return float(np.clip(between / max(total, 1e-12), *DISPERSIONS))
