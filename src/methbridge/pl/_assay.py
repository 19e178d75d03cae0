"""The samples' methylation in an assay's windows."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import tl
from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.marker_lists import stated
from methbridge.cohort.sites import locations, loci, positions
from methbridge.pl._draw import plot
from methbridge.pl._style import MUTED, SHADE, SLATE, group_colours, jitter, sample_names
from methbridge.pl.chart import Axis, Chart, Layer, boxes, categories, segments
from methbridge.pl.plotted_samples import PlottedSamples, plotted_samples

_FLANK, _MOST_SITES = 1000, 9


@plot
def assay(
    adata: AnnData,
    windows: pd.DataFrame,
    *,
    window: str | None = None,
    background: AnnData | None = None,
    condition: str | None = None,
) -> Chart:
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
    names, layers = sample_names(adata.obs), []
    series = [
        (label, betas[rows], names[rows], colour)
        for (label, rows), colour in zip(groups.items(), group_colours(len(groups)), strict=True)
    ]
    if background is not None:
        values = tl.window_betas(background, windows=shown, clean=clean).to_numpy()
        series.insert(0, ("background", values, sample_names(background.obs), SLATE))

    # The window comes first, wider than the sites and apart from them.
    slots, widths = np.append(-1.2, np.arange(1, len(shown))), np.append(2.4, np.ones(len(sites)))
    if len(inside := slots[1:][sites["sites"].isin(str(row["sites"]).split(";"))]):
        layers.append(
            boxes(inside.min() - 0.5, -0.02, inside.max() + 0.5, 1.02, SHADE, label="in the window")
        )
    for number, (label, values, own, colour) in enumerate(series):
        offsets = 0.8 / len(series) * (number - (len(series) - 1) / 2 + jitter(len(values), 0.3)[:, None])
        size, label = 4 if len(values) < 100 else 2.5, f"{label} ({len(values):,})"
        layers.append(
            Layer("points", slots + offsets * widths, values, colour, label, size, names=own, opacity=0.7)
        )
    layers.append(
        segments(-2.4, row["cutoff"], 0, row["cutoff"], label=f"cut-off {row['cutoff']:.2f}", dashed=True)
    )
    ticks = list(
        zip(slots, ["window", *(f"{int(pos - row['start']):+,}" for pos in sites["positions"])], strict=True)
    )
    across = Axis("Base pairs from the window's start" if len(sites) else "", (-2.5, len(sites) + 0.6), ticks)
    title = " · ".join([f"{row['rank']}. {window}", *([str(row["gene"])] if pd.notna(row["gene"]) else [])])
    return Chart(across, Axis("Beta", (-0.02, 1.02)), layers, title=title[:80], size=(8, 4))


@plot
def assay_panel(adata: AnnData, windows: pd.DataFrame, *, condition: str | None = None) -> Chart:
    """Plot which samples each member of the panel calls positive. Grey cells were not measured.

    Parameters
    ----------
    adata
        The cohort in which the windows were found, or another one.
    windows
        What `mb.tl.assay_markers` returned, or `windows.csv` as read with `index_col=0`.
    condition
        The column of `obs` whose groups are shown. By default the controls and the cases.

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
    left, gap, layers, ticks = 0.0, 0.02 * len(samples.rows), [], []
    for (label, rows), colour in zip(groups.items(), group_colours(len(groups)), strict=True):
        rows = rows[np.lexsort(-np.nan_to_num(calls[::-1, rows]))]
        part, names = calls[:, rows], sample_names(adata.obs)[rows]
        for shown, shade in ((part == 0, "#EEF1F4"), (part == 1, colour), (np.isnan(part), MUTED)):
            y, x = np.nonzero(shown)
            right = left + x + (0.9 if len(samples.rows) < 150 else 1)
            layers.append(boxes(left + x, y - 0.47, right, y + 0.47, shade, names=names[x]))
        ticks.append((left + len(rows) / 2, f"{label} ({len(rows):,})"))
        left += len(rows) + gap
    members = (
        " ".join(row.dropna().astype(str))[:45]
        for _, row in panel.assign(name=panel.index)[["name", "gene"]].iterrows()
    )
    return Chart(
        Axis("", (0, left - gap), ticks, has_line=False),
        categories(members, downwards=True, has_line=False),
        layers,
        title="Which samples each member calls positive",
        size=(8, 1.4 + 0.35 * len(panel)),
    )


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
