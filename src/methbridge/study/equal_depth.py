"""Read counts at the same depth in every class, so that no classifier can take depth for methylation.

Shallow betas scatter more, take fewer values and are more often missing. A kernel or a tree sees all three.
Thinning only the training samples is not enough: a classifier then still scores shallow test samples apart.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.memory import require_memory
from methbridge.matrix.blocks import MatrixView, evenly_spaced
from methbridge.study.study import Study

_CHECKED_SITES = 2000
THINNED = (
    "The groups differ in read depth or in their share of missing values. So that no classifier can tell "
    "them apart by that, classifiers were trained and judged on reads thinned to the same depth."
)


def depth_differs(study: Study, classes: Index) -> bool:
    """Whether the classes differ beyond chance in their samples' noise of sampling or share of gaps."""
    if study.coverage is None or not classes.any():
        return False
    columns = evenly_spaced(np.arange(len(study.sites)), _CHECKED_SITES)
    depth = study.coverage.take_sites(columns)
    observed = (depth > 0) & ~np.isnan(study.matrix.take_sites(columns))
    noise = np.where(observed, 1 / np.fmax(depth, 1), 0).sum(axis=1) / observed.sum(axis=1).clip(1)
    varying = [each for each in (noise, observed.mean(axis=1)) if np.ptp(each) > 0]
    return any(
        stats.kruskal(*(each[classes == label] for label in np.unique(classes))).pvalue < 0.05
        for each in varying
    )


def thinned(study: Study) -> Study:
    """For methods that do not model counts. They would favour sites where shallow samples all read 0."""
    if study.coverage is None or not depth_differs(study, study.design.classes):
        return study
    require_memory("Thinning the reads to equal depths", study.matrix.shape, 1)
    betas, depth = study.matrix.map_sites(
        lambda values, _, reads: np.array(at_equal_depth(values, reads, study.design.classes), np.float32),
        study.coverage,
    )
    return replace(study, matrix=MatrixView(betas), coverage=MatrixView(depth))


def at_equal_depth(betas: Array, depth: Array, classes: Index) -> tuple[Array, Array]:
    """Draw from each value's reads without replacement, until at each site the classes have the same depths.

    A sample keeps its rank in its class, and gets the lowest depth that any class has at that rank. A missing
    value has a depth of zero, so the classes get the same share of those too.
    """
    rng = np.random.default_rng(0)
    reads = np.where(np.isnan(betas), 0, np.nan_to_num(depth)).round().astype(np.int64)
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    ordered = [np.sort(reads[rows], axis=0) for rows in members]
    kept = reads.copy()
    for rows in members:
        ranks = (reads[rows] + rng.random(reads[rows].shape)).argsort(axis=0).argsort(axis=0)
        quantiles = (ranks + rng.random(ranks.shape)) / len(rows)
        kept[rows] = np.min(
            [np.take_along_axis(each, (quantiles * len(each)).astype(np.intp), axis=0) for each in ordered],
            axis=0,
        )
    methylated = (np.nan_to_num(betas) * reads).round().astype(np.int64)
    with np.errstate(invalid="ignore"):
        return rng.hypergeometric(methylated, reads - methylated, kept) / kept, kept.astype(np.float64)
