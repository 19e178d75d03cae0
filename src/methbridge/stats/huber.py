"""Huber's regression of each site, step for step as `MASS::rlm` fits it, with sandwich errors.

Array expressions would triple the time to compile, so these are plain loops.
"""

import numpy as np

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge.stats.cholesky import combine, dot, factorise, solve

HUBER_K = 1.345
_MOST_STEPS, _TOLERANCE, _NORMAL_MEDIAN = 200, 1e-4, 0.6745


def huber_fits(
    values: Array, weights: Array | None, model: Array, subjects: Index, n_tested: int
) -> tuple[Array, Array, Array]:
    """By site, the last `n_tested` coefficients and their HC0 covariance by subject. Then the residuals.

    `values`, `weights` and the residuals are samples by sites, and the residuals are winsorised. A site
    whose residuals are mostly zero has no covariance.
    """
    residuals = np.array(values.T, order="C")
    roots = np.empty((0, 0)) if weights is None else np.sqrt(weights.T, order="C")
    effects = np.full((len(residuals), n_tested), np.nan)
    covariances = np.full((len(residuals), n_tested, n_tested), np.nan)
    influence = np.zeros((n_tested, subjects.max() + 1))
    _fit_sites(residuals, roots, np.array(model.T, order="C"), subjects, effects, covariances, influence)
    return effects, covariances, residuals.T


@compiled
def _fit_sites(
    values: Array,
    roots: Array,
    model: Array,
    subjects: Index,
    effects: Array,
    covariances: Array,
    influence: Array,
) -> None:
    """Each site's samples with a value come first in `columns`, and zeros follow."""
    (width, n_samples), n_tested = model.shape, len(influence)
    columns, taken = np.empty((width, n_samples)), np.empty((width, n_samples))
    products, bread, coefficients = np.empty((width, width)), np.empty((width, width)), np.empty(width)
    residuals, scratch, seen = np.empty(n_samples), np.empty(n_samples), np.empty(n_samples, np.intp)
    was_complete = False
    for site in range(len(values)):
        size = 0
        for i in range(n_samples):
            root = roots[site, i] if len(roots) else 1.0
            seen[size], residuals[size], scratch[size] = i, values[site, i] * root, root
            size += not np.isnan(values[site, i])
        is_complete = size == n_samples and not len(roots)
        if not (is_complete and was_complete):
            for j in range(width):
                for i in range(n_samples):
                    columns[j, i] = model[j, seen[i]] * scratch[i] if i < size else 0.0
                for k in range(j + 1):
                    products[j, k] = dot(columns[j], columns[k])
        was_complete = is_complete
        limit = _fit(columns, products, residuals[:size], coefficients, bread, taken, scratch[:size])
        for i in range(size):
            residuals[i] = min(max(residuals[i], -limit), limit)
            values[site, seen[i]] = residuals[i] / (roots[site, seen[i]] if len(roots) else 1.0)
        for k in range(n_tested):
            effects[site, k] = coefficients[width - n_tested + k]
        if limit == np.inf or not n_tested:
            continue
        _reweight(columns, products, residuals[:size], limit * (1 - 1e-15), 0.0, bread, taken)
        for k in range(n_tested):
            column, direction = width - n_tested + k, np.zeros(width)
            direction[column] = 1
            solve(bread, direction)
            combine(columns, direction, scratch)
            if not bread[column, column]:
                effects[site, k] = np.nan
            influence[k].fill(0)
            for i in range(size):
                influence[k, subjects[seen[i]]] += scratch[i] * residuals[i]
            for other in range(k + 1):
                covariances[site, k, other] = covariances[site, other, k] = dot(
                    influence[k], influence[other]
                )


@compiled
def _fit(
    columns: Array,
    products: Array,
    residuals: Array,
    coefficients: Array,
    gram: Array,
    taken: Array,
    scratch: Array,
) -> float:
    """`residuals` come as the values. Returns the residual past which weights fall.

    That is infinite where most values are the same, as in unmethylated reads, which leaves no scale.
    """
    step, limit, median = np.empty(len(columns)), np.inf, 0.0
    least_median = 1e-8 * np.sqrt(dot(residuals, residuals) / len(residuals))
    coefficients.fill(0)
    for number in range(_MOST_STEPS + 1):
        _reweight(columns, products, residuals, limit, limit, gram, taken)
        for i in range(len(residuals)):
            scratch[i] = min(max(residuals[i], -limit), limit)
        for j in range(len(step)):
            step[j] = dot(scratch, columns[j])
        solve(gram, step)
        before = dot(residuals, residuals)
        combine(columns, step, scratch)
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
def _reweight(
    columns: Array, products: Array, residuals: Array, limit: float, kept: float, gram: Array, taken: Array
) -> None:
    """`gram` becomes the factors of XᵀWX, where a residual r past `limit` has the weight `kept` / |r|.

    Those are few, so what they lose is taken out of XᵀX.
    """
    far, count = np.empty(len(residuals) + 1, np.intp), 0
    for i in range(len(residuals)):
        far[count] = i
        count += abs(residuals[i]) > limit
    losses = np.empty(count)
    for i in range(count):
        losses[i] = np.sqrt(1 - kept / abs(residuals[far[i]]))
    for j in range(len(columns)):
        for i in range(count):
            taken[j, i] = losses[i] * columns[j, far[i]]
        for k in range(j + 1):
            total = 0.0
            for i in range(count):
                total += taken[j, i] * taken[k, i]
            gram[j, k] = products[j, k] - total
    factorise(gram)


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
