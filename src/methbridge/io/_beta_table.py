"""Delimited tables of values, with one id column."""

import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from methbridge.core.errors import InputError, listing
from methbridge.core.parallel import parallel_map, worker_count
from methbridge.io._layout import MISSING, NUMBER, SPACES, Layout, find_layout

SITE_COLUMNS = ("probe_id", "site", "site_id", "IlmnID", "ID_REF", "TargetID", "probe", "cpg", "cpg_id")
SITE_ID = re.compile(
    r"(cg|rs)\d{3,}(_\w+)?|ch\.\w+\.\d+[FR]?\w*|(chr)?\w{1,2}:\d+|chr\w+[_.-]\d+", re.IGNORECASE
)

Block = tuple[list[str], NDArray[np.float32]]
_CHUNK_CHARACTERS = 2**23
# Parsers that work by column crawl on tables wider than this.
_WIDEST = 20_000


def read_beta_table(path: Path, sample_ids: Collection[str] = ()) -> pd.DataFrame:
    """Samples by sites, whichever way the file lies. `sample_ids` help to tell, where the site ids do not."""
    layout = find_layout(path, SITE_COLUMNS)
    headings = pd.Index(layout.columns[1:])
    if all(NUMBER.fullmatch(name) or name in MISSING for name in headings) and not all(
        map(str.isdigit, headings)
    ):
        raise InputError(
            f"{path} has no header: its first row holds values, such as {listing(headings[:3], 3)}."
        )
    if "" in headings:
        raise InputError(f"Column {layout.columns.index('', 1) + 1} of {path} has values and no heading.")

    chunks, blocks = layout.chunks(_CHUNK_CHARACTERS), []
    while batch := list(islice(chunks, 2 * worker_count())):
        blocks += parallel_map(
            lambda chunk: _parse_plain(layout, chunk) or _parse_by_cell(layout, chunk), batch
        )
    ids = pd.Index([name for names, _ in blocks for name in names])
    table = pd.DataFrame(np.concatenate([values for _, values in blocks]), ids, headings, copy=False)
    return table if _rows_are_samples(ids, headings, sample_ids) else table.T


def _rows_are_samples(rows: pd.Index, columns: pd.Index, sample_ids: Collection[str]) -> bool:
    def site_likeness(ids: pd.Index) -> tuple[float, float]:
        first = ids[:200]
        return float(np.mean([bool(SITE_ID.fullmatch(name)) for name in first])), -first.isin(
            sample_ids
        ).mean()

    return site_likeness(columns) > site_likeness(rows)


def _parse_plain(layout: Layout, chunk: str) -> Block | None:
    """The fast way, for a chunk of regular rows of plain numbers. None if it is anything else."""
    width, text = len(layout.columns), chunk.encode()
    if layout.delimiter == SPACES or width > _WIDEST:
        return None
    try:
        table = pl.read_csv(
            text,
            has_header=False,
            separator=layout.delimiter,
            schema={str(number): pl.Float32 if number else pl.String for number in range(width)},
            null_values="NA",
        )
    except pl.exceptions.PolarsError:
        return None
    # polars pads a short row with nulls, which would pass a truncated file as whole.
    n_delimiters = np.count_nonzero(np.frombuffer(text, dtype=np.uint8) == ord(layout.delimiter))
    ids = table["0"].str.strip_chars().fill_null("")
    if n_delimiters != len(table) * (width - 1) or ids.str.contains(r"^([#!]|$)").any():
        return None
    return ids.to_list(), table.drop("0").to_numpy(order="c")


def _parse_by_cell(layout: Layout, chunk: str) -> Block:
    """The careful way: it takes padding, remarks and decimal commas, and names a cell that is no number."""
    rows = list(layout.rows(chunk))
    ids, width = [cells[0] for cells in rows], len(layout.columns) - 1
    if "" in ids:
        raise InputError(f"{layout.path} has a row with values and no id.")
    cells = pl.Series([cell for cells in rows for cell in cells[1:]], dtype=pl.String)
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float32, strict=False)
    if len(bad := (numbers.is_null() & ~cells.is_in(MISSING)).arg_true()):
        row, column = divmod(bad[0], width)
        raise InputError(
            f"In {layout.path}, row {ids[row]!r} and column {layout.columns[column + 1]!r} hold "
            f"{cells[bad[0]][:40]!r}, which is not a number."
        )
    return ids, numbers.to_numpy().reshape(len(rows), width)
