"""Sites in every sample, clustered both ways."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, count
from methbridge.cohort.sites import locations
from methbridge.matrix.algebra import column_means
from methbridge.pl._draw import plot
from methbridge.pl._style import PALETTE, coloured_groups, sample_names
from methbridge.pl.chart import Axis, Chart, ColourScale, Layer, boxes, cells
from methbridge.pl.marker_charts import titled
from methbridge.pl.plotted_samples import By, PlottedSamples, plotted_samples
from methbridge.pp.variability import most_variable
from methbridge.study.columns import require_column
from methbridge.tl.result_tables import Found, as_markers

# A tree of more samples or sites takes long and shows nothing more.
_MOST_SAMPLES, _MOST_SITES, _NAMED = 2000, 5000, 60
_BETAS = ColourScale(("#00224E", "#434E6C", "#7D7C78", "#BCAE6C", "#FEE838"), 0, 1, "Beta")
_SCALED = ColourScale(("#2166AC", "#E8E8E8", "#B2182B"), -2.5, 2.5, "SDs from the site's mean")


@plot
def heatmap(
    adata: AnnData,
    markers: Found | None = None,
    *,
    top: int = 25,
    by: By = None,
    annotate: str | Sequence[str] = (),
    z_score: bool = False,
) -> Chart:
    """Plot the betas of the best sites, or of the most variable ones, in every sample.

    Ward's method orders the sites and the samples, without the labels. Missing values are white. Of more than
    2,000 samples, that many are drawn.

    Parameters
    ----------
    adata
        The cohort that has the values.
    markers
        A marker table, as for `mb.pl.volcano`. Without one, the sites are the most variable, as
        `mb.pp.variable_sites` ranks them.
    top
        How many sites to show, up to 5,000.
    by
        A column of `obs` with groups or a trait, or the columns of times and events as a tuple. It gives the
        first bar above the samples. By default it is what the table was tested for, as in `mb.pl.locus`.
    annotate
        Further columns of `obs`, each of which gets a bar. Numbers are cut into quarters.
    z_score
        Show each site in standard deviations from its mean, so that small differences can be seen.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> ax = mb.pl.heatmap(adata, markers, top=10)
    >>> ax = mb.pl.heatmap(adata, top=200, annotate="exposed", z_score=True)
    """
    if not 0 < top <= _MOST_SITES:
        raise InputError(f"top lies between 1 and {_MOST_SITES:,}, and {top} does not.")
    table = pd.DataFrame() if markers is None else as_markers(markers)
    plotted = plotted_samples(adata, table, by)
    samples, rows, sites = plotted.at_most(_MOST_SAMPLES), None, "most variable site"
    if markers is None:
        columns = most_variable(adata, top)
        genes = locations(adata.var.iloc[columns])["gene"]
    else:
        best, sites = table.iloc[:top], "best site"
        columns = adata.var_names.get_indexer(best.index)
        rows = np.flatnonzero((columns >= 0) & (best["p_value"].notna() | table["p_value"].isna().all()))
        if not len(rows):
            raise InputError(
                "None of the best sites was tested and is in the cohort, so there is nothing to draw."
            )
        columns, genes = columns[rows], best["gene"].iloc[rows]
    values = samples.betas(columns)
    centred = values - column_means(values)
    if z_score:
        values = centred = centred / np.sqrt(column_means(centred**2)).clip(1e-9)
    # Without their means, sites are clustered by their pattern and not by their level.
    (across, sample_tree), (down, site_tree) = (
        _clustered(np.nan_to_num(each)) for each in (centred, centred.T)
    )

    names, (n, m) = sample_names(adata.obs)[samples.rows][across], values.shape
    step = max(m / 25, min(m / 8, 1))
    bars, ticks = _bars(samples, [annotate] if isinstance(annotate, str) else annotate, across, names, step)
    top_edge = -0.5 - step * (len(ticks) + 0.5)
    shown, rows = values[np.ix_(across, down)].T, None if rows is None else rows[down]
    layers = [
        cells(shown, _SCALED if z_score else _BETAS, names=names, rows=rows),
        *bars,
        Layer("line", sample_tree[0], top_edge - 4 * step * sample_tree[1], width=0.5),
        Layer("line", n - 0.5 + n * (0.005 + 0.08 * site_tree[1]), site_tree[0], width=0.5),
    ]
    if m <= _NAMED:
        first = genes.astype(object).fillna("").astype(str).str.partition(";")[0].iloc[down]
        ticks += [(at, f"{site} {gene}"[:30].strip()) for at, (site, gene) in enumerate(first.items())]
    sample_ticks = [(float(at), name[-24:]) for at, name in enumerate(names) if n <= _NAMED // 2]
    drawn = count(n, "sample") if n == len(plotted.rows) else f"{n:,} of {len(plotted.rows):,} samples"
    return Chart(
        Axis("", (-0.5, 1.09 * n - 0.5), sample_ticks, has_line=False),
        Axis("", (m - 0.5, top_edge - 4.1 * step), ticks, has_line=False),
        layers,
        title=f"{titled(f'The {count(m, sites)}', table)} in {drawn}",
        size=(8.6, 6 + 0.12 * np.clip(m - 25, 0, _NAMED - 25) * (m <= _NAMED) + bool(sample_ticks)),
    )


def _bars(
    samples: PlottedSamples, annotate: Sequence[str], order: Index, names: NDArray[Any], step: float
) -> tuple[list[Layer], list[tuple[float, str]]]:
    """A bar above the samples for what was tested, and one for each further column."""
    obs, bars = samples.cohort.obs.iloc[samples.rows], {}
    if samples.labels:
        groups = enumerate(zip(samples.labels, samples.colours, strict=True))
        bars[samples.grouped_by] = [
            (label[:30], samples.groups == at, colour) for at, (label, colour) in groups
        ]
    outcome = samples.trait if samples.survival is None else samples.survival.iloc[:, 1]
    columns = [obs[require_column(obs, name, "annotate")] for name in annotate]
    used = len(samples.labels)
    for column in columns if outcome is None else [outcome, *columns]:
        name, palette = str(column.name), [*PALETTE[used % len(PALETTE) :], *PALETTE[: used % len(PALETTE)]]
        levels = coloured_groups(column.to_frame(name), name, palette)
        bars[name] = [(f"{name[:16]}: {label}", members, colour) for label, members, colour in levels]
        used += sum(colour in palette for *_, colour in bars[name])
    layers, ticks = [], []
    for number, (name, parts) in enumerate(bars.items()):
        ticks.append((y := -0.5 - step * (number + 0.75), name[:24]))
        for label, members, colour in parts:
            x = np.flatnonzero(members[order])
            layers.append(
                boxes(x - 0.5, y - 0.42 * step, x + 0.5, y + 0.42 * step, colour, label=label, names=names[x])
            )
    return layers, ticks


def _clustered(rows: NDArray[Any]) -> tuple[Index, NDArray[np.float64]]:
    """The rows' order, and their tree as one line with gaps: places in that order, and heights up to 1."""
    from scipy.cluster import hierarchy

    if (n := len(rows)) < 2:
        return np.arange(n), np.empty((2, 0))
    merges = hierarchy.linkage(rows, "ward")
    order, children = hierarchy.leaves_list(merges), merges[:, :2].astype(int)
    places, heights = np.append(np.argsort(order), np.zeros(n - 1)), np.append(np.zeros(n), merges[:, 2])
    for node, pair in enumerate(children, n):
        places[node] = places[pair].mean()
    (left, right), own, gaps = children.T, np.arange(n, 2 * n - 1), np.full(n - 1, np.nan)
    x = np.column_stack([*places[[left, left, right, right]], gaps])
    y = np.column_stack([*heights[[left, own, own, right]], gaps]) / (heights.max() or 1)
    return order, np.array([x.ravel(), y.ravel()])
