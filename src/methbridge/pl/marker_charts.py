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
from methbridge.cohort.marker_lists import effect_of, eligible, named_effects, stated, stated_contrast
from methbridge.cohort.record import record_of
from methbridge.cohort.scale import SCALE_NAMES
from methbridge.cohort.sites import chromosome_order, positions
from methbridge.pl._labels import placed_labels
from methbridge.pl._style import CASE, CONTROL, MUTED, SLATE
from methbridge.pl.chart import INK, Axis, Chart, Layer, rule
from methbridge.stats.inflation import genomic_inflation
from methbridge.tl.result_tables import SIGNIFICANT, is_partial

Cells = tuple[int, int]
_FINE: Cells = (1000, 1000)
_ALWAYS_DRAWN, _LABEL_CANDIDATES, _LONGEST_LABEL, _QQ_POINTS = 1000, 50, 18, 600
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
    here = selected & markers.get("in_this_contrast", markers["selected"]).to_numpy()
    rising, falling, elsewhere = here & (effect >= 0), here & (effect < 0), selected & ~here
    size = 3 if selected.sum() > 2000 else 4.5
    layers = [
        _points(x, y, shown, cells, colour, label, dots)
        for shown, colour, label, dots in (
            (~selected, MUTED, "not selected", 3),
            (
                elsewhere,
                SLATE,
                f"selected, q > {SIGNIFICANT} here ({elsewhere.sum():,})" if elsewhere.any() else None,
                3,
            ),
            (rising, CASE, f"selected, higher{where} ({rising.sum():,})", size),
            (falling, CONTROL, f"selected, lower{where} ({falling.sum():,})", size),
        )
    ]
    reach = 1.08 * np.fmax.reduce(np.abs(x), initial=1e-9)
    if on_betas:
        measure = "Adjusted Δβ" if run.get("covariates") else "Δβ"
    else:
        measure = scale[:1].upper() + scale[1:] or "Effect"
        measure = f"Effect on the {scale}" if scale in SCALE_NAMES.values() else measure
    title = f"{measure} ({effect_of(markers)})" if tested and "hazard_ratio" not in markers else measure
    return _against_p_values(
        markers, x, y, Axis(title, (-reach, reach)), layers, n_labels, "Volcano plot", (6.4, 4.4)
    )


def manhattan_chart(
    markers: pd.DataFrame, n_labels: int = 5, cells: Cells = _FINE, n_tests: int | None = None
) -> Chart:
    """`n_tests` is for a table that holds only some of the sites."""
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
            (~selected & (code % 2 == 1), SLATE, None),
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
    if n_tests := n_tests or (0 if is_partial(markers) else np.isfinite(y).sum()):
        p = SIGNIFICANT / n_tests
        layers.append(rule(y=-np.log10(p), colour=CONTROL, dashed=False, label=f"Bonferroni, p = {p:.2g}"))
    return _against_p_values(markers, x, y, axis, layers, n_labels, "Manhattan plot", (9, 3.8))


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
    return Chart(x, y, layers, title=titled("QQ plot", markers), size=(4.8, 4.4))


def inflation_of(markers: pd.DataFrame) -> float:
    return genomic_inflation(eligible(markers, "p_value").to_numpy())


def is_placed(markers: pd.DataFrame) -> NDArray[np.bool_]:
    return (markers["chrom"].notna() & markers["pos"].notna()).to_numpy()


def effect_scale(markers: pd.DataFrame) -> str:
    """The unit of `effect`, or nothing if the table does not tell."""
    return stated(markers, "effect_scale") or ""


def hazard_unit(markers: pd.DataFrame) -> str:
    """What follows a hazard ratio, such as ` per unit of M-value`."""
    return effect_scale(markers).removeprefix("log hazard ratio")


def _one_contrast(markers: pd.DataFrame, contrast: str | None) -> pd.DataFrame:
    if contrast is None and ("effect" in markers or "delta_beta" in markers):
        return markers
    if not (names := named_effects(markers)):
        raise InputError("A volcano plot needs a column 'effect' or 'delta_beta', without contrast=.")
    if contrast not in names:
        raise InputError(f"Give as contrast= one of this table's effects: {listing(names, 12)}.")
    own = {kind: f"{kind}[{contrast}]" for kind in ("effect", "delta_beta", "p_value", "q_value")}
    table = markers.filter(["gene", "effect_scale", "selected"]).assign(
        **{kind: eligible(markers, name) for kind, name in own.items() if name in markers}, contrast=contrast
    )
    if "p_value" not in table or "q_value" not in table:
        raise InputError(f"The table has no p-values and q-values for {contrast!r}.")
    return table.assign(in_this_contrast=table["q_value"] <= SIGNIFICANT)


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
    kind: str,
    size: tuple[float, float],
) -> Chart:
    """Adds the line of significance and the best sites' names."""
    top = 1.12 * np.fmax.reduce(y, initial=max([1, *(each.y[0] for each in layers if each.kind == "rule")]))
    crowd = np.hstack([(each.x, each.y) for each in layers if each.kind == "points"])
    # A method's q-values need not follow its p-values. Above the line, every site is significant.
    passes = markers["q_value"].to_numpy() <= SIGNIFICANT
    significant = y[passes & (y >= np.fmax.reduce(y[~passes], initial=0))]
    if np.isfinite(significant).any():
        label = f"q = {SIGNIFICANT}" if len(significant) == passes.sum() else f"all above: q ≤ {SIGNIFICANT}"
        layers = [*layers, rule(y=np.nanmin(significant), label=label)]
    best: dict[str, int] = {}
    # The ranks of a table with several contrasts say little of one of them.
    order = np.argsort(-y) if "in_this_contrast" in markers else range(len(y))
    for row in order[: max(_LABEL_CANDIDATES, n_labels)]:
        site, genes = markers.index[row], markers["gene"].iloc[row]
        if y[row] > _LOWEST_LABEL * top:
            best.setdefault(
                (str(site) if pd.isna(genes) else str(genes).partition(";")[0])[:_LONGEST_LABEL], row
            )
    rows, up = list(best.values()), Axis(_P_AXIS, (-0.02 * top, top))
    room = (62 * size[0] - 70, 62 * size[1] - 75)
    labels = placed_labels(x[rows], y[rows], list(best), axis, up, n_labels, room, (crowd[0], crowd[1]))
    message = None if np.isfinite(y).any() else "No site has a p-value."
    return Chart(axis, up, layers, labels, message, titled(kind, markers), size)


def titled(kind: str, markers: pd.DataFrame) -> str:
    tested = stated_contrast(markers) or record_of(markers).get("tested")
    return f"{kind} of {tested}" if tested else kind
