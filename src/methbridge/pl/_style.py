"""What the plots share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, quiet
from methbridge.cohort.contract import KEY
from methbridge.cohort.names import find_column
from methbridge.cohort.quality import QC_FAILED
from methbridge.pp.cleaning import cleaned_copy
from methbridge.study.columns import as_text, require_column
from methbridge.study.samples import Samples, resolve_samples

# Told apart with any kind of colour vision (Okabe and Ito).
CASE, CONTROL, MUTED, INK = "#D55E00", "#0072B2", "#B8BEC6", "#22272E"
_PIXELS = 1000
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


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object) -> str:
    """Users' text, kept from being read as a formula."""
    return str(text).replace("$", r"\$")


def minus_log10(p_values: pd.Series) -> NDArray[np.float64]:
    return -np.log10(np.maximum(p_values.to_numpy(dtype=np.float64), 1e-300))


def visible(x: NDArray[Any], y: NDArray[Any], shown: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The points `shown`. Of many, those are left out that would land on another's pixel."""
    shown = shown & np.isfinite(x) & np.isfinite(y)
    x, y = x[shown], y[shown]
    if len(x) < _PIXELS * 10:
        return x, y
    column, row = (
        ((each - each.min()) * (_PIXELS / (np.ptp(each) or 1))).astype(np.int32) for each in (x, y)
    )
    last = np.full((_PIXELS + 1, _PIXELS + 1), -1, dtype=np.int32)
    last[column, row] = np.arange(len(x), dtype=np.int32)
    return x[last[last >= 0]], y[last[last >= 0]]


def coloured_groups(obs: pd.DataFrame, column: str | None) -> Iterator[tuple[str, NDArray[np.bool_], str]]:
    """A label, the members and a colour for each level of a column. Numbers are cut into quarters."""
    if column is None or (column == "condition" and not find_column(obs, column)):
        yield "", np.ones(len(obs), dtype=bool), CONTROL
        return
    values = obs[require_column(obs, column, "color")]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > len(PALETTE):
        values = pd.qcut(values, 4, precision=2, duplicates="drop")
    labels = as_text(values)
    shown = sorted(labels.value_counts().index[: len(PALETTE)])
    for label, colour in zip(shown, PALETTE, strict=False):
        yield plain(label)[:30].replace("_", " ", label.startswith("_")), (labels == label).to_numpy(), colour
    if (rest := ~labels.isin(shown).to_numpy()).any():
        yield "other", rest, MUTED


def legend_above(ax: Axes, columns: int = 3) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=8, ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1))


def mark_significance(ax: Axes, markers: pd.DataFrame) -> None:
    if len(significant := markers["p_value"].to_numpy()[markers["q_value"].to_numpy() <= 0.05]):
        ax.axhline(-np.log10(max(significant.max(), 1e-300)), color=INK, lw=0.7, ls="--", label="q = 0.05")


def number_best(ax: Axes, markers: pd.DataFrame, x: NDArray[Any], y: NDArray[Any], n_labels: int) -> None:
    """Write the best sites' ranks beside their points, except where a better one's is in the way."""
    spans, taken = (
        np.array([np.fmax.reduce(each) - np.fmin.reduce(each) or 1 for each in (x, y)]),
        list[NDArray[Any]](),
    )
    for row in np.argsort(markers["rank"].to_numpy())[:n_labels]:
        point = np.array([x[row], y[row]])
        if np.isfinite(point).all() and all((np.abs(point - other) > 0.04 * spans).any() for other in taken):
            ax.annotate(
                str(markers["rank"].iloc[row]),
                (x[row], y[row]),
                (3, 3),
                textcoords="offset points",
                fontsize=9,
            )
            taken.append(point)


def study_of(adata: AnnData, markers: pd.DataFrame) -> tuple[Samples, pd.DataFrame]:
    """The samples behind a marker table, and for `ewas` the tested variables, or the times and events."""
    run = markers.attrs.get(KEY, {})
    if "samples" not in run:
        raise InputError(
            "The marker table must come from mb.tl.select or mb.tl.ewas, which record the study in it."
        )
    # The run has already said what it left out.
    with quiet():
        if run["samples"]["left_out"] or QC_FAILED in adata.obs:
            adata = cleaned_copy(adata, run.get("cleaning") is not None, judges_missing=True)
        if model := run.get("model"):
            from methbridge.study.formula_samples import resolve_formula

            arguments = {name: model[name] for name in ("formula", "test", "contrast", "survival")}
            samples, sheet = resolve_formula(adata.obs, subject=run["subject"], **arguments)
            return samples, sheet.iloc[:, :2] if model["survival"] else sheet[model["variables"]]
        labels = (run["control"], run["case"])
        samples = resolve_samples(
            adata.obs, labels=labels, condition=run["condition"], subject=run["subject"]
        )
    return samples, pd.DataFrame()


def group_colours(n_groups: int) -> list[str]:
    return [PALETTE[number % len(PALETTE)] for number in range(n_groups)]
