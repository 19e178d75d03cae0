"""The colours, groups and names that the plots share."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.cohort.names import find_column
from methbridge.cohort.quality import own_names
from methbridge.study.columns import plotted_values, require_column
from methbridge.study.levels import as_factor

# Told apart with any kind of colour vision (Okabe and Ito).
CASE, CONTROL, MUTED, SLATE, SHADE = "#D55E00", "#0072B2", "#B8BEC6", "#7D8793", "#F3F0E4"
PALETTE = (
    *(CONTROL, CASE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31", "#7B3294", "#999933"),
    # Further groups, and a heatmap's further bars, have to make do with less distinct ones.
    *("#F0E442", "#882255", "#99DDBB", "#332288", "#FFB59E", "#1B5E20", "#C2D5F2", "#E6007E", "#D9C7A0"),
)
_FEW_NUMBERS = 10
_QUARTERS = ("#C6B7E2", "#9A7CC9", "#6A3FA0", "#33115C")


def coloured_groups(
    obs: pd.DataFrame, column: str | None, palette: Sequence[str] = PALETTE
) -> Iterator[tuple[str, NDArray[np.bool_], str]]:
    """A label, the members and a colour for each level of a column. Numbers are cut into quarters."""
    if column is None or (column == "condition" and not find_column(obs, column)):
        yield "", np.ones(len(obs), dtype=bool), CONTROL
        return
    given = obs[require_column(obs, column, "color")]
    if pd.api.types.is_numeric_dtype(values := plotted_values(given)) and values.nunique() > _FEW_NUMBERS:
        quarters = values.groupby(pd.qcut(values, 4, duplicates="drop"), observed=True)
        for (_, part), colour in zip(quarters, _QUARTERS, strict=False):
            yield f"{part.min():.4g} to {part.max():.4g}", values.isin(part).to_numpy(), colour
        if values.isna().any():
            yield "other", values.isna().to_numpy(), MUTED
        return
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
