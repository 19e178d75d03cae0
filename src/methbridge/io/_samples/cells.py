"""From a sheet's cells to typed columns, with the missing values marked."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.missing_words import is_missing_word
from methbridge.cohort.names import dates_as_text, find_column, storable_names
from methbridge.io._summary import LEFT_OUT, note
from methbridge.io._tables.layout import NUMBER
from methbridge.study.cells import CODED_DIGITS
from methbridge.study.columns import as_text, label_text, names_subjects, plotted_values
from methbridge.study.levels import as_factor

Code = str | float
# Codes for every column, or by column. An item such as "age=999" is for that column.
MissingValues = Code | Sequence[Code] | Mapping[str, Code | Sequence[Code]]
# A heading such as "batch:category" or "stage:category=I|II|III" keeps a column's type in a text file.
_DECLARED = re.compile(r"(?P<name>.+?):category(=(?P<levels>.+))?")
# East Asian keyboards also type wide forms of the letters and digits.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
# By its decimal mark, a number that may have separators between its thousands.
_WRITTEN = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+|\d+|(?=.\d))([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def without_missing_words(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {name: _masked(values, is_missing_word(values)) for name, values in table.items()}, table.index
    )


def _masked(values: pd.Series, is_missing: pd.Series) -> pd.Series:
    if not is_missing.any():
        return values
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_categories(list(values[is_missing].unique()))
    return values.mask(is_missing)


def typed_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers where nothing is lost by it, and otherwise categories, which every storage format holds."""
    table, columns = without_missing_words(table), dict[str, pd.Series]()
    for name in [name for name, values in table.items() if _is_text(values)]:
        table[name] = table[name].map(_narrow, na_action="ignore").astype(object)
    marks = {name: _decimal_marks(values) for name, values in table.items()}
    # What the columns that can be read in only one way say of the others.
    usual = {each[0] for each in marks.values() if len(each) == 1}
    for name, values in table.items():
        if (declared := _DECLARED.fullmatch(str(name))) and declared["name"] not in table:
            columns[declared["name"]] = _as_declared(_typed(values, marks[name], usual), declared["levels"])
        else:
            columns[name] = _typed(values, marks[name], usual)
    return pd.DataFrame(dict(zip(storable_names(columns), columns.values(), strict=True)), table.index)


def _narrow(cell: object) -> str:
    return text if (text := str(cell)).isascii() else text.translate(_FULL_WIDTH)


def _is_text(values: pd.Series) -> bool:
    return values.dtype == object or isinstance(values.dtype, pd.StringDtype)


def _decimal_marks(values: pd.Series) -> list[str]:
    """Those with which every cell is a number."""
    texts = list(map(str, values.dropna().unique())) if _is_text(values) else ["no text"]
    if any(map(CODED_DIGITS.match, texts)):
        return []
    return [mark for mark, pattern in _WRITTEN.items() if all(map(pattern.fullmatch, texts))]


def _typed(values: pd.Series, marks: list[str], usual: set[str]) -> pd.Series:
    values = dates_as_text(values)
    if not _is_text(values):
        return values.cat.remove_unused_categories() if values.dtype == "category" else values
    texts = values.map(str, na_action="ignore").astype(object)
    if texts.notna().any() and {text.lower() for text in texts.dropna().unique()} <= {"true", "false"}:
        return texts.str.lower().map({"true": True, "false": False}).astype("boolean")
    if marks and (mark := marks[0] if len(marks) == 1 else _settled_mark(texts.dropna(), usual)):
        others = re.compile(rf"[^\deE+{mark}-]")
        plain = texts.map(lambda text: others.sub("", text).replace(",", "."), na_action="ignore")
        # Subjects "1.1" and "1.10" are two people.
        if (numbers := pd.to_numeric(plain)).nunique() == texts.nunique():
            return numbers
    return texts.astype("category")


def _settled_mark(texts: pd.Series, usual: set[str]) -> str | None:
    """The decimal mark of a column in which 2.250, or 2,250, may be about two or over two thousand."""
    is_parted = texts.str.contains("[.,]").astype(bool)
    if not is_parted.any() or names_subjects(texts.name):
        return None if is_parted.any() else "."
    example = texts[is_parted].iloc[0]
    if len(usual) == 1:
        if (mark := next(iter(usual))) not in example:
            words = f"In column {texts.name!r}, {example} is read as {re.sub('[.,]', '', example)}"
            warn(f"{words}, since the sheet's other decimals are written with {mark!r}.")
        return mark
    if "," in example:
        # It stays text, and is refused where a number is needed.
        return None
    if len(whole := texts[~is_parted & (texts.str.len() > 2)]) and texts[is_parted].astype(float).max() < 100:
        raise InputError(
            f"Column {texts.name!r} of the sheet has {example} beside {whole.iloc[0]}, so its point may part "
            f"thousands or decimals. Remove the points, or write {whole.iloc[0]} with decimals too."
        )
    return "."


def _as_declared(values: pd.Series, levels: str | None) -> pd.Series:
    values = values.astype("category")
    if levels is None:
        return values
    places = {level: place for place, level in enumerate(levels.split("|"))}
    order = sorted(values.cat.categories, key=lambda each: places.get(label_text(each), len(places)))
    return values.cat.reorder_categories(order, ordered=True)


def with_declared_types(sheet: pd.DataFrame) -> pd.DataFrame:
    """For a text file: headings that tell what the cells alone would not."""
    headings = {}
    for name, values in sheet.select_dtypes("category").items():
        if (
            values.isna().all()
            or names_subjects(name)
            or pd.api.types.is_numeric_dtype(plotted_values(values))
        ):
            continue
        levels, plain = (list(as_factor(each).cat.categories) for each in (values, values.astype(object)))
        if levels != plain and not any("|" in level for level in levels):
            headings[name] = f"{name}:category={'|'.join(levels)}"
        elif _decimal_marks(as_text(values)):
            headings[name] = f"{name}:category"
    return sheet.rename(columns=headings)


def without_codes(sheet: pd.DataFrame, missing_values: MissingValues | None) -> pd.DataFrame:
    """With the user's codes as missing values. Those for every column spare the subjects' ids."""
    sheet, told = sheet.copy(), dict[str, int]()
    for column, code in _codes(() if missing_values is None else missing_values, sheet.columns):
        n_before = sum(told.values())
        for name in [column] if column else [name for name in sheet if not names_subjects(name)]:
            values = sheet[name]
            is_code = as_text(values).map(_spelling, na_action="ignore") == _spelling(code)
            if is_code.any() and not pd.api.types.is_bool_dtype(values):
                sheet[name], told[name] = _masked(values, is_code), told.get(name, 0) + int(is_code.sum())
        if sum(told.values()) == n_before:
            warn(f"No cell of the sheet holds the missing value {code!r}.")
    for name in told:
        # A word such as "refused" may have been all that kept a column from being numbers.
        if sheet[name].dtype == "category" and sheet[name].cat.categories.dtype.kind not in "iuf":
            retyped = typed_columns(sheet[[name]].astype(object)).iloc[:, 0]
            sheet[name] = retyped if pd.api.types.is_numeric_dtype(retyped) else sheet[name]
    if told:
        cells = ", ".join(f"{count(n_cells, 'cell')} of {name!r}" for name, n_cells in told.items())
        note(LEFT_OUT, f"By missing_values, these are missing: {cells}.")
    return sheet


def _spelling(cell: Any) -> str:
    text = label_text(cell).casefold()
    return label_text(float(text.replace(",", "."))) if NUMBER.fullmatch(text) else text


def _codes(missing_values: MissingValues, columns: pd.Index) -> list[tuple[str | None, Code]]:
    def listed(codes: Any) -> list[Code]:
        return list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]

    if isinstance(missing_values, Mapping):
        pairs = [(str(name), code) for name, codes in missing_values.items() for code in listed(codes)]
    else:
        parts = ((str(code).rpartition("="), code) for code in listed(missing_values))
        pairs = [(name, own if name else code) for (name, _, own), code in parts]
    if unknown := [name for name, _ in pairs if name and not find_column(columns, name)]:
        raise InputError(
            f"missing_values names the column {unknown[0]!r}; the sheet has {listing(columns, 15)}."
        )
    return [(find_column(columns, name) if name else None, code) for name, code in pairs]
