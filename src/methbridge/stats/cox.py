"""Cox's proportional hazards model for each site, with Efron's handling of ties.

Newton's steps come from conjugate gradients, since a product with the information matrix takes one pass over
the samples however many levels the model has. Without levels, the preconditioner is the matrix itself.
"""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge.matrix.algebra import column_basis
from methbridge.stats.absorbed import AbsorbedModel
from methbridge.stats.cholesky import combine, dot, factorise, solve

# Newton's method stops once the log-likelihood can rise by no more than about this.
_TOLERANCE, _MOST_STEPS = 1e-12, 40
# A step changes no log hazard by more. A term that predicts the first event would otherwise overflow at once.
_LONGEST_STEP = 5.0
# The share of its squared length that may be left of the right side, for a step and for a variance.
_STEP_TOLERANCE, _VARIANCE_TOLERANCE = 1e-4, 1e-12
# Past this Wald statistic, the likelihood ratio is computed too.
CHECKED_Z = 3.0
# For each event, its risk set is its stratum's samples before `ends`, less `shares` of those from `firsts`
# on. The fourth is `RiskSets.bounds`.
Ties: TypeAlias = tuple[NDArray[np.uintp], NDArray[np.uintp], Array, Index]


class RiskSets(NamedTuple):
    """Samples by stratum, and in each from the longest time down.

    The strata lie between `bounds`. An event is tied with those from its `firsts` up to its `ends`, and
    `firsts` is 0 for the start of any stratum.
    """

    order: Index
    firsts: Index
    ends: Index
    events: Array
    bounds: Index

    @classmethod
    def of(cls, survival: Array) -> Self:
        """From each sample's time, its event and, if there is a third column, the number of its stratum."""
        times, events, strata = *survival.T[:2], survival[:, 2:].sum(axis=1).astype(np.intp)
        earliest = np.full(strata.max() + 1, np.inf)
        np.minimum.at(earliest, strata[events > 0], times[events > 0])
        # Of one time, the censored samples come first, since they are at risk of all its events.
        order = np.lexsort((events, -times, strata))
        # Those who are censored before the first event are at risk of none.
        order = order[(times >= earliest[strata])[order]]
        is_bound = np.diff(strata[order], prepend=-1, append=-1) != 0
        moments = np.cumsum(is_bound[:-1] | (np.diff(times[order], prepend=0) != 0))
        ends, events = np.searchsorted(moments, moments, "right"), events[order]
        firsts = ends - np.bincount(moments, events).astype(np.intp)[moments]
        return cls(order, np.where(is_bound[firsts], 0, firsts), ends, events, np.flatnonzero(is_bound))


class _Site(NamedTuple):
    """A model and its samples, of which one that is not `seen` has no risk and no event.

    `_likelihood` fills the first rows of `work`, and `_precondition` fills `factors` and `inverse_totals`.
    The latter is empty for a model without levels. `means` is scratch.
    """

    columns: Array
    levels: Index
    seen: Array
    events: Array
    ties: Ties
    work: Array
    means: Array
    factors: Array
    inverse_totals: Array


@compiled
def _ties(events: Array, risk_sets: RiskSets) -> Ties:
    """Of k tied events, each has left the risk set of the j-th by the share j / k (Efron)."""
    number, firsts, ends = int(dot(events, events)), risk_sets.firsts, risk_sets.ends
    # Unsigned indices are not checked for counting from the end.
    own_firsts, own_ends, shares = np.empty(number, np.uintp), np.empty(number, np.uintp), np.empty(number)
    first = event = 0
    for i in range(len(events)):
        if events[i]:
            own_firsts[event], own_ends[event] = firsts[i], ends[i]
            event += 1
        if i + 1 == ends[i]:
            for tied in range(first, event):
                shares[tied] = (tied - first) / (event - first)
            first = event
    return own_firsts, own_ends, shares, risk_sets.bounds


@compiled
def _over_risk_sets(values: Array, ties: Ties, sums: Array, out: Array) -> None:
    """For each event, the sum of the values of those at risk. `sums` is scratch, one longer than `values`."""
    firsts, ends, shares, bounds = ties
    sums[0], later = 0, sums[1:]
    for stratum in range(len(bounds) - 1):
        total = 0.0
        for i in range(np.uintp(bounds[stratum]), np.uintp(bounds[stratum + 1])):
            total += values[i]
            later[i] = total
    for event in range(len(shares)):
        out[event] = (1 - shares[event]) * sums[ends[event]] + shares[event] * sums[firsts[event]]


@compiled
def _over_events(values: Array, ties: Ties, sums: Array, out: Array) -> None:
    """For each sample, the sum of the values of the events that it is at risk of."""
    firsts, ends, shares, bounds = ties
    sums.fill(0)
    for event in range(len(shares)):
        sums[ends[event]] += (1 - shares[event]) * values[event]
        sums[firsts[event]] += shares[event] * values[event]
    for stratum in range(len(bounds) - 1):
        total = 0.0
        for end in range(bounds[stratum + 1], bounds[stratum], -1):
            total += sums[np.uintp(end)]
            out[np.uintp(end - 1)] = total


@compiled
def _likelihood(site: _Site, predictor: Array) -> float:
    """The partial log-likelihood. It fills the first rows of `work`, whose other two are scratch.

    They are: each sample's risk, its expected number of events, and for each event the inverse of the risk
    set's total.
    """
    seen, events, ties, work = site.seen, site.events, site.ties, site.work
    risks, expected, inverses = work[0, :-1], work[1], work[2]
    highest, likelihood, product = -np.inf, 0.0, 1.0
    for i in range(len(risks)):
        highest = max(highest, predictor[i])
    for i in range(len(risks)):
        likelihood += events[i] * (predictor[i] - highest)
        risks[i] = np.exp(predictor[i] - highest) * seen[i]
    _over_risk_sets(risks, ties, work[3], inverses)
    for event in range(len(ties[2])):
        inverses[event] = 1 / inverses[event]
        # Logarithms are slow, so the factors are gathered first.
        product *= inverses[event]
        if not 1e-100 < product < 1e100:
            likelihood, product = likelihood + np.log(product), 1.0
    _over_events(inverses, ties, work[3], expected)
    for i in range(len(risks)):
        expected[i] *= risks[i]
    return likelihood + np.log(product)


@compiled
def _risk_set_means(column: Array, ties: Ties, work: Array, means: Array) -> None:
    """For each event, the column's mean over those at risk."""
    weighted = work[4, :-1]
    for i in range(len(column)):
        weighted[i] = column[i] * work[0, i]
    _over_risk_sets(weighted, ties, work[3], means)
    for event in range(len(ties[2])):
        means[event] *= work[2, event]


@compiled
def _precondition(site: _Site) -> None:
    """Factorise the columns' information, and take each level's expected number of events for its own.

    The columns are first centred within the levels, which leaves the two blocks nearly independent.
    """
    columns, levels, _, _, ties, work, means, factors, inverse_totals = site
    expected, weighted, sums = work[1, :-1], work[4, :-1], np.empty(len(inverse_totals))
    _level_sums(levels, expected, inverse_totals)
    for level in range(len(sums)):
        inverse_totals[level] = 1 / inverse_totals[level] if inverse_totals[level] > 0 else 0.0
    for j in range(len(columns)):
        if len(sums):
            for i in range(len(weighted)):
                weighted[i] = columns[j, i] * expected[i]
            _level_sums(levels, weighted, sums)
            for i in range(len(weighted)):
                columns[j, i] -= sums[levels[i]] * inverse_totals[levels[i]]
        _risk_set_means(columns[j], ties, work, means[j])
        for i in range(len(weighted)):
            weighted[i] = columns[j, i] * expected[i]
        for k in range(j + 1):
            total = 0.0
            for i in range(len(weighted)):
                total += weighted[i] * columns[k, i]
            for event in range(len(ties[2])):
                total -= means[j, event] * means[k, event]
            factors[j, k] = total
    factorise(factors)


@compiled
def _level_sums(levels: Index, values: Array, out: Array) -> None:
    out.fill(0)
    for i in range(len(levels) if len(out) else 0):
        out[levels[i]] += values[i]


@compiled
def _to_terms(site: _Site, values: Array, out: Array) -> None:
    """Xᵀv, with the columns before the levels."""
    for j in range(len(site.columns)):
        out[j] = dot(values, site.columns[j])
    _level_sums(site.levels, values, out[len(site.columns) :])


@compiled
def _to_samples(site: _Site, coefficients: Array, out: Array) -> None:
    """Xb."""
    combine(site.columns, coefficients, out)
    of_levels = coefficients[len(site.columns) :]
    for i in range(len(out) if len(of_levels) else 0):
        out[i] += of_levels[site.levels[i]]


@compiled
def _times_information(site: _Site, coefficients: Array, out: Array) -> None:
    work, means, column = site.work, site.means[-1], site.work[5, :-1]
    _to_samples(site, coefficients, column)
    _risk_set_means(column, site.ties, work, means)
    for event in range(len(site.ties[2])):
        means[event] *= work[2, event]
    _over_events(means, site.ties, work[3], work[4])
    for i in range(len(column)):
        column[i] = column[i] * work[1, i] - work[0, i] * work[4, i]
    _to_terms(site, column, out)


@compiled
def _solved(site: _Site, right: Array, tolerance: float) -> Array:
    """The inverse of the information matrix times `right`."""
    width, size = len(site.columns), len(right)
    solution, direction, product, rest = np.zeros(size), np.zeros(size), np.empty(size), right.copy()
    first = previous = 0.0
    for number in range(2 * size + 1):
        scaled = rest.copy()
        solve(site.factors, scaled[:width])
        if size == width:
            return scaled
        for j in range(width, size):
            scaled[j] *= site.inverse_totals[j - width]
        length = dot(rest, scaled)
        first = first if number else length
        if length <= tolerance * first + 1e-20:
            break
        for j in range(size):
            direction[j] = scaled[j] + (length / previous * direction[j] if number else 0.0)
        _times_information(site, direction, product)
        curvature, previous = dot(direction, product), length
        if not curvature > 1e-13 * length:
            break
        for j in range(size):
            solution[j] += length / curvature * direction[j]
            rest[j] -= length / curvature * product[j]
    return solution


@compiled
def _maximise(site: _Site, predictor: Array) -> tuple[float, float]:
    """Newton's method on `predictor`. Returns the likelihood, and the change of the last column's slope."""
    width, best, slope, move = len(site.columns), -np.inf, 0.0, 0.0
    score, change = np.empty(width + len(site.inverse_totals)), np.zeros(len(predictor))
    for _ in range(_MOST_STEPS):
        likelihood = _likelihood(site, predictor)
        if not best - 1e-9 <= likelihood < np.inf:
            move /= 2
            slope -= move
            for i in range(len(change)):
                change[i] /= 2
                predictor[i] -= change[i]
            continue
        best = likelihood
        _precondition(site)
        for i in range(len(change)):
            change[i] = site.events[i] - site.work[1, i]
        _to_terms(site, change, score)
        step = _solved(site, score, _STEP_TOLERANCE)
        _to_samples(site, step, change)
        share = 1.0
        for i in range(len(change)):
            if share * abs(change[i]) * site.seen[i] > _LONGEST_STEP:
                share = _LONGEST_STEP / abs(change[i])
        move = share * step[width - 1] if width else 0.0
        slope += move
        for i in range(len(change)):
            change[i] *= share * site.seen[i]
            predictor[i] += change[i]
        if dot(step, score) < _TOLERANCE:
            break
    return best, slope


@compiled
def _sandwich(column: Array, events: Array, ties: Ties, work: Array, subjects: Index) -> float:
    """The sum over subjects of their squared score residuals for `column` (Lin and Wei 1989)."""
    risks, expected, inverses = work[0], work[1], work[2]
    scratch = np.zeros((5, len(column) + 1))
    means, tied, counts, met, sums = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    _risk_set_means(column, ties, work, means)
    _, ends, shares, _ = ties
    for event in range(len(shares)):
        tied[ends[event]] += means[event]
        counts[ends[event]] += 1
        means[event] *= inverses[event]
    _over_events(means, ties, work[3], met)
    event = 0
    for i in range(len(column)):
        sums[subjects[i]] += risks[i] * met[i] - column[i] * expected[i]
        if events[i]:
            sums[subjects[i]] += column[i] - tied[ends[event]] / counts[ends[event]]
            event += 1
    return dot(sums, sums)


def cox_fits(values: Array, model: AbsorbedModel, risk_sets: RiskSets, subjects: Index | None) -> Array:
    """Rows of the log hazard ratio, its variance, its sandwich variance, the likelihood ratio's χ², events.

    The arguments have a row for each sample. Without `subjects`, the sandwich is left out.
    """
    order = risk_sets.order
    # The likelihood is the same for any intercept, so it is taken out, and the samples in no level form one.
    levels = np.unique(model.levels[order], return_inverse=True)[1].astype(np.uintp)
    columns = np.array([*column_basis(model.columns - model.columns.mean(axis=0))[order].T, risk_sets.events])
    clusters = order[:0] if subjects is None else np.unique(subjects[order], return_inverse=True)[1]
    result = np.full((5, values.shape[1]), np.nan)
    _fit_sites(np.array(values[order].T, order="C"), columns, levels, risk_sets, clusters, result)
    return result


@compiled
def _site(
    columns: Array, levels: Index, seen: Array, risk_sets: RiskSets, work: Array, means: Array
) -> _Site:
    """A level without events has a hazard ratio of zero, which is the same as not being seen."""
    events, n_levels = np.empty(len(seen)), 0
    for i in range(len(seen)):
        events[i], n_levels = risk_sets.events[i] * seen[i], max(n_levels, int(levels[i]) + 1)
    totals, factors = np.empty(n_levels if n_levels > 1 else 0), np.zeros((len(columns), len(columns)))
    _level_sums(levels, events, totals)
    for i in range(len(seen) if len(totals) else 0):
        seen[i] *= totals[levels[i]] > 0
    return _Site(columns, levels, seen, events, _ties(events, risk_sets), work, means, factors, totals)


@compiled
def _fit_sites(
    values: Array, model: Array, levels: Index, risk_sets: RiskSets, subjects: Index, result: Array
) -> None:
    """Each site in turn is the last of the columns, and starts from the fit of the others."""
    n_samples, last = len(levels), len(model) - 1
    work, means = np.empty((6, n_samples + 1)), np.empty((last + 1, n_samples))
    start, seen = np.zeros(n_samples), np.ones(n_samples)
    _maximise(_site(model[:last], levels, seen, risk_sets, work, means), start)
    for number in range(len(values)):
        columns, total = model.copy(), 0.0
        for i in range(n_samples):
            seen[i] = not np.isnan(values[number, i])
            total += values[number, i] if seen[i] else 0.0
        mean = total / dot(seen, seen)
        for i in range(n_samples):
            columns[last, i] = values[number, i] - mean if seen[i] else 0.0
        result[4, number] = dot(seen, risk_sets.events)
        if result[4, number] < 2:
            continue
        site = _site(columns, levels, seen, risk_sets, work, means)
        likelihood, slope = _maximise(site, start.copy())
        if not site.factors[last, last]:
            continue
        unit, column = np.zeros(last + 1 + len(site.inverse_totals)), np.empty(n_samples)
        unit[last] = 1
        direction = _solved(site, unit, _VARIANCE_TOLERANCE)
        result[0, number], result[1, number] = slope, direction[last]
        if len(subjects):
            _to_samples(site, direction, column)
            result[2, number] = _sandwich(column, site.events, site.ties, work, subjects)
        if slope**2 > CHECKED_Z**2 * direction[last]:
            null = _maximise(_site(columns[:last], levels, seen, risk_sets, work, means), start.copy())[0]
            result[3, number] = max(2 * (likelihood - null), 0)
