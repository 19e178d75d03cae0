"""Inverse-variance meta-analysis of many sites. Studies run along the first axis, with NaN where absent."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from methbridge._runtime.arrays import Array

_GRID, _HALVINGS = 12, 36


class Pooled(NamedTuple):
    """`cochran_q` is the weighted sum of squares about the pooled effect."""

    effect: Array
    se: Array
    cochran_q: Array


def guarded_errors(table: pd.DataFrame) -> Array:
    """A marker table's standard errors, widened where its p-value is larger than that of the Wald test.

    Such methods guard against the Wald test's false finds, and pooling sees only effects and errors.
    """
    effects, errors, p_values, df = table.reindex(columns=["effect", "se", "p_value", "df"]).to_numpy(float).T
    with np.errstate(divide="ignore", invalid="ignore"):
        plain = 2 * special.stdtr(df, -np.abs(effects / errors))
    if "p_wald" not in table and not (p_values > 1.1 * plain + 1e-300).any():
        return errors
    implied = np.abs(effects) / -special.ndtri(p_values.clip(0, 0.999) / 2)
    return np.where((implied > errors * (1 + 1e-6)) & (p_values > 1e-300), implied, errors)


def pooled(effects: Array, variances: Array) -> Pooled:
    """Absent studies have an infinite variance, and any effect but NaN."""
    weights = 1 / variances
    total = weights.sum(axis=0)
    mean = (weights * effects).sum(axis=0) / total
    return Pooled(mean, total**-0.5, (weights * (effects - mean) ** 2).sum(axis=0))


def moment_tau_squared(effects: Array, variances: Array) -> Array:
    """The variance between studies by DerSimonian and Laird (1986)."""
    weights, df = 1 / variances, np.isfinite(variances).sum(axis=0) - 1
    scale = weights.sum(axis=0) - (weights**2).sum(axis=0) / weights.sum(axis=0)
    return np.divide(pooled(effects, variances).cochran_q - df, scale, np.zeros(len(df)), where=df > 0).clip(
        0
    )


def reml_tau_squared(effects: Array, variances: Array) -> Array:
    """The variance between studies by restricted maximum likelihood."""
    known = np.isfinite(variances)

    def deviance(tau_squared: Array) -> Array:
        found = pooled(effects, variances + tau_squared)
        return (
            np.log(np.where(known, variances + tau_squared, 1)).sum(axis=0)
            - 2 * np.log(found.se)
            + found.cochran_q
        )

    def is_rising(tau_squared: Array) -> Array:
        weights = 1 / (variances + tau_squared)
        total = weights.sum(axis=0)
        apart = effects - (weights * effects).sum(axis=0) / total
        return (weights**2 * (apart**2 + 1 / total)).sum(axis=0) < total

    # The likelihood can have a second peak, so a coarse grid finds the best before bisection refines it.
    widest = (
        np.where(known, effects, -np.inf).max(axis=0) - np.where(known, effects, np.inf).min(axis=0)
    ) ** 2
    grid = np.array([0, 0, *2.0 ** np.arange(2 - _GRID, 1), 1])
    best = 1 + np.argmin([deviance(share * widest) for share in grid[1:-1]], axis=0)
    low, high = grid[best - 1] * widest, grid[best + 1] * widest
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        rising = is_rising(middle)
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return low
