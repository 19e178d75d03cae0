"""A model's predictions, and what they rest on. The tables are `model.held_out`, or `mb.tl.predict`'s."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats
from sklearn.metrics import roc_curve

from methbridge._runtime.errors import InputError
from methbridge.cohort.record import record_of
from methbridge.pl._draw import draw
from methbridge.pl._style import CASE, CONTROL, INK, MUTED, PALETTE, axes, legend_above, plain
from methbridge.pl.model_charts import kaplan_meier_chart, predicted_chart
from methbridge.stats.metrics import auroc, rate_interval, sample_weights
from methbridge.study.columns import true_labels
from methbridge.tl.result_tables import Found, as_markers, as_predictions


def _labelled(predictions: Found, truth: pd.Series | None) -> tuple[pd.DataFrame, list[str]]:
    predictions = as_predictions(predictions)
    if truth is None and "truth" not in predictions:
        raise InputError("This plot needs truth=, each sample's label.")
    table = predictions if truth is None else predictions.assign(truth=true_labels(predictions, truth))
    return table.dropna(subset=["truth", "prediction"]), list(table["prediction"].cat.categories)


def roc(
    predictions: Found,
    *,
    truth: pd.Series | None = None,
    by: pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot ROC curves: of all samples and of each group of `by`, or of each class against the rest.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    truth
        Each sample's true label, by sample id. By default it is the table's column `truth`.
    by
        Each sample's group, such as its tissue, by sample id. It is used with two classes.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.roc(model.held_out)
    """
    ax, (table, labels) = axes(ax, (4.8, 4.4)), _labelled(predictions, truth)
    curves = [(label, table, label) for label in labels]
    if len(labels) == 2:
        groups = [] if by is None else table.groupby(by.reindex(table.index), observed=True)
        curves = [("all", table, labels[1]), *((name, part, labels[1]) for name, part in groups)]
    for number, (name, part, label) in enumerate(curves):
        is_case, scores = (part["truth"] == label).to_numpy(), part[f"p_{label}"].to_numpy()
        if is_case.any() and not is_case.all():
            weights = sample_weights(part)
            title = (
                f"{plain(name)[:18]} {auroc(is_case, scores, weights):.3f}" if number < len(PALETTE) else None
            )
            colour, width = PALETTE[number] if title else MUTED, 2.2 if name == "all" else 1.1
            ax.plot(
                *roc_curve(is_case, scores, sample_weight=weights)[:2],
                color=colour,
                lw=width,
                label=title,
                clip_on=False,
            )
    ax.plot([0, 1], [0, 1], color=INK, lw=0.7, ls="--")
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=8, loc="lower right", title="AUROC", title_fontsize=8)
    return ax


def calibration(predictions: Found, *, truth: pd.Series | None = None, ax: Axes | None = None) -> Axes:
    """Plot how often a stated probability comes true, in five bins with 95% intervals.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    truth
        Each sample's true label, by sample id. By default it is the table's column `truth`.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.calibration(model.held_out)
    """
    ax, (table, labels) = axes(ax, (4.8, 4.4)), _labelled(predictions, truth)
    shown = labels[len(labels) == 2 :]
    stated = np.concatenate([table[f"p_{label}"] for label in shown])
    true, weights = (
        np.concatenate([table["truth"] == label for label in shown]),
        np.tile(sample_weights(table), len(shown)),
    )
    for members in pd.Series(stated).groupby(np.minimum(stated * 5, 4).astype(int)).indices.values():
        x, y = (np.average(each[members], weights=weights[members]) for each in (stated, true))
        ax.vlines(x, *rate_interval(true[members], members, weights[members]), CONTROL, lw=1)
        ax.plot(x, y, "o", color=CONTROL)
    ax.plot([0, 1], [0, 1], color=INK, lw=0.7, ls="--")
    ax.set(xlabel="Stated probability", ylabel="Share that came true")
    return ax


def confusion(predictions: Found, *, truth: pd.Series | None = None, ax: Axes | None = None) -> Axes:
    """Plot how many samples of each class got each call.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    truth
        Each sample's true label, by sample id. By default it is the table's column `truth`.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.confusion(model.held_out)
    """
    ax, (table, labels) = axes(ax, (4.8, 4.4)), _labelled(predictions, truth)
    counts = table.groupby(["truth", "prediction"], observed=False).size().to_numpy().reshape(len(labels), -1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = 10 if len(labels) < 8 else 6
    for (row, column), number in np.ndenumerate(counts):
        if number or len(labels) < 8:
            colour = "white" if shares[row, column] > 0.6 else INK
            ax.text(column, row, f"{number:,}", ha="center", va="center", fontsize=size, color=colour)
    names = [plain(label)[:16] for label in labels]
    ax.set_xticks(range(len(labels)), names, rotation=90 * (len(labels) > 5), fontsize=size - 1)
    ax.set_yticks(range(len(labels)), names, fontsize=size - 1)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def probabilities(predictions: Found, *, threshold: float | None = None, ax: Axes | None = None) -> Axes:
    """Plot a histogram of the probability of the case, or with more classes that of each sample's call.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    threshold
        Where to draw the line from which a sample is called a case.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.probabilities(model.held_out, threshold=model.calibration.threshold)
    """
    predictions = as_predictions(predictions)
    ax, labels = axes(ax), list(predictions["prediction"].cat.categories)
    values = predictions[[f"p_{label}" for label in labels[len(labels) == 2 :]]].max(axis=1).dropna()
    ax.hist(values, 25, range=(0, 1), color=CONTROL)
    if threshold is not None and len(labels) == 2:
        ax.axvline(threshold, color=INK, lw=0.7, ls="--", label=f"threshold {threshold:.2f}")
    ax.set(xlabel=f"Probability of {plain(labels[1]) if len(labels) == 2 else 'the call'}", ylabel="Samples")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(ax)
    return ax


def predicted(predictions: pd.DataFrame, *, name: str = "value", ax: Axes | None = None) -> Axes:
    """Plot predicted numbers against the true ones, and mark those that lie outside their interval.

    Parameters
    ----------
    predictions
        A model's `held_out` table, or what `mb.tl.predict` returned with a further column `truth`.
    name
        What the numbers are, for the axes.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=40)
    >>> adata.obs["age"] = 100 * adata.X[:, 0]
    >>> ax = mb.pl.predicted(mb.tl.train(adata, target="age").held_out, name="age")
    """
    return draw(predicted_chart(predictions, name), ax, (4.8, 4.4))


def kaplan_meier(predictions: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the Kaplan-Meier curves of a survival model's risk groups, with 95% bands.

    Parameters
    ----------
    predictions
        A model's `held_out` table, or what `mb.tl.predict` returned with two further columns: the times as
        `truth`, and `event`, which is 1 or 0.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=40)
    >>> adata.obs["days"], adata.obs["died"] = 1000 * adata.X[:, 0], 1
    >>> ax = mb.pl.kaplan_meier(mb.tl.train(adata, survival=("days", "died")).held_out)
    """
    return draw(kaplan_meier_chart(predictions), ax, columns=1)


def shap(values: pd.DataFrame, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Plot the inputs that move predictions most, with each sample's SHAP value and the mean size.

    Parameters
    ----------
    values
        What `mb.tl.explain` returned.
    top
        How many inputs to show.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.shap(mb.tl.explain(adata, model=model, n_orders=5))
    """
    ax, sizes = axes(ax), values.select_dtypes("number").abs().mean().nlargest(top)[::-1]
    rows, jitter = np.arange(len(sizes)), np.random.default_rng(0).uniform(-0.25, 0.25, (len(values), 1))
    ax.barh(rows, sizes, 0.8, color=CASE, alpha=0.5, label="mean size")
    ax.plot(
        values[sizes.index].to_numpy().ravel(),
        (rows + jitter).ravel(),
        "o",
        ms=2,
        mew=0,
        color=INK,
        alpha=0.4,
        label="a sample",
    )
    ax.set_yticks(rows, [plain(name)[:24] for name in sizes.index], fontsize=8)
    ax.set(xlabel="SHAP value, in the prediction's unit")
    legend_above(ax)
    return ax


def hit_rates(markers: Found, *, ax: Axes | None = None) -> Axes:
    """Plot the search of `subset_svm`: the best and the mean hit rate of each subset size, on inner folds.

    Parameters
    ----------
    markers
        What `mb.tl.select` or `mb.tl.discover` returned for this method. The search is kept in the table's
        `attrs`, so a table from a file will not do.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"n_draws": 3, "max_iter": 1, "n_folds": 2}
    >>> markers = mb.tl.select(adata[:, :300], method="subset_svm", case="case", control="control", **options)
    >>> ax = mb.pl.hit_rates(markers)
    """
    if "search" not in (fit := record_of(as_markers(markers)).get("fit", {})):
        raise InputError(
            "This plot is for a marker table of subset_svm in which some site passed the filter. The "
            "search is not among the columns, so the table must be as mb.tl.select returned it."
        )
    ax, search = axes(ax), pd.DataFrame(fit["search"])
    reach = search["sem"] * stats.t.ppf(0.975, search["draws"] - 1)
    ax.fill_between(
        search["size"], search["mean"] - reach, search["mean"] + reach, color=CONTROL, alpha=0.2, lw=0
    )
    ax.plot(search["size"], search["mean"], "o-", ms=3, color=CONTROL, label="mean (95% interval)")
    ax.plot(search["size"], search["max"], "o", ms=3, color=CASE, label="best", clip_on=False)
    ax.axvline(fit["size"], color=INK, lw=0.7, ls="--", label=f"chosen: {fit['size']:,}")
    ax.set_ylim(top=min(ax.get_ylim()[1], 1))
    ax.locator_params("x", integer=True)
    ax.set(xlabel="Sites in the subset", ylabel="Hit rate (optimistic)")
    legend_above(ax)
    return ax
