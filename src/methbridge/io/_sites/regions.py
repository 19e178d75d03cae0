"""Intervals of the genome, from a BED file or a table."""

from pathlib import Path

import pandas as pd
import polars as pl

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.spreadsheets import unescape_formulas
from methbridge.cohort.names import casefold, find_column
from methbridge.io._sites.facts import chromosome_names, whole_numbers
from methbridge.io._tables.dialect import Head, is_remark, read_head, split_line
from methbridge.io._tables.layout import MISSING, NUMBER
from methbridge.io._tables.vocabulary import FACTS
from methbridge.io.files import open_text, suffix

_FIELDS = {
    "chrom": FACTS["chrom"],
    "start": ("chromStart", "start"),
    "end": ("chromEnd", "end", "stop"),
    "name": ("name", "gene"),
    "strand": ("strand",),
}
BED_HEADERS = ("track ", "browser ", "track\t")
_BED_FIELDS = {"chrom": 0, "start": 1, "end": 2, "name": 3, "strand": 5}


def bed_fields(cells: list[str]) -> dict[str, int] | None:
    """Where each field lies, if a row is BED's. UCSC's own tables have a number in front."""
    for first in (0, 1) if cells[0].isdigit() else (0,):
        if len(bounds := cells[first + 1 : first + 3]) == 2 and all(map(NUMBER.fullmatch, bounds)):
            return {field: first + at for field, at in _BED_FIELDS.items()}
    return None


def header_of_regions(head: Head) -> tuple[int, list[str]]:
    """The line that names the chromosome, the start and the end, with its cells. Line 0 if none does."""
    for number in head.lines:
        cells = head.cells(number)
        if all(
            {*map(casefold, cells)} & {*map(casefold, _FIELDS[name])} for name in ("chrom", "start", "end")
        ):
            return number, cells
    return 0, []


def read_regions(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Read intervals of the genome, as `mb.pp.aggregate` does.

    Parameters
    ----------
    source
        A BED file, or a table with the columns `chrom`, `start` and `end`, as a file or a DataFrame. Starts
        count from 0 in a file that has no header, ends in `.bed` or calls them `chromStart`, and otherwise
        from 1, as in the tables of `mb.tl.regions`.

    Returns
    -------
    pandas.DataFrame
        `chrom`, `start` and `end`, counted from 1 and inclusive, then `name` and `strand`, which may be
        missing.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("enhancers.bed").write_text("7\\t999\\t2000\\tE1\\n")
    >>> mb.io.read_regions("enhancers.bed").iloc[0, :4].astype(str).tolist()
    ['chr7', '1000', '2000', 'E1']
    """
    return pd.DataFrame(read_intervals(source).to_dict(as_series=False))


def read_intervals(source: str | Path | pd.DataFrame) -> pl.DataFrame:
    if isinstance(source, pd.DataFrame):
        where, first_base = "The table of regions", int(not find_column(source.columns, "chromStart"))
        fields = _named_fields(list(map(str, source.columns)), where)
        texts = {name: source.iloc[:, at].astype("string").fillna("").tolist() for name, at in fields.items()}
    else:
        where = str(path := Path(source).expanduser())
        texts, first_base = _read_file(path)
    table = pl.DataFrame(texts, dict.fromkeys(texts, pl.String))
    table = table.with_columns(**{name: pl.lit("") for name in _FIELDS if name not in texts})
    intervals = table.select(
        chrom=chromosome_names(pl.col("chrom")).fill_null(pl.col("chrom")),
        start=whole_numbers("start") + 1 - first_base,
        end=whole_numbers("end"),
        name=pl.lit(unescape_formulas(table["name"])).replace(list(MISSING), None),
        strand=pl.when(pl.col("strand").is_in(["+", "-"])).then("strand"),
    )
    is_sound = (pl.col("start").is_between(0, pl.col("end") + 1) & (pl.col("chrom") != "")).fill_null(False)
    if len(odd := table.filter(~intervals.select(is_sound).to_series())):
        row = " ".join(odd.select("chrom", "start", "end").row(0))
        raise InputError(f"{where} has the row {row[:60]!r}, which is no chromosome with a start and an end.")
    if intervals.is_empty():
        raise InputError(f"{where} has no regions.")
    return intervals


def _named_fields(columns: list[str], where: str) -> dict[str, int]:
    found = {field: find_column(columns, *names) for field, names in _FIELDS.items()}
    if not (found["chrom"] and found["start"] and found["end"]):
        raise InputError(
            f"{where} needs the columns 'chrom', 'start' and 'end'; it has {listing(columns, 8)}."
        )
    return {field: columns.index(name) for field, name in found.items() if name}


def _read_file(path: Path) -> tuple[dict[str, list[str]], int]:
    """The cells of each field, and what the starts count from."""
    head = read_head(path)
    with open_text(path) as stream:
        lines = {
            number: line
            for number, line in enumerate(stream, 1)
            if not (is_remark(line) or line.startswith(BED_HEADERS))
        }
    above, header = header_of_regions(head)
    if header:
        # R's write.table gives the row names no heading.
        header = [""] * (
            len(head.cells(head.typical[0])) == len(header) + 1 and above != head.typical[0]
        ) + header
        fields = _named_fields(header, str(path))
    elif found := next(filter(None, (bed_fields(head.cells(number)) for number in head.content)), None):
        # A title has no number where the bounds belong, and a damaged row has one.
        bounds = slice(found["start"], found["end"] + 1)
        first = next(n for n in head.content if any(map(NUMBER.fullmatch, head.cells(n)[bounds])))
        above, fields = first - 1, found
    else:
        raise InputError(f"{path} holds no regions: each row needs a chromosome, a start and an end.")
    rows = [split_line(line, head.delimiter) for number, line in lines.items() if number > above]
    is_bed = not header or suffix(path) == ".bed" or find_column(header, "chromStart")
    texts = {
        name: ["".join(row[at : at + 1]) for row in rows if row != header] for name, at in fields.items()
    }
    return texts, int(not is_bed)
