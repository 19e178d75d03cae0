"""A covariate with many levels, such as the slide, in models that have weights of their own at each site.

No sample is in two levels, so their block of the normal equations is diagonal. Centring the other columns
within the levels then does the work of the levels' columns, at a cost that does not grow with their number.
"""

from typing import NamedTuple, Self

import numpy as np

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge.matrix.algebra import column_basis
from methbridge.stats.cholesky import dot
from methbridge.study.design import Design


class AbsorbedModel(NamedTuple):
    """`levels` gives each sample's level, or -1 for none. With `columns`, the levels span the model."""

    levels: Index
    columns: Array

    @classmethod
    def of(cls, design: Design) -> Self:
        """The intercept and the covariates. Only sparse covariates give levels; a few columns cost less."""
        candidates, levels = design.nuisance_parts[0].tocsc(), np.zeros(len(design.tested), np.intp)
        # The smallest come first, so slides are taken rather than the plates that hold them.
        for number, column in enumerate(np.argsort(np.diff(candidates.indptr), kind="stable"), 1):
            part = slice(*candidates.indptr[column : column + 2])
            if not (np.ptp(candidates.data[part]) or levels[candidates.indices[part]].any()):
                levels[candidates.indices[part]] = number
        has_rest = (
            0 == levels.min() < levels.max() and np.abs(design.adjust(1.0 * (levels == 0))).max() < 1e-8
        )
        levels = np.unique(np.append(levels, 0), return_inverse=True)[1][:-1] - (not has_rest)
        model = cls(levels, design.nuisance_basis)
        return cls(levels, column_basis(model.centred(model.columns)))

    def centred(self, columns: Array) -> Array:
        members = self.levels[:, None] == np.arange(self.levels.max() + 1)
        return columns - members @ (members.T @ columns / members.sum(axis=0)[:, None])

    def with_columns(self, more: Array) -> Self:
        return self._replace(columns=np.hstack([self.columns, self.centred(more)]))

    def arranged(self, values: Array, weights: Array | None) -> tuple[Index, "Sites"]:
        """The samples' order by level, and what `load_site` takes in that order."""
        order = np.argsort(self.levels, kind="stable")
        roots = np.empty((0, 0)) if weights is None else np.sqrt(weights[order].T, order="C")
        columns = np.array([self.levels[order] >= 0, *self.columns[order].T])
        levels = np.unique(self.levels[order], return_inverse=True)[1]
        return order, Sites(np.array(values[order].T, order="C"), roots, columns, levels)


class Sites(NamedTuple):
    """Values and roots of weights, sites by samples. The first of `columns` marks the samples in a level."""

    values: Array
    roots: Array
    columns: Array
    levels: Index


class Site(NamedTuple):
    """One site's weighted model, on the samples `seen`. Those come first in each array, and zeros follow.

    `units` holds the indicators of all levels, each of unit length, and `columns` are orthogonal to them.
    """

    seen: Index
    values: Array
    units: Array
    columns: Array
    levels: Index
    bounds: Index


@compiled
def empty_site(sites: Sites) -> Site:
    width, size = sites.columns.shape
    seen, levels = np.empty(size, np.intp), np.empty(size, np.intp)
    bounds = np.zeros(sites.levels[-1] + 2, np.intp)
    return Site(seen, np.empty(size), np.empty(size), np.empty((width - 1, size)), levels, bounds)


@compiled
def load_site(sites: Sites, number: int, site: Site) -> tuple[int, bool]:
    """Returns the number of samples, and whether the model is new. Complete, unweighted sites share one."""
    values, size, n_samples = sites.values[number], 0, len(site.seen)
    for i in range(n_samples):
        site.seen[size], site.values[size] = i, values[i]
        size += not np.isnan(values[i])
    if size == n_samples == site.bounds[-1] and not len(sites.roots):
        return size, False
    site.bounds.fill(0)
    for i in range(size):
        site.levels[i] = sites.levels[site.seen[i]]
        site.bounds[site.levels[i] + 1] = i + 1
    for level in range(1, len(site.bounds)):
        site.bounds[level] = max(site.bounds[level], site.bounds[level - 1])
    for j in range(len(sites.columns)):
        column = site.columns[j - 1] if j else site.units
        for i in range(n_samples):
            column[i] = sites.columns[j, site.seen[i]] if i < size else 0.0
        for i in range(size if len(sites.roots) else 0):
            column[i] *= sites.roots[number, site.seen[i]]
    for i in range(size if len(sites.roots) else 0):
        site.values[i] *= sites.roots[number, site.seen[i]]
    for level in range(len(site.bounds) - 1):
        members, squares = _members(site, level), 1e-300
        for i in members:
            squares += site.units[i] ** 2
        for i in members:
            site.units[i] /= np.sqrt(squares)
    for j in range(len(site.columns)):
        centre(site, site.columns[j])
    return size, True


@compiled
def _members(site: Site, level: int) -> range:
    # A loop over indices that could be negative is not vectorised.
    return range(np.uintp(site.bounds[level]), np.uintp(site.bounds[level + 1]))


@compiled
def centre(site: Site, column: Array) -> None:
    """Take out what the levels explain."""
    for level in range(len(site.bounds) - 1):
        members, total = _members(site, level), 0.0
        for i in members:
            total += site.units[i] * column[i]
        for i in members:
            column[i] -= total * site.units[i]


def least_squares_residuals(
    values: Array, weights: Array | None, model: AbsorbedModel
) -> tuple[Array, Array]:
    """The residuals times the roots of their weights, and the leverages. All are samples by sites."""
    order, sites = model.arranged(values, weights)
    leverages, back = np.zeros_like(sites.values), np.argsort(order)
    _residualise(sites, leverages)
    return sites.values.T[back], leverages.T[back]


@compiled
def _residualise(sites: Sites, leverages: Array) -> None:
    """Gram-Schmidt at each site, which turns its values into residuals."""
    site, leverage = empty_site(sites), np.empty(leverages.shape[1])
    for number in range(len(leverages)):
        size, is_new = load_site(sites, number, site)
        for i in range(size if is_new else 0):
            leverage[i] = site.units[i] ** 2
        for j in range(len(site.columns) if is_new else 0):
            column = site.columns[j, :size]
            _orthogonalise(column, site.columns[:j])
            squares = dot(column, column)
            factor = 1 / np.sqrt(squares) if squares > 1e-13 else 0.0
            for i in range(size):
                column[i] *= factor
                leverage[i] += column[i] ** 2
        centre(site, site.values)
        _orthogonalise(site.values[:size], site.columns)
        for i in range(size):
            sites.values[number, site.seen[i]], leverages[number, site.seen[i]] = site.values[i], leverage[i]


@compiled
def _orthogonalise(column: Array, basis: Array) -> None:
    for k in range(len(basis)):
        slope = dot(column, basis[k])
        for i in range(len(column)):
            column[i] -= slope * basis[k, i]
