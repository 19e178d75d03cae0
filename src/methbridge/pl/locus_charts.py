"""The samples' betas along a stretch of the genome, or at one site against a trait or survival."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, count
from methbridge.cohort.contract import metadata
from methbridge.cohort.marker_lists import effect_of
from methbridge.cohort.sites import marked, positions
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import MatrixView
from methbridge.pl._style import MUTED, SHADE, SLATE, jitter, sample_names
from methbridge.pl._trait import survival_chart, trait_chart
from methbridge.pl.chart import INK, Axis, Chart, Layer, PointLabel, boxes, segments
from methbridge.pl.loci import Loci, Locus, region_bounds
from methbridge.pl.marker_charts import hazard_unit
from methbridge.pl.plotted_samples import PlottedSamples

Bounds = tuple[float, float]
_BETA_TICKS = [(tenths / 10, f"{tenths / 10:.1f}") for tenths in range(0, 11, 2)]
# As shares of the plot's width: how far the smoothing reaches, and how far the groups stand apart.
_SMOOTHING, _DODGE = 0.012, 0.006
# In base pairs, the least reach of the smoothing. With more places, bars of depth would hide each other.
_LEAST_REACH, _MOST_BARS = 25, 400
_GAP, _FEWEST_BINS, _TRACK, _NAMED_GENES, _ISLAND = 1000, 40, 0.11, 6, "#009E73"


class _Sites(NamedTuple):
    """What is drawn of each site. The matrices have a row for each site, and a column for each sample."""

    name: Any
    chrom: NDArray[Any]
    pos: Array
    gene: NDArray[Any]
    rank: Array
    is_selected: NDArray[np.bool_]
    is_island: NDArray[np.bool_]
    betas: NDArray[Any]
    depths: NDArray[Any]


def flanked(loci: Loci, chrom: object, start: float, end: float, most: int) -> Locus | None:
    """A region's sites and those beside it, which show where the difference ends. None if it has no site."""
    if (inside := loci.of_region(chrom, start, end, most)) is None or inside.total >= most:
        return inside
    flank = max((end - start) / 4, 200)
    wider = loci.of_region(chrom, start - flank, end + flank, most)
    return wider._replace(focus=inside.focus) if wider and wider.total <= most else inside


class LocusCharts:
    """Charts of several loci, whose values are read in one pass.

    Where a locus has more than `most_points` values, each sample's are averaged in bins along the genome.
    """

    def __init__(self, samples: PlottedSamples, loci: Loci, found: Sequence[Locus], most_points: int) -> None:
        self._samples, self._most_points = samples, most_points
        self._rows = np.unique(np.concatenate([self._drawn(locus) for locus in found]))
        table, columns, cohort = loci.sites.iloc[self._rows], loci.columns[self._rows], samples.cohort
        islands = cohort.var.filter(["island"]).iloc[columns].get("island", pd.Series("", table.index))
        depths = np.empty((0, len(columns)))
        if "coverage" in cohort.layers:
            depths = np.nan_to_num(MatrixView.of(cohort, "coverage").take_sites(columns)[samples.rows])
        self._sites = _Sites(
            table.index.array,
            table["chrom"].to_numpy(object, na_value=None),
            positions(table),
            table["gene"].to_numpy(object, na_value=""),
            table["rank"].to_numpy(np.float64),
            marked(table, "selected"),
            islands.astype(str).str.casefold().isin(["island", "true"]).to_numpy(),
            samples.betas(columns).T,
            depths.T,
        )
        self._regions = table.get("region", pd.Series("", table.index)).to_numpy(object)
        self._effect, genome = _effect(table), metadata(cohort).get("genome", "unknown")
        self._build = "" if genome == "unknown" else f" ({genome})"
        # These arrays serve every locus, so that a report holds them once.
        names, labels = sample_names(cohort.obs)[samples.rows], samples.labels or ("all",)
        self._groups = [
            (members, names[members], f"{label[:30]} ({len(members):,})", colour)
            for number, (label, colour) in enumerate(zip(labels, samples.colours, strict=True))
            if len(members := np.flatnonzero(samples.groups == number))
        ]
        self._names, places = names, (samples.groups + jitter(len(names), 0.2))[:, None]
        self._pairs, self._places = samples.pairs, [places[members] for members, *_ in self._groups]
        self._pair_places = places[self._pairs, 0]

    def _drawn(self, locus: Locus) -> Index:
        return locus.shown if self._samples.kind == "groups" else np.array([locus.focus])

    def chart(self, locus: Locus, name: str | None = None, region: Bounds | None = None) -> Chart:
        """`name` is that of a gene or a region. Without `region`, that of the best site is shaded."""
        at, samples, sites = int(self._rows.searchsorted(locus.focus)), self._samples, self._sites
        site, betas = self._described(at), sites.betas[at]
        rows, told = self._rows.searchsorted(self._drawn(locus)), count(locus.total, "site")
        rows = rows[~np.isnan(sites.pos[rows])]
        if samples.survival is not None:
            chart = survival_chart(betas, samples.survival, self._names)
        elif samples.trait is not None:
            chart = trait_chart(betas, samples, self._groups)
        elif len(rows) < 2 or sites.chrom[at] is None:
            chart = self._one_site(at)
        else:
            shown = _Sites._make(each[rows] for each in sites)
            chart = self._along_genome(shown, at, region or self._region_of(at))
            if len(rows) < locus.total:
                told = f"{len(rows):,} of its {told}"
            elif region and (beside := ((shown.pos < region[0]) | (shown.pos > region[1])).sum()):
                told = f"{count(len(rows) - beside, 'site')} and {beside:,} beside it"
            told += chart.title
            best = self._described(at, is_brief=True)
            return replace(chart, title=f"{name}: {told}. The best is {best}" if name else f"{site} · {told}")
        return replace(chart, title=f"{name}: its best site is {site}" if name else site)

    def _region_of(self, at: int) -> Bounds | None:
        with suppress(InputError):
            return region_bounds(self._regions[at])[1:]
        return None

    def _described(self, at: int, *, is_brief: bool = False) -> str:
        """The gene and the place need no words where the axis and the tracks show them."""
        name, chrom, pos, gene = (each[at] for each in self._sites[:4])
        place = f"{chrom}:{pos:,.0f}" if chrom and not np.isnan(pos) and ":" not in name else ""
        figures, form, unit = self._effect
        effect = "" if np.isnan(figures[at]) else form.format(figures[at]) + unit
        return " · ".join(filter(None, [name, effect] if is_brief else [name, gene[:30], place, effect]))

    def _one_site(self, at: int) -> Chart:
        """The groups side by side, with their means, and a line between the samples of one subject."""
        betas, layers = self._sites.betas[at], []
        if n_pairs := len(self._pairs):
            opacity = max(min(1, 20 / n_pairs), 0.25)
            layers.append(Layer("line", self._pair_places, betas[self._pairs], MUTED, opacity=opacity))
        for x, (members, names, _, colour) in zip(self._places, self._groups, strict=True):
            size = 4 if len(betas) < 200 else 2.5
            layers.append(
                Layer("points", x, betas[members, None], colour, size=size, names=names, opacity=0.7)
            )
        middles = np.unique(self._samples.groups)
        means = np.concatenate([column_means(betas[members, None]) for members, *_ in self._groups])
        layers.append(segments(middles - 0.35, means, middles + 0.35, means, width=1.5))
        ticks = [(float(each), label) for each, (*_, label, _) in zip(middles, self._groups, strict=True)]
        depth = f"\n{self._sites.depths[at].mean():,.0f} reads a sample" if self._sites.depths.size else ""
        across = Axis(self._sites.name[at][:24] + depth, (middles[0] - 0.6, middles[-1] + 0.6), ticks)
        return Chart(across, Axis("Beta", (-0.02, 1.02)), layers)

    def _along_genome(self, sites: _Sites, focus: int, region: Bounds | None) -> Chart:
        """Its title tells of the bins, if there are any."""
        x, best = sites.pos, self._sites.pos[focus]
        width = max(x[-1] - x[0], 100)
        limits = ((x[0] + x[-1]) / 2 - 0.54 * width, (x[0] + x[-1]) / 2 + 0.54 * width)
        n_bins = max(self._most_points // sites.betas.shape[1], _FEWEST_BINS)
        bins = ((x - x[0]) * (n_bins / (width + 1))).astype(int) if len(x) > n_bins else np.arange(len(x))
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        places, betas, depths = (_bin_means(each, starts) for each in (x, sites.betas, sites.depths))
        size, opacity = 3 if betas.size < 2000 else 2, 0.4 if betas.size < 10_000 else 0.15
        points, curves, bars, reach = [], [], [], max(_SMOOTHING * width, _LEAST_REACH)
        for number, (members, names, label, colour) in enumerate(self._groups):
            own, shift = betas[:, members].T, (number - (len(self._groups) - 1) / 2) / len(self._groups)
            dodged, reads = places + 2 * _DODGE * width * shift, depths[:, members].T if depths.size else 1
            points.append(Layer("points", dodged, own, colour, size=size, names=names, opacity=opacity))
            curves += _mean_line(places, _smoothed(places, own, reach, reads), colour, label)
            if depths.size:
                is_dense = len(places) > _MOST_BARS
                bars.append((dodged, _smoothed(places, np.asarray(reads), reach * is_dense), colour))
        tracks, labels, ticks = _tracks(sites, width, bars, is_binned=len(starts) < len(x))
        bottom = ticks[-1][0] - (0.8 + 0.5 * bool(bars)) * _TRACK
        layers = [
            segments(best, -0.05, best, 1.02, INK, label="site on the right", width=0.4),
            *points,
            *curves,
            *tracks,
        ]
        if region:
            start, end = max(region[0] - width / 150, limits[0]), min(region[1] + width / 150, limits[1])
            layers.insert(0, boxes(start, bottom, end, 1.02, SHADE, label="region"))
        side = self._one_site(focus)
        # The legend names the groups. Blank ticks keep the title level with that of the genomic axis.
        blank = [(at, " ") for at, _ in side.x.ticks or ()]
        return Chart(
            Axis(f"Position on {sites.chrom[0]}{self._build}", limits, unit="whole"),
            Axis("Beta", (bottom, 1.02), _BETA_TICKS + ticks),
            layers,
            labels,
            title=f", averaged in {len(starts):,} bins" if len(starts) < len(x) else "",
            size=(9, 4.6),
            beside=replace(side, x=replace(side.x, ticks=blank), y=Axis()),
        )


def _effect(table: pd.DataFrame) -> tuple[Array, str, str]:
    """Each site's effect, how to write it, and its unit."""
    if "hazard_ratio" in table:
        return table["hazard_ratio"].to_numpy(np.float64), "hazard ratio {:.3g}", hazard_unit(table)
    changes = table.reindex(columns=["delta_beta"]).to_numpy(np.float64, na_value=np.nan).ravel()
    return changes, "fitted Δβ {:+.2g}", effect_of(table) and f" ({effect_of(table)})"


def _mean_line(x: Array, means: Array, colour: str, label: str) -> list[Layer]:
    """Across a gap without sites, the line is dashed."""
    width, is_known = x[-1] - x[0], ~np.isnan(means)
    x, y = x[is_known], means[is_known].astype(np.float32)
    gaps = np.flatnonzero(np.diff(x) > max(_GAP, width / 20))
    across, up = (np.insert(each, gaps + 1, np.nan) for each in (x, y))
    layers = [Layer("line", across, up, colour, label, width=1.8)]
    if len(gaps):
        layers.append(segments(x[gaps], y[gaps], x[gaps + 1], y[gaps + 1], colour, dashed=True))
    return layers


def _tracks(
    sites: _Sites, width: float, depths: list[tuple[Array, Array, str]], *, is_binned: bool
) -> tuple[list[Layer], list[PointLabel], list[tuple[float, str]]]:
    """Below the betas: the sites, and as far as they are known, the islands, the genes and the read depth."""
    x, y, margin = sites.pos, -_TRACK, width / 300
    layers, labels, ticks = [], [], [(y, "Sites")]
    for own, colour, size, label in (
        (~sites.is_selected, MUTED, 6, None),
        (sites.is_selected, INK, 9, "selected site"),
    ):
        if len(at := np.flatnonzero(own)):
            # Of thousands, one tick is drawn for each place that the plot can tell apart.
            at = at[np.unique(x[at] // (width / 600), return_index=True)[1]] if is_binned else at
            ranks = (f", rank {rank:,.0f}" if rank > 0 else "" for rank in sites.rank[at])
            names = np.array(
                [f"{name}{rank}" for name, rank in zip(sites.name[at], ranks, strict=True)], object
            )
            layers.append(
                Layer("points", x[at], np.full(len(at), y), colour, label, size, names=names, marker="|")
            )
    if len(at := np.flatnonzero(sites.is_island)):
        # An island ends before a site outside it, and before a long gap.
        ends = np.flatnonzero((np.diff(at) > 1) | (np.diff(x[at]) > _GAP))
        first, last = x[at[np.append(0, ends + 1)]], x[at[np.append(ends, -1)]]
        ticks.append((y := y - _TRACK, "Islands"))
        layers.append(boxes(first - margin, y - 0.02, last + margin, y + 0.02, _ISLAND))
    for number, (gene, start, end) in enumerate(_genes(sites)):
        ticks.append((y := y - _TRACK, "" if number else "Genes"))
        layers.append(boxes(start - margin, y - 0.04, end + margin, y - 0.02, SLATE))
        middle = np.clip((start + end) / 2, x[0] + width / 20, x[0] + 0.95 * width)
        labels.append(PointLabel(middle, y + 0.02, gene[:24], "centre"))
    if depths:
        most, y = max(each.max() for _, each, _ in depths) or 1, y - 1.7 * _TRACK
        ticks.append((y, f"Depth\n0–{most:,.0f}"))
        for places, reads, colour in depths:
            tops = y + _TRACK * (2 * reads / most - 1)
            layers.append(
                Layer("line", places, tops, colour, width=1)
                if len(places) > _MOST_BARS
                else segments(places, y - _TRACK, places, tops, colour, width=1)
            )
    return layers, labels, ticks


def _genes(sites: _Sites) -> Iterator[tuple[str, float, float]]:
    """The genes with the most sites, each from its first site here to its last."""
    rows: dict[str, list[int]] = {}
    for row in np.flatnonzero(sites.gene != "").tolist():
        for gene in {each.strip() for each in sites.gene[row].split(";")} - {""}:
            rows.setdefault(gene, []).append(row)
    for gene in sorted(rows, key=lambda gene: (-len(rows[gene]), gene))[:_NAMED_GENES]:
        yield gene, sites.pos[rows[gene][0]], sites.pos[rows[gene][-1]]


def _bin_means(values: NDArray[Any], starts: Index) -> NDArray[Any]:
    if len(starts) == len(values):
        return values
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.nan_to_num(values), starts) / np.add.reduceat(
            ~np.isnan(values), starts, dtype=int
        )


def _smoothed(x: Array, betas: NDArray[Any], reach: float, reads: Any = 1) -> Array:
    """At each place, the mean of all samples' values around it, weighted by reads and by nearness."""
    low, high = x.searchsorted(x - reach), x.searchsorted(x + reach, "right")
    totals: Any = np.nansum([betas * reads, ~np.isnan(betas) * reads], axis=1, dtype=np.float64)
    for _ in range(2):
        sums = np.hstack([np.zeros((2, 1)), totals.cumsum(axis=1)])
        totals = sums[:, high] - sums[:, low]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(totals[1] > 0, totals[0] / totals[1], np.nan)
