"""The header and the rows of a text table, as people really save it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge._runtime.spreadsheets import unescape_formula
from methbridge.cohort.names import casefold
from methbridge.io._tables.dialect import MARKS, SPACES, Head, is_blank, split_line
from methbridge.io._tables.vocabulary import describes_sites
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
_MISSING = frozenset(MISSING)
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
SUMMARY_ROWS = ("total", "sum", "mean", "average", "median")
_FIRST_ROWS, _TITLE_LINES = 50, 30


def is_comment(cells: list[str], width: int, *, needs_numbers: bool) -> bool:
    """An id may begin as a comment does, so a comment is known by being unlike a row."""
    return cells[0].startswith(MARKS) and (
        len(cells) < width
        or any(cells[width:])
        or not any(map(_is_value if needs_numbers else bool, cells[1:]))
    )


def _is_value(cell: str) -> bool:
    return bool(cell and (NUMBER.fullmatch(cell) or cell in MISSING))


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

    def cells(self, at: int) -> list[str]:
        """The first cells of a column, without those that are missing."""
        return [row[at] for row in self.first_rows if at < len(row) and row[at] not in _MISSING]

    def numbers(self, at: int) -> NDArray[np.float64]:
        return np.array([float(cell.replace(",", ".")) for cell in self.cells(at) if NUMBER.fullmatch(cell)])

    def chunks(self, characters: int) -> Iterator[str]:
        """The text below the header, in pieces of whole lines."""
        with open_text(self.path) as stream:
            for _ in islice(stream, self.header_line):
                pass
            while chunk := stream.read(characters):
                chunk += stream.readline()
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
            if is_blank(line) or is_comment(
                cells := split_line(line, self.delimiter), width, needs_numbers=True
            ):
                continue
            if not cells[0] and _MISSING.issuperset(cells):
                continue
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"In {self.path} the row {cells[0][:40]!r} has {len(cells)} fields and the header has "
                    f"{width}. The file may be truncated, or a value may contain the separator."
                )
            yield cells[:width]


@dataclass(frozen=True)
class Ends(Layout):
    """The first `n_first` and the last columns of a wide table, whose other cells are never split apart."""

    n_first: int = 0
    n_skipped: int = 0

    @classmethod
    def of(cls, layout: Layout, n_first: int, n_skipped: int) -> "Ends":
        columns, *rows = (
            row[:n_first] + row[n_first + n_skipped :] for row in (layout.columns, *layout.first_rows)
        )
        return cls(
            layout.path,
            layout.delimiter,
            layout.header_line,
            columns,
            rows,
            layout.last_line,
            n_first,
            n_skipped,
        )

    def chunks(self, characters: int) -> Iterator[str]:
        for chunk in super().chunks(characters):
            yield "\n".join(map(self._ends_of, chunk.split("\n")))

    def _ends_of(self, line: str) -> str:
        delimiter, n_last = self.delimiter, len(self.columns) - self.n_first
        if delimiter != SPACES and line.count(delimiter) == len(self.columns) + self.n_skipped - 1:
            cells = line.split(delimiter, self.n_first)[:-1] + line.rsplit(delimiter, n_last)[1:]
        else:
            cells = split_line(line, delimiter)
            del cells[self.n_first : self.n_first + self.n_skipped]
            cells = ['"' + cell.replace('"', '""') + '"' if delimiter in cell else cell for cell in cells]
        return delimiter.join(cells)


def find_layout(head: Head, known_names: Collection[str] = ()) -> Layout:
    """A row with one of `known_names` is the header. Otherwise it is the first that is about full."""
    path, content = head.path, head.content
    if len(head.lines) < 2:
        raise InputError(f"{path} holds no table: it needs a header and at least one row.")
    # A header may have a comment's mark, as in #chrom.
    marked = [number for number in head.lines if number < content[0]][-_TITLE_LINES:]
    rows = {number: head.cells(number) for number in (*marked, *content[:_FIRST_ROWS], *head.typical[:9])}
    typical = [rows[number] for number in head.typical[:9]]
    width, filled = median_low(map(len, typical)), median_low(map(_filled, typical))
    if width < 2:
        raise InputError(f"{path} holds no table: its rows have one column, such as {typical[0][0][:40]!r}.")

    candidates = [
        number
        for number, cells in rows.items()
        if len(cells) >= width - 1 and _filled(cells) >= max(min(filled, width - 1) - 1, 1)
        if number not in marked or (cells[0].startswith("#") and _filled(cells) == width)
    ]
    # cBioPortal describes its columns in four such rows, and names them in an unmarked one below.
    unmarked = [number for number in candidates if number not in marked]
    if len(candidates) - len(unmarked) > 1 and unmarked and not any(map(NUMBER.fullmatch, rows[unmarked[0]])):
        candidates = unmarked
    header_line = _header_line(rows, candidates or content, {casefold(name) for name in known_names})
    later = (
        rows.get(number) or head.cells(number)
        for number in islice(head.lines, 10_000)
        if number > header_line
    )
    has_numbers = any(map(_is_value, typical[-1][1:]))
    below = list(
        islice(
            (cells for cells in later if not is_comment(cells, width, needs_numbers=has_numbers)), _FIRST_ROWS
        )
    )
    if not below:
        raise InputError(f"{path} has a header and no rows.")
    first, *others = map(unescape_formula, rows[header_line])
    # R's write.table gives the row names no heading.
    if len(others) == width - 2 and any(cells[-1] for cells in below):
        columns = ["", first, *others]
    else:
        columns = _with_samples([first.lstrip("# "), *others], rows.get(header_line - 1, []))
    used = (
        max(at for cells in (columns, *below) for at, cell in enumerate(cells) if cell)
        if not columns[-1]
        else len(columns)
    )
    return Layout(path, head.delimiter, header_line, columns[: used + 1], below)


def _with_samples(headings: list[str], above: list[str]) -> list[str]:
    """Firehose repeats the same headings for each sample, and names the samples in a row above them."""
    named = list(filter(None, headings))
    if len(set(named)) == len(named) or len(headings) != len(above) or _filled(above) != len(named):
        return headings
    return [
        heading if not heading or describes_sites(heading) else f"{sample} {heading}"
        for sample, heading in zip(above, headings, strict=True)
    ]


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _header_line(rows: dict[int, list[str]], candidates: list[int], known_names: set[str]) -> int:
    for number in candidates[:_TITLE_LINES]:
        names = [casefold(cell) for cell in rows[number][:100]]
        if known_names.intersection(names) and _filled(rows[number]) > 1:
            return number
    header = candidates[0]
    for number in candidates[1:_TITLE_LINES]:
        # A title that happens to hold the delimiter is followed by a fuller row of text.
        is_text = not any(NUMBER.fullmatch(cell) or cell in MISSING for cell in rows[number][1:100])
        if not is_text or _filled(rows[number]) <= _filled(rows[header]):
            break
        header = number
    return header
