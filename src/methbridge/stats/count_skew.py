"""How far a score test of read counts overstates the evidence: its likelihood ratio over its statistic.

One rare read gives a large score and proves little, if it lies in a sample on which the effect hangs: one of
a shallow group, at an extreme of a trait, or among the few in which a batch and the groups do not coincide.
"""

import numpy as np
from scipy.special import logit, rel_entr

from methbridge._runtime.arrays import Array, Index
from methbridge.stats.whitening import WhitenedModel

# The steps of a bisection of the slope's binary logarithm. They leave the ratio less than 1% too low.
_STEPS = 3 / 2 ** np.arange(6)


def score_skew(betas: Array, weights: Array, level: Array, model: WhitenedModel) -> Array:
    """By site, and at most 1. `level` is the pooled one, and a missing value has a beta and a weight of 0."""
    level, tested = level.clip(1e-12, 1 - 1e-12), model.whiten(model.contrasts)
    _, firsts, classes = np.unique(model.design.classes, return_index=True, return_inverse=True)
    if len(firsts) == tested.shape[1] + 1 and np.allclose(tested, tested[firsts][classes]):
        deviance, score = _between_classes(betas, weights, level, classes)
    else:
        deviance, score = _at_saddlepoint(betas, weights, level, tested)
    return ((deviance + 1e-6) / (score + 1e-6)).clip(1e-6, 1)


def _between_classes(betas: Array, weights: Array, level: Array, classes: Index) -> tuple[Array, Array]:
    members = (classes == np.arange(classes.max() + 1)[:, None]).astype(np.float64)
    reads = members @ weights
    levels = (members @ (weights * betas) / reads.clip(1e-300)).clip(0, 1)
    deviance = 2 * (reads * (rel_entr(levels, level) + rel_entr(1 - levels, 1 - level))).sum(axis=0)
    return deviance, (reads * np.square(levels - level)).sum(axis=0) / (level * (1 - level))


def _at_saddlepoint(betas: Array, weights: Array, level: Array, tested: Array) -> tuple[Array, Array]:
    """Without a closed form, the log odds are tilted along each site's fitted values to give its score."""

    def total(*factors: Array) -> Array:
        return np.einsum("is,is->s", *factors)

    excess = weights * (betas - level)
    fitted = tested @ (tested.T @ excess)
    fitted -= total(weights, fitted) / weights.sum(axis=0, dtype=np.float64).clip(1e-300)
    weighted, score = weights * fitted, total(excess, fitted)
    # A steeper slope than that of the normal approximation would only give a ratio over 1.
    steepest = score / (total(weighted, fitted) * level * (1 - level)).clip(1e-300)
    # Single precision finds the slope several times as fast. Since tanh is a scaled logistic, all is halved.
    log_odds, tilt, weighted = (
        each.astype(np.float32) / 2 for each in (logit(level), steepest * fitted, weighted)
    )
    share = np.full(len(level), 2 ** -(2 * _STEPS[0]), np.float32)
    for step in _STEPS:
        share *= np.where(total(weighted, np.tanh(log_odds + share * tilt)) < score, 2**step, 2**-step)
    slope = share * steepest
    cumulants = np.log1p(level * np.expm1((slope * fitted).clip(max=700)))
    return 2 * (slope * score - total(weights, cumulants)), steepest * score
