"""Tumour fractions, and the rate at which they would be detected."""

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.pl._draw import plot
from methbridge.pl._style import CASE, CONTROL, MUTED
from methbridge.pl.chart import Axis, Chart, Layer, categories, rule, segments

_MOST_NAMED = 40


@plot
def tumor_fraction(fractions: pd.DataFrame) -> Chart:
    """Plot the samples in the order of their tumour fractions, each with its interval.

    Parameters
    ----------
    fractions
        What `mb.tl.tumor_fraction` returned, or `fractions.csv` as read with `index_col=0`.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(30)
    >>> tumors, controls = adata[:20].copy(), adata[10:]
    >>> tumors.X[:, :200] = 1 - tumors.X[:, :200]
    >>> ax = mb.pl.tumor_fraction(mb.tl.tumor_fraction(tumors[:2], tumors=tumors, controls=controls))
    """
    _require(fractions, ["fraction", "low", "high", "detected", "threshold"], "tumor_fraction")
    table = fractions.dropna(subset="fraction").sort_values("fraction")
    x, is_detected = np.arange(len(table)), table["detected"].to_numpy(bool)
    fraction, low, high = table[["fraction", "low", "high"]].to_numpy(np.float64).T
    names = np.array([f"{name}: {share:.2%}" for name, share in table["fraction"].items()], object)
    layers = [segments(x, low, x, high, MUTED, label="95% interval")]
    for own, colour, label in ((~is_detected, CONTROL, "not detected"), (is_detected, CASE, "detected")):
        layers.append(
            Layer("points", x[own], fraction[own], colour, f"{label} ({own.sum():,})", 4, names=names[own])
        )
    layers.append(rule(y=table["threshold"].median(), label="median threshold"))
    across = categories((str(name)[:20] for name in table.index), "Samples, in the order of their fractions")
    across = across if len(table) <= _MOST_NAMED else Axis(across.title, across.limits, [])
    return Chart(across, Axis("Tumour DNA", unit="percent"), layers, title="Tumour fractions", size=(8, 4.4))


@plot
def detection_limit(rates: pd.DataFrame) -> Chart:
    """Plot the simulated detection rate against the tumour's share, with the limit of detection.

    Parameters
    ----------
    rates
        What `mb.tl.detection_limit` returned, or `detection_limit.csv`.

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
        rule(y=blank["detection_rate"], colour=CONTROL, label="without tumour"),
    ]
    if (own != rate).any():
        layers.insert(1, Layer("curve", x, own, MUTED, "cut-offs from tissue", dashed=True))
    if pd.notna(limit := blank["limit"]):
        layers.append(rule(x=limit, label=f"limit of detection, {100 * limit:.3g}%", dashed=False))
    ticks = [
        (10.0**power, f"{10.0 ** (power + 2):g}%")
        for power in range(-8, 1)
        if x.min() <= 10.0**power <= x.max()
    ]
    title = f"Share of tumour DNA, simulated at a depth of {blank['depth']:,.0f}"
    ticks = ticks if len(ticks) > 1 else [(each, f"{100 * each:g}%") for each in x]
    across, up = Axis(title, ticks=ticks, is_log=True), Axis("Share of mixtures detected", (0, 1))
    return Chart(across, up, layers, title="Detection rate by the tumour's share")


def _require(table: pd.DataFrame, columns: list[str], call: str) -> None:
    if lacking := [name for name in columns if name not in table]:
        raise InputError(f"The table lacks {listing(lacking)}; this plot takes what mb.tl.{call} returns.")
