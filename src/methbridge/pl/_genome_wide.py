"""All sites' p-values: along the genome, and against what chance would give."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from methbridge._runtime.errors import InputError
from methbridge.cohort.marker_lists import eligible
from methbridge.cohort.sites import chromosome_order, locations, positions
from methbridge.pl._style import (
    CASE,
    CONTROL,
    INK,
    MUTED,
    axes,
    legend_above,
    mark_significance,
    minus_log10,
    number_best,
    plain,
    visible,
)
from methbridge.stats.inflation import genomic_inflation


def manhattan(markers: pd.DataFrame, *, n_labels: int = 5, ax: Axes | None = None) -> Axes:
    """Plot a marker table's p-values along the genome, with the best sites numbered by rank."""
    sites = locations(markers)
    pos, placed = positions(sites), (sites["pos"].notna() & sites["chrom"].notna()).to_numpy()
    if not placed.any():
        raise InputError("No site has a position; read the cohort with an annotation.")
    ax, height = axes(ax, (9, 3.6)), minus_log10(eligible(markers, "p_value"))
    chrom = sites["chrom"].array.rename_categories(str)
    names = sorted(chrom[placed].unique(), key=chromosome_order)
    code = chrom.set_categories(names).codes
    first, last = np.full(len(names), np.inf), np.zeros(len(names))
    np.minimum.at(first, code[placed], pos[placed])
    np.maximum.at(last, code[placed], pos[placed])
    widths = last - first + 0.01 * (last - first).sum() + 1
    starts = widths.cumsum() - widths
    x = np.where(placed, pos + (starts - first)[code] if len(names) > 1 else pos / 1e6, np.nan)
    selected = markers["selected"].to_numpy(dtype=bool) & placed
    for shown, colour, label in (
        (~selected & (code % 2 == 0), MUTED, None),
        (~selected & (code % 2 == 1), "#7D8793", None),
        (selected, CASE, f"selected ({selected.sum():,})"),
    ):
        ax.plot(*visible(x, height, shown), "o", ms=3, mew=0, color=colour, label=label, rasterized=True)
    mark_significance(ax, markers)
    number_best(ax, markers, x, height, n_labels)
    if len(names) > 1:
        wide = widths > 0.014 * widths.sum()
        labels = [plain(name.removeprefix("chr")) for name in np.array(names)[wide]]
        ax.set_xticks((starts + (last - first) / 2)[wide], labels, fontsize=7)
    ax.set(
        xlabel="Chromosome" if len(names) > 1 else f"Position on {plain(names[0])} (Mb)", ylabel="−log10 p"
    )
    ax.margins(x=0.01)
    legend_above(ax)
    return ax


def inflation(markers: pd.DataFrame) -> float:
    """The genomic inflation λ: the median χ² of the p-values over that of chance."""
    return genomic_inflation(eligible(markers, "p_value").to_numpy(dtype=np.float64))


def qq(markers: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot a marker table's p-values against uniform ones, with the inflation λ."""
    ax, observed = (
        axes(ax, (4.6, 4.2)),
        -np.sort(-minus_log10(eligible(markers, "p_value")))[: eligible(markers, "p_value").count()],
    )
    ax.set(xlabel="Expected −log10 p", ylabel="Observed −log10 p")
    if not len(observed):
        ax.text(0.5, 0.5, "No site has a p-value.", ha="center", transform=ax.transAxes)
        return ax
    # Evenly spread on the plot's scale, the points look the same and draw at once.
    ranks = np.unique(np.geomspace(1, len(observed), 3000).round().astype(int))
    expected = -np.log10(ranks / (len(observed) + 1))
    band = (-np.log10(stats.beta.ppf(share, ranks, len(observed) + 1 - ranks)) for share in (0.025, 0.975))
    ax.fill_between(expected, *band, color=MUTED, alpha=0.5, lw=0, label="chance (95%)")
    ax.plot(expected, expected, color=INK, lw=0.7)
    ax.plot(
        expected,
        observed[ranks - 1],
        "o",
        ms=3,
        mew=0,
        color=CONTROL,
        label=f"observed, λ = {inflation(markers):.2f}",
    )
    legend_above(ax)
    return ax
