"""A sheet's rows, joined to samples."""

import re
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.names import casefold, find_column
from methbridge.io._samples.cells import typed_columns, without_missing_words
from methbridge.io._samples.files import SampleFiles
from methbridge.io._samples.matching import Match, best_match, names_any
from methbridge.io._samples.patients import names_patients, one_row_each
from methbridge.io._samples.sheet import ID_COLUMNS, Sheet
from methbridge.io._summary import MATCHED, leave_out, note
from methbridge.io.files import plain_name

_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d\d(_R\d\dC\d\d)?", re.IGNORECASE)
_SENTRIX = "chip and position"
_ROW_NUMBERS = re.compile(r"column1|index|x|unnamed0|no|row")


def rows_for(sheet: Sheet, samples: pd.Index, advice: str = "") -> pd.DataFrame:
    """One row for each of a table's samples. Ids found on one side only are named in a warning."""
    names = [[name] for name in samples]
    match = _match(sheet, names)
    if not match.score:
        _refuse_rounded_ids(sheet, sheet.table.to_numpy().ravel())
        raise InputError(
            f"{sheet.name} shares no ids with the data, whose samples are {listing(samples, 3)}; its first "
            f"column has {listing(sheet.table.iloc[:, 0], 3)}. {advice}".strip()
        )
    rows, table = _rows(sheet, match, names)
    _tell_of_spare_rows(sheet, match)
    if unlisted := [name for number, name in enumerate(samples) if number not in rows]:
        _refuse_rounded_ids(sheet, match.cells)
        note(
            MATCHED,
            words := f"{sheet.name} has no row for {count(len(unlisted), 'sample')}: {listing(unlisted)}.",
        )
        warn(words)
    joined = table.iloc[list(rows.values())].set_axis(samples[list(rows)]).reindex(samples)
    # The id column is the index now, unless it doubles as something else, such as the subject.
    if casefold(match.column) in {*map(casefold, ID_COLUMNS), "index", "column1"} and not match.is_by_barcode:
        joined = joined.drop(columns=match.column)
    return typed_columns(joined)


def match_sheet(samples: list[SampleFiles], sheet: Sheet | None) -> tuple[list[SampleFiles], pd.DataFrame]:
    """The samples that the sheet lists, and their rows. A row with no file, or with two, is an error."""
    table = pd.DataFrame(index=range(len(samples)))
    if sheet is not None:
        names = _names(samples)
        match = _match(sheet, names)
        match.add_namesakes(names)
        named = match.named
        unlisted = [sample.name for number, sample in enumerate(samples) if number not in named]
        spare = [row for row, numbers in enumerate(match.by_row) if not numbers]
        if spare and not (match.score and (match.is_by_barcode or sheet.is_series)):
            _refuse_rounded_ids(sheet, sheet.table.to_numpy().ravel())
            raise InputError(
                f"{_row(sheet, match, spare[0])} has no file. "
                f"Files without a row: {listing(unlisted) or 'none'}."
            )
        rows, table = _rows(sheet, match, names, samples)
        _tell_of_spare_rows(sheet, match)
        if unlisted:
            leave_out(
                f"{sheet.name} has no row for {count(len(unlisted), 'sample')}, whose files were not read: "
                f"{listing(unlisted)}."
            )
        samples, table = [samples[number] for number in rows], table.iloc[list(rows.values())]
    ids = pd.Index([sample.name for sample in samples])
    if not ids.is_unique:
        twins = [sample.paths[0] for sample in samples if sample.name == ids[ids.duplicated()][0]]
        raise InputError(
            f"These files are for one sample; rename or move all but one: {', '.join(map(str, twins))}."
        )
    return samples, typed_columns(table.drop(columns="index", errors="ignore").set_axis(ids))


def _names(samples: list[SampleFiles]) -> list[list[str]]:
    """A sample also goes by its files' names, and by that of a folder that it has to itself."""
    owners = defaultdict(set)
    for number, sample in enumerate(samples):
        for path in sample.paths:
            owners[path.parent.name].add(number)
    return [
        [
            sample.name,
            *map(plain_name, sample.paths),
            *(path.parent.name for path in sample.paths if len(owners[path.parent.name]) == 1),
        ]
        for sample in samples
    ]


def _match(sheet: Sheet, names: list[list[str]]) -> Match:
    columns = {str(name): _texts(values) for name, values in sheet.table.items()}
    usual = [
        column
        for name in (*ID_COLUMNS, "Basename", "File Name")
        for column in columns
        if casefold(column) == casefold(name)
    ]
    # Where samples are numbered, the row numbers that R and pandas write would join them by position.
    counting = [[str(first + row) for row in range(len(sheet.table))] for first in (0, 1)]
    columns = {
        name: cells
        for name, cells in columns.items()
        if not (usual and _ROW_NUMBERS.fullmatch(casefold(name)) and cells in counting)
    }
    chip = find_column(
        columns, "Sentrix_ID", "SentrixBarcode_A", "Sentrix_Barcode", "Slide", "chip_id", "chip"
    )
    place = find_column(columns, "Sentrix_Position", "SentrixPosition_A", "Array", "position")
    if chip and place:
        pairs = zip(columns[chip], columns[place], strict=True)
        columns[_SENTRIX], usual = [f"{a.removesuffix('.0')}_{b}" for a, b in pairs], [_SENTRIX, *usual]
    match = best_match(columns, names, usual, sheet.name)
    named = match.named
    if names_any(match.column, [each for number, each in enumerate(names) if number not in named]):
        raise InputError(
            f"{sheet.name} has no header row: its first row is that of the sample {match.column!r}. Put "
            "a row of headings, such as 'sample' and 'condition', above it."
        )
    return match


def _texts(column: pd.Series) -> list[str]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if missing else str(cell).strip() for cell, missing in cells]


def _rows(
    sheet: Sheet, match: Match, names: list[list[str]], files: Sequence[SampleFiles] = ()
) -> tuple[dict[int, int], pd.DataFrame]:
    """The row of each sample that has one, in the samples' order, and the table that they are rows of."""
    rows, table = defaultdict(list), sheet.table
    for row, numbers in enumerate(match.by_row):
        if len(numbers) > 1 and not match.is_by_barcode:
            found = ", ".join(str(files[each].paths[0]) if files else names[each][0] for each in numbers[:5])
            what = "the files of " if files else ""
            raise InputError(f"{_row(sheet, match, row)} matches {what}{len(numbers)} samples: {found}.")
        for number in numbers:
            rows[number].append(row)
    if files and all(1 < len(each) == len(files[number].paths) for number, each in rows.items()):
        # The GDC gives each file a row. Such rows are one where they differ only in what describes a file.
        shared = table[[name for name, values in table.items() if not values.dropna().is_unique]]
        if len(set(match.cells)) == len(table) and all(
            len(shared.iloc[each].drop_duplicates()) == 1 or shared.empty for each in rows.values()
        ):
            rows, table = defaultdict(list, {number: each[:1] for number, each in rows.items()}), shared
    repeated = [each for each in rows.values() if len(each) > 1]
    if (
        repeated
        and all(len({match.cells[row] for row in each}) == 1 for each in repeated)
        and names_patients(match.column, list(match.samples))
    ):
        patients = pd.Series(match.cells, table.index).where([bool(each) for each in match.by_row])
        table = one_row_each(without_missing_words(table), patients, sheet.name)
        rows = defaultdict(list, {number: each[:1] for number, each in rows.items()})
    if twice := [names[number][0] for number, each in rows.items() if len(each) > 1]:
        raise InputError(
            f"Duplicate sample ids in column {match.column!r} of {sheet.name}: {listing(twice)}."
        )
    first_rows = {number: rows[number][0] for number in sorted(rows)}
    pairs = [(match.cells[row], names[number][0]) for number, row in first_rows.items()]
    shown = ", ".join([f"{cell!r} is {name!r}" for cell, name in pairs if cell != name][:3])
    note(
        MATCHED,
        f"Column {match.column!r} of {sheet.name} names {len(rows):,} of {count(len(names), 'sample')}, by "
        f"{match.words}{f' ({shown})' if shown else ''}.",
    )
    return first_rows, table


def _row(sheet: Sheet, match: Match, row: int) -> str:
    label = next(iter(sheet.table.iloc[row].dropna()), "")
    cells = dict.fromkeys(filter(None, (str(label), match.cells[row])))
    return f"Row {row + 1} of {sheet.name} ({listing(cells)})"


def _tell_of_spare_rows(sheet: Sheet, match: Match) -> None:
    if spare := [cell for cell in dict.fromkeys(match.cells) if cell and cell not in match.samples]:
        leave_out(
            f"{count(len(spare), 'row')} of {sheet.name} matched no sample in the data: {listing(spare)}."
        )


def _refuse_rounded_ids(sheet: Sheet, cells: Sequence[object]) -> None:
    if rounded := sorted(filter(_ROUNDED_BY_A_SPREADSHEET.fullmatch, map(str, cells))):
        raise InputError(
            f"A spreadsheet has rounded the ids in {sheet.name} to {rounded[0]!r}, and their digits are "
            "lost. Enter them again, in a column formatted as text."
        )
