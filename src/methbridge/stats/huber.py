"""Huber's regression of each site, step for step as `MASS::rlm` fits it, with sandwich errors.

Array expressions would triple the time to compile, so these are plain loops.
"""

from typing import NamedTuple

import numpy as np

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge.stats.absorbed import AbsorbedModel, Site, Sites, centre, empty_site, load_site
from methbridge.stats.cholesky import combine, dot, factorise, solve

HUBER_K = 1.345
_MOST_STEPS, _TOLERANCE, _NORMAL_MEDIAN = 200, 1e-4, 0.6745


class _Equations(NamedTuple):
    """The weighted normal equations, with the levels eliminated.

    `products` is XᵀX of the columns, and `gram` the factors of what the levels leave of XᵀWX. `scales` are
    the inverse roots of the levels' diagonal. `crossed`, columns by levels, and the levels' right side `sums`
    have been multiplied by them. `taken` is scratch.
    """

    products: Array
    gram: Array
    scales: Array
    crossed: Array
    sums: Array
    taken: Array


def huber_fits(
    values: Array, weights: Array | None, model: Array | AbsorbedModel, subjects: Index, n_tested: int
) -> tuple[Array, Array, Array]:
    """By site, the last `n_tested` coefficients and their HC0 covariance by subject. Then the residuals.

    `values`, `weights` and the residuals are samples by sites, and the residuals are winsorised. A site
    whose residuals are mostly zero has no covariance.
    """
    if not isinstance(model, AbsorbedModel):
        model = AbsorbedModel(np.full(len(model), -1), model)
    order, sites = model.arranged(values, weights)
    effects = np.full((len(sites.values), n_tested), np.nan)
    covariances = np.full((len(sites.values), n_tested, n_tested), np.nan)
    _fit_sites(sites, subjects[order], effects, covariances, np.zeros((n_tested, subjects.max() + 1)))
    return effects, covariances, sites.values.T[np.argsort(order)]


@compiled
def _fit_sites(sites: Sites, subjects: Index, effects: Array, covariances: Array, influence: Array) -> None:
    site, n_tested = empty_site(sites), len(influence)
    (width, n_samples), n_levels = site.columns.shape, (len(site.bounds) - 1) * int(sites.columns[0, -1])
    products, bread, crossed = np.empty((width, width)), np.empty((width, width)), np.empty((width, n_levels))
    equations = _Equations(
        products, bread, np.empty(n_levels), crossed, np.empty(n_levels), np.empty((width, n_samples))
    )
    coefficients, scratch = np.empty(width), np.empty(n_samples)
    for number in range(len(effects)):
        size, is_new = load_site(sites, number, site)
        for j in range(width if is_new else 0):
            for k in range(j + 1):
                products[j, k] = dot(site.columns[j], site.columns[k])
        residuals = site.values[:size]
        limit = _fit(site, equations, residuals, coefficients, scratch[:size])
        for i in range(size):
            residuals[i] = min(max(residuals[i], -limit), limit)
            root = sites.roots[number, site.seen[i]] if len(sites.roots) else 1.0
            sites.values[number, site.seen[i]] = residuals[i] / root
        for k in range(n_tested):
            effects[number, k] = coefficients[width - n_tested + k]
        if limit == np.inf or not n_tested:
            continue
        _reweight(site, equations, residuals, limit * (1 - 1e-15), 0.0)
        for k in range(n_tested):
            column, direction = width - n_tested + k, np.zeros(width)
            direction[column] = 1
            equations.sums.fill(0)
            _solve(site, equations, direction, scratch[:size])
            if not bread[column, column]:
                effects[number, k] = np.nan
            influence[k].fill(0)
            for i in range(size):
                influence[k, subjects[site.seen[i]]] += scratch[i] * residuals[i]
            for other in range(k + 1):
                covariances[number, k, other] = covariances[number, other, k] = dot(
                    influence[k], influence[other]
                )


@compiled
def _fit(site: Site, equations: _Equations, residuals: Array, coefficients: Array, scratch: Array) -> float:
    """`residuals` come as the values. Returns the residual past which weights fall.

    That is infinite where most values are the same, as in unmethylated reads, which leaves no scale.
    """
    step, limit, median = np.empty(len(coefficients)), np.inf, 0.0
    least_median = 1e-8 * np.sqrt(dot(residuals, residuals) / len(residuals))
    coefficients.fill(0)
    centre(site, residuals)
    # Each level's product with the residuals.
    totals = np.zeros(len(equations.sums))
    for number in range(_MOST_STEPS + 1):
        for level in range(len(totals)):
            equations.sums[level] = totals[level]
        _reweight(site, equations, residuals, limit, limit)
        for i in range(len(residuals)):
            scratch[i] = min(max(residuals[i], -limit), limit)
        for j in range(len(step)):
            step[j] = dot(scratch, site.columns[j])
        _solve(site, equations, step, scratch)
        before = dot(residuals, residuals)
        for level in range(len(totals)):
            totals[level] -= equations.sums[level]
        for j in range(len(step)):
            coefficients[j] += step[j]
        for i in range(len(residuals)):
            residuals[i] -= scratch[i]
        if number and dot(scratch, scratch) <= _TOLERANCE**2 * before:
            break
        guess = median if number else _NORMAL_MEDIAN * np.sqrt(dot(residuals, residuals) / len(residuals))
        median = _median_size(residuals, guess, scratch) if len(residuals) > len(step) else 0.0
        if not median > least_median:
            return np.inf
        limit = HUBER_K * median / _NORMAL_MEDIAN
    return limit


@compiled
def _reweight(site: Site, equations: _Equations, residuals: Array, limit: float, kept: float) -> None:
    """Set up the equations in which a residual r past `limit` has the weight `kept` / |r|.

    Those are few, so what they lose is taken out of the unweighted equations, whose `sums` are given.
    """
    (products, gram, scales, crossed, sums, taken), columns = equations, site.columns
    far, count = np.empty(len(residuals) + 1, np.uintp), 0
    for i in range(len(residuals)):
        far[count] = i
        count += abs(residuals[i]) > limit
    losses, lost_units, levels = np.empty(count), np.empty(count), np.empty(count, np.uintp)
    for i in range(count):
        losses[i] = np.sqrt(1 - kept / abs(residuals[far[i]]))
    scales.fill(1)
    for i in range(count if len(scales) else 0):
        lost_units[i], levels[i] = losses[i] * site.units[far[i]], site.levels[far[i]]
        scales[levels[i]] -= lost_units[i] ** 2
        sums[levels[i]] -= lost_units[i] * losses[i] * residuals[far[i]]
    for level in range(len(scales)):
        scales[level] = 1 / np.sqrt(scales[level]) if scales[level] > 1e-10 else 0.0
        sums[level] *= scales[level]
    crossed.fill(0)
    for j in range(len(gram)):
        for i in range(count):
            taken[j, i] = losses[i] * columns[j, far[i]]
        for i in range(count if len(scales) else 0):
            crossed[j, levels[i]] -= lost_units[i] * taken[j, i]
        for level in range(len(scales)):
            crossed[j, level] *= scales[level]
        for k in range(j + 1):
            total = 0.0
            for i in range(count):
                total += taken[j, i] * taken[k, i]
            for level in range(len(scales)):
                total += crossed[j, level] * crossed[k, level]
            gram[j, k] = products[j, k] - total
    factorise(gram)


@compiled
def _solve(site: Site, equations: _Equations, step: Array, fitted: Array) -> None:
    """The right sides `step` and `equations.sums` become the coefficients of the columns and the levels."""
    _, gram, scales, crossed, sums, _ = equations
    for j in range(len(step)):
        step[j] -= dot(sums, crossed[j])
    solve(gram, step)
    for level in range(len(sums)):
        for j in range(len(step)):
            sums[level] -= step[j] * crossed[j, level]
        sums[level] *= scales[level]
    combine(site.columns, step, fitted)
    for i in range(len(fitted) if len(sums) else 0):
        fitted[i] += site.units[i] * sums[np.uintp(site.levels[i])]


@compiled
def _median_size(residuals: Array, guess: float, scratch: Array) -> float:
    """The median absolute value. Only those near `guess` are searched, if it is among them."""
    size = len(residuals)
    for width in (0.05, 0.4, np.inf):
        low, high = (guess * (1 - width), guess * (1 + width)) if width < 1 else (-1.0, np.inf)
        below = near = 0
        for i in range(size):
            scratch[near] = value = abs(residuals[i])
            below += value < low
            near += (value >= low) & (value <= high)
        if below <= (size - 1) // 2 and size // 2 < below + near:
            break
    return (_ranked(scratch[:near], (size - 1) // 2 - below) + _ranked(scratch[:near], size // 2 - below)) / 2


@compiled
def _ranked(values: Array, rank: int) -> float:
    """Quickselect, which reorders `values`."""
    first, stop = 0, len(values)
    while True:
        pivot, smaller = values[rank], first
        for i in range(first, stop):
            values[i], values[smaller] = values[smaller], values[i]
            smaller += values[smaller] < pivot
        if rank < smaller:
            stop = smaller
            continue
        first = smaller
        for i in range(smaller, stop):
            values[i], values[first] = values[first], values[i]
            first += not values[first] > pivot
        if rank < first:
            return pivot
