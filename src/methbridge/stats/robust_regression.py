"""Huber's M-estimate of a linear model, by the iteration of `MASS::rlm` (Venables and Ripley 2002)."""

import numpy as np

from methbridge._runtime.arrays import Array

_HUBER_K, _TOLERANCE, _MOST_STEPS = 1.345, 1e-4, 50


def huber_regression(model: Array, response: Array) -> Array:
    """The coefficients. The scale is the residuals' median absolute value, found anew at each step."""
    coefficients = np.linalg.lstsq(model, response)[0]
    residuals = response - model @ coefficients
    for _ in range(_MOST_STEPS):
        if (scale := np.median(np.abs(residuals)) / 0.6745) < 1e-12:
            break
        roots = np.maximum(np.abs(residuals) / (_HUBER_K * scale), 1) ** -0.5
        coefficients = np.linalg.lstsq(model * roots[:, None], response * roots)[0]
        before, residuals = residuals, response - model @ coefficients
        if np.linalg.norm(before - residuals) <= _TOLERANCE * np.linalg.norm(before):
            break
    return np.asarray(coefficients, np.float64)
