"""Cleveland's (1979) robust local regression, with the settings of R's `lowess`."""

import numpy as np

from methbridge._runtime.arrays import Array

_ROBUST_ROUNDS = 3
# Between points that lie closer together than this share of the range, the curve is interpolated.
_STEP = 0.01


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
        if (total := weights.sum()) <= 0:
            return ys[knot]
        centre = weights @ offsets / total
        offsets -= centre
        spread = weights @ offsets**2 / total
        slope = (weights * offsets) @ ys[near] / total / spread if spread > (0.001 * width) ** 2 else 0
        return weights @ ys[near] / total - slope * centre

    for _ in range(1 + _ROBUST_ROUNDS):
        fitted = [local_fit(knot, start) for knot, start in zip(knots, starts, strict=True)]
        errors = np.abs(ys - np.interp(xs, xs[knots], fitted))
        if (reach := 6 * np.median(errors)) < 1e-7 * errors.mean():
            break
        robustness = _tapered(errors, reach, 2)
    return np.interp(x, xs[knots], fitted)


def _tapered(distances: Array, reach: float, power: int) -> Array:
    """Tukey's bisquare or tricube weights."""
    shares = distances / reach if reach else np.where(distances > 0, 1.0, 0.0)
    inner = 1 - shares * shares * (shares if power == 3 else 1)
    weights = inner * inner * (inner if power == 3 else 1)
    weights[shares <= 0.001], weights[shares > 0.999] = 1, 0
    return weights
