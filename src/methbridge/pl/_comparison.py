"""Methods side by side."""

import numpy as np
from matplotlib.axes import Axes

from methbridge._runtime.errors import InputError
from methbridge.pl._draw import draw
from methbridge.pl._style import INK, MUTED, axes, plain
from methbridge.pl.comparison_charts import (
    CLASSIFIER_NAMES,
    curves_of,
    method_colour,
    panel_size_chart,
    score_limits,
)
from methbridge.pl.model_charts import model_size_chart
from methbridge.tl import Comparison, Model

_MOST_INTERSECTIONS = 24


def held_out(result: Comparison, *, classifier: str = "svm", ax: Axes | None = None) -> Axes:
    """Plot each method's held-out AUROC with its 95% interval, and the AUROC of each split.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned.
    classifier
        `"svm"` or `"random_forest"`.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> methods = ["moderated_t", "ttest"]
    >>> result = mb.tl.compare(adata, methods=methods, case="case", control="control", folds=2, repeats=1)
    >>> ax = mb.pl.held_out(result)
    """
    curves, top_k, ax = curves_of(result, classifier), result.run["top_k"], axes(ax)
    means = curves.xs(top_k, level="k").sort_values("auroc")
    scores = result.scores.query("k == @top_k and classifier == @classifier.lower()")
    for row, (method, mean) in enumerate(means.iterrows()):
        splits = scores.loc[scores["method"] == method, "auroc"]
        ax.plot(
            splits, row + np.linspace(-0.25, 0.25, len(splits)), "o", ms=3, mew=0, color=MUTED, clip_on=False
        )
        ax.hlines(
            row, mean["auroc_low"], mean["auroc_high"], method_colour(result, str(method)), lw=2, zorder=3
        )
        ax.plot(
            mean["auroc"], row, "o", ms=7, color=method_colour(result, str(method)), zorder=4, clip_on=False
        )
    if means["auroc_low"].min() < 0.6:
        ax.axvline(0.5, color=INK, lw=0.7, ls="--")
    ax.set_yticks(range(len(means)), [plain(name)[:24] for name in means.index])
    ax.set(
        xlabel=f"Held-out AUROC, {CLASSIFIER_NAMES[classifier.lower()]} on {top_k} sites",
        xlim=score_limits(min(scores["auroc"].min(), means["auroc_low"].min())),
        ylim=(-0.6, len(means) - 0.4),
    )
    return ax


def panel_size(
    result: Comparison | Model, *, metric: str = "accuracy", classifier: str = "svm", ax: Axes | None = None
) -> Axes:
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
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> result = mb.tl.discover(adata, method="moderated_t", case="case", control="control", folds=2)
    >>> ax = mb.pl.panel_size(result, metric="auroc")
    """
    if isinstance(result, Model):
        return draw(model_size_chart(result), ax)
    return draw(panel_size_chart(result, metric, classifier), ax)


def upset(result: Comparison, *, top_k: int | None = None, ax: Axes | None = None) -> Axes:
    """Plot how many top sites each combination of methods has in common, and no other method has.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned.
    top_k
        How many of each method's best sites count. By default it is the comparison's own `top_k`.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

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
