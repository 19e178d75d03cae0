"""How far a score test of read counts overstates the evidence: its likelihood ratio over its statistic.

One rare read in a shallow group, or at an extreme of a trait, gives a large score and proves little.
"""

import numpy as np
from scipy.special import expit, logit, rel_entr

from methbridge._runtime.arrays import Array, Index
from methbridge.stats.whitening import WhitenedModel

# The steps of a bisection of the slope's binary logarithm. They leave the ratio less than 1% too low.
_STEPS = 3 / 2 ** np.arange(6)


def score_skew(betas: Array, weights: Array, level: Array, model: WhitenedModel) -> Array:
    """By site, and at most 1. `level` is the pooled one, and a missing value has a beta and a weight of 0."""
    level = level.clip(1e-12, 1 - 1e-12)
    if model.design.tests_only_classes:
        deviance, score = _between_classes(betas, weights, level, model.design.classes)
    else:
        deviance, score = _along_trait(betas, weights, level, model.whiten(model.contrasts))
    return ((deviance + 1e-6) / (score + 1e-6)).clip(1e-6, 1)


def _between_classes(betas: Array, weights: Array, level: Array, classes: Index) -> tuple[Array, Array]:
    members = (classes == np.arange(classes.max() + 1)[:, None]).astype(np.float64)
    reads = members @ weights
    levels = (members @ (weights * betas) / reads.clip(1e-300)).clip(0, 1)
    deviance = 2 * (reads * (rel_entr(levels, level) + rel_entr(1 - levels, 1 - level))).sum(axis=0)
    return deviance, (reads * np.square(levels - level)).sum(axis=0) / (level * (1 - level))


def _along_trait(betas: Array, weights: Array, level: Array, tested: Array) -> tuple[Array, Array]:
    """The deviance is that of the score's saddlepoint approximation, along each site's fitted values."""

    def total(*factors: Array) -> Array:
        return np.einsum("is,is->s", *factors)

    excess, log_odds = weights * (betas - level), logit(level)
    trait = tested @ (tested.T @ excess)
    trait -= total(weights, trait) / weights.sum(axis=0, dtype=np.float64).clip(1e-300)
    weighted, score = weights * trait, total(excess, trait)
    # A steeper slope than that of the normal approximation would only give a ratio over 1.
    steepest = score / (total(weighted, trait) * level * (1 - level)).clip(1e-300)
    slope = steepest / 2 ** (2 * _STEPS[0])
    for step in _STEPS:
        slope *= np.where(total(weighted, expit(log_odds + slope * trait)) < score, 2**step, 2**-step)
    cumulants = np.logaddexp(0, log_odds + slope * trait) + np.log1p(-level)
    return 2 * (slope * score - total(weights, cumulants)), steepest * score
