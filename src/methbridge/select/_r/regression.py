"""From the coefficients of a sparse regression in R to scores for all sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge.cohort.sites import gene_groups, positions
from methbridge.select._base import Columns, relative, sparse_model_columns
from methbridge.study.study import Study


def regression_columns(
    study: Study,
    columns: NDArray[np.intp],
    values: NDArray[np.float64],
    fit: Mapping[str, Any],
    *,
    standardised: bool = False,
) -> Columns:
    """Sites in the model rank by their standardised coefficient, and the others by their gradient.

    `fit` has `coefficients` and `residuals` for `values`, which holds `columns` and is overwritten.
    """
    values -= values.mean(axis=0)
    length = np.sqrt(np.einsum("is,is->s", values, values))
    weight, strength, gradient = np.zeros((3, study.matrix.shape[1]))
    weight[columns] = fit["coefficients"]
    strength[columns] = np.abs(weight[columns]) * (1 if standardised else length)
    gradient[columns] = np.abs(fit["residuals"] @ values) / length
    return sparse_model_columns(weight, relative(gradient), strength)


def columns_by_id(study: Study) -> NDArray[np.intp]:
    """The testable columns in the order of their ids, since R's solvers and draws depend on the order."""
    columns = np.flatnonzero(study.testable)
    return columns[study.sites.index[columns].argsort()]


def columns_by_gene(study: Study) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The testable columns, gene by gene and by position within each, and their genes' numbers from 1."""
    columns = columns_by_id(study)
    sites = study.sites.iloc[columns]
    groups = gene_groups(sites)
    order = np.lexsort((positions(sites), groups))
    return columns[order], groups[order] + 1
