"""Sample sheets, and their join to a matrix by id."""

import csv
import io
import re
from pathlib import Path

import pandas as pd

from methbridge.core.errors import InputError, count, listing, warn
from methbridge.core.names import fold, require_unique
from methbridge.io._layout import MISSING, NUMBER, SPACES, Layout, find_layout, is_remark, split_line

_ID_COLUMNS = ("sample", "sample_id", "sample_name", "id", "barcode", "geo_accession", "name")
_KNOWN_COLUMNS = (*_ID_COLUMNS[:3], "condition", "subject", "sample_group", "sentrix_id")
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d\d(_R\d\dC\d\d)?", re.IGNORECASE)
_MAX_CHARACTERS = 2**27


def read_sheet(source: Path | pd.DataFrame) -> pd.DataFrame:
    """The sheet's rows. A file's cells stay text until the join has shown which column holds the ids."""
    if isinstance(source, pd.DataFrame):
        return source.reset_index(drop=isinstance(source.index, pd.RangeIndex) or source.index.name in source)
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
    # "-" and "None" are real answers in a sheet, as in ER status or treatment.
    return sheet.mask(sheet.isin(set(MISSING) - {"-", "None"}))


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


def sheet_values(sheet: pd.DataFrame) -> set[str]:
    return {str(value) for value in sheet.to_numpy().ravel()}


def join_sheet(sheet: pd.DataFrame, samples: pd.Index, where: str) -> pd.DataFrame:
    """One row of `sheet` for each of `samples`. Ids found on one side only are named in a warning."""
    column, matches = _id_column(sheet, samples, where)
    require_unique(pd.Index(matches.dropna()), "sample", f"column {column!r} of {where}")
    if len(unmatched := sheet.loc[matches.isna(), column].dropna()):
        warn(
            f"{count(len(unmatched), 'row')} of {where} matched no sample in the data: {listing(unmatched)}."
        )
    if len(unlisted := samples.difference(matches.dropna(), sort=False)):
        warn(f"{where} has no row for {count(len(unlisted), 'sample')}: {listing(unlisted)}.")
    joined = sheet.set_axis(matches)[matches.notna().to_numpy()].reindex(samples)
    # The id column is the index now, unless it doubles as something else, such as the subject.
    if fold(column) in {*map(fold, _ID_COLUMNS), "index", "column1"}:
        joined = joined.drop(columns=column)
    # HDF5 would read a slash in a name as a folder.
    return pd.DataFrame(
        {str(name).replace("/", "_"): _typed(values) for name, values in joined.items()}, samples
    )


def _id_column(sheet: pd.DataFrame, samples: pd.Index, where: str) -> tuple[str, pd.Series]:
    """The column that names the most samples, and the sample that each of its cells names."""
    matches = {name: _match(values, samples) for name, values in sheet.items()}
    most = max(found.nunique() for found in matches.values())
    best = [name for name, found in matches.items() if found.nunique() == most]
    if most == 0:
        rounded = sorted(filter(_ROUNDED_BY_A_SPREADSHEET.fullmatch, sheet_values(sheet)))
        cause = (
            f" A spreadsheet has rounded ids to {rounded[0]!r}, and their digits are lost." if rounded else ""
        )
        raise InputError(
            f"{where} shares no ids with the data, whose samples are {listing(samples, 3)}; its first column "
            f"has {listing(sheet.iloc[:, 0], 3)}.{cause}"
        )
    usual = [name for wanted in _ID_COLUMNS for name in best if fold(name) == fold(wanted)]
    if not usual and any(not matches[name].equals(matches[best[0]]) for name in best):
        raise InputError(
            f"Columns {listing(best)} of {where} could each hold the sample ids; name one 'sample'."
        )
    column = (usual or best)[0]
    return column, matches[column]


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
