"""One site against a trait, or against survival."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge.pl._style import CASE, CONTROL, SLATE, jitter
from methbridge.pl.chart import INK, Axis, Chart, Layer
from methbridge.pl.plotted_samples import PlottedSamples

# Its members, their names, its label and its colour.
Group = tuple[Index, NDArray[Any], str, str]


def trait_chart(betas: NDArray[Any], samples: PlottedSamples, groups: list[Group]) -> Chart:
    """With a least-squares line for each group, which is a cubic one where a curve was tested."""
    assert samples.trait is not None
    x, layers = samples.trait.to_numpy(np.float64), []
    # A stage or a count has so few values that its points would hide each other.
    steps = np.diff(np.unique(x))
    spread = x + jitter(len(x), 0.12) * (steps.min() if 0 < len(steps) < 12 else 0)
    for members, names, label, colour in groups:
        own, size = (
            (spread[members].astype(np.float32)[:, None], betas[members, None]),
            4 if len(x) < 100 else 3,
        )
        layers.append(
            Layer("points", *own, colour, label if samples.labels else None, size, names=names, opacity=0.7)
        )
        known = members[~np.isnan(betas[members])]
        if (degree := min(len(np.unique(x[known])) - 1, 3 if samples.is_curve else 1)) > 0:
            fit = np.polynomial.Polynomial.fit(x[known], betas[known].astype(np.float64), degree)
            line = fit.linspace(2 if degree == 1 else 30)
            layers.append(Layer("line", *line, colour if samples.labels else INK, width=1.5))
    return Chart(Axis(str(samples.trait.name)), Axis("Beta"), layers)


def survival_chart(betas: NDArray[Any], outcome: pd.DataFrame, names: NDArray[Any]) -> Chart:
    """Kaplan-Meier curves for the thirds of the betas."""
    known, layers = np.flatnonzero(~np.isnan(betas)), []
    thirds = np.searchsorted(np.quantile(betas[known], [1 / 3, 2 / 3]) if len(known) else [], betas[known])
    for number, colour in enumerate((CONTROL, SLATE, CASE)):
        if len(own := known[thirds == number]):
            label = f"beta {betas[own].min():.2f} to {betas[own].max():.2f} ({len(own):,})"
            layers += survival_layers(outcome.iloc[own], names[own], colour, label)
    return Chart(Axis(str(outcome.columns[0])), Axis("Share without the event", (0, 1.03)), layers)


def survival_layers(
    outcome: pd.DataFrame, names: NDArray[Any], colour: str, label: str, *, has_band: bool = False
) -> list[Layer]:
    """A curve with a tick for each censored sample. The band is Greenwood's, on the log-log scale."""
    survival = outcome.to_numpy(np.float32)
    # At a tie, events come before censoring.
    order = np.lexsort((-survival[:, 1], survival[:, 0]))
    (times, events), at_risk = survival[order].T, np.arange(len(order), 0, -1, dtype=np.float32)
    shares, is_event = np.cumprod(1 - events / at_risk), events > 0
    x = np.concatenate([[0], times[is_event].repeat(2), times[-1:]], dtype=np.float32)

    def steps(values: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([[1], values[is_event]], dtype=np.float32).repeat(2)

    censored = times[~is_event], shares[~is_event]
    layers = [
        Layer("line", x, steps(shares), colour, label, width=1.5),
        Layer("points", *censored, colour, size=5, names=names[order][~is_event], marker="|"),
    ]
    if has_band:
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events)))) / -np.log(shares)
        low, high = (steps(shares ** np.exp(sign * 1.96 * np.nan_to_num(errors))) for sign in (1, -1))
        layers.append(Layer("band", x, low, colour, y_high=high))
    return layers
