"""Each sample's values against the other samples': what it lacks, and whether it resembles any of them."""

from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge.cohort.contract import IN_ALL_COHORTS, MOST_MISSING
from methbridge.cohort.genotypes import correlations_of_rows
from methbridge.cohort.sites import marked
from methbridge.matrix.blocks import MatrixView, sites_that_fit
from methbridge.pp._detection import Undetected

_SAMPLED_SITES, _FEWEST_VALUES, _FEWEST_SAMPLES = 4096, 100, 4
# No real sample correlates under 0.28 with its most similar one. Chance reaches 4 standard errors.
_UNRELATED, _CHANCE = 0.15, 4
# A cohort has a common pattern if its median sample correlates so much with the mean of the others.
_COMMON_PATTERN, _COMMON_PATTERN_OF_PANEL, _LARGEST_PANEL = 0.25, 0.7, 400
# Sound samples may be flat, as healthy plasma is on a panel. They then lie so near another, on average,
# apart from the noise of their reads.
_NEAR, _NEAR_ON_PANEL = 0.05, 0.15


def missing_shares_and_betas(adata: AnnData, undetected: Undetected) -> tuple[Array, NDArray[Any]]:
    """Each sample's share of missing values, and the betas at evenly spaced sites, from one pass.

    The share is of the sites that at least half of the samples have, or failing those of all.
    """
    betas = MatrixView.of(adata, measured=True)
    step = 1 + (adata.n_vars - 1) // sites_that_fit(_SAMPLED_SITES, 4 * adata.n_obs)
    shared = marked(adata.var, IN_ALL_COHORTS) if IN_ALL_COHORTS in adata.var else np.ones(adata.n_vars, bool)

    def of_block(sites: slice) -> tuple[NDArray[np.intp], NDArray[Any]]:
        missing = np.isnan(values := betas.read_sites(sites))
        if undetected.views:
            missing |= undetected.at(sites)
        counts, usual = np.zeros((2, adata.n_obs + 1), np.intp), shared[sites]
        if missing.any():
            usual = usual & (2 * missing.sum(axis=0, dtype=np.int32) <= adata.n_obs)
            counts[:, :-1] = [each.sum(axis=1, dtype=np.int32) for each in (missing & usual, missing)]
        counts[:, -1] = usual.sum(), len(usual)
        sampled = slice(-sites.start % step, None, step)
        return counts, np.where(missing[:, sampled], np.float32(np.nan), values[:, sampled])

    counts, parts = zip(*betas.map_blocks(of_block), strict=True)
    usual, everywhere = np.sum(counts, axis=0)
    totals, sampled = usual if usual[-1] else everywhere, np.hstack(parts)
    return totals[:-1] / totals[-1], sampled


def without_shared_gaps(shares: Array, betas: NDArray[Any]) -> Array:
    """Samples that lack the same sites come from a smaller array or panel, and are judged on its sites."""
    rows = np.flatnonzero(shares > MOST_MISSING)
    has = (~np.isnan(betas[rows])).astype(np.float32)
    both, own = has @ has.T, has.sum(axis=1)
    np.fill_diagonal(both, 0)
    overlap = (both / np.maximum(own[:, None], own).clip(1)).max(axis=1, initial=0)
    shares = shares.copy()
    # Failed arrays share their weakest probes too, but another array's gaps are most of what a sample lacks.
    shares[rows] = np.where(1 - overlap < shares[rows] / 2, 1 - overlap, shares[rows])
    return shares


def agreement(betas: NDArray[Any]) -> Array:
    """Each sample's correlation with the mean of the others: 0 for a constant, and NaN for few values."""
    has, values = ~np.isnan(betas), np.nan_to_num(betas, posinf=0, neginf=0)
    n_others = has.sum(axis=0, dtype=np.float32) - 1
    others = (values.sum(axis=0) - values) / n_others.clip(1)
    has &= n_others > 0
    n = has.sum(axis=1, dtype=np.float32, keepdims=True)
    x, y = (has * (each - (has * each).sum(axis=1, keepdims=True) / n.clip(1)) for each in (values, others))
    spread = np.sqrt(np.einsum("is,is->i", x, x) * np.einsum("is,is->i", y, y))
    correlations = np.einsum("is,is->i", x, y) / np.where(spread > 1e-3, spread, np.inf)
    return np.where(n[:, 0] >= _FEWEST_VALUES, correlations, np.nan).astype(np.float64)


def resembles_no_other(
    betas: NDArray[Any], agreements: Array, depths: Array, *, n_sites: int
) -> NDArray[np.bool_]:
    """Which samples are noise, a constant or out of order, in a cohort whose samples share a pattern."""
    found, known = np.zeros(len(betas), dtype=bool), agreements[~np.isnan(agreements)]
    common, near = (
        (_COMMON_PATTERN_OF_PANEL, _NEAR_ON_PANEL) if n_sites <= _LARGEST_PANEL else (_COMMON_PATTERN, _NEAR)
    )
    if len(known) < _FEWEST_SAMPLES or (typical := np.median(known)) < common:
        return found
    # More than a quarter of the samples are a group of their own.
    if not 0 < len(rows := np.flatnonzero(agreements < typical / 2)) <= len(known) // 4:
        return found
    correlations = np.abs(np.nan_to_num(correlations_of_rows(betas[rows].astype(float), betas.astype(float))))
    correlations[np.arange(len(rows)), rows] = 0
    has = (~np.isnan(betas)).astype(np.float32)
    chance = np.maximum(_UNRELATED, _CHANCE / np.sqrt((has[rows] @ has.T).clip(1)))
    is_alone = (correlations < chance).all(axis=1) & (agreements[rows] < chance.min(axis=1))
    varies = np.fmax.reduce(betas, axis=1) > np.fmin.reduce(betas, axis=1)
    for row in rows[is_alone]:
        differences = np.abs(betas[varies & (np.arange(len(betas)) != row)] - betas[row])
        read_noise = np.nan_to_num(np.sqrt(np.nanmean(betas[row] * (1 - betas[row])).clip(0) / depths[row]))
        found[row] = (
            np.nansum(differences, axis=1) >= (near + read_noise) * (~np.isnan(differences)).sum(axis=1)
        ).all()
    return found
