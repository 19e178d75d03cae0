"""Principal components of the samples, and the samples that stand apart on them."""

from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.sites import on_sex_chromosomes
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.pp._step import editable as editable

_OVERVIEW_SITES, _OVERVIEW_COMPONENTS = 20_000, 6


class Components(NamedTuple):
    """`scores` has a row for every sample, and `is_fitted` tells which of them the components describe."""

    scores: NDArray[Any]
    loadings: NDArray[Any]
    variance: NDArray[Any]
    variance_ratio: NDArray[Any]
    is_fitted: NDArray[np.bool_]


def passing(adata: AnnData) -> NDArray[np.bool_]:
    """The samples that have not failed the quality checks, or all if none has passed."""
    passes = failure_causes(adata.obs).isna().to_numpy()
    return passes if passes.any() else ~passes


def principal_components(adata: AnnData, columns: Index, number: int, seed: int = 0) -> Components:
    """A missing value counts as its site's mean. Failed samples are placed on the others' components."""
    from sklearn.utils.extmath import randomized_svd

    betas, is_fitted = MatrixView.of(adata).take_sites(columns).astype(np.float32, copy=False), passing(adata)
    centred = np.nan_to_num(betas - column_means(betas[is_fitted]).astype(np.float32), copy=False)
    fitted = centred if is_fitted.all() else centred[is_fitted]
    free = max(len(fitted) - 1, 1)
    _, strengths, axes = randomized_svd(fitted, min(number, free, len(columns)), random_state=seed)
    total = max(np.einsum("is,is->i", fitted, fitted).sum(), 1e-30)
    return Components(centred @ axes.T, axes.T, strengths**2 / free, strengths**2 / total, is_fitted)


def overview_components(adata: AnnData) -> Components:
    """Those of evenly spaced autosomal sites, which show batches as well as biology."""
    autosomal = ~on_sex_chromosomes(adata.var)
    sites = np.flatnonzero(autosomal if autosomal.any() else ~autosomal)
    sites = evenly_spaced(sites, sites_that_fit(_OVERVIEW_SITES, adata.n_obs))
    return principal_components(adata, sites, _OVERVIEW_COMPONENTS)


def standing_apart(components: Components) -> NDArray[np.bool_]:
    """The samples that lie alone, or in twos, far from the others on the first two components.

    The gap to their second-nearest sample is over 1.5 times the samples' spread, and over 3 times the gap
    that nine samples in ten stay within.
    """
    from scipy.spatial import KDTree

    points, is_apart = components.scores[components.is_fitted, :2], np.zeros_like(components.is_fitted)
    if len(points) > 3:
        gaps, spread = KDTree(points).query(points, 3)[0][:, 2], np.sqrt(points.var(axis=0).sum())
        is_apart[components.is_fitted] = gaps > max(1.5 * spread, 3 * np.quantile(gaps, 0.9))
    return is_apart
