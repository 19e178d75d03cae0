"""Methods side by side."""

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge.pl._draw import plot
from methbridge.pl._style import CONTROL, MUTED, PALETTE, jitter
from methbridge.pl.chart import INK, Axis, Chart, Layer, PointLabel, boxes, categories, rule, segments
from methbridge.tl import Comparison, Model

_METRIC_NAMES = {
    "auroc": "AUROC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "mcc": "MCC",
}
_CLASSIFIER_NAMES = {"svm": "SVM", "random_forest": "random forest"}
_MOST_BANDS, _MOST_INTERSECTIONS = 6, 24


def _curves_of(result: Comparison, classifier: str) -> pd.DataFrame:
    if not isinstance(result, Comparison):
        raise InputError(f"This plot takes what mb.tl.compare returns, and got {type(result).__name__}.")
    if result.curves.empty:
        raise InputError("No method has a held-out figure to plot.")
    return result.curves.xs(
        choice(classifier, result.curves.index.unique("classifier"), "classifier"), level="classifier"
    )


def _method_colour(result: Comparison, method: str) -> str:
    return PALETTE[result.summary.index.get_loc(method) % len(PALETTE)]


def _score_limits(lowest: float) -> tuple[float, float]:
    """For a metric that cannot pass 1. The span is wide enough that noise does not look like a difference."""
    return min(lowest - 0.05 * (1 - lowest), 0.9), 1


@plot
def held_out(result: Comparison, *, classifier: str = "svm") -> Chart:
    """Plot each method's held-out AUROC with its 95% interval, and the AUROC of each split.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned.
    classifier
        `"svm"` or `"random_forest"`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> methods = ["moderated_t", "ttest"]
    >>> result = mb.tl.compare(adata, methods=methods, case="case", control="control", folds=2, repeats=1)
    >>> ax = mb.pl.held_out(result)
    """
    curves, top_k = _curves_of(result, classifier), result.run["top_k"]
    means = curves.xs(top_k, level="k").sort_values("auroc")
    scores = result.scores.query("k == @top_k and classifier == @classifier.lower()")
    rows = means.index.get_indexer(scores["method"]) + jitter(len(scores))
    layers = [Layer("points", scores["auroc"].to_numpy(), rows, MUTED), rule(x=0.5)]
    for row, (method, mean) in enumerate(means.iterrows()):
        colour = _method_colour(result, str(method))
        layers.append(segments(mean["auroc_low"], row, mean["auroc_high"], row, colour, width=2))
        layers.append(Layer("curve", np.array([mean["auroc"]]), np.array([row]), colour, size=7))
    title = f"Held-out AUROC, {_CLASSIFIER_NAMES[classifier.lower()]} on {top_k} sites"
    across = Axis(title, _score_limits(min(scores["auroc"].min(), means["auroc_low"].min())))
    return Chart(across, categories(means.index.str[:24]), layers, title="Held-out AUROC")


@plot
def panel_size(result: Comparison | Model, *, metric: str = "accuracy", classifier: str = "svm") -> Chart:
    """Plot a held-out metric against the number of top sites in the panel.

    With up to six methods, a band shows the AUROC's 95% interval, or another metric's standard error.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned. For a default model of `mb.tl.train`, the plot
        shows its main figure at each size that it has tried.
    metric
        `auroc`, `accuracy`, `balanced_accuracy`, `f1` or `mcc`.
    classifier
        `"svm"` or `"random_forest"`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> result = mb.tl.discover(adata, method="moderated_t", case="case", control="control", folds=2)
    >>> ax = mb.pl.panel_size(result, metric="auroc")
    """
    if isinstance(result, Model):
        return _sizes_tried(result)
    metric, curves, layers = choice(metric, _METRIC_NAMES, "metric"), _curves_of(result, classifier), []
    for method, curve in curves.groupby("method", sort=False):
        sizes, colour = curve.index.get_level_values("k").to_numpy(), _method_colour(result, str(method))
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
        Axis(f"{sites} ({_CLASSIFIER_NAMES[classifier.lower()]})", ticks=ticks, is_log=True),
        Axis(f"Held-out {_METRIC_NAMES[metric]}", _score_limits(lowest)),
        layers,
        title=f"Held-out {_METRIC_NAMES[metric]} by panel size",
    )


def _sizes_tried(model: Model) -> Chart:
    if (table := model.panel_sizes) is None:
        raise InputError("This model has not tried several sizes, as the default one does.")
    name, sizes = model.outcome.headline, table.index.to_numpy()
    figure, low, high = table[[name, f"{name}_low", f"{name}_high"]].to_numpy().T
    ticks = [(size, f"{size:,}") for size in sizes if size == sizes[-1] or 3 * size < sizes[-1]]
    return Chart(
        Axis("Sites in the model", ticks=ticks, is_log=True),
        Axis(f"{model.outcome.titles[name]}, held out"),
        [Layer("band", sizes, low, CONTROL, y_high=high), Layer("curve", sizes, figure, CONTROL)],
        title="What each panel size costs",
    )


@plot
def upset(result: Comparison, *, top_k: int | None = None) -> Chart:
    """Plot how many top sites each combination of methods has in common, and no other method has.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned.
    top_k
        How many of each method's best sites count. By default it is the comparison's own `top_k`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> methods = ["moderated_t", "ttest"]
    >>> result = mb.tl.compare(adata, methods=methods, case="case", control="control", folds=2, repeats=1)
    >>> ax = mb.pl.upset(result, top_k=50)
    """
    chosen = result.top_sites(top_k)
    if chosen.empty:
        raise InputError("No method has a list to plot.")
    sizes = chosen.value_counts().head(_MOST_INTERSECTIONS)
    members, n_methods = sizes.index.to_frame().to_numpy(dtype=bool), chosen.shape[1]
    # The dots share the bars' axes, below zero.
    x, y = np.arange(len(sizes)), -sizes.max() * 0.9 / max(n_methods, 6) * np.arange(1, n_methods + 1)
    (columns, rows), dots = np.indices(members.shape).reshape(2, -1), np.where(members, y, np.nan)
    layers = [
        boxes(x - 0.35, 0, x + 0.35, sizes, INK),
        Layer("points", columns, y[rows], "#E3E6EA", size=6),
        segments(x, np.nanmin(dots, axis=1), x, np.nanmax(dots, axis=1), width=1.5),
        Layer("points", columns, dots.ravel(), size=6),
    ]
    counts = [PointLabel(at, size + sizes.max() / 16, f"{size:,}", "centre") for at, size in enumerate(sizes)]
    ticks = list(zip(y, chosen.columns.str[:24], strict=True))
    across = Axis("", (-0.6, max(len(sizes), 6) - 0.4), [], has_line=False)
    up = Axis("", (y[-1] + y[0] / 2, 1.14 * sizes.max()), ticks, has_line=False)
    return Chart(across, up, layers, counts, title="Overlap of the top sites")
