"""Methods side by side."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge.pl._style import INK, MUTED, PALETTE, axes, legend_above, plain
from methbridge.tl import Comparison

METRIC_NAMES = {
    "auroc": "AUROC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "mcc": "MCC",
}
_CLASSIFIER_NAMES = {"svm": "SVM", "random_forest": "random forest"}
_MOST_INTERSECTIONS, _MOST_BANDS = 24, 6


def _curves(result: Comparison, classifier: str) -> pd.DataFrame:
    if result.curves.empty:
        raise InputError("No method has a held-out figure to plot.")
    return result.curves.xs(
        choice(classifier, result.curves.index.unique("classifier"), "classifier"), level="classifier"
    )


def _colour(result: Comparison, method: str) -> str:
    return PALETTE[result.summary.index.get_loc(method) % len(PALETTE)]


def held_out(result: Comparison, *, classifier: str = "svm", ax: Axes | None = None) -> Axes:
    """Each method's held-out AUROC with its 95% interval, and that of each split."""
    top_k, ax = result.run["top_k"], axes(ax)
    means = _curves(result, classifier).xs(top_k, level="k").sort_values("auroc")
    scores = result.scores.query("k == @top_k and classifier == @classifier.lower()")
    for row, (method, mean) in enumerate(means.iterrows()):
        splits = scores.loc[scores["method"] == method, "auroc"]
        ax.plot(splits, row + np.linspace(-0.25, 0.25, len(splits)), "o", ms=3, mew=0, color=MUTED)
        ax.hlines(row, mean["auroc_low"], mean["auroc_high"], _colour(result, str(method)), lw=2, zorder=3)
        ax.plot(mean["auroc"], row, "o", ms=7, color=_colour(result, str(method)), zorder=4)
    if means["auroc_low"].min() < 0.6:
        ax.axvline(0.5, color=INK, lw=0.7, ls="--")
    ax.set_yticks(range(len(means)), [plain(name)[:24] for name in means.index])
    ax.set(
        xlabel=f"Held-out AUROC, {_CLASSIFIER_NAMES[classifier.lower()]} on {top_k} sites",
        ylim=(-0.6, len(means) - 0.4),
    )
    return ax


def panel_size(
    result: Comparison, *, metric: str = "accuracy", classifier: str = "svm", ax: Axes | None = None
) -> Axes:
    """A held-out metric as the number of top sites grows. Of up to six methods, with its standard error."""
    ax, metric, curves = axes(ax), choice(metric, METRIC_NAMES, "metric"), _curves(result, classifier)
    for method, curve in curves.groupby("method", sort=False):
        sizes, mean, error = curve.index.get_level_values("k"), curve[metric], curve[f"{metric}_se"]
        colour = _colour(result, str(method))
        if len(result.summary) <= _MOST_BANDS:
            ax.fill_between(sizes, mean - error, (mean + error).clip(upper=1), color=colour, alpha=0.1, lw=0)
        style = "o-" if result.summary.index.get_loc(method) < len(PALETTE) else "s--"
        ax.plot(sizes, mean, style, ms=3, lw=1.3, color=colour, label=plain(method)[:24])
    ax.set(xscale="log", xlabel="Top sites in the panel")
    ax.set_ylabel(f"Held-out {METRIC_NAMES[metric]}, {_CLASSIFIER_NAMES[classifier.lower()]}")
    ax.set_xticks(sizes, list(map(str, sizes)))
    ax.minorticks_off()
    legend_above(ax)
    return ax


def upset(result: Comparison, *, top_k: int | None = None, ax: Axes | None = None) -> Axes:
    """How many top sites each combination of methods has in common, and no other method has."""
    chosen = result.top_sites(top_k)
    if chosen.empty:
        raise InputError("No method has a list to plot.")
    sizes = chosen.value_counts().head(_MOST_INTERSECTIONS)
    members, n_methods = sizes.index.to_frame().to_numpy(dtype=bool), chosen.shape[1]
    ax, x = axes(ax), np.arange(len(sizes))
    # The dots share the bars' axes, below zero.
    y = -sizes.max() * 0.9 / max(n_methods, 6) * np.arange(1, n_methods + 1)
    ax.bar_label(ax.bar(x, sizes, 0.7, color=INK), fontsize=8)
    for column, inside in enumerate(members):
        ax.plot(np.full(n_methods, column), y, "o", ms=6, color="#E3E6EA")
        ax.plot(np.full(inside.sum(), column), y[inside], "o-", ms=6, lw=1.5, color=INK)
    ax.set_yticks(y, [plain(name)[:24] for name in chosen])
    ax.set(xticks=[], xlim=(-0.6, max(len(sizes), 6) - 0.4), ylim=(y[-1] + y[0] / 2, 1.12 * sizes.max()))
    ax.spines[:].set_visible(False)
    ax.tick_params(left=False)
    return ax
