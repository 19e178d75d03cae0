"""The formats of bisulfite and long-read calls, each known by what its rows hold."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import mode

from methbridge._runtime.errors import InputError
from methbridge.cohort.names import casefold
from methbridge.io._tables.dialect import SPACES, Head
from methbridge.io._tables.layout import MISSING, NUMBER, SUMMARY_ROWS
from methbridge.io._tables.vocabulary import SITE_ID

_LONGEST_LINE = 500
SUMMARY_ROW = re.compile(rf'"?({"|".join(SUMMARY_ROWS)})"?[\s,;|]', re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,. '\xa0]\d{3})+")
_ANY = r"[^\t]*"
_ABSENT = "|".join(map(re.escape, MISSING))
_POSITION, _COUNT = r"\d+(\.0|(\.\d+)?e\+\d+)?", rf"-?\d+([.,]0*|(\.\d+)?e\+\d+)?|{_ABSENT}"
_LEVEL = rf"-?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|{_ABSENT}"
# What a field's cells look like. Those that begin with an underscore are not read.
_CELLS = {
    **dict.fromkeys(("pos", "_end"), _POSITION),
    **dict.fromkeys(("meth", "unmeth", "other_mod", "depth", "_count"), _COUNT),
    **dict.fromkeys(("level", "_level", "score"), _LEVEL),
    "strand": r"[-+.FR]",
    "base": "[CG]",
    "context": r"[a-z]\S*|-+",
    "haplotype": r"total|hap\d",
    "_strand_calls": r"C:\S+",
}


@dataclass(frozen=True)
class CallFormat:
    """`fields` names a row's fields, and ends in `...` if more may follow.

    `first_base` is what positions count from. `full` is the level of a site that is fully methylated, where
    the values leave a choice. A format with `headings`, one a field, is known by those, and one with `spans`
    by how far a row's end lies from its start.
    """

    name: str
    fields: str
    first_base: int = 1
    full: int = 100
    headings: str = ""
    spans: frozenset[int] | None = None
    in_file_name: str = ""

    @property
    def names(self) -> list[str]:
        return self.fields.removesuffix(" ...").split()

    def fields_under(self, cells: list[str]) -> list[str] | None:
        """The field below each cell, if the format's headings are among them, in any order."""
        fields = dict(zip(self.headings.split(), self.names, strict=False))
        found = [
            next((fields[each] for each in fields if re.fullmatch(each, casefold(cell))), "_")
            for cell in cells
        ]
        return found if fields and all(found.count(name) == 1 for name in self.names) else None

    def fitting(self, rows: list[list[str]], is_headed: bool, file_name: str) -> list[list[str]]:
        """Those of a file's first rows that are in this format, or none if the file is not."""
        width, names = len(rows[0]), self.names
        # Below a header of its own, or after ids, a few numbers are those of several samples.
        is_table = (is_headed and width < 9 and "context" not in names) or SITE_ID.fullmatch(rows[-1][0])
        is_wide_so = width == len(names) or (width > len(names) and self.fields.endswith("..."))
        if self.headings or is_table or not (is_wide_so and self.in_file_name in file_name.lower()):
            return []
        pattern = re.compile("\t".join(f"({_CELLS.get(name, _ANY)})" for name in names), re.IGNORECASE)
        fitting = [row for row in rows if pattern.fullmatch("\t".join(row[: len(names)]))]
        if self.spans and not {float(row[2]) - float(row[1]) for row in fitting} <= self.spans:
            return []
        return fitting if 2 * len(fitting) >= len(rows) else []


_BED = "chrom pos _end code _ strand _count _count _"
_LEVEL_AND_COUNTS, _ONE_CPG = "chrom pos _end level meth unmeth", frozenset({1, 2})
# Bismark's merged CpGs count from 1 and span both bases, which looks like one base counted from 0.
MERGED_COVERAGE = CallFormat(
    "Bismark coverage", _LEVEL_AND_COUNTS, spans=frozenset({1}), in_file_name="merged_cpg_evidence"
)
# The richest first.
FORMATS = (
    CallFormat("Bismark CpG report", "chrom pos strand meth unmeth context _"),
    CallFormat("ALLC", "chrom pos strand context meth depth _count ..."),
    CallFormat("CGmap", "chrom base pos context _ _level meth depth"),
    CallFormat("modkit bedMethyl", f"{_BED} depth _level meth{' _count' * 6} ...", 0),
    CallFormat("modbam2bed bedMethyl", f"{_BED} _count _level unmeth meth _count _count other_mod", 0),
    CallFormat("modbam2bed bedMethyl", f"{_BED} _count level unmeth meth _count ...", 0),
    CallFormat("bedMethyl", "chrom pos _end code score strand _count _count _ depth level ...", 0),
    CallFormat("MethBat pileup", "chrom pos _end code _ strand _level haplotype _count meth unmeth ...", 0),
    CallFormat("pb-CpG-tools", "chrom pos _end _level haplotype _count meth unmeth ...", 0),
    CallFormat(
        "methylKit",
        "chrom pos strand depth level unmeth_level",
        headings="chr base strand coverage freqc freqt",
    ),
    MERGED_COVERAGE,
    CallFormat("Bismark coverage", _LEVEL_AND_COUNTS, spans=frozenset({0})),
    CallFormat("bedGraph with counts", _LEVEL_AND_COUNTS, 0, spans=_ONE_CPG),
    CallFormat(
        "nanopolish",
        "chrom pos cpgs depth meth sequence",
        0,
        headings=r"chromosome start num\w+ingroup calledsites calledsitesmethylated groupsequence",
    ),
    CallFormat("BISCUIT", "chrom pos _end base context _ _ level meth unmeth", 0, spans=_ONE_CPG),
    CallFormat("BISCUIT", f"{_LEVEL_AND_COUNTS} _strand_calls", 0, spans=_ONE_CPG),
    CallFormat("BISCUIT", "chrom pos _end base context _ _ level depth", 0, 1, spans=_ONE_CPG),
    CallFormat("BISCUIT", "chrom pos _end level depth _strand_calls", 0, 1, spans=_ONE_CPG),
    CallFormat("BISCUIT", "chrom pos _end level depth", 0, 1, spans=_ONE_CPG),
    CallFormat("DSS", "chrom pos depth meth", headings="chr pos n x"),
    CallFormat("bedGraph", "chrom pos _end level", 0, 1, spans=_ONE_CPG),
    CallFormat("bedGraph", "chrom pos _end level", 1, 1, spans=frozenset({0})),
    CallFormat("counts", "chrom pos meth unmeth"),
)


@dataclass(frozen=True)
class CallLayout:
    """`fields` has a name for each field of the file's rows, which begin at `first_line`.

    `title` is what a track line says of the values, and `first_row` has the first cells by field. A file
    that `spans_cpgs` has rows for both bases of a CpG together.
    """

    format: CallFormat
    delimiter: str
    first_line: int
    fields: tuple[str, ...]
    title: str
    first_row: dict[str, str]
    spans_cpgs: bool = False

    @property
    def other_values(self) -> str | None:
        """What the track line says that the file holds in place of methylation levels."""
        said = re.search(r'(?i)methylation (counts|logit)|\b(depths?|coverage)"', self.title)
        return (
            None
            if not said or "meth" in self.fields
            else "logits"
            if "logit" in said[0].lower()
            else "read depths"
        )

    @property
    def has_strands(self) -> bool:
        return bool({"strand", "base"} & set(self.fields))

    @property
    def has_counts(self) -> bool:
        return bool({"meth", "depth"} & set(self.fields))


def call_layout(head: Head) -> CallLayout | None:
    """None if the file is something else than calls."""
    if len(_cells(head, head.typical[0])) < 3:
        return None
    lines = {
        number: _cells(head, number)
        for number in head.content[:60]
        if len(head.lines[number]) < _LONGEST_LINE and not SUMMARY_ROW.match(head.lines[number])
    }
    for (_, cells), (below, row) in pairwise(lines.items()):
        for kind in () if any(map(NUMBER.fullmatch, cells)) else FORMATS:
            if kind.headings and (found := kind.fields_under(cells)):
                # R's write.table gives the row names no heading.
                return CallLayout(
                    kind, head.delimiter, below, (*["_"] * (len(row) - len(cells) == 1), *found), "", {}
                )
    if len(start := head.cells(head.content[0])) > 3 and all(
        SITE_ID.fullmatch(f"{cells[0]}:1") and _GROUPED_DIGITS.fullmatch("".join(cells[1:2]))
        for cells in (start, head.cells(head.typical[0]))
    ):
        raise InputError(
            f"In {head.path} the position {start[1]!r} has a thousands separator; save it without."
        )
    placed = (
        number
        for number, cells in lines.items()
        if len(head.cells(number)) > 3 and any(re.fullmatch(_POSITION, cell) for cell in cells[1:4])
    )
    if (first := next(placed, None)) is None:
        return None
    above = [number for number in lines if number < first]
    tracks = [number for number in above if head.lines[number].lower().lstrip('"').startswith("track")]
    n_headings = sum(map(bool, lines[above[-1]])) if above[-1:] != tracks[-1:] else 0
    rows = [cells for number, cells in lines.items() if number >= first]
    # R writes row names, and a spreadsheet may have empty columns, in front.
    n_before = 1 if n_headings == len(rows[0]) - 1 else next(at for at, cell in enumerate(rows[0]) if cell)
    width = mode(map(len, rows)) - n_before
    rows = [(cells[n_before:] + [""] * width)[:width] for cells in rows]
    for kind in FORMATS:
        if fitting := kind.fitting(rows, n_headings >= width - 1, head.path.name):
            fields = (*["_"] * n_before, *(kind.names + ["_"] * width)[:width])
            title = head.lines[tracks[-1]] if tracks else ""
            spans_cpgs = "_end" in kind.names and any(float(row[2]) - float(row[1]) == 2 for row in fitting)
            first_row = dict(zip(kind.names, fitting[0], strict=False))
            return CallLayout(kind, head.delimiter, first, fields, title, first_row, spans_cpgs)
    return None


def _cells(head: Head, number: int) -> list[str]:
    """modkit has parted its first fields by tabs, and the later ones by spaces."""
    cells = head.cells(number)
    if head.delimiter != SPACES and len(cells) > 9:
        cells = [part for cell in cells for part in cell.split() or [""]]
    while cells and not cells[-1]:
        cells.pop()
    return cells
