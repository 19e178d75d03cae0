"""One sample's bisulfite or long-read calls, in each format's own coordinates.

| Format | Columns | Counts from |
| --- | --- | --- |
| Bismark CpG report | chrom, pos, strand, methylated, unmethylated, context, trinucleotide | 1 |
| bedMethyl | BED9 with the modification as name, valid coverage, percent, (modified, ...) | 0 |
| methylKit | chrBase, chr, base, strand, coverage, freqC, freqT | 1 |
| Bismark coverage | chrom, pos, pos, percent, methylated, unmethylated | 1 |
| MethylDackel bedGraph | chrom, start, end, percent, methylated, unmethylated | 0 |
| DSS | chr, pos, N, X | 1 |
| counts (methrix) | chrom, pos, methylated, unmethylated | 1 |
| bedGraph | chrom, start, end, percent or fraction | 0 |
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from methbridge._runtime.errors import InputError
from methbridge.cohort.names import casefold
from methbridge.io._tables.layout import NUMBER, is_remark
from methbridge.io._tables.vocabulary import SITE_ID
from methbridge.io.files import PARQUET, open_text

_CHUNK_CHARACTERS = 2**22


@dataclass(frozen=True)
class CallFormat:
    """`fields` names a row's fields, with None for those that are passed over."""

    name: str
    fields: tuple[str | None, ...]
    first_base: int = 1


_PERCENT_AND_COUNTS = ("chrom", "pos", "end", "percent", "meth", "unmeth")
_BED = ("chrom", "pos", None, "code", None, "strand", None, None, None, "depth", "percent")
# The richest first.
FORMATS = REPORT, MODKIT, BED_METHYL, METHYL_KIT, COVERAGE, DACKEL, DSS, COUNTS, BED_GRAPH = (
    CallFormat("Bismark CpG report", ("chrom", "pos", "strand", "meth", "unmeth", "context", None)),
    CallFormat("modkit bedMethyl", (*_BED, "meth"), 0),
    CallFormat("bedMethyl", _BED, 0),
    CallFormat("methylKit", (None, "chrom", "pos", "strand", "depth", "percent", None)),
    CallFormat("Bismark coverage", _PERCENT_AND_COUNTS),
    CallFormat("bedGraph with counts", _PERCENT_AND_COUNTS, 0),
    CallFormat("DSS", ("chrom", "pos", "depth", "meth")),
    CallFormat("counts", ("chrom", "pos", "meth", "unmeth")),
    CallFormat("bedGraph", ("chrom", "pos", "end", "percent"), 0),
)
_TYPES = {
    "chrom": pl.Categorical,
    "strand": pl.Categorical,
    "code": pl.String,
    "context": pl.Categorical,
    "pos": pl.Float64,
    "end": pl.Float64,
}


def _tabbed(text: str) -> str:
    """Rows with single tabs between their fields, however a tool or a spreadsheet has parted them."""
    if "\t" not in text:
        text = text.replace(",", ".").replace(";", "\t") if ";" in text else text.replace(",", "\t")
    if " " in text or '"' in text or "\t\n" in text:
        text = re.sub(r"(?m)^\t+|\t+$", "", re.sub(r" *\t *| +", "\t", text.replace('"', "")))
    return text


def _fields(line: str) -> list[str]:
    return _tabbed(line.strip() + "\n").strip().split("\t")


def _has_position(fields: list[str]) -> bool:
    return len(fields) > 3 and any(map(str.isdigit, fields[1:3])) and not fields[0].startswith("#")


def call_format(path: Path) -> CallFormat | None:
    """The format of a file of calls, or None if it is something else."""
    if path.suffix.lower() in PARQUET:
        return None
    with open_text(path) as stream:
        lines = stream.read(2**14).split("\n")
    rows = [
        _fields(line)
        for line in (lines[:-1] or lines)[:60]
        if not is_remark(line) and not line.startswith("track")
    ]
    first = next((at for at, fields in enumerate(rows) if _has_position(fields)), len(rows))
    headings, rows = [casefold(cell) for cell in rows[first - 1]] if first else [], rows[first:]
    if not rows:
        return None
    if headings[:7] == ["chrbase", "chr", "base", "strand", "coverage", "freqc", "freqt"]:
        return METHYL_KIT
    if headings == ["chr", "pos", "n", "x"]:
        return DSS
    row = rows[0]
    # Below a header of its own, such rows are a table of several samples.
    if (
        not row[1].isdigit()
        or SITE_ID.fullmatch(rows[-1][0])
        or (len(headings) >= len(row) - 1 and len(row) < 9)
    ):
        return None
    if len(row) == 7 and row[2] in ("+", "-"):
        return REPORT
    if len(row) >= 11 and row[2].isdigit() and row[5] in ("+", "-", "."):
        return MODKIT if len(row) >= 18 else BED_METHYL
    if len(row) not in (4, 6) or not all(NUMBER.fullmatch(cell) for cell in row[2:]) or not row[2].isdigit():
        return None
    widths = {int(each[2]) - int(each[1]) for each in rows if len(each) > 2 and (each[1] + each[2]).isdigit()}
    if len(row) == 6:
        if not (row[4] + row[5]).isdigit():
            return None
        # Bismark's merged CpGs count from 1 and span both bases, which looks like one base counted from 0.
        from_one = widths == {0} or (widths == {1} and "merged_cpg_evidence" in path.name.lower())
        return COVERAGE if from_one else DACKEL if widths <= {1, 2} else None
    return BED_GRAPH if widths <= {1, 2} else COUNTS if row[3].isdigit() and widths != {0} else None


def read_calls(path: Path, kind: CallFormat) -> pl.DataFrame:
    """`chrom`, `pos` (1-based), `is_minus`, `meth` and `depth`. Without counts the depth is 1.

    Uncovered rows stay, since they too tell which strand a position is on.
    """
    with open_text(path) as stream:
        first = next((line for line in iter(stream.readline, "") if _has_position(_fields(line))), "")
        if not first:
            raise InputError(f"{path} has a header and no rows.")
        width, tables = len(_fields(first)), []
        while chunk := first + stream.read(_CHUNK_CHARACTERS):
            tables.append(_parse(chunk + stream.readline(), kind, width, path))
            first = ""
    return _calls(pl.concat(tables), kind, path)


def _parse(chunk: str, kind: CallFormat, width: int, path: Path) -> pl.DataFrame:
    names = [
        name or f"field_{number}"
        for number, name in enumerate([*kind.fields, *[None] * (width - len(kind.fields))])
    ]
    used = dict.fromkeys([*filter(None, kind.fields), names[-1]])
    text = _tabbed(chunk).encode()
    table = pl.read_csv(
        text,
        has_header=False,
        separator="\t",
        quote_char=None,
        comment_prefix="#",
        truncate_ragged_lines=True,
        schema={name: _TYPES.get(name, pl.Float32 if name in kind.fields else pl.String) for name in names},
    ).select(*used)
    table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    if len(
        short := table.filter(pl.any_horizontal(pl.all().exclude("percent" if width > 4 else "-").is_null()))
    ):
        raise InputError(
            f"{path} is truncated or damaged: its row at {short['chrom'][0]}:{short['pos'][0] or 0:.0f} "
            "lacks fields."
        )
    return table.select(*filter(None, kind.fields))


def _calls(table: pl.DataFrame, kind: CallFormat, path: Path) -> pl.DataFrame:
    has: Callable[[str], bool] = table.columns.__contains__
    if has("context"):
        contexts = table["context"].unique().to_list()
        if unknown := [name for name in contexts if not re.fullmatch(r"(?i)cpg|[acgthn]+", name, re.ASCII)]:
            raise InputError(f"{path} has the context {unknown[0]!r}, which is none of CG, CHG and CHH.")
        table = table.filter(
            pl.col("context").is_in([name for name in contexts if name.upper() in ("CG", "CPG")])
        )
    if kind is MODKIT:
        table = table.filter(pl.col("code").str.contains(r"^m($|,CG,)"))
    if (
        kind is COUNTS
        and len(table) > 50
        and min((table["meth"] > table["unmeth"]).sum(), (table["meth"] < table["unmeth"]).sum()) == 0
    ):
        raise InputError(
            f"In {path} one count never exceeds the other, so it may be the total and not the unmethylated "
            "reads. For totals, give the file DSS's header and order: chr, pos, N, X."
        )
    if has("percent") and has("unmeth"):
        share = pl.col("meth") / (pl.col("meth") + pl.col("unmeth"))
        stated = pl.col("percent") / (100 if (table["percent"] > 1).any() else 1)
        # MethylDackel rounds its percentages down, so that 1 may be either.
        misfit = pl.min_horizontal((stated - share).abs(), (pl.col("percent") / 100 - share).abs())
        if len(odd := table.filter(misfit.fill_nan(0) > 0.011)):
            raise InputError(
                f"In {path} the percentage at {odd['chrom'][0]}:{odd['pos'][0]:.0f} does not follow from the "
                "last two columns, so they are not the methylated and the unmethylated reads."
            )
    depth = (
        pl.col("depth")
        if has("depth")
        else pl.col("meth") + pl.col("unmeth")
        if has("unmeth")
        else pl.lit(1.0)
    )
    if has("meth"):
        meth = pl.col("meth")
    elif has("depth"):
        meth = (pl.col("percent") * depth / 100).round()
    else:
        meth = pl.col("percent") / (100 if (table["percent"] > 1).any() else 1)
    calls = table.select(
        "chrom",
        pos=pl.col("pos").cast(pl.Int64) + 1 - kind.first_base,
        is_minus=pl.col("strand").is_in(["-", "R"]) if has("strand") else pl.lit(None, pl.Boolean),
        meth=meth.cast(pl.Float32).fill_null(-1),
        depth=depth.cast(pl.Float32),
    ).with_columns(meth=pl.when(pl.col("depth") == 0).then(0).otherwise("meth").cast(pl.Float32))
    wrong = calls.filter(~pl.col("meth").is_between(0, "depth") | ~pl.col("pos").is_between(1, 2**32 - 1))
    if len(wrong):
        raise InputError(
            f"{path} is no {kind.name} file: its row at {wrong['chrom'][0]}:{wrong['pos'][0]} is impossible."
        )
    if not (calls["depth"] > 0).any():
        raise InputError(f"{path} has no covered CpG with a call of 5-methylcytosine.")
    return calls
