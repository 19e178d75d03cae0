"""Cleveland's (1979) local regression, with the settings of R's `lowess` and of limma's `weightedLowess`."""

import numpy as np

from methbridge._runtime.arrays import Array

_ROBUST_ROUNDS = 3
# Between points that lie closer together than this share of the range, the curve is interpolated.
_STEP = 0.01
_WEIGHTED_KNOTS = 200


def lowess(x: Array, y: Array, span: float) -> Array:
    """The smoothed `y`. Each local line is fitted to the share `span` of the points."""
    order = np.argsort(x, kind="stable")
    xs, ys = x[order], y[order]
    width, size = np.ptp(xs), int(np.clip(span * len(xs) + 1e-7, 2, len(xs)))
    knots = [0]
    while xs[knots[-1]] < xs[-1]:
        past_ties, past_step = np.searchsorted(xs, xs[knots[-1]] + np.array([0, _STEP * width]), "right")
        knots.append(max(past_ties, past_step - 1))
    # A window moves on while that brings its further end nearer.
    starts = np.searchsorted((xs[: len(xs) - size] + xs[size:]) / 2, xs[knots])
    robustness = np.ones(len(xs))

    def local_fit(knot: int, start: int) -> float:
        reach = max(xs[knot] - xs[start], xs[start + size - 1] - xs[knot])
        near = slice(start, max(start + size, np.searchsorted(xs, xs[knot], "right")))
        offsets = xs[near] - xs[knot]
        weights = _tapered(np.abs(offsets), reach, 3) * robustness[near]
        total = weights.sum()
        return _intercept(offsets, ys[near], weights, total * (0.001 * width) ** 2) if total > 0 else ys[knot]

    for _ in range(1 + _ROBUST_ROUNDS):
        fitted = [local_fit(knot, start) for knot, start in zip(knots, starts, strict=True)]
        errors = np.abs(ys - np.interp(xs, xs[knots], fitted))
        if (reach := 6 * np.median(errors)) < 1e-7 * errors.mean():
            break
        robustness = _tapered(errors, reach, 2)
    return np.interp(x, xs[knots], fitted)


def weighted_lowess(x: Array, y: Array, weights: Array, span: float) -> Array:
    """The smoothed `y`, without robust rounds. Each local line takes the share `span` of the `weights`."""
    order = np.argsort(x)
    xs, ys, weights = x[order], y[order], weights[order]
    # The widest gaps take a knot each, and the other knots divide the rest of the range evenly.
    covered = np.cumsum(np.sort(np.diff(xs)))[-_WEIGHTED_KNOTS:]
    step = (covered / np.arange(1, _WEIGHTED_KNOTS + 1)).min() if len(xs) > _WEIGHTED_KNOTS else 0
    knots = [xs[0]]
    while knots[-1] < xs[-1]:
        knots.append(xs[min(np.searchsorted(xs, knots[-1] + step, "right"), len(xs) - 1)])
    # The shortest window from each point on that has enough weight.
    totals = np.append(0, np.cumsum(weights))
    stops = np.searchsorted(totals, totals[:-1] + span * totals[-1])
    rights = xs[stops[stops <= len(xs)] - 1]
    lefts = xs[: len(rights)]
    middles = (lefts + rights) / 2

    def local_fit(knot: float) -> float:
        nearest = (np.searchsorted(middles, knot) - np.arange(2)).clip(0, len(middles) - 1)
        reach = np.maximum(knot - lefts[nearest], rights[nearest] - knot).min()
        near = slice(np.searchsorted(xs, knot - reach), np.searchsorted(xs, knot + reach, "right"))
        offsets = xs[near] - knot
        inner = 1 - np.abs(offsets * offsets * offsets) / (reach**3 or 1)
        return _intercept(offsets, ys[near], inner * inner * inner * weights[near], 1e-7)

    return np.interp(x, knots, [local_fit(knot) for knot in knots])


def _intercept(x: Array, y: Array, weights: Array, least_squares: float) -> float:
    """That of the weighted line, which is level if the sum of squares of `x` is `least_squares` or less."""
    total = weights.sum()
    centre = weights @ x / total
    x = x - centre
    weighted = weights * x
    squares = weighted @ x
    return weights @ y / total - (centre * (weighted @ y) / squares if squares > least_squares else 0)


def _tapered(distances: Array, reach: float, power: int) -> Array:
    """Tukey's bisquare or tricube weights."""
    shares = distances / reach if reach else np.where(distances > 0, 1.0, 0.0)
    inner = 1 - shares * shares * (shares if power == 3 else 1)
    weights = inner * inner * (inner if power == 3 else 1)
    weights[shares <= 0.001], weights[shares > 0.999] = 1, 0
    return weights
