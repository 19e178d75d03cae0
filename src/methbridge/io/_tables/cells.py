"""From the rows of a table to its text columns and a matrix of its numbers."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge._runtime.parallel import parallel_map, worker_count
from methbridge._runtime.progress import progress
from methbridge._runtime.spreadsheets import unescape_formulas
from methbridge.io._spool import Spool
from methbridge.io._summary import PREVIEW, note
from methbridge.io._tables.dialect import SPACES
from methbridge.io._tables.layout import MISSING, Layout
from methbridge.io.files import PARQUET, reading

Block = tuple[pl.DataFrame, NDArray[np.float32]]
_CHUNK_CHARACTERS, _PARQUET_CELLS, _PREVIEW_CELLS = 2**23, 2**26, 2**24
# Parsers that work by column crawl on tables wider than this.
_WIDEST = 3000


class Numbers:
    """A table's numbers, row after row, in memory or in a scratch file."""

    def __init__(self, on_disk: bool | None) -> None:
        self.spool, self._starts = Spool(on_disk), [0]

    def append(self, values: NDArray[np.float32]) -> None:
        self.spool.append(values)
        self._starts.append(self._starts[-1] + len(values))

    def __getitem__(self, rows: slice) -> NDArray[np.float32]:
        first, last = (bisect_right(self._starts, row) - 1 for row in (rows.start, rows.stop - 1))
        joined = np.concatenate([self.spool[number] for number in range(first, last + 1)])
        return joined[rows.start - self._starts[first] : rows.stop - self._starts[first]]


def read_cells(
    layout: Layout, texts: Sequence[int], numbers: Sequence[int], on_disk: bool | None, *, preview: bool
) -> tuple[pl.DataFrame, Numbers]:
    """The columns `texts`, named by their positions, and the columns `numbers`. The first text holds ids."""
    tables, values, n_cells = list[pl.DataFrame](), Numbers(on_disk), 0
    is_parquet = layout.path.suffix.lower() in PARQUET
    for table, block in _blocks(layout, texts, numbers):
        if preview and n_cells > _PREVIEW_CELLS:
            note(PREVIEW, f"Of {layout.path.name}, only the first {sum(map(len, tables)):,} rows were read.")
            break
        ids = table.to_series() if is_parquet else unescape_formulas(table.to_series())
        table, n_cells = table.with_columns(ids), n_cells + block.size
        tables.append(table)
        values.append(block)
    return pl.concat(tables), values


def _blocks(layout: Layout, texts: Sequence[int], numbers: Sequence[int]) -> Iterator[Block]:
    if layout.path.suffix.lower() in PARQUET:
        with reading(layout.path):
            file, size = pl.scan_parquet(layout.path, glob=False), max(_PARQUET_CELLS // len(numbers), 1)
            for first in range(0, file.select(pl.len()).collect().item(), size):
                table = file.slice(first, size).collect()
                values = table.select(pl.nth(numbers).cast(pl.Float32)).to_numpy(order="c")
                yield pl.DataFrame({str(at): table.to_series(at).cast(pl.String) for at in texts}), values
        return
    fast = _parse_wide if len(layout.columns) > _WIDEST else _parse_plain
    chunks = layout.chunks(_CHUNK_CHARACTERS)
    with progress(f"Reading {layout.path.name}"):
        while batch := list(islice(chunks, 2 * worker_count())):
            yield from parallel_map(
                lambda chunk: (
                    fast(layout, chunk, texts, numbers) or _parse_by_cell(layout, chunk, texts, numbers)
                ),
                batch,
            )


def _parse_plain(layout: Layout, chunk: str, texts: Sequence[int], numbers: Sequence[int]) -> Block | None:
    """The fast way, for a chunk of regular rows of plain numbers. None if it is anything else."""
    width, text, numeric = len(layout.columns), chunk.encode(), set(numbers)
    characters = np.frombuffer(text, dtype=np.uint8)
    # polars would fill each blank line or comment to the table's width.
    if layout.delimiter == SPACES or np.count_nonzero(characters == ord("\n")) * width > len(text):
        return None
    try:
        table = pl.read_csv(
            text,
            has_header=False,
            separator=layout.delimiter,
            quote_char='"' if '"' in chunk else None,
            schema={str(at): pl.Float32 if at in numeric else pl.String for at in range(width)},
            null_values=next(
                (word for word in ("NA", "null", "NULL") if word[0] in chunk and word in chunk), None
            ),
        )
    except pl.exceptions.PolarsError:
        return None
    # polars pads a short row with nulls, which would pass a truncated file as whole.
    if table[str(width - 1)].has_nulls():
        n_delimiters = np.count_nonzero(characters == ord(layout.delimiter))
        if n_delimiters != len(table) * (width - 1):
            return None
    columns = table.get_columns()
    values = pl.DataFrame([columns[at] for at in numbers]).to_numpy(order="c")
    return _if_regular(pl.DataFrame([columns[at] for at in texts]), values)


def _parse_wide(layout: Layout, chunk: str, texts: Sequence[int], numbers: Sequence[int]) -> Block | None:
    """The fast way for long rows, which polars reads as one column of cells."""
    lines, width = chunk.rstrip("\n").split("\n"), len(layout.columns)
    if layout.delimiter == SPACES or any(line.count(layout.delimiter) != width - 1 for line in lines):
        return None
    cells = pl.Series(lines).str.split(layout.delimiter).explode()
    parsed, starts = cells.cast(pl.Float32, strict=False), width * np.arange(len(lines))
    odd = (parsed.is_null() & ~cells.is_in(MISSING)).to_numpy().reshape(-1, width)
    if odd[:, numbers].any():
        return None
    table = pl.DataFrame({str(at): cells.gather(starts + at).str.strip_chars('"') for at in texts})
    return _if_regular(table, parsed.to_numpy().reshape(-1, width)[:, numbers])


def _if_regular(table: pl.DataFrame, values: NDArray[np.float32]) -> Block | None:
    table = table.select(pl.all().str.strip_chars().fill_null(""))
    # Such a row may be blank or a comment.
    if any(column.str.contains(r"^[#!]").any() for column in table) or (table.to_series() == "").any():
        return None
    # polars' strings would keep the text of the whole chunk alive.
    return pl.DataFrame(table.to_dict(as_series=False), table.schema) if len(table) < 2000 else table, values


def _parse_by_cell(layout: Layout, chunk: str, texts: Sequence[int], numbers: Sequence[int]) -> Block:
    """The careful way: it takes padding, remarks and decimal commas, and names a cell that is no number."""
    rows = [cells for cells in layout.rows(chunk) if cells != layout.columns]
    table = pl.DataFrame({str(at): pl.Series([cells[at] for cells in rows], dtype=pl.String) for at in texts})
    ids = table.to_series()
    if (ids == "").any():
        raise InputError(f"{layout.path} has a row with values and no id.")
    cells = pl.Series([cells[at] for cells in rows for at in numbers], dtype=pl.String)
    # GenomeStudio writes the smallest p-values as "<1E-16".
    parsed = (
        cells.str.replace(",", ".", literal=True).str.replace(r"^<\s*", "").cast(pl.Float32, strict=False)
    )
    if len(bad := (parsed.is_null() & ~cells.is_in(MISSING)).arg_true()):
        row, column = divmod(bad[0], len(numbers))
        raise InputError(
            f"In {layout.path}, row {ids[row]!r} and column {layout.columns[numbers[column]]!r} hold "
            f"{cells[bad[0]][:40]!r}, which is not a number."
        )
    return table, parsed.to_numpy().reshape(len(rows), len(numbers))
