"""The tables of markers and regions, as the page's script takes them."""

from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge.cohort.marker_lists import eligible, named_effects
from methbridge.cohort.sites import marked
from methbridge.pl.marker_charts import effect_scale, hazard_unit

# These limits keep the page of a whole array under 10 MB.
_WHOLE_TABLE, _TOP_SITES, _MOST_GENES, MOST_REGIONS, MOST_CONTRASTS = 30_000, 10_000, 30_000, 5000, 6
_LONGEST_TEXT, _RATIO_INTERVAL = 200, ("hazard_ratio_low", "hazard_ratio_high")
Column = dict[str, Any]


def listed_rows(markers: pd.DataFrame, n_sites: int) -> tuple[Index, str | None]:
    """The rows that the page holds, and which they are unless they are all."""
    if len(markers) <= _WHOLE_TABLE:
        return np.arange(len(markers)), None
    codes, first = np.unique(markers["gene"].cat.codes.to_numpy(), return_index=True)
    order, best = np.argsort(first), dict[str, int]()
    names = markers["gene"].cat.categories.astype(str).tolist()
    for code, row in zip(codes[order].tolist(), first[order].tolist(), strict=True):
        for gene in names[code].split(";") if code >= 0 else ():
            best.setdefault(gene, row)
    rows = list(best.values())[:_MOST_GENES]
    genes = f", and the best site of each of {len(rows):,} genes" if rows else ""
    told = f"This page holds the top {_TOP_SITES:,} of {n_sites:,} sites{genes}."
    return np.union1d(np.arange(_TOP_SITES), np.array(rows, np.intp)), told


def marker_table(markers: pd.DataFrame) -> dict[str, Any]:
    """`fields` has the values by name, and each of `columns` names those that it shows."""
    contrasts = [name for name in named_effects(markers) if f"delta_beta[{name}]" in markers][:MOST_CONTRASTS]
    numbers = ["score", "hazard_ratio", *_RATIO_INTERVAL, *(f"delta_beta[{name}]" for name in contrasts)]
    fields = {
        "rank": markers["rank"].to_numpy(np.uint32),
        "name": _texts(markers.index.to_series()),
        "start": markers["pos"].to_numpy(np.float64, na_value=0).clip(0).astype(np.uint32),
        "selected": marked(markers, "selected").astype(np.uint8),
        **_shared_fields(markers),
        **{name: _texts(markers[name]) for name in ("verdict", "flag") if _has(markers, name)},
        **{name: _floats(markers[name]) for name in numbers if _has(markers, name)},
    }
    columns = [
        _column("Rank", "count", "rank"),
        _column("Site", "name", "name"),
        _column("Gene", "genes", "gene"),
        _column("Position", "position", "chrom", "start"),
        _column("Score", "number", "score"),
        _column(f"Hazard ratio{hazard_unit(markers)}", "number", "hazard_ratio"),
        _column("95% interval", "interval", *_RATIO_INTERVAL),
        *([] if "hazard_ratio" in fields else _effects(effect_scale(markers))),
        *(_column(f"Δ beta, {name}", "signed", f"delta_beta[{name}]") for name in contrasts),
        *_ERROR_RATES,
        _column("Selected", "yes", "selected"),
        _column("Verdict", "text", "verdict"),
        _column("Caution", "text", "flag"),
    ]
    # A site that is set aside keeps its figures, and passes no filter on them.
    fields["eligible"] = eligible(markers, "q_value").notna().to_numpy(np.uint8)
    return _table(fields, columns)


def region_table(regions: pd.DataFrame, unit: str) -> dict[str, Any]:
    if "q_value" not in regions and "fdr" in regions:
        regions = regions.rename(columns={"fdr": "q_value"})
    start, end = (regions[name].to_numpy(np.float64, na_value=0).clip(0) for name in ("start", "end"))
    fields = {
        "rank": np.arange(1, len(regions) + 1, dtype=np.uint32),
        "name": _texts(regions.index.to_series()),
        "start": start.astype(np.uint32),
        "end": end.astype(np.uint32),
        "length": (end - start + 1).astype(np.uint32),
        **_shared_fields(regions),
        **{name: _floats(regions[name]) for name in ("n_sites",) if name in regions},
    }
    columns = [
        _column("No.", "count", "rank"),
        _column("Region", "position", "chrom", "start", "end")
        if "chrom" in fields
        else _column("Region", "name", "name"),
        _column("Genes", "genes", "gene"),
        _column("Length (bp)", "count", "length"),
        _column("Sites", "count", "n_sites"),
        _column("Direction", "direction", "effect" if "effect" in fields else "delta_beta"),
        *_effects(effect_scale(regions) or unit),
        *_ERROR_RATES,
    ]
    return _table(fields, columns)


def _texts(values: pd.Series) -> list[str | None]:
    return [each and str(each)[:_LONGEST_TEXT] for each in values.to_numpy(object, na_value=None).tolist()]


def _column(title: str, kind: str, *fields: str) -> Column:
    return {"title": title, "kind": kind, "fields": fields}


def _effects(unit: str) -> list[Column]:
    return [
        _column(f"Effect ({unit})" if unit else "Effect", "signed", "effect"),
        _column("95% interval", "interval", "ci_low", "ci_high"),
        _column("Δ beta", "signed", "delta_beta"),
    ]


_ERROR_RATES = (_column("p", "log10", "p_value"), _column("q", "log10", "q_value"))


def _shared_fields(table: pd.DataFrame) -> dict[str, Any]:
    """Probabilities travel as logarithms, since the smallest do not fit in single precision."""
    numbers = ("effect", "ci_low", "ci_high", "delta_beta")
    return {
        **{name: _texts(table[name]) for name in ("chrom", "gene") if _has(table, name)},
        **{name: _floats(table[name]) for name in numbers if _has(table, name)},
        **{
            name: _floats(np.log10(table[name].clip(lower=1e-300)))
            for name in ("p_value", "q_value")
            if _has(table, name)
        },
    }


def _table(fields: dict[str, Any], columns: list[Column]) -> dict[str, Any]:
    return {"fields": fields, "columns": [each for each in columns if set(each["fields"]) <= set(fields)]}


def _has(table: pd.DataFrame, name: str) -> bool:
    return name in table and bool(table[name].notna().any())


def _floats(values: pd.Series) -> np.ndarray:
    # A hazard ratio can pass the largest number of single precision.
    with np.errstate(over="ignore"):
        return values.to_numpy(np.float64, na_value=np.nan).astype(np.float32)
