"""Held-out figures by the size of the panel."""

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge.pl._style import PALETTE
from methbridge.pl.chart import Axis, Chart, Layer
from methbridge.tl import Comparison

METRIC_NAMES = {
    "auroc": "AUROC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "mcc": "MCC",
}
CLASSIFIER_NAMES = {"svm": "SVM", "random_forest": "random forest"}
_MOST_BANDS = 6


def curves_of(result: Comparison, classifier: str) -> pd.DataFrame:
    if not isinstance(result, Comparison):
        raise InputError(f"This plot takes what mb.tl.compare returns, and got {type(result).__name__}.")
    if result.curves.empty:
        raise InputError("No method has a held-out figure to plot.")
    return result.curves.xs(
        choice(classifier, result.curves.index.unique("classifier"), "classifier"), level="classifier"
    )


def method_colour(result: Comparison, method: str) -> str:
    return PALETTE[result.summary.index.get_loc(method) % len(PALETTE)]


def score_limits(lowest: float) -> tuple[float, float]:
    """For a metric that cannot pass 1. The span is wide enough that noise does not look like a difference."""
    return min(lowest - 0.05 * (1 - lowest), 0.9), 1


def panel_size_chart(result: Comparison, metric: str = "accuracy", classifier: str = "svm") -> Chart:
    metric, curves, layers = choice(metric, METRIC_NAMES, "metric"), curves_of(result, classifier), []
    for method, curve in curves.groupby("method", sort=False):
        sizes, colour = curve.index.get_level_values("k").to_numpy(), method_colour(result, str(method))
        mean, error = curve[metric].to_numpy(), curve[f"{metric}_se"].fillna(0).to_numpy()
        low, high = mean - error, (mean + error).clip(max=1)
        if metric == "auroc":
            low, high = curve[["auroc_low", "auroc_high"]].to_numpy().T
        if len(result.summary) <= _MOST_BANDS:
            layers.append(Layer("band", sizes, low, colour, y_high=high))
        is_repeated = result.summary.index.get_loc(method) >= len(PALETTE)
        layers.append(Layer("curve", sizes, mean, colour, str(method)[:24], dashed=is_repeated))
    ticks = [(size, str(size)) for size in sorted(curves.index.unique("k"))]
    lowest = pd.Series([each for layer in layers for each in layer.y]).fillna(1).min()
    sites = "Selected sites, at most" if result.run["selected_only"] else "Top sites in the panel"
    return Chart(
        Axis(f"{sites} ({CLASSIFIER_NAMES[classifier.lower()]})", ticks=ticks, is_log=True),
        Axis(f"Held-out {METRIC_NAMES[metric]}", score_limits(lowest)),
        layers,
        title=f"Held-out {METRIC_NAMES[metric]} by panel size",
    )
