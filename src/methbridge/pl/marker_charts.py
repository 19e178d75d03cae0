"""All sites of a marker table at once: the volcano, Manhattan and QQ plots.

The tables are those of `as_markers`. `cells` is the plot's resolution, across and up: of the points in one
cell only the best site's is kept.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.marker_lists import eligible, named_effects, stated_contrast
from methbridge.cohort.record import record_of
from methbridge.cohort.scale import SCALE_NAMES
from methbridge.cohort.sites import chromosome_order, positions
from methbridge.pl._style import CASE, CONTROL, INK, MUTED
from methbridge.pl.chart import Axis, Chart, Layer, PointLabel
from methbridge.stats.inflation import genomic_inflation
from methbridge.tl.result_tables import SIGNIFICANT

Cells = tuple[int, int]
_FINE: Cells = (1000, 1000)
_ALWAYS_DRAWN, _LABEL_CANDIDATES, _LONGEST_LABEL, _QQ_POINTS = 1000, 50, 16, 600
# Further down, as a share of the height, a label would lie in the crowd of points.
_LOWEST_LABEL = 0.25
_P_AXIS = "−log10 p"


def volcano_chart(
    markers: pd.DataFrame, contrast: str | None = None, n_labels: int = 5, cells: Cells = _FINE
) -> Chart:
    run, markers = record_of(markers), _one_contrast(markers, contrast)
    effect = markers.get("effect", markers.get("delta_beta")).to_numpy(np.float64)
    scale, tested = effect_scale(markers), stated_contrast(markers)
    on_betas = "delta_beta" in markers and scale in ("", *SCALE_NAMES.values())
    x, y = markers["delta_beta"].to_numpy(np.float64) if on_betas else effect, _heights(markers)
    where = f" in {tested.partition(' vs ')[0]}" if tested and tested.count(" vs ") == 1 else ""
    selected = markers["selected"].to_numpy()
    rising, falling = selected & (effect >= 0), selected & (effect < 0)
    size = 3 if selected.sum() > 2000 else 4.5
    layers = [
        _points(x, y, shown, cells, colour, label, dots)
        for shown, colour, label, dots in (
            (~selected, MUTED, "not selected", 3),
            (rising, CASE, f"selected, higher{where} ({rising.sum():,})", size),
            (falling, CONTROL, f"selected, lower{where} ({falling.sum():,})", size),
        )
    ]
    reach = 1.08 * np.fmax.reduce(np.abs(x), initial=1e-9)
    if on_betas:
        measure = "Adjusted Δβ" if run.get("covariates") else "Δβ"
    else:
        measure = scale[:1].upper() + scale[1:] or "Effect"
    title = f"{measure} ({tested})" if tested and "hazard_ratio" not in markers else measure
    return _against_p_values(markers, x, y, Axis(title, (-reach, reach)), layers, n_labels, characters=60)


def manhattan_chart(markers: pd.DataFrame, n_labels: int = 5, cells: Cells = _FINE) -> Chart:
    pos, placed = positions(markers), is_placed(markers)
    if not placed.any():
        raise InputError("No site has a position; read the cohort with an annotation.")
    chrom = markers["chrom"].array.rename_categories(str)
    names = sorted(chrom[placed].unique(), key=chromosome_order)
    code = chrom.set_categories(names).codes
    first, last = np.full(len(names), np.inf), np.zeros(len(names))
    np.minimum.at(first, code[placed], pos[placed])
    np.maximum.at(last, code[placed], pos[placed])
    widths = last - first + 0.01 * (last - first).sum() + 1
    starts = widths.cumsum() - widths
    x = np.where(placed, pos + (starts - first)[code] if len(names) > 1 else pos, np.nan) / 1e6
    y, selected = _heights(markers), markers["selected"].to_numpy() & placed
    layers = [
        _points(x, y, shown, cells, colour, label)
        for shown, colour, label in (
            (~selected & (code % 2 == 0), MUTED, None),
            (~selected & (code % 2 == 1), "#7D8793", None),
            (selected & (code % 2 == 0), CASE, f"selected ({selected.sum():,})"),
            (selected & (code % 2 == 1), "#E69F00", None),
        )
    ]
    margin = 0.01 * (np.nanmax(x) - np.nanmin(x)) or 1e-3
    limits = (np.nanmin(x) - margin, np.nanmax(x) + margin)
    ticks = [
        (middle / 1e6, name.removeprefix("chr")[:12])
        for middle, name, width in zip(starts + (last - first) / 2, names, widths, strict=True)
        if width > 0.014 * widths.sum()
    ]
    axis = (
        Axis("Chromosome", limits, ticks) if len(names) > 1 else Axis(f"Position on {names[0]} (Mb)", limits)
    )
    return _against_p_values(markers, x, y, axis, layers, n_labels, characters=120)


def qq_chart(markers: pd.DataFrame) -> Chart:
    x, y = Axis(f"Expected {_P_AXIS}"), Axis(f"Observed {_P_AXIS}")
    p_values = np.sort(eligible(markers, "p_value").to_numpy(np.float64))
    if not (n := int(np.searchsorted(p_values, np.nan))):
        return Chart(x, y, [], message="No site has a p-value.")
    # Evenly spread on the plot's scale, the points look the same and draw at once.
    ranks = np.unique(np.geomspace(1, n, _QQ_POINTS).round().astype(int))
    expected, observed = -np.log10(ranks / (n + 1)), -np.log10(np.maximum(p_values[ranks - 1], 1e-300))
    inflation = genomic_inflation(p_values[[(n - 1) // 2, n // 2]])
    high, low = (-np.log10(special.betaincinv(ranks, n + 1 - ranks, share)) for share in (0.025, 0.975))
    layers = [
        Layer("band", expected, low, INK, "chance (95%)", y_high=high),
        Layer("line", expected[[0, -1]], expected[[0, -1]], INK),
        Layer("points", expected, observed, CONTROL, f"observed, λ = {inflation:.2f}"),
    ]
    return Chart(x, y, layers)


def inflation_of(markers: pd.DataFrame) -> float:
    return genomic_inflation(eligible(markers, "p_value").to_numpy())


def is_placed(markers: pd.DataFrame) -> NDArray[np.bool_]:
    return (markers["chrom"].notna() & markers["pos"].notna()).to_numpy()


def effect_scale(markers: pd.DataFrame) -> str:
    """The unit of `effect`, or nothing if the table does not tell."""
    return str(markers["effect_scale"].iloc[0]) if "effect_scale" in markers else ""


def _one_contrast(markers: pd.DataFrame, contrast: str | None) -> pd.DataFrame:
    if contrast is None and ("effect" in markers or "delta_beta" in markers):
        return markers
    if not (names := named_effects(markers)):
        raise InputError("A volcano plot needs a column 'effect' or 'delta_beta', without contrast=.")
    if contrast not in names:
        raise InputError(f"Give as contrast= one of this table's effects: {listing(names, 12)}.")
    own = {kind: f"{kind}[{contrast}]" for kind in ("effect", "delta_beta", "p_value", "q_value")}
    table = markers.filter(["gene", "effect_scale"]).assign(
        **{kind: eligible(markers, name) for kind, name in own.items() if name in markers}, contrast=contrast
    )
    if "p_value" not in table or "q_value" not in table:
        raise InputError(f"The table has no p-values and q-values for {contrast!r}.")
    return table.assign(selected=table["q_value"] <= SIGNIFICANT)


def _heights(markers: pd.DataFrame) -> NDArray[np.float64]:
    return -np.log10(np.maximum(eligible(markers, "p_value").to_numpy(np.float64), 1e-300))


def _points(
    x: NDArray[Any],
    y: NDArray[Any],
    shown: NDArray[np.bool_],
    cells: Cells,
    colour: str,
    label: str | None,
    size: float = 3,
) -> Layer:
    finite = np.isfinite(x) & np.isfinite(y)
    rows = np.flatnonzero(shown & finite)
    if len(rows) > 2 * _ALWAYS_DRAWN:
        column, line = (
            ((each[rows] - np.nanmin(each)) * (n / (np.ptp(each[finite]) or 1))).clip(0, n).astype(np.int32)
            for each, n in zip((x, y), cells, strict=True)
        )
        best = np.full(np.add(cells, 1), -1, dtype=np.int32)
        best[column[::-1], line[::-1]] = rows[::-1]
        rows = np.union1d(best[best >= 0], rows[rows < _ALWAYS_DRAWN])
    # The best sites come last, and so lie on top.
    return Layer("points", x[rows[::-1]], y[rows[::-1]], colour, label, size, rows=rows[::-1])


def _against_p_values(
    markers: pd.DataFrame,
    x: NDArray[Any],
    y: NDArray[Any],
    axis: Axis,
    layers: list[Layer],
    n_labels: int,
    characters: int,
) -> Chart:
    """Adds the line of significance and the best sites' names. So many `characters` fit across the plot."""
    assert axis.limits
    top = 1.1 * np.fmax.reduce(y, initial=1)
    # A method's q-values need not follow its p-values. Above the line, every site is significant.
    passes = markers["q_value"].to_numpy() <= SIGNIFICANT
    significant = y[passes & (y >= np.fmax.reduce(y[~passes], initial=0))]
    if np.isfinite(significant).any():
        level = np.full(2, np.nanmin(significant))
        layers = [
            *layers,
            Layer("line", np.array(axis.limits), level, INK, f"q = {SIGNIFICANT}", dashed=True),
        ]
    labels, boxes = list[PointLabel](), list[tuple[float, float, float]]()
    for row, (site, genes) in enumerate(markers["gene"].iloc[: max(_LABEL_CANDIDATES, n_labels)].items()):
        text = (str(site) if pd.isna(genes) else str(genes).partition(";")[0])[:_LONGEST_LABEL]
        across, up, width = (
            (x[row] - axis.limits[0]) / np.ptp(axis.limits),
            y[row] / top,
            len(text) / characters,
        )
        is_right = across + width < 1
        left = across if is_right else across - width
        overlaps = any(
            abs(up - other) < 0.05 and left < end and start < left + width for start, end, other in boxes
        )
        is_new = all(text != label.text for label in labels)
        if len(labels) < n_labels and np.isfinite(across) and up > _LOWEST_LABEL and is_new and not overlaps:
            labels.append(PointLabel(x[row], y[row], text, "right" if is_right else "left"))
            boxes.append((left, left + width, up))
    message = None if np.isfinite(y).any() else "No site has a p-value."
    return Chart(axis, Axis(_P_AXIS, (-0.02 * top, top)), layers, labels, message)
