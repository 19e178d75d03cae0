"""The sites that vary most between samples, for exploring a cohort without labels."""

from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import MOST_MISSING, record_step
from methbridge.cohort.sites import on_sex_chromosomes, unreliable
from methbridge.matrix.algebra import column_means, column_variances
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._step import betas_of, editable
from methbridge.pp.cleaning import for_study
from methbridge.pp.components import passing

VARIABLE_SITES = 10_000


def variable_sites(
    adata: AnnData, *, top: int = VARIABLE_SITES, clean: bool = True, copy: bool = False
) -> AnnData | None:
    """Mark the sites whose betas vary most between the samples. No label is used, and nothing is removed.

    Sites on X and Y do not compete, nor do those that over 30% of the samples lack. With read counts, the
    variance that sampling the reads explains is taken off first, so that shallow sites do not win.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    top
        How many sites to mark at most.
    clean
        Leave out failed samples, undetected values and unreliable probes, as the analyses do.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. As in scanpy, `var["highly_variable"]` marks the sites, and
    `var["highly_variable_rank"]` orders them from 0.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(20)
    >>> mb.pp.variable_sites(adata, top=500)
    >>> int(adata.var["highly_variable"].sum())
    500
    """
    adata = editable(adata, copy)
    columns = most_variable(for_study(adata, clean=clean), top, only_reliable=clean)
    ranks = np.full(adata.n_vars, np.nan, np.float32)
    ranks[columns] = np.arange(len(columns))
    adata.var["highly_variable"], adata.var["highly_variable_rank"] = ~np.isnan(ranks), ranks
    record_step(adata, "variable_sites", sites=len(columns))
    return adata if copy else None


def most_variable(adata: AnnData, number: int, *, only_reliable: bool = True) -> Index:
    """The columns of the sites, the most variable first."""
    if number < 1:
        raise InputError(f"The number of sites must be at least 1, and {number} is not.")
    rows = np.flatnonzero(passing(adata))
    depths = [MatrixView.of(adata, "coverage").take_rows(rows)] if "coverage" in adata.layers else []
    variances = betas_of(adata).take_rows(rows).map_sites(_variances, *depths)
    if not (is_sex_linked := on_sex_chromosomes(adata.var)).all():
        variances[is_sex_linked] = 0
    variances[only_reliable & unreliable(adata.var)] = 0
    if not len(top := np.flatnonzero(variances > 0)):
        raise InputError("No reliable site that most samples have varies between them.")
    if len(top) > number:
        top = np.sort(top[np.argpartition(-variances[top], number)[:number]])
    return top[np.argsort(-variances[top], kind="stable")]


def _variances(betas: NDArray[Any], _: slice, depths: NDArray[Any] | None = None) -> Array:
    n, variances = (~np.isnan(betas)).sum(axis=0), np.nan_to_num(column_variances(betas))
    if depths is not None:
        means, inverse = column_means(betas), np.where(np.isnan(betas), np.nan, 1 / np.fmax(depths, 1))
        variances -= means * (1 - means) * column_means(inverse)
    return np.where(n >= (1 - MOST_MISSING) * len(betas), variances, 0).astype(np.float32)
