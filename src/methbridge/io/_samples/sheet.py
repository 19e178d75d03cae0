"""Sample sheets, read as text and then typed."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge._runtime.spreadsheets import unescape_formula
from methbridge.cohort.names import require_unique
from methbridge.io._samples import statistical
from methbridge.io._samples.cells import without_missing_words
from methbridge.io._samples.names import KnownSamples
from methbridge.io._tables.dialect import SPACES, read_head, split_line
from methbridge.io._tables.geo import is_series_matrix, read_header
from methbridge.io._tables.layout import Layout, find_layout, is_comment
from methbridge.io.files import is_r_file, reading

ID_COLUMNS = ("sample", "sample_id", "sample_name", "id", "barcode", "geo_accession", "name")
_KNOWN_COLUMNS = (
    *ID_COLUMNS,
    "condition",
    "subject",
    "sample_group",
    "sentrix_id",
    "SentrixBarcode_A",
    "basename",
    "patient_id",
    "bcr_patient_barcode",
)
_MAX_CHARACTERS, _MAX_ROWS, _MAX_CELLS = 2**27, 200_000, 10_000_000


@dataclass(frozen=True, eq=False)
class Sheet:
    """A sheet's rows. A file's cells stay text until a join has shown which column holds the ids.

    That of a GEO series may list samples that have no files, such as those of another assay.
    """

    table: pd.DataFrame
    name: str
    path: Path | None = None
    is_series: bool = False

    @cached_property
    def samples(self) -> KnownSamples:
        return KnownSamples(values.dropna() for _, values in self.table.items())


def read_sheet(source: str | Path | pd.DataFrame) -> Sheet:
    if isinstance(source, pd.DataFrame):
        require_unique(source.columns, "column", "the sample sheet")
        unnamed = isinstance(source.index, pd.RangeIndex) or source.index.name in source
        return Sheet(source.reset_index(drop=unnamed).rename(columns=str), "The sample sheet")
    path = Path(source).expanduser()
    if path.suffix.lower() in statistical.READERS:
        _check_size(path, *(table := statistical.read_statistical(path, _MAX_ROWS + 1)).shape)
        return Sheet(table, path.name, path.resolve())
    if is_r_file(path):
        from methbridge.io._r_files.frames import read_r_frame

        table = read_r_frame(path, "a sample sheet")
        table = table if isinstance(table.index, pd.RangeIndex) else table.reset_index(names="index")
        return Sheet(table, path.name, path.resolve())
    return (
        series_sheet([path]) if is_series_matrix(path) else Sheet(_read_file(path), path.name, path.resolve())
    )


def series_sheet(paths: list[Path]) -> Sheet:
    """The samples of a GEO series, which has one matrix for each platform."""
    table = pd.concat([read_header(path)[0] for path in paths], ignore_index=True)
    return Sheet(table, " and ".join(path.name for path in paths), paths[0].resolve(), is_series=True)


def _read_file(source: Path) -> pd.DataFrame:
    layout = find_layout(read_head(source), _KNOWN_COLUMNS)
    chunks = layout.chunks(_MAX_CHARACTERS)
    text = next(chunks)
    if next(chunks, None):
        raise InputError(
            f"{source} is over {_MAX_CHARACTERS >> 20} MB, which is too large for a sample sheet."
        )
    names = [name or f"column_{number}" for number, name in enumerate(layout.columns, 1)]
    require_unique(pd.Index(names), "column", str(source))
    with reading(source):
        sheet = pd.DataFrame(_rows(layout, text), columns=names, dtype=object)
    # TCGA's Biotab files have a second row of headings, and then one of ids for the columns' definitions.
    definitions = [at for at, row in sheet.head(2).iterrows() if row.str.startswith("CDE_ID:").any()]
    return without_missing_words(sheet.iloc[max(definitions, default=-1) + 1 :].reset_index(drop=True))


def _rows(layout: Layout, text: str) -> list[list[str]]:
    if layout.delimiter == SPACES:
        records: Iterable[list[str]] = (split_line(line, SPACES) for line in io.StringIO(text))
    else:
        # A cell of notes may span lines.
        records = csv.reader(io.StringIO(text), delimiter=layout.delimiter, skipinitialspace=True)
    width, rows = len(layout.columns), list[list[str]]()
    for record in filter(any, records):
        cells = [unescape_formula(cell.strip()) for cell in record]
        if not any(cells) or cells == layout.columns or is_comment(cells, width, needs_numbers=False):
            continue
        if any(cells[width:]):
            raise InputError(
                f"In {layout.path} the row {cells[0]!r} has {len(cells)} fields and the header has {width}."
            )
        rows.append((cells + [""] * width)[:width])
        _check_size(layout.path, len(rows), width)
    return rows


def _check_size(path: Path, n_rows: int, width: int) -> None:
    if n_rows > _MAX_ROWS or n_rows * width > _MAX_CELLS:
        raise InputError(
            f"{path} is too large for a sample sheet, whose limit is {_MAX_ROWS:,} rows and "
            f"{_MAX_CELLS:,} cells."
        )
