"""How well scores and calls agree with the truth."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array, Index


def auroc(truth: NDArray[np.bool_], scores: NDArray[np.floating], weights: Array | None = None) -> float:
    """The chance that a case scores above a control. Ties count half, and it is NaN without both classes."""
    levels, level = np.unique(scores, return_inverse=True)
    counted = np.ones(len(truth)) if weights is None else weights
    cases, controls = (np.bincount(level, counted * side, len(levels)) for side in (truth, ~truth))
    area = cases @ (np.cumsum(controls) - controls / 2) / (cases.sum() * controls.sum() or np.nan)
    return float(np.clip(area, 0, 1))


def call_metrics(
    truth: NDArray[np.bool_], calls: NDArray[np.bool_], weights: Array | None = None
) -> dict[str, float]:
    """A rate is NaN where nothing is there to count. F1 and MCC are then 0, as in scikit-learn."""
    tn, fp, fn, tp = np.bincount(2 * truth + calls, weights, minlength=4).astype(float).tolist()
    pairs = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    rates = {name: right / (right + wrong or np.nan) for name, (right, wrong) in pairs.items()}
    return {
        "accuracy": (tp + tn) / (tp + tn + fp + fn),
        "balanced_accuracy": (rates["sensitivity"] + rates["specificity"]) / 2,
        "f1": 2 * tp / (2 * tp + fp + fn or 1),
        "mcc": (tp * tn - fp * fn) / (((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5 or 1),
        **rates,
    }


def auroc_interval(area: float, n_cases: float, n_controls: float) -> tuple[float, float]:
    """Newcombe's 95% score interval, which stays wide where a few samples are parted perfectly."""
    grid = np.linspace(0, 1, 2001)
    shape = 1 + ((n_cases + n_controls) / 2 - 1) * ((1 - grid) / (2 - grid) + grid / (1 + grid))
    inside = grid[
        np.abs(grid - area) <= 1.96 * np.sqrt(grid * (1 - grid) * shape / (n_cases * n_controls)) + 5e-4
    ]
    return min(float(inside[0]), area), max(float(inside[-1]), area)


def effective_subjects(subjects: Index, weights: Array) -> float:
    """How many equal subjects would tell as much (Kish). A subject's samples count as one measurement."""
    totals = np.bincount(subjects, weights)
    return float(totals.sum() ** 2 / max(totals @ totals, 1e-300))


def rate_interval(
    hits: NDArray[np.bool_], subjects: Index, weights: Array, *, worth: float = 1
) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval of a rate, in which each subject counts as `worth` of one."""
    if not len(hits):
        return np.nan, np.nan
    rate, size = float(np.average(hits, weights=weights)), worth * effective_subjects(subjects, weights)
    low = special.betaincinv(rate * size, (1 - rate) * size + 1, 0.025) if rate > 0 else 0.0
    high = special.betaincinv(rate * size + 1, (1 - rate) * size, 0.975) if rate < 1 else 1.0
    return float(low), float(high)


def mean_interval(values: Array, subjects: Index, worth: float = 1) -> tuple[float, float]:
    """Student's 95% interval of a mean, with each subject's values taken together."""
    totals = np.bincount(np.unique(subjects, return_inverse=True)[1], values - values.mean())
    freedom = len(totals) - 1 or np.nan
    error = np.sqrt(totals @ totals * len(totals) / freedom / worth) / len(values)
    reach = error * special.stdtrit(freedom, 0.975)
    return float(values.mean() - reach), float(values.mean() + reach)


def concordance_parts(survival: Array, risks: Array) -> Array:
    """Each sample's influence on Harrell's concordance, shifted so that their mean is the concordance."""
    times, events = survival.T
    agreeing, comparable = np.zeros((2, len(times)))
    for first in np.flatnonzero(events):
        is_later = (times > times[first]) | ((times == times[first]) & (events == 0))
        for totals, pairs in (
            (comparable, is_later),
            (agreeing, is_later * (1 + np.sign(risks[first] - risks)) / 2),
        ):
            totals += pairs
            totals[first] += pairs.sum()
    concordance = agreeing.sum() / (comparable.sum() or np.nan)
    return concordance + 2 * (agreeing - concordance * comparable) / (comparable.mean() or np.nan)


# Cross-validation judges other models than the saved one, and its errors are not independent. This share of
# its samples gives intervals that hold the saved model's figures, as benchmarks/reported_figures.py measures.
CROSS_VALIDATED_WORTH = 0.7


def interval_weight(predictions: pd.DataFrame) -> float:
    return CROSS_VALIDATED_WORTH if "fold" in predictions else 1.0


# The column of `model.held_out` that gives cases and controls the same covariates.
WEIGHT = "covariate_weight"


def sample_weights(predictions: pd.DataFrame) -> Array:
    return predictions[WEIGHT].to_numpy() if WEIGHT in predictions else np.ones(len(predictions))
