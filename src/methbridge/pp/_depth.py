"""The read depth of each sample, and the sites at which reads pile up."""

from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge.cohort.sites import EXTREME_DEPTH
from methbridge.matrix.blocks import MatrixView

DEPTH, COVERED = "qc_coverage", "qc_covered_sites"
# A site's mean depth is extreme over this many reads, if it is also so many times the 99th percentile.
_LEAST_EXTREME, _TIMES_USUAL = 100, 10
_OFF_TARGET_DEPTH, _SAMPLED_SITES = 5, 10**6


def measure_depth(adata: AnnData) -> None:
    """Write each sample's mean depth and number of covered sites to `obs`, and `extreme_depth` to `var`."""
    if "coverage" not in adata.layers:
        return
    coverage = MatrixView.of(adata, "coverage")

    def of_block(sites: slice) -> tuple[NDArray[Any], ...]:
        depths = coverage.read_sites(sites)
        depths = np.fmax(depths, 0) if depths.dtype.kind == "f" else depths
        by_sample = np.array([depths.sum(axis=1, dtype=np.float64), np.count_nonzero(depths, axis=1)])
        return by_sample, depths.mean(axis=0, dtype=np.float32)

    by_sample, by_site = zip(*coverage.map_blocks(of_block), strict=True)
    reads, covered = np.sum(by_sample, axis=0)
    adata.obs = adata.obs.assign(**{DEPTH: reads / adata.n_vars, COVERED: covered.astype(np.int64)})
    # A region's reads grow with its length.
    if "end" not in adata.var:
        adata.var[EXTREME_DEPTH] = is_extreme(np.concatenate(by_site))


def is_extreme(depths: NDArray[Any]) -> NDArray[np.bool_]:
    """Where reads of a collapsed repeat or of PCR duplicates pile up, from each site's mean depth."""
    sampled = depths[:: 1 + len(depths) // _SAMPLED_SITES]
    if not sampled.any():
        return np.zeros(len(depths), dtype=bool)
    median, high = np.quantile(sampled[sampled > 0], [0.5, 0.99])
    extreme = depths > max(_LEAST_EXTREME, _TIMES_USUAL * high)
    # A panel's targets stand out too, from the stray reads around them, but they hold much of the library.
    share = depths[extreme].sum(dtype=np.float64) / depths.sum(dtype=np.float64)
    return extreme & (share < (0.1 if median < _OFF_TARGET_DEPTH else 0.9))
