"""A table of values as a cohort, whichever way it lies and whatever stands beside the betas."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from numpy.typing import NDArray

from methbridge.core.contract import metadata, new_cohort
from methbridge.core.errors import InputError, warn
from methbridge.core.names import require_unique
from methbridge.core.signals import beta
from methbridge.io._cells import read_cells
from methbridge.io._columns import BETA, find_columns
from methbridge.io._facts import fact_columns, site_table, with_position_ids
from methbridge.io._files import PARQUET, reading
from methbridge.io._layout import MISSING, Layout, find_layout
from methbridge.io._sheet import typed_columns
from methbridge.io._vocabulary import SITE_COLUMNS

# Illumina's constant, which keeps the betas of dim probes from swinging.
_OFFSET = 100
_SUMMARY_ROWS = ("total", "sum", "mean", "average", "median")


def read_table(path: Path, sample_ids: Collection[str] = (), layout: Layout | None = None) -> AnnData:
    """`sample_ids` help to tell which way the table lies, where the site ids do not."""
    layout = layout or (
        _parquet_layout(path) if path.suffix.lower() in PARQUET else find_layout(path, SITE_COLUMNS)
    )
    columns = find_columns(layout, sample_ids)
    facts = columns.facts
    if not columns.rows_are_samples:
        facts = {fact: facts[name] for fact, name in fact_columns(list(facts)).items()}
    ids = facts.pop("chrom") if columns.ids is None else columns.ids
    numbers = sorted({at for places in columns.values.values() for at in places if at >= 0})
    texts, values = read_cells(layout, [ids, *facts.values()], numbers)
    texts = texts.rename({str(at): name for name, at in {**facts, "site": ids}.items()})
    while len(texts) > 1 and (last := texts["site"][-1]).lower() in _SUMMARY_ROWS:
        warn(f"Left out of {path.name}: its last row, {last!r}.")
        texts, values = texts[:-1], values[:-1]
    if columns.ids is None:
        texts = with_position_ids(texts.rename({"site": "chrom"}), str(path))

    rows, names = pd.Index(texts["site"].to_list()), pd.Index(columns.names)
    arrays = {kind: _take(values, numbers, places) for kind, places in columns.values.items()}
    for index, is_samples in ((rows, columns.rows_are_samples), (names, not columns.rows_are_samples)):
        require_unique(index, "sample" if is_samples else "site", str(path))
    if columns.rows_are_samples:
        obs = pd.DataFrame(texts.drop("site").to_dict(as_series=False), rows, dtype=object)
        return new_cohort(arrays[BETA], typed_columns(obs.mask(obs.isin(MISSING))), pd.DataFrame(index=names))

    arrays = {kind: array.T for kind, array in arrays.items()}
    if BETA not in arrays:
        _betas_from_signals(arrays, rows, path)
    headings = [layout.columns[facts["pos"]]] if "pos" in facts else []
    annotation = site_table(texts, str(path), headings) if facts else None
    var = pd.DataFrame(index=rows) if annotation is None else annotation.sites.reindex(rows)
    adata = new_cohort(arrays.pop(BETA), pd.DataFrame(index=names), var)
    adata.layers.update(arrays)
    if annotation is not None:
        metadata(adata)["genome"] = annotation.genome
    return adata


def _parquet_layout(path: Path) -> Layout:
    with reading(path):
        head = pl.read_parquet(path, n_rows=50, glob=False)
        rows = head.select(pl.all().cast(pl.String).fill_null("")).rows()
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    return Layout(path, "\t", 1, head.columns, [list(row) for row in rows])


def _take(values: NDArray[np.float32], numbers: list[int], places: list[int]) -> NDArray[np.float32]:
    if places == numbers:
        return values
    taken = values[:, np.searchsorted(numbers, places)]
    taken[:, np.array(places) < 0] = np.nan
    return taken


def _betas_from_signals(arrays: dict[str, NDArray[np.float32]], sites: pd.Index, path: Path) -> None:
    highest = max(np.fmax.reduce(arrays[name], axis=None) for name in ("meth", "unmeth"))
    if np.isinf(highest) or (highest < 1000 and (arrays["meth"] % 1 > 0).any()):
        raise InputError(
            f"The signals in {path} are not intensities or counts. If they have thousands separators, as in "
            "2,123, save them without."
        )
    if sites[0].lower().startswith("chr") or ":" in sites[0]:
        # At genomic positions these are read counts.
        meth, unmeth = arrays.pop("meth"), arrays.pop("unmeth")
        arrays |= {BETA: beta(meth, unmeth), "coverage": meth + unmeth}
        return
    # Background subtraction leaves negative signals, which GenomeStudio counts as zero.
    meth, unmeth = arrays["meth"].clip(0), arrays["unmeth"].clip(0)
    arrays[BETA] = np.where(meth + unmeth > 0, beta(meth, unmeth, _OFFSET), np.float32(np.nan))
