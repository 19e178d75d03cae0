"""What the plots share. It does not load matplotlib, so that reports need not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.cohort.names import find_column
from methbridge.cohort.quality import own_names
from methbridge.pl.chart import INK as INK
from methbridge.study.columns import plotted_values, require_column
from methbridge.study.levels import as_factor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Told apart with any kind of colour vision (Okabe and Ito).
CASE, CONTROL, MUTED, SLATE, SHADE = "#D55E00", "#0072B2", "#B8BEC6", "#7D8793", "#F3F0E4"
PALETTE = (
    CONTROL,
    CASE,
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#8C6D31",
    "#7B3294",
    "#999933",
)
_QUARTERS = ("#C6B7E2", "#9A7CC9", "#6A3FA0", "#33115C")


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object) -> str:
    """Users' text, kept from being read as a formula."""
    return str(text).replace("$", r"\$")


def coloured_groups(
    obs: pd.DataFrame, column: str | None, palette: Sequence[str] = PALETTE
) -> Iterator[tuple[str, NDArray[np.bool_], str]]:
    """A label, the members and a colour for each level of a column. Numbers are cut into quarters."""
    if column is None or (column == "condition" and not find_column(obs, column)):
        yield "", np.ones(len(obs), dtype=bool), CONTROL
        return
    given = obs[require_column(obs, column, "color")]
    if pd.api.types.is_numeric_dtype(values := plotted_values(given)) and values.nunique() > len(PALETTE):
        given, palette = pd.qcut(values, 4, precision=2, duplicates="drop"), _QUARTERS
    labels = as_factor(given)
    largest = labels.value_counts().index[: len(PALETTE)]
    shown = [label for label in labels.cat.categories if label in largest]
    for label, colour in zip(shown, palette, strict=False):
        yield label[:30], (labels == label).to_numpy(), colour
    if (rest := ~labels.isin(shown).to_numpy()).any():
        yield "other", rest, MUTED


def group_colours(n_groups: int) -> list[str]:
    return [PALETTE[number % len(PALETTE)] for number in range(n_groups)]


def sample_names(obs: pd.DataFrame) -> NDArray[np.object_]:
    return own_names(obs).to_numpy(object)


def jitter(number: int, reach: float = 0.25) -> NDArray[np.float64]:
    return np.random.default_rng(0).uniform(-reach, reach, number)


def density(rows: NDArray[np.floating]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Places from 0 to 1, and the smoothed density there of each row's values."""
    from scipy.ndimage import gaussian_filter1d

    edges = np.linspace(0, 1, 126)
    counts = np.array([np.histogram(row[~np.isnan(row)], edges)[0] for row in rows], dtype=np.float64)
    smoothed = gaussian_filter1d(counts, np.clip(38 * rows.shape[1] ** -0.35, 1, 6))
    return (edges[1:] + edges[:-1]) / 2, smoothed / counts.sum(axis=1, keepdims=True).clip(1) / edges[1]
