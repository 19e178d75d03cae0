"""Sample sheets, and their join to a matrix by id."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.names import casefold, find_column, require_unique
from methbridge.io._r_files.objects import is_r_file
from methbridge.io._r_files.sheets import read_r_sheet
from methbridge.io._tables.geo import is_series_matrix, read_header
from methbridge.io._tables.layout import (
    NUMBER,
    SHEET_MISSING,
    SPACES,
    Layout,
    find_layout,
    is_remark,
    split_line,
)

ID_COLUMNS = ("sample", "sample_id", "sample_name", "id", "barcode", "geo_accession", "name")
_KNOWN_COLUMNS = (
    *ID_COLUMNS,
    "condition",
    "subject",
    "sample_group",
    "sentrix_id",
    "SentrixBarcode_A",
    "basename",
)
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d\d(_R\d\dC\d\d)?", re.IGNORECASE)
_SENTRIX = "chip and position"
_MAX_CHARACTERS = 2**27


@dataclass(frozen=True, eq=False)
class Sheet:
    """A sheet's rows. A file's cells stay text until a join has shown which column holds the ids."""

    table: pd.DataFrame
    name: str
    path: Path | None = None

    @cached_property
    def cells(self) -> set[str]:
        return {str(value) for value in self.table.to_numpy().ravel()}

    def rows_for(self, samples: pd.Index) -> pd.DataFrame:
        """One row for each of `samples`. Ids found on one side only are named in a warning."""
        column, cells, matches = _id_column(self, samples)
        require_unique(pd.Index(matches.dropna()), "sample", f"column {column!r} of {self.name}")
        if len(unmatched := cells[matches.isna()].dropna()):
            warn(
                f"{count(len(unmatched), 'row')} of {self.name} matched no sample in the data: "
                f"{listing(unmatched)}."
            )
        if len(unlisted := samples.difference(matches.dropna(), sort=False)):
            self.refuse_rounded_ids(cells)
            warn(f"{self.name} has no row for {count(len(unlisted), 'sample')}: {listing(unlisted)}.")
        joined = self.table.set_axis(matches)[matches.notna().to_numpy()].reindex(samples)
        # The id column is the index now, unless it doubles as something else, such as the subject.
        if casefold(column) in {*map(casefold, ID_COLUMNS), "index", "column1"}:
            joined = joined.drop(columns=column)
        return typed_columns(joined)

    def refuse_rounded_ids(self, cells: Iterable[object] | None = None) -> None:
        texts = self.cells if cells is None else map(str, cells)
        if rounded := sorted(filter(_ROUNDED_BY_A_SPREADSHEET.fullmatch, texts)):
            raise InputError(
                f"A spreadsheet has rounded the ids in {self.name} to {rounded[0]!r}, and their digits are "
                "lost. Enter them again, in a column formatted as text."
            )


def read_sheet(source: str | Path | pd.DataFrame) -> Sheet:
    if isinstance(source, pd.DataFrame):
        unnamed = isinstance(source.index, pd.RangeIndex) or source.index.name in source
        return Sheet(source.reset_index(drop=unnamed), "The sample sheet")
    path = Path(source).expanduser()
    if is_r_file(path):
        return Sheet(read_r_sheet(path), path.name, path.resolve())
    return Sheet(
        read_header(path)[0] if is_series_matrix(path) else _read_file(path), path.name, path.resolve()
    )


def _read_file(source: Path) -> pd.DataFrame:
    layout = find_layout(source, _KNOWN_COLUMNS)
    chunks = layout.chunks(_MAX_CHARACTERS)
    text = next(chunks)
    if next(chunks, None):
        raise InputError(
            f"{source} is over {_MAX_CHARACTERS >> 20} MB, which is too large for a sample sheet."
        )
    names = [name or f"column_{number}" for number, name in enumerate(layout.columns, 1)]
    require_unique(pd.Index(names), "column", str(source))
    sheet = pd.DataFrame(_rows(layout, text), columns=names, dtype=object)
    return sheet.mask(sheet.isin(SHEET_MISSING))


def _rows(layout: Layout, text: str) -> list[list[str]]:
    if layout.delimiter == SPACES:
        rows = [split_line(line, SPACES) for line in text.split("\n")]
    else:
        # A cell of notes may span lines.
        records = csv.reader(io.StringIO(text), delimiter=layout.delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in cells] for cells in records]
    width = len(layout.columns)
    rows = [cells for cells in rows if any(cells) and cells != layout.columns]
    rows = [cells for cells in rows if not (is_remark(cells[0]) and cells[0] and not any(cells[width - 1 :]))]
    for cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"In {layout.path} the row {cells[0]!r} has {len(cells)} fields and the header has {width}."
            )
    return [(cells + [""] * width)[:width] for cells in rows]


def sentrix_ids(sheet: pd.DataFrame) -> dict[str, pd.Series]:
    """Chip and position as one id, which files and GenomeStudio's columns go by."""
    chip = find_column(
        sheet.columns, "Sentrix_ID", "SentrixBarcode_A", "Sentrix_Barcode", "Slide", "chip_id", "chip"
    )
    place = find_column(sheet.columns, "Sentrix_Position", "SentrixPosition_A", "Array", "position")
    if not (chip and place):
        return {}
    chips, places = (sheet[name].astype(str).str.strip() for name in (chip, place))
    return {_SENTRIX: chips.str.removesuffix(".0") + "_" + places}


def _id_column(source: Sheet, samples: pd.Index) -> tuple[str, pd.Series, pd.Series]:
    """The column that names the most samples, its cells, and the sample that each of them names."""
    sheet, where = source.table, source.name
    keys = {**dict(sheet.items()), **sentrix_ids(sheet)}
    matches = {name: _match(values, samples) for name, values in keys.items()}
    matches = (
        without_row_numbers(sheet, {name: found for name, found in matches.items() if found.notna().any()})
        or matches
    )
    most = max(found.nunique() for found in matches.values())
    best = [name for name, found in matches.items() if found.nunique() == most]
    if most == 0:
        source.refuse_rounded_ids()
        raise InputError(
            f"{where} shares no ids with the data, whose samples are {listing(samples, 3)}; its first column "
            f"has {listing(sheet.iloc[:, 0], 3)}."
        )
    usual = [name for wanted in ID_COLUMNS for name in best if casefold(name) == casefold(wanted)]
    if not usual and any(not matches[name].equals(matches[best[0]]) for name in best):
        raise InputError(
            f"Columns {listing(best)} of {where} could each hold the sample ids; name one 'sample'."
        )
    column = (usual or best)[0]
    return column, keys[column], matches[column]


def without_row_numbers(sheet: pd.DataFrame, matching: dict[str, Any]) -> dict[str, Any]:
    """Where samples are numbered, the row numbers that R and pandas write match too, and must not win."""

    def counts_rows(name: str) -> bool:
        if name not in sheet or not re.fullmatch(r"column1|index|x|unnamed0|no|row", casefold(name)):
            return False
        return any(
            sheet[name].astype(str).tolist() == [str(first + n) for n in range(len(sheet))]
            for first in (0, 1)
        )

    is_named = any(casefold(name) in map(casefold, ID_COLUMNS) for name in matching)
    return {name: found for name, found in matching.items() if not (is_named and counts_rows(name))}


def _loose(name: str) -> str:
    """What is left of an id after R's make.names, a change of case, or the loss of leading zeros."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", ".", name.casefold())).lstrip("0")


def _match(values: pd.Series, samples: pd.Index) -> pd.Series:
    texts = values.astype(object).map(lambda value: str(value).strip(), na_action="ignore").astype(object)
    exact = texts.where(texts.isin(samples))
    remaining = pd.Series(samples.difference(exact.dropna()), dtype=object)
    by_loose = remaining.set_axis(remaining.map(_loose))
    by_loose = by_loose[~by_loose.index.duplicated(keep=False)]
    return exact.where(exact.notna(), texts.map(_loose, na_action="ignore").map(by_loose)).astype(object)


def typed_columns(table: pd.DataFrame) -> pd.DataFrame:
    # HDF5 would read a slash in a name as a folder.
    return pd.DataFrame(
        {str(name).replace("/", "_"): _typed(values) for name, values in table.items()}, table.index
    )


def _typed(values: pd.Series) -> pd.Series:
    """Numbers where nothing is lost by it, and otherwise categories, which every storage format holds."""
    if values.dtype != object and not pd.api.types.is_string_dtype(values):
        return values
    if pd.api.types.infer_dtype(values) == "boolean":
        return values.astype("boolean")
    texts = values.map(str, na_action="ignore").astype(object)
    distinct = texts.dropna().unique()
    if all(NUMBER.fullmatch(text) and not re.match(r"0\d|\d{16}", text) for text in distinct):
        numbers = pd.to_numeric(texts.map(lambda text: text.replace(",", "."), na_action="ignore"))
        # "1,250" may be a thousand or about one, and subjects "1.1" and "1.10" are two people.
        ambiguous = all(re.fullmatch(r"-?(\d{1,3}|[1-9]\d{0,2},\d{3})", text) for text in distinct)
        if numbers.nunique() == len(distinct) and not (ambiguous and "," in "".join(distinct)):
            return numbers
    return texts.astype("category")
