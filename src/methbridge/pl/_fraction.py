"""Tumour fractions, and the rate at which they would be detected."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methbridge._runtime.errors import InputError, listing
from methbridge.pl._draw import draw
from methbridge.pl._style import CASE, CONTROL, INK, MUTED
from methbridge.pl.chart import Axis, Chart, Layer

_MOST_NAMED = 40


def tumor_fraction(fractions: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the samples in the order of their tumour fractions, each with its interval.

    Parameters
    ----------
    fractions
        What `mb.tl.tumor_fraction` returned, or `fractions.csv` as read with `index_col=0`.
    ax
        The axes to draw on. By default new ones.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(30)
    >>> tumors, controls = adata[:20].copy(), adata[10:]
    >>> tumors.X[:, :200] = 1 - tumors.X[:, :200]
    >>> ax = mb.pl.tumor_fraction(mb.tl.tumor_fraction(tumors[:2], tumors=tumors, controls=controls))
    """
    _require(fractions, ["fraction", "low", "high", "detected", "threshold"], "tumor_fraction")
    table = fractions.dropna(subset="fraction").sort_values("fraction")
    places, layers = np.arange(1, len(table) + 1), list[Layer]()
    percent, is_detected = (
        100 * table[["fraction", "low", "high", "threshold"]],
        table["detected"].to_numpy(bool),
    )
    # Gaps part one line into a stroke for each sample.
    strokes = percent[["low", "high"]].assign(gap=np.nan).to_numpy().ravel()
    layers.append(Layer("line", np.repeat(places, 3), strokes, MUTED, "95% interval"))
    for own, colour, label in ((~is_detected, CONTROL, "not detected"), (is_detected, CASE, "detected")):
        heights = percent["fraction"].to_numpy()[own]
        layers.append(Layer("points", places[own], heights, colour, f"{label} ({own.sum():,})", size=4))
    edges, typical = (0.5, len(table) + 0.6), np.full(2, percent["threshold"].median())
    layers.append(Layer("line", np.array(edges), typical, INK, "median threshold", dashed=True))
    names = [(float(at), str(name)[:20]) for at, name in zip(places, table.index, strict=True)]
    x = Axis("Samples, in the order of their fractions", edges, names if len(names) <= _MOST_NAMED else None)
    ax = draw(Chart(x, Axis("Tumour DNA (%)"), layers), ax, (8, 4), columns=4)
    ax.tick_params("x", labelrotation=90 if x.ticks else 0)
    return ax


def detection_limit(rates: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the simulated detection rate against the tumour's share, with the limit of detection.

    Parameters
    ----------
    rates
        What `mb.tl.detection_limit` returned, or `detection_limit.csv`.
    ax
        The axes to draw on. By default new ones.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(30)
    >>> tumors, controls = adata[:20].copy(), adata[10:]
    >>> tumors.X[:, :200] = 1 - tumors.X[:, :200]
    >>> rates = mb.tl.detection_limit(tumors=tumors, controls=controls, depth=30, n_mixtures=20)
    >>> ax = mb.pl.detection_limit(rates)
    """
    rates = rates.reset_index() if "fraction" in rates.index.names else rates
    _require(rates, ["fraction", "detection_rate", "rate_at_own_cutoffs", "limit"], "detection_limit")
    blank, mixed = rates.iloc[0], rates[rates["fraction"] > 0]
    x, rate, own, low, high = (
        mixed[["fraction", "detection_rate", "rate_at_own_cutoffs", "low", "high"]].to_numpy().T
    )
    layers = [
        Layer("band", x, low, CASE, y_high=high),
        Layer("curve", x, rate, CASE, "cut-offs set for this depth"),
        Layer("line", x, np.full(len(x), blank["detection_rate"]), CONTROL, "without tumour", dashed=True),
    ]
    if (own != rate).any():
        layers.insert(1, Layer("curve", x, own, MUTED, "cut-offs from tissue", dashed=True))
    if pd.notna(limit := blank["limit"]):
        layers.append(
            Layer("line", np.full(2, limit), np.arange(2), INK, f"limit of detection, {100 * limit:.3g}%")
        )
    ticks = [
        (10.0**power, f"{10.0 ** (power + 2):g}%")
        for power in range(-8, 1)
        if x.min() <= 10.0**power <= x.max()
    ]
    title = f"Share of tumour DNA, simulated at a depth of {blank['depth']:,.0f}"
    ticks = ticks if len(ticks) > 1 else [(each, f"{100 * each:g}%") for each in x]
    return draw(
        Chart(Axis(title, ticks=ticks, is_log=True), Axis("Share of mixtures detected", (0, 1)), layers),
        ax,
        columns=2,
    )


def _require(table: pd.DataFrame, columns: list[str], call: str) -> None:
    if lacking := [name for name in columns if name not in table]:
        raise InputError(f"The table lacks {listing(lacking)}; this plot takes what mb.tl.{call} returns.")
