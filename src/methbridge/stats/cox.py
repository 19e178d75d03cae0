"""Cox's proportional hazards model for each site, with Efron's handling of ties."""

from typing import NamedTuple, Self

import numpy as np

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge.stats.cholesky import combine, dot, factorise, solve

# Newton's method stops once the log-likelihood can rise by no more than about this.
_TOLERANCE, _MOST_STEPS = 1e-12, 40
# Past this Wald statistic, the likelihood ratio is computed too.
CHECKED_Z = 3.0


class RiskSets(NamedTuple):
    """Samples from the longest time down. Those from one of `starts` to the next share their time."""

    order: Index
    starts: Index
    events: Array

    @classmethod
    def of(cls, survival: Array) -> Self:
        order = np.argsort(-survival[:, 0], kind="stable")
        times, events = survival[order].T
        # Censored samples join the time of the next event, which is the first that they are at risk of.
        step = np.searchsorted(np.unique(-times[events > 0]), -times)
        starts = np.searchsorted(step, np.arange(len(np.unique(times[events > 0])) + 1))
        return cls(order[: starts[-1]], starts, np.ascontiguousarray(events[: starts[-1]]))


@compiled
def _likelihood(
    columns: Array, coefficients: Array, seen: Array, events: Array, starts: Index, work: Array
) -> float:
    """The partial log-likelihood. It fills the rows of `work`.

    They are: each sample's risk, its expected number of events, and for each event the inverse of the risk
    set's total and the share of the tied events' risk that has left it.
    """
    risks, expected, inverses, shares = work[0], work[1], work[2], work[3]
    combine(columns, coefficients, risks)
    highest, likelihood = -np.inf, 0.0
    for i in range(len(risks)):
        highest = max(highest, risks[i])
    for i in range(len(risks)):
        likelihood += events[i] * (risks[i] - highest)
        risks[i] = np.exp(risks[i] - highest) * seen[i]
    total, product = 0.0, 1.0
    for tie in range(len(starts) - 1):
        tied = n_tied = done = 0.0
        for i in range(starts[tie], starts[tie + 1]):
            total += risks[i]
            tied += risks[i] * events[i]
            n_tied += events[i]
        for i in range(starts[tie], starts[tie + 1]):
            inverses[i] = shares[i] = 0.0
            if events[i]:
                shares[i] = done / n_tied
                inverses[i] = 1 / (total - shares[i] * tied)
                done += 1
                # Logarithms are slow, so the factors are gathered first.
                product *= inverses[i]
                if not 1e-100 < product < 1e100:
                    likelihood, product = likelihood + np.log(product), 1.0
    hazard = 0.0
    for tie in range(len(starts) - 2, -1, -1):
        spared = 0.0
        for i in range(starts[tie], starts[tie + 1]):
            hazard += inverses[i]
            spared += shares[i] * inverses[i]
        for i in range(starts[tie], starts[tie + 1]):
            expected[i] = risks[i] * (hazard - events[i] * spared)
    return likelihood + np.log(product)


@compiled
def _risk_set_means(column: Array, events: Array, starts: Index, work: Array, means: Array) -> None:
    """For each event, the column's mean over those at risk."""
    risks, inverses, shares = work[0], work[2], work[3]
    total, event = 0.0, 0
    for tie in range(len(starts) - 1):
        tied = 0.0
        for i in range(starts[tie], starts[tie + 1]):
            total += risks[i] * column[i]
            tied += risks[i] * column[i] * events[i]
        for i in range(starts[tie], starts[tie + 1]):
            means[event] = (total - shares[i] * tied) * inverses[i]
            event += events[i] > 0


@compiled
def _information(columns: Array, events: Array, starts: Index, work: Array, means: Array, out: Array) -> None:
    """The factorised information matrix."""
    n_events, weighted = int(dot(events, events)), work[4]
    for j in range(len(columns)):
        _risk_set_means(columns[j], events, starts, work, means[j])
        for i in range(len(weighted)):
            weighted[i] = columns[j, i] * work[1, i]
        for k in range(j + 1):
            out[j, k] = dot(weighted, columns[k]) - dot(means[j, :n_events], means[k, :n_events])
    factorise(out)


@compiled
def _maximise(
    columns: Array, coefficients: Array, seen: Array, events: Array, starts: Index, work: Array, means: Array
) -> tuple[float, Array]:
    """Newton's method from `coefficients`. Returns the likelihood and the factorised information."""
    width, best = len(columns), -np.inf
    factors, score, step = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    for _ in range(_MOST_STEPS):
        likelihood = _likelihood(columns, coefficients, seen, events, starts, work)
        if not likelihood >= best - 1e-9:
            for j in range(width):
                step[j] /= 2
                coefficients[j] -= step[j]
            continue
        best = likelihood
        _information(columns, events, starts, work, means, factors)
        for j in range(width):
            score[j] = step[j] = dot(columns[j], events) - dot(columns[j], work[1])
        solve(factors, step)
        for j in range(width):
            coefficients[j] += step[j]
        if dot(step, score) < _TOLERANCE:
            break
    return best, factors


@compiled
def _sandwich(column: Array, events: Array, starts: Index, work: Array, subjects: Index) -> float:
    """The sum over subjects of their squared score residuals for `column` (Lin and Wei 1989)."""
    risks, expected, inverses, shares = work[0], work[1], work[2], work[3]
    means, sums = np.zeros(len(column) + 1), np.zeros(len(column))
    _risk_set_means(column, events, starts, work, means)
    event, met = int(dot(events, events)), 0.0
    for tie in range(len(starts) - 2, -1, -1):
        spared = tied_mean = n_tied = 0.0
        for i in range(starts[tie + 1] - 1, starts[tie] - 1, -1):
            if events[i]:
                event -= 1
                met += means[event] * inverses[i]
                spared += means[event] * inverses[i] * shares[i]
                tied_mean, n_tied = tied_mean + means[event], n_tied + 1
        for i in range(starts[tie], starts[tie + 1]):
            own = column[i] - tied_mean / n_tied if events[i] else 0.0
            sums[subjects[i]] += own - column[i] * expected[i] + risks[i] * (met - events[i] * spared)
    return dot(sums, sums)


def cox_fits(values: Array, covariates: Array, risk_sets: RiskSets, subjects: Index | None) -> Array:
    """Rows of the log hazard ratio, its variance, its sandwich variance, the likelihood ratio's χ², events.

    The arguments have a row for each sample. Without `subjects`, the sandwich is left out.
    """
    order, starts, events = risk_sets
    columns = np.array([*covariates[order].T, events])
    clusters = order[:0] if subjects is None else np.unique(subjects[order], return_inverse=True)[1]
    result = np.full((5, values.shape[1]), np.nan)
    _fit_sites(np.array(values[order].T, order="C"), columns, events, starts, clusters, result)
    return result


@compiled
def _fit_sites(
    values: Array, columns: Array, events: Array, starts: Index, subjects: Index, result: Array
) -> None:
    """Each site in turn is the last of `columns`. A sample without a value has no risk and no event."""
    n_samples, last = len(events), len(columns) - 1
    work, means = np.empty((5, n_samples)), np.empty((last + 1, n_samples + 1))
    start, seen, own_events = np.zeros(last + 1), np.ones(n_samples), np.empty(n_samples)
    _maximise(columns[:last], start[:last], seen, events, starts, work, means)
    for site in range(len(values)):
        total = 0.0
        for i in range(n_samples):
            seen[i] = not np.isnan(values[site, i])
            own_events[i] = events[i] * seen[i]
            total += values[site, i] if seen[i] else 0.0
        mean = total / dot(seen, seen)
        for i in range(n_samples):
            columns[last, i] = values[site, i] - mean if seen[i] else 0.0
        result[4, site] = dot(seen, events)
        if result[4, site] < 2:
            continue
        coefficients = start.copy()
        likelihood, factors = _maximise(columns, coefficients, seen, own_events, starts, work, means)
        if not factors[last, last]:
            continue
        result[0, site], result[1, site] = coefficients[last], factors[last, last]
        if len(subjects):
            direction = np.zeros(last + 1)
            direction[last] = 1
            solve(factors, direction)
            combine(columns, direction, work[4])
            result[2, site] = _sandwich(work[4], own_events, starts, work, subjects)
        if coefficients[last] ** 2 > CHECKED_Z**2 * factors[last, last]:
            null = _maximise(columns[:last], start[:last].copy(), seen, own_events, starts, work, means)[0]
            result[3, site] = max(2 * (likelihood - null), 0)
