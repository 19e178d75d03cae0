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
    """Kaplan-Meier curves for the thirds of the betas, with a tick where a sample is censored."""
    (times, events), layers = outcome.to_numpy(np.float32).T, []
    # At a tie, events come before censoring.
    order = np.lexsort((-events, times))
    order = order[~np.isnan(betas[order])]
    thirds = np.searchsorted(np.quantile(betas[order], [1 / 3, 2 / 3]) if len(order) else [], betas[order])
    for number, colour in enumerate((CONTROL, SLATE, CASE)):
        if not len(own := order[thirds == number]):
            continue
        shares = np.cumprod(1 - events[own] / np.arange(len(own), 0, -1, dtype=np.float32))
        label, is_event = (
            f"beta {betas[own].min():.2f} to {betas[own].max():.2f} ({len(own):,})",
            events[own] > 0,
        )
        x = np.concatenate([[0], times[own][is_event].repeat(2), times[own][-1:]], dtype=np.float32)
        y = np.concatenate([[1], shares[is_event]], dtype=np.float32).repeat(2)
        censored = times[own][~is_event], shares[~is_event]
        layers.append(Layer("line", x, y, colour, label, width=1.5))
        layers.append(Layer("points", *censored, colour, size=5, names=names[own][~is_event], marker="|"))
    return Chart(Axis(str(outcome.columns[0])), Axis("Share without the event", (0, 1.03)), layers)
