"""Linear algebra on small matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index

# BLAS first repacks the values, which pays only with more rows of weights than this.
_MOST_COMPILED_ROWS = 14


def column_basis(columns: Array) -> Array:
    """Orthonormal columns that span these, whose entries are of the order of one."""
    basis, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, strengths > 1e-8 * strengths.max(initial=1)]


def sums_and_squares(weights: Array, values: Array, *, compiled: bool) -> tuple[Array, Array]:
    """Each column's sums under the rows of `weights`, and the sum of its squares."""
    if compiled and len(weights) <= _MOST_COMPILED_ROWS:
        from methbridge.matrix.compiled_sums import add_up

        return add_up(np.ascontiguousarray(weights), np.ascontiguousarray(values))
    return weights @ values, np.einsum("is,is->s", values, values)


def weighted_products(columns: Array, weights: Array) -> Array:
    """XᵀWX for each column of `weights`, along the last axis. The loop runs over whichever are fewer."""
    if columns.shape[1] > weights.shape[1]:
        return np.stack([(columns.T * each) @ columns for each in weights.T], axis=-1)
    return np.array([(columns * each[:, None]).T @ weights for each in columns.T])


def natural_spline_basis(x: Array, n_knots: int) -> Array:
    """A column for each distinct knot, at evenly spaced quantiles of `x`. Together they span the constant."""
    from scipy.interpolate import CubicSpline

    knots = np.unique(np.quantile(x, np.linspace(0, 1, n_knots)))
    if len(knots) < 2:
        return np.ones((len(x), 1))
    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x)


def average_columns(values: NDArray[Any], members: sparse.csr_array) -> NDArray[np.float32]:
    """For each row of `members`, the mean of the values that its columns have."""
    values = values.T.astype(np.float32, order="C")
    observed = ~np.isnan(values)
    values[~observed] = 0
    with np.errstate(invalid="ignore"):
        return ((members @ values) / (members @ observed)).T


def membership(groups: Index, n_groups: int) -> sparse.csr_array:
    """Groups by columns, as `average_columns` takes them, from each column's group."""
    ones, columns = np.ones(len(groups), np.float32), np.arange(len(groups))
    return sparse.csr_array((ones, (groups, columns)), (n_groups, len(groups)))


def range_matrix(firsts: Index, stops: Index, n_columns: int) -> sparse.csr_array:
    """Row k has ones from column `firsts[k]` to before `stops[k]`."""
    bounds = np.append(0, np.cumsum(sizes := stops - firsts))
    columns = np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], sizes)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, bounds), (len(firsts), n_columns))


def column_means(values: NDArray[Any], weights: NDArray[Any] | None = None) -> Array:
    """Over the values that are not missing, and NaN where there are none."""
    terms, counts = values, ~np.isnan(values)
    if weights is not None:
        terms, counts = values * weights, np.where(counts, np.nan_to_num(weights), 0)
    with np.errstate(invalid="ignore"):
        return np.nansum(terms, axis=0, dtype=np.float64) / counts.sum(axis=0)


def column_variances(values: NDArray[Any]) -> Array:
    """Over the values that are not missing, and NaN where there are under two."""
    n_known = len(values)
    if np.isnan(means := values.mean(axis=0)).any():
        n_known = np.count_nonzero(~np.isnan(values), axis=0)
        centred = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(n_known, 1), copy=False)
    else:
        centred = values - means
    squares = np.einsum("is,is->s", centred, centred).astype(np.float64)
    return squares / np.where(n_known > 1, n_known - 1, np.nan)
