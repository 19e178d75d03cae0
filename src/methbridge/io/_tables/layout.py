"""Find the delimiter and the header of a text table as people really save it."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low

from methbridge._runtime.errors import InputError
from methbridge.cohort.names import casefold
from methbridge.io.files import open_text

MISSING = (
    "",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    "None",
    "#N/A",
    "<NA>",
    ".",
    "-",
)
# "-" and "None" are real answers in a sheet, as in ER status or treatment.
SHEET_MISSING = frozenset(MISSING) - {"-", "None"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
SPACES = " "
MAX_LINE_CHARACTERS = 2**28

_DELIMITERS = ("\t", ";", "|", ",")
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**22


def split_line(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        cells = line.split(None if delimiter == SPACES else delimiter)
    else:
        line = line.strip() if delimiter == SPACES else line
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_remark(line: str) -> bool:
    """Blank lines, rows of empty cells and comments."""
    return not line.strip('\t;|, "\n\xa0') or line.startswith(("#", "!"))


@dataclass(frozen=True)
class Layout:
    """`columns` has one name for each field of a data row. The header is line `header_line`, from 1.

    A format that ends in a fixed `last_line` is truncated without it.
    """

    path: Path
    delimiter: str
    header_line: int
    columns: list[str]
    first_rows: list[list[str]]
    last_line: str = ""

    def chunks(self, characters: int) -> Iterator[str]:
        """The text below the header, in pieces of whole lines."""
        with open_text(self.path) as stream:
            for _ in islice(stream, self.header_line):
                pass
            while chunk := stream.read(characters):
                chunk += stream.readline(MAX_LINE_CHARACTERS)
                if self.last_line and self.last_line in chunk[-2000:]:
                    yield chunk.rpartition(self.last_line)[0]
                    return
                yield chunk
        if self.last_line:
            raise InputError(f"{self.path} is truncated: it does not end in {self.last_line}.")

    def rows(self, chunk: str) -> Iterator[list[str]]:
        """The cells of each data row, which must be as many as the header's."""
        width = len(self.columns)
        for line in chunk.split("\n"):
            if is_remark(line):
                continue
            cells = split_line(line, self.delimiter)
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"In {self.path} the row {cells[0][:40]!r} has {len(cells)} fields and the header has "
                    f"{width}. The file may be truncated, or a value may contain the separator."
                )
            yield cells[:width]


def find_layout(path: Path, known_names: Collection[str] = ()) -> Layout:
    """A row with one of `known_names` is the header. Otherwise it is the first that is about full."""
    lines = _head(path)
    content = [line for line in lines if not is_remark(line)]
    if len(content) < 2 and not (content and lines[0].startswith("#")):
        raise InputError(f"{path} holds no table: it needs a header and at least one row.")
    # Titles and notes stand at the top, so the lower half shows what a data row is like.
    delimiter = _delimiter(content[len(content) // 2 :])
    rows = {number: split_line(line, delimiter) for number, line in enumerate(lines, 1)}
    data = [number for number, line in enumerate(lines, 1) if not is_remark(line)]
    typical = [rows[number] for number in data[len(data) // 2 :]]
    width, filled = median_low(map(len, typical)), median_low(map(_filled, typical))
    if width < 2:
        raise InputError(f"{path} holds no table: its rows have one column, such as {typical[0][0][:40]!r}.")

    candidates = [
        number
        for number, cells in rows.items()
        if len(cells) >= width - 1 and _filled(cells) >= max(min(filled, width - 1) - 1, 1)
        if number in data or (lines[number - 1].startswith("#") and _filled(cells) == width)
    ]
    header_line = _header_line(rows, candidates or data, {casefold(name) for name in known_names})
    columns = rows[header_line]
    columns[0] = columns[0].lstrip("# ")
    below = [rows[number] for number in data if number > header_line]
    if not below:
        raise InputError(f"{path} has a header and no rows.")
    # R's write.table gives the row names no heading.
    if len(columns) == width - 1 and any(cells[-1] for cells in below):
        columns = ["", *columns]
    while not columns[-1] and not any(any(cells[len(columns) - 1 :]) for cells in below):
        columns.pop()
    return Layout(path, delimiter, header_line, columns, below)


def _head(path: Path) -> list[str]:
    lines: list[str] = []
    n_content = size = 0
    with open_text(path) as stream:
        while n_content < _HEAD_LINES and (size < _HEAD_CHARACTERS or n_content < 4):
            line = stream.readline(MAX_LINE_CHARACTERS)
            if not line:
                break
            if len(line) == MAX_LINE_CHARACTERS or "\0" in line:
                raise InputError(f"{path} is not a table of UTF-8 text.")
            lines.append(line.rstrip("\n"))
            n_content, size = n_content + (not is_remark(line)), size + len(line)
    return lines


def _delimiter(lines: list[str]) -> str:
    """The first that most rows hold. The comma comes last, as it may be a decimal mark."""
    for delimiter in _DELIMITERS:
        if median_low(len(split_line(line[:2000], delimiter)) for line in lines) > 1:
            return delimiter
    return SPACES


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _header_line(rows: dict[int, list[str]], candidates: list[int], known_names: set[str]) -> int:
    for number in candidates[:30]:
        names = [casefold(cell) for cell in rows[number][:100]]
        if known_names.intersection(names) and _filled(rows[number]) > 1:
            return number
    header = candidates[0]
    for number in candidates[1:30]:
        # A title that happens to hold the delimiter is followed by a fuller row of text.
        is_text = not any(NUMBER.fullmatch(cell) or cell in MISSING for cell in rows[number][1:100])
        if not is_text or _filled(rows[number]) <= _filled(rows[header]):
            break
        header = number
    return header
