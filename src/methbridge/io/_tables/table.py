"""A table of values as a cohort, whichever way it lies and whatever stands beside the betas."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import metadata, new_cohort
from methbridge.cohort.names import require_unique
from methbridge.cohort.state import set_state
from methbridge.io._samples.cells import typed_columns
from methbridge.io._samples.names import KnownSamples
from methbridge.io._sites.facts import fact_columns, site_table, with_position_ids
from methbridge.io._summary import PREVIEW, leave_out, note
from methbridge.io._tables.cells import Numbers, read_cells
from methbridge.io._tables.columns import Columns, find_columns
from methbridge.io._tables.dialect import read_head
from methbridge.io._tables.label_use import split_heading
from methbridge.io._tables.layout import MISSING, SUMMARY_ROWS, Ends, Layout, find_layout
from methbridge.io._tables.measures import BETA
from methbridge.io._tables.vocabulary import SITE_COLUMNS
from methbridge.io.files import PARQUET, reading
from methbridge.matrix.assembly import Arrays, assemble

# Illumina's constant, which keeps the betas of dim probes from swinging.
_OFFSET = 100
_PREVIEW_SITES = 4000
# Beside the arrays: the highest signal, and whether any is a fraction.
_SIGNALS = "signals"


def table_layout(path: Path) -> Layout:
    return (
        _parquet_layout(path)
        if path.suffix.lower() in PARQUET
        else find_layout(read_head(path), SITE_COLUMNS)
    )


def read_table(
    layout: Layout, known: KnownSamples, *, on_disk: bool | None = False, preview: bool = False
) -> AnnData:
    """A `preview` of a large table has every sample, and only the first sites."""
    heading, state = split_heading(layout.columns[0])
    adata = _read(replace(layout, columns=[heading, *layout.columns[1:]]), known, on_disk, preview)
    set_state(adata, state)
    return adata


def _read(layout: Layout, known: KnownSamples, on_disk: bool | None, preview: bool) -> AnnData:
    path, columns = layout.path, find_columns(layout, known)
    if preview and columns.rows_are_samples and path.suffix.lower() not in PARQUET:
        sites = columns.values[BETA]
        # The sites beyond the first few, as far as no other column stands between them.
        if (n_skipped := len(sites) - _PREVIEW_SITES) > 0 and sites[-1] - sites[_PREVIEW_SITES] < n_skipped:
            note(
                PREVIEW,
                f"Of {path.name}, only the first {_PREVIEW_SITES:,} of {len(sites):,} sites were read.",
            )
            layout = Ends.of(layout, sites[_PREVIEW_SITES], n_skipped)
            columns = find_columns(layout, known)
    facts = columns.facts
    if not columns.rows_are_samples:
        facts = {fact: facts[name] for fact, name in fact_columns(list(facts)).items()}
    ids = facts.pop("chrom") if columns.ids is None else columns.ids
    numbers = sorted({at for places in columns.values.values() for at in places if at >= 0})
    texts, values = read_cells(
        layout, [ids, *facts.values()], numbers, on_disk, preview=preview and not columns.rows_are_samples
    )
    if not len(texts):
        raise InputError(f"{path} has a header and no rows.")
    texts = texts.rename({str(at): name for name, at in {**facts, "site": ids}.items()})
    while len(texts) > 1 and (last := texts["site"][-1]).lower() in SUMMARY_ROWS:
        leave_out(f"Left out of {path.name}: its last row, {last!r}.")
        texts = texts[:-1]
    if columns.ids is None:
        texts = with_position_ids(texts.rename({"site": "chrom"}), str(path))

    rows, names = pd.Index(texts["site"].to_numpy()), pd.Index(columns.names)
    if texts["site"].n_unique() < len(rows):  # polars tells that several times faster.
        require_unique(rows, "sample" if columns.rows_are_samples else "site", str(path))
    require_unique(names, "site" if columns.rows_are_samples else "sample", str(path))
    arrays = _arrays(values, numbers, columns, rows, path)
    if columns.rows_are_samples:
        obs = pd.DataFrame(texts.drop("site").to_dict(as_series=False), rows, dtype=object)
        return new_cohort(arrays[BETA], typed_columns(obs.mask(obs.isin(MISSING))), pd.DataFrame(index=names))

    headings = [layout.columns[facts["pos"]]] if "pos" in facts else []
    annotation = site_table(texts, str(path), headings) if facts else None
    var = pd.DataFrame(index=rows) if annotation is None else annotation.sites.reindex(rows)
    adata = new_cohort(arrays.pop(BETA), pd.DataFrame(index=names), var)
    adata.layers.update(arrays)
    if annotation is not None:
        metadata(adata)["genome"] = annotation.genome
    return adata


def _arrays(
    values: Numbers, numbers: list[int], columns: Columns, rows: pd.Index, path: Path
) -> dict[str, Any]:
    """X and the layers, samples by sites."""
    first_id = rows[0]

    def arranged(block: NDArray[np.float32]) -> Arrays:
        arrays = {kind: _take(block, numbers, places) for kind, places in columns.values.items()}
        if columns.rows_are_samples:
            return arrays
        arrays = {kind: array.T for kind, array in arrays.items()}
        return arrays if BETA in arrays else _with_betas(arrays, first_id, path)

    if not values.spool.spilled:
        arrays = arranged(values.spool.drain()[: len(rows)])
    else:
        shape, kinds = (len(rows), len(columns.names)), set(arranged(values[0:1])) - {_SIGNALS}
        arrays = assemble(
            lambda span: arranged(values[span]),
            shape if columns.rows_are_samples else shape[::-1],
            sorted(kinds),
            by="samples" if columns.rows_are_samples else "sites",
            on_disk=True,
            doing="Storing the values",
        )
    if _SIGNALS in arrays:
        highest, has_fractions = np.fmax.reduce(arrays.pop(_SIGNALS))
        if np.isinf(highest) or (highest < 1000 and has_fractions):
            raise InputError(
                f"The signals in {path} are not intensities or counts. If they have thousands separators, as "
                "in 2,123, save them without."
            )
    return arrays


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


def _with_betas(arrays: Arrays, site: str, path: Path) -> Arrays:
    from methbridge.illumina.signals import beta

    meth = arrays.pop("meth")
    if (unmeth := arrays.pop("unmeth", None)) is None and "coverage" in arrays:
        unmeth = arrays["coverage"] - meth
    if unmeth is None or ("coverage" in arrays and (unmeth < 0).any()):
        raise InputError(
            f"The methylated signals in {path} have no unmethylated ones, or exceed their coverage."
        )
    with np.errstate(invalid="ignore"):
        highest = np.fmax(np.fmax.reduce(meth, axis=None), np.fmax.reduce(unmeth, axis=None))
        arrays[_SIGNALS] = np.array([[highest, (meth % 1 > 0).any()]])
    if "coverage" in arrays or site.lower().startswith("chr") or ":" in site:
        # At genomic positions these are read counts.
        return arrays | {BETA: beta(meth, unmeth), "coverage": meth + unmeth}
    # Background subtraction leaves negative signals, which GenomeStudio counts as zero.
    lit, dark = meth.clip(0), unmeth.clip(0)
    betas = np.where(lit + dark > 0, beta(lit, dark, _OFFSET), np.float32(np.nan))
    return arrays | {BETA: betas, "meth": meth, "unmeth": unmeth}
