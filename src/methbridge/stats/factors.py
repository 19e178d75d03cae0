"""Principal components of residuals, their strength, and how far they differ between the groups."""

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge.matrix.blocks import evenly_spaced


def leading_factors(residuals: Array, n: int) -> tuple[Array, Array]:
    """Principal components by subspace iteration, which stays linear in the number of samples."""
    factors = evenly_spaced(residuals.T, 2 * n).T
    for _ in range(5):
        factors = np.linalg.qr(residuals @ (residuals.T @ factors))[0]
    loadings, strengths, turn = np.linalg.svd(residuals.T @ factors, full_matrices=False)
    return (factors @ turn.T)[:, :n], (loadings * strengths)[:, :n]


def strengths_over_noise(loadings: Array, df: int) -> Array:
    """Each eigenvalue over the Marchenko-Pastur edge of what the stronger factors leave."""
    left = 1 - np.cumsum(loadings**2, axis=1) + loadings**2
    totals, dfs = left.sum(axis=0), df - np.arange(loadings.shape[1])
    edges = (np.sqrt(totals / dfs) + np.sqrt(np.square(left).sum(axis=0) / totals)) ** 2
    return np.square(loadings).sum(axis=0) / edges


def factor_slopes(loadings: Array, effects: Array, df: int) -> tuple[Array, Array]:
    """The slopes, with Cauchy weights so that true markers do not pull them, and the effects' variances.

    The loadings have the same noise as the effects. Unless it is taken out of their cross-products, the
    slope of a weak factor falls short, and leaves part of a batch in.
    """
    variances = (1 - np.square(loadings).sum(axis=1)).clip(1e-3) / (df - loadings.shape[1])
    weights = np.ones(len(effects))
    for _ in range(12):
        weighted = loadings.T * (weights / variances)
        strengths, axes = np.linalg.eigh(weighted @ loadings)
        signal = np.maximum(strengths - weights.sum(), strengths / 4)
        slopes = axes @ (axes.T @ (weighted @ effects) / signal)
        errors = np.abs(effects - loadings @ slopes) / np.sqrt(variances)
        weights = 1 / (1 + (errors / (4 * np.median(errors) + 1e-12)) ** 2)
    return slopes, variances
