"""What the covariates tell of the classes, and weights under which they tell nothing."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compat import logistic_regression
from methbridge.stats.metrics import auroc
from methbridge.study.splits import SubjectSplitter

# The inverse of the ridge. The first balances exactly, and the second keeps more samples in play.
EXACT, SHRUNK = 1000.0, 1.0


def _class_model(covariates: Array, classes: Index, strength: float) -> LogisticRegression:
    return logistic_regression(strength, solver="newton-cholesky", max_iter=200).fit(covariates, classes)


def overlap_weights(classes: Index, covariates: Array, strength: float = EXACT) -> Array:
    """Weights that give every class the same covariates (Li et al. 2018). They average one in each class.

    A sample counts as far as its covariates could also be those of another class. So a plate with only cases
    counts for nothing, since nothing there tells the condition from the plate.
    """
    if not covariates.shape[1]:
        return np.ones(len(classes))
    inverse = 1 / _class_model(covariates, classes, strength).predict_proba(covariates).clip(1e-12)
    weights = inverse[np.arange(len(classes)), classes] / inverse.sum(axis=1)
    return weights * (np.bincount(classes) / np.bincount(classes, weights))[classes]


def auroc_of_columns(columns: Array, classes: Index, subjects: Index, seed: int = 0) -> float:
    """What a logistic regression on `columns` alone reaches in cross-validation."""
    areas = []
    for train, test in SubjectSplitter(n_rounds=2, random_state=seed).split(columns, classes, subjects):
        chances = _class_model(columns[train], classes[train], SHRUNK).predict_proba(columns[test])
        # Rounded, so that samples with the same columns tie.
        areas += [auroc(classes[test] == label, each) for label, each in enumerate(chances.round(10).T)]
    return float(np.nanmean(areas))
