"""How well scores and calls agree with the truth."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats


def auroc(truth: NDArray[np.bool_], scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """Along the last axis of `scores`. Ties count half, and it is NaN without both classes."""
    positives, negatives = truth.sum(), (~truth).sum()
    ranks = stats.rankdata(scores, axis=-1)[..., truth].sum(axis=-1)
    return (ranks - positives * (positives + 1) / 2) / (positives * negatives or np.nan)


def call_metrics(truth: NDArray[np.bool_], calls: NDArray[np.bool_]) -> dict[str, float]:
    """A rate is NaN where nothing is there to count. F1 and MCC are then 0, as in scikit-learn."""
    tn, fp, fn, tp = np.bincount(2 * truth + calls, minlength=4).astype(float).tolist()
    pairs = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    rates = {name: right / (right + wrong or np.nan) for name, (right, wrong) in pairs.items()}
    return {
        "accuracy": (tp + tn) / len(truth),
        "balanced_accuracy": (rates["sensitivity"] + rates["specificity"]) / 2,
        "f1": 2 * tp / (2 * tp + fp + fn or 1),
        "mcc": (tp * tn - fp * fn) / (((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5 or 1),
        **rates,
    }


def auroc_interval(area: float, n_cases: int, n_controls: int) -> tuple[float, float]:
    """Newcombe's 95% score interval, which stays wide where a few samples are parted perfectly."""
    grid = np.linspace(0, 1, 2001)
    shape = 1 + ((n_cases + n_controls) / 2 - 1) * ((1 - grid) / (2 - grid) + grid / (1 + grid))
    inside = grid[
        np.abs(grid - area) <= 1.96 * np.sqrt(grid * (1 - grid) * shape / (n_cases * n_controls)) + 5e-4
    ]
    return min(float(inside[0]), area), max(float(inside[-1]), area)
