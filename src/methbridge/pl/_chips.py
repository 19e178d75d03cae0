"""The control probes and the arrays' other measures, by chip and position."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge.illumina.chips import chip_positions
from methbridge.illumina.controls import RATIOS
from methbridge.pl._draw import plot
from methbridge.pl._quality import checked
from methbridge.pl._style import CASE, CONTROL, jitter, sample_names
from methbridge.pl.chart import Axis, Chart, ColourScale, Layer, PointLabel, boxes, categories, cells, rule
from methbridge.pp.sample_quality import measures

# With more chips, their samples' names and then their own would not be legible.
_CHIPS_WITH_NAMES, _NAMED_CHIPS = 4, 20
_SHADES = ("#F2F7FC", "#599ED1")


@plot
def chips(adata: AnnData, *, measure: str = "qc_conversion") -> Chart:
    """Plot a measure of each array at its place on its chip. Arrays past the measure's limit are orange.

    Parameters
    ----------
    adata
        A cohort that has been through `mb.pp.qc`, read from IDATs.
    measure
        `qc_conversion`, `qc_undetected`, `qc_intensity`, `qc_few_beads`, `qc_contamination` or `qc_missing`.

    Examples
    --------
    >>> manifest = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", annotation=manifest, normalize="raw")
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.chips(adata, measure="qc_intensity")
    """
    known = measures(adata)
    record = known[measure := choice(measure, known, "measure")]
    values, places = checked(adata, measure, "raw arrays").to_numpy(np.float64), chip_positions(adata.obs)
    if not (is_placed := places.notna().all(axis=1).to_numpy()).any():
        raise InputError("Neither the files' names nor the sheet give the samples' chips and positions.")
    values, names = values[is_placed], sample_names(adata.obs)[is_placed]
    (x, chips), (y, positions) = (
        pd.factorize(places[name][is_placed], sort=True) for name in ("chip", "position")
    )
    factor, unit = (100, " (%)") if record.is_share else (1, "")
    grid = np.full((len(positions), len(chips)), np.nan)
    told, is_past = np.full(grid.shape, "", object), record.is_past(values)
    grid[y, x], told[y, x] = factor * values, names + [f": {record.shown(each)}" for each in values]
    # Darker is worse, and the scale reaches the limit, so that sound arrays stay pale.
    limit, title = factor * record.limit, record.label + unit
    scale = ColourScale(_SHADES, 0, limit, title)
    if record.is_floor:
        scale = ColourScale(_SHADES[::-1], limit, np.fmax.reduce(grid, None, initial=1.01 * limit), title)
    left, top = x[is_past] - 0.5, y[is_past] - 0.5
    is_named = (len(chips) <= _CHIPS_WITH_NAMES and len(positions) <= 16) | is_past & (len(chips) <= 12)
    longest, step = max(40 // len(chips), 10), -(-len(chips) // _NAMED_CHIPS)
    return Chart(
        Axis("Chip", (-0.5, len(chips) - 0.5), list(enumerate(map(str, chips)))[::step], has_line=False),
        categories(positions, "Position", downwards=True, has_line=False),
        [cells(grid, scale, names=told), boxes(left, top, left + 1, top + 1, "#F2A065")],
        [PointLabel(x[at], y[at], names[at][-longest:], "centre") for at in np.flatnonzero(is_named)],
        title=f"{record.label}, with a limit of {record.shown(record.limit)}",
    )


@plot
def control_metrics(adata: AnnData) -> Chart:
    """Plot Illumina's control ratios, each divided by its limit. A sample under 1 has a weak control.

    Parameters
    ----------
    adata
        A cohort read from IDATs, with a manifest that has the control probes.

    Examples
    --------
    >>> manifest = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", annotation=manifest, normalize="raw")
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.control_metrics(adata)
    """
    ratios = {name: ratio for name, ratio in RATIOS.items() if ratio.limit and name in adata.obs}
    if not ratios:
        raise InputError("This plot needs a cohort read from IDATs, with a manifest that has the controls.")
    values = adata.obs[list(ratios)].to_numpy(np.float64) / [ratio.limit for ratio in ratios.values()]
    heights, is_weak = np.arange(len(ratios)) + jitter(adata.n_obs)[:, None], values < 1
    names, labels = np.broadcast_to(sample_names(adata.obs)[:, None], values.shape), []
    for row in np.flatnonzero(is_weak.any(axis=0)):
        at, more = (np.nanargmin(values[:, row]), row), is_weak[:, row].sum() - 1
        text = names[at][-24:] + (f" +{more}" if more else "")
        labels.append(PointLabel(values[at], heights[at], text, "left", (-6, 0)))
    layers = [
        Layer("points", values[own], heights[own], colour, size=4, names=names[own])
        for own, colour in ((~is_weak, CONTROL), (is_weak, CASE))
    ]
    low, high = (end(values[values > 0], initial=1) for end in (np.min, np.max))
    return Chart(
        Axis("Ratio over its limit", (low / (6 if labels else 2), 1.5 * high), is_log=True),
        categories((each.label[:1].upper() + each.label[1:] for each in ratios.values()), downwards=True),
        [*layers, rule(x=1)],
        labels,
        title="Illumina's control metrics",
        size=(6.4, 1.4 + 0.24 * len(ratios)),
    )
