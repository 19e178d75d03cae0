"""A model's predictions, and what they rest on. The tables are `model.held_out`, or `mb.tl.predict`'s."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_curve

from methbridge._runtime.errors import InputError
from methbridge.cohort.record import record_of
from methbridge.pl._draw import plot
from methbridge.pl._style import CASE, CONTROL, MUTED, PALETTE, jitter
from methbridge.pl._trait import survival_layers
from methbridge.pl.chart import (
    INK,
    Axis,
    Chart,
    ColourScale,
    Layer,
    PointLabel,
    boxes,
    categories,
    cells,
    rule,
    segments,
)
from methbridge.stats.metrics import auroc, rate_interval, sample_weights
from methbridge.study.columns import true_labels
from methbridge.tl.result_tables import Found, as_markers, as_predictions

_SQUARE, _SHARE = (4.8, 4.4), (-0.01, 1.01)
_DIAGONAL = segments(0, 0, 1, 1, dashed=True)


def _judged(predictions: pd.DataFrame, *columns: str) -> pd.DataFrame:
    if not isinstance(predictions, pd.DataFrame) or not {"prediction", "truth", *columns} <= set(predictions):
        raise InputError(
            f"This plot takes a model's held_out, or predictions with the columns truth and {columns[-1]}."
        )
    return predictions.dropna(subset=["prediction", "truth"])


def _labelled(predictions: Found, truth: pd.Series | None) -> tuple[pd.DataFrame, list[str]]:
    predictions = as_predictions(predictions)
    if truth is None and "truth" not in predictions:
        raise InputError("This plot needs truth=, each sample's label.")
    table = predictions if truth is None else predictions.assign(truth=true_labels(predictions, truth))
    return table.dropna(subset=["truth", "prediction"]), list(table["prediction"].cat.categories)


@plot
def roc(predictions: Found, *, truth: pd.Series | None = None, by: pd.Series | None = None) -> Chart:
    """Plot ROC curves: of all samples and of each group of `by`, or of each class against the rest.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    truth
        Each sample's true label, by sample id. By default it is the table's column `truth`.
    by
        Each sample's group, such as its tissue, by sample id. It is used with two classes.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.roc(model.held_out)
    """
    table, labels = _labelled(predictions, truth)
    curves, layers = [(label, table, label) for label in labels], [_DIAGONAL]
    if len(labels) == 2:
        groups = [] if by is None else table.groupby(by.reindex(table.index), observed=True)
        curves = [("all", table, labels[1]), *((name, part, labels[1]) for name, part in groups)]
    for number, (name, part, label) in enumerate(curves):
        is_case, scores = (part["truth"] == label).to_numpy(), part[f"p_{label}"].to_numpy()
        if is_case.any() and not is_case.all():
            weights, width = sample_weights(part), 2.2 if name == "all" else 1.1
            x, y, _ = roc_curve(is_case, scores, sample_weight=weights)
            title = f"{str(name)[:18]} {auroc(is_case, scores, weights):.3f}"
            colour, legend = (PALETTE[number], title) if number < len(PALETTE) else (MUTED, None)
            layers.append(Layer("line", x, y, colour, legend, width=width))
    across, up = Axis("1 − specificity", _SHARE), Axis("Sensitivity", _SHARE)
    return Chart(across, up, layers, title="ROC curves, with their AUROC", size=_SQUARE)


@plot
def calibration(predictions: Found, *, truth: pd.Series | None = None) -> Chart:
    """Plot how often a stated probability comes true, in five bins with 95% intervals.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    truth
        Each sample's true label, by sample id. By default it is the table's column `truth`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.calibration(model.held_out)
    """
    table, labels = _labelled(predictions, truth)
    shown = labels[len(labels) == 2 :]
    stated = np.concatenate([table[f"p_{label}"] for label in shown])
    true = np.concatenate([table["truth"] == label for label in shown])
    weights = np.tile(sample_weights(table), len(shown))
    bins = [
        (
            *(np.average(each[members], weights=weights[members]) for each in (stated, true)),
            *rate_interval(true[members], members, weights[members]),
        )
        for members in pd.Series(stated).groupby(np.minimum(stated * 5, 4).astype(int)).indices.values()
    ]
    x, y, low, high = np.reshape(bins, (-1, 4)).T
    layers = [_DIAGONAL, segments(x, low, x, high, CONTROL, width=1), Layer("points", x, y, CONTROL, size=6)]
    across, up = Axis("Stated probability"), Axis("Share that came true")
    return Chart(across, up, layers, title="Calibration", size=_SQUARE)


@plot
def confusion(predictions: Found, *, truth: pd.Series | None = None) -> Chart:
    """Plot how many samples of each class got each call.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    truth
        Each sample's true label, by sample id. By default it is the table's column `truth`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.confusion(model.held_out)
    """
    table, labels = _labelled(predictions, truth)
    counts = table.groupby(["truth", "prediction"], observed=False).size().to_numpy().reshape(len(labels), -1)
    shares, names = counts / counts.sum(axis=1, keepdims=True).clip(1), [label[:16] for label in labels]
    texts = [
        PointLabel(column, row, f"{number:,}", "centre", colour="white" if shares[row, column] > 0.6 else INK)
        for (row, column), number in np.ndenumerate(counts)
        if number or len(labels) < 8
    ]
    across, up = categories(names, "Predicted"), categories(names, "True", downwards=True)
    layers = [cells(shares, ColourScale(("#F7FBFF", CONTROL), 0, 1))]
    return Chart(across, up, layers, texts, title="Calls against the truth", size=_SQUARE)


@plot
def probabilities(predictions: Found, *, threshold: float | None = None) -> Chart:
    """Plot a histogram of the probability of the case, or with more classes that of each sample's call.

    Parameters
    ----------
    predictions
        A model's `held_out` table, what `mb.tl.predict` returned, or the CSV file of either.
    threshold
        Where to draw the line from which a sample is called a case.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.probabilities(model.held_out, threshold=model.calibration.threshold)
    """
    predictions = as_predictions(predictions)
    labels = list(predictions["prediction"].cat.categories)
    values = predictions[[f"p_{label}" for label in labels[len(labels) == 2 :]]].max(axis=1).dropna()
    counts, edges = np.histogram(values, 25, (0, 1))
    layers = [boxes(edges[:-1], 0, edges[1:], counts, CONTROL)]
    if threshold is not None and len(labels) == 2:
        layers.append(rule(x=threshold, label=f"threshold {threshold:.2f}"))
    title = f"Probability of {labels[1] if len(labels) == 2 else 'the call'}"
    return Chart(Axis(title), Axis("Samples", (0, None), unit="whole"), layers, title=title)


@plot
def predicted(predictions: pd.DataFrame, *, name: str = "value") -> Chart:
    """Plot predicted numbers against the true ones, and mark those that lie outside their interval.

    Parameters
    ----------
    predictions
        A model's `held_out` table, or what `mb.tl.predict` returned with a further column `truth`.
    name
        What the numbers are, for the axes.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=40)
    >>> adata.obs["age"] = 100 * adata.X[:, 0]
    >>> ax = mb.pl.predicted(mb.tl.train(adata, target="age").held_out, name="age")
    """
    table = _judged(predictions, "low", "high")
    x, y, names = table["truth"].to_numpy(float), table["prediction"].to_numpy(float), table.index.to_numpy()
    is_outside, ends = ((x < table["low"]) | (x > table["high"])).to_numpy(), np.unique(x)
    layers = [
        Layer("points", x[own], y[own], colour, label, 4, names=names[own])
        for own, colour, label in (
            (~is_outside, CONTROL, None),
            (is_outside, CASE, "outside its 95% interval"),
        )
        if own.any()
    ]
    layers.append(segments(ends[:1], ends[:1], ends[-1:], ends[-1:], dashed=True))
    across, up = Axis(f"True {name}"), Axis(f"Predicted {name}")
    return Chart(across, up, layers, title=f"Predicted and true {name}", size=_SQUARE)


@plot
def kaplan_meier(predictions: pd.DataFrame) -> Chart:
    """Plot the Kaplan-Meier curves of a survival model's risk groups, with 95% bands.

    Parameters
    ----------
    predictions
        A model's `held_out` table, or what `mb.tl.predict` returned with two further columns: the times as
        `truth`, and `event`, which is 1 or 0.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=40)
    >>> adata.obs["days"], adata.obs["died"] = 1000 * adata.X[:, 0], 1
    >>> ax = mb.pl.kaplan_meier(mb.tl.train(adata, survival=("days", "died")).held_out)
    """
    groups, layers = _judged(predictions, "risk_group", "event").groupby("risk_group", observed=True), []
    for group, part in groups:
        label = f"{group} risk ({len(part):,} samples, {part['event'].sum():,.0f} events)"
        colour = CASE if group == "high" else CONTROL
        layers += survival_layers(
            part[["truth", "event"]], part.index.to_numpy(), colour, label, has_band=True
        )
    across, up = Axis("Time"), Axis("Share without the event", (0, 1.03))
    return Chart(across, up, layers, title="Kaplan-Meier curves of the risk groups")


@plot
def shap(values: pd.DataFrame, *, top: int = 15) -> Chart:
    """Plot the inputs that move predictions most, with each sample's SHAP value and the mean size.

    Parameters
    ----------
    values
        What `mb.tl.explain` returned.
    top
        How many inputs to show.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> ax = mb.pl.shap(mb.tl.explain(adata, model=model, n_orders=5))
    """
    sizes = values.select_dtypes("number").abs().mean().nlargest(top)[::-1]
    rows, names = np.arange(len(sizes)), values.index.to_numpy().repeat(len(sizes))
    x, y = values[sizes.index].to_numpy().ravel(), (rows + jitter(len(values))[:, None]).ravel()
    layers = [
        boxes(0, rows - 0.4, sizes, rows + 0.4, CASE, label="mean size", opacity=0.5),
        Layer("points", x, y, INK, "a sample", 2, names=names, opacity=0.4),
    ]
    across, up = Axis("SHAP value, in the prediction's unit"), categories(sizes.index.str[:24])
    return Chart(across, up, layers, title="What the predictions rest on")


@plot
def hit_rates(markers: Found) -> Chart:
    """Plot the search of `subset_svm`: the best and the mean hit rate of each subset size, on inner folds.

    Parameters
    ----------
    markers
        What `mb.tl.select` or `mb.tl.discover` returned for this method. The search is kept in the table's
        `attrs`, so a table from a file will not do.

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
    search = pd.DataFrame(fit["search"])
    sizes, mean, best = search[["size", "mean", "max"]].to_numpy(float).T
    reach = (search["sem"] * stats.t.ppf(0.975, search["draws"] - 1)).fillna(0).to_numpy()
    layers = [
        Layer("band", sizes, mean - reach, CONTROL, y_high=(mean + reach).clip(max=1)),
        Layer("curve", sizes, mean, CONTROL, "mean (95% interval)"),
        Layer("points", sizes, best, CASE, "best"),
        rule(x=fit["size"], label=f"chosen: {fit['size']:,}"),
    ]
    across, up = Axis("Sites in the subset", unit="whole"), Axis("Hit rate (optimistic)")
    return Chart(across, up, layers, title="The search for a subset")
