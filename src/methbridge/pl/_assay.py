"""The samples' methylation in an assay's windows."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from methbridge import tl
from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.marker_lists import stated
from methbridge.cohort.sites import locations, loci, positions
from methbridge.pl._style import INK, MUTED, axes, group_colours, plain
from methbridge.pl.plotted_samples import PlottedSamples, plotted_samples

_FLANK, _MOST_SITES = 1000, 9
_SHADE, _BACKGROUND = "#F3F0E4", "#6E7781"


def assay(
    adata: AnnData,
    windows: pd.DataFrame,
    *,
    window: str | None = None,
    background: AnnData | None = None,
    condition: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot every sample in one window with its cut-off, and beside that at the sites in and around it.

    Parameters
    ----------
    adata
        The cohort in which the windows were found, or another one.
    windows
        What `mb.tl.assay_markers` returned, or `windows.csv` as read with `index_col=0`.
    window
        The name of a window. By default the first.
    background
        A background cohort to show as a further group.
    condition
        The column of `obs` whose groups are shown. By default the controls and the cases.
    ax
        The axes to draw on. By default new ones.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> adata.obs["condition"] = ["tumor", "normal"] * 20
    >>> adata.X[:, 1] = [0.6, 0.03] * 20
    >>> ax = mb.pl.assay(adata, mb.tl.assay_markers(adata, case="tumor", control="normal"))
    """
    window = windows.index[0] if window is None else window
    if window not in windows.index:
        raise InputError(f"The table has no window {window!r}.")
    row, samples = windows.loc[window], plotted_samples(adata, windows, condition)
    sites, groups = _sites_around(adata, row), _groups(samples)
    shown = pd.concat([windows.loc[[window], sites.columns].astype(object), sites], ignore_index=True)
    shown, clean = shown.assign(genome=row.get("genome")), samples.masks_undetected
    betas = tl.window_betas(adata, windows=shown, clean=clean).to_numpy()
    series = [
        (label, betas[rows], colour)
        for (label, rows), colour in zip(groups.items(), group_colours(len(groups)), strict=True)
    ]
    if background is not None:
        series.insert(
            0, ("background", tl.window_betas(background, windows=shown, clean=clean).to_numpy(), _BACKGROUND)
        )

    ax, rng, step = axes(ax, (8, 3.8)), np.random.default_rng(0), 0.8 / len(series)
    # The window comes first, wider than the sites and apart from them.
    slots, widths = np.append(-1.2, np.arange(1, len(shown))), np.append(2.4, np.ones(len(sites)))
    for number, (label, values, colour) in enumerate(series):
        offsets = step * (number - (len(series) - 1) / 2 + rng.uniform(-0.3, 0.3, (len(values), 1)))
        size, label = 14 if len(values) < 100 else 6, f" {plain(label)} ({len(values):,})"
        ax.scatter(slots + offsets * widths, values, size, colour, alpha=0.7, lw=0, label=label)
    ax.hlines(row["cutoff"], -2.4, 0, INK, "--", lw=1, label=f"cut-off {row['cutoff']:.2f}")
    inside = slots[1:][sites["sites"].isin(str(row["sites"]).split(";"))]
    if len(inside):
        ax.axvspan(
            inside.min() - 0.5, inside.max() + 0.5, color=_SHADE, lw=0, zorder=0, label="sites in the window"
        )
    ax.set_xticks(
        slots, ["window", *(f"{int(pos - row['start']):+,}" for pos in sites["positions"])], fontsize=8
    )
    ax.set(ylim=(-0.02, 1.02), xlim=(-2.5, len(sites) + 0.6), ylabel="Beta")
    ax.set_xlabel("Base pairs from the start of the window" if len(sites) else "", fontsize=8, loc="right")
    title = [f"{row['rank']}. {window}", *([row["gene"]] if pd.notna(row["gene"]) else [])]
    ax.set_title(plain(" · ".join(map(str, title))[:80]), loc="left", fontsize=10, pad=20)
    ax.legend(
        frameon=False,
        fontsize=8,
        ncols=6,
        columnspacing=1,
        handletextpad=0.3,
        loc="lower left",
        bbox_to_anchor=(0, 0.98),
    )
    return ax


def assay_panel(
    adata: AnnData, windows: pd.DataFrame, *, condition: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot which samples each member of the panel calls positive. Grey cells were not measured.

    Parameters
    ----------
    adata
        The cohort in which the windows were found, or another one.
    windows
        What `mb.tl.assay_markers` returned, or `windows.csv` as read with `index_col=0`.
    condition
        The column of `obs` whose groups are shown. By default the controls and the cases.
    ax
        The axes to draw on. By default new ones.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> adata.obs["condition"] = ["tumor", "normal"] * 20
    >>> adata.X[:, 1] = [0.6, 0.03] * 20
    >>> ax = mb.pl.assay_panel(adata, mb.tl.assay_markers(adata, case="tumor", control="normal"))
    """
    panel, samples = (
        windows.dropna(subset="panel").sort_values("panel"),
        plotted_samples(adata, windows, condition),
    )
    betas, groups = tl.window_betas(adata, windows=panel, clean=samples.masks_undetected), _groups(samples)
    sign = -1 if stated(panel, "direction") == "hypo" else 1
    calls = np.heaviside(((betas - panel["panel_cutoff"]) * sign).to_numpy().T, 0)
    ax, left, middles = axes(ax, (8, 1.2 + 0.4 * len(panel))), 0.0, []
    gap = 0.02 * sum(map(len, groups.values()))
    for rows, colour in zip(groups.values(), group_colours(len(groups)), strict=True):
        part = calls[:, rows][:, np.lexsort(-np.nan_to_num(calls[::-1, rows]))]
        colours = ListedColormap(["#F4F6F8", colour]).with_extremes(bad=MUTED)
        edges = left + np.arange(len(rows) + 1), np.arange(len(panel) + 1)
        ax.pcolormesh(*edges, part, cmap=colours, vmin=0, vmax=1, edgecolors="white", lw=0.5 * (gap < 3))
        middles.append(left + len(rows) / 2)
        left += len(rows) + gap
    names = [
        " ".join(row.dropna().astype(str))[:45]
        for _, row in panel.assign(name=panel.index)[["name", "gene"]].iterrows()
    ]
    ax.set_xticks(middles, [f"{plain(label)} ({len(rows):,})" for label, rows in groups.items()])
    ax.set_yticks(np.arange(len(panel)) + 0.5, list(map(plain, names)), fontsize=8)
    ax.set_ylim(len(panel), 0)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _groups(samples: PlottedSamples) -> dict[str, Index]:
    """The cohort's rows of each group."""
    return {label: samples.rows[samples.groups == k] for k, label in enumerate(samples.labels or ["all"])}


def _sites_around(adata: AnnData, window: pd.Series) -> pd.DataFrame:
    """The nearest sites in genomic order, each as a window of its own."""
    sites = locations(adata.var)
    if pd.isna(window["start"]) or pd.isna(window["chrom"]):
        return pd.DataFrame(columns=["chrom", "sites", "positions"])
    distance = np.abs(positions(sites) - (window["start"] + window["end"]) / 2)
    near = np.flatnonzero((sites["chrom"] == str(window["chrom"])).to_numpy() & (distance <= _FLANK))
    sites = (
        sites.iloc[near[np.argsort(distance[near])]]
        .drop_duplicates("pos")
        .head(_MOST_SITES)
        .sort_values("pos")
    )
    return pd.DataFrame(
        {
            "chrom": sites["chrom"].to_numpy(),
            "sites": loci(sites.index),
            "positions": sites["pos"].to_numpy(object),
        }
    )
