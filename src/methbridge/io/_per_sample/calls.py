"""One file of calls, as the methylated and all reads at each cytosine."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise, starmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge.cohort.cytosines import Cytosines
from methbridge.io._per_sample.call_formats import SUMMARY_ROW, CallLayout
from methbridge.io._per_sample.call_kinds import Rank, RowFilter
from methbridge.io._summary import leave_out
from methbridge.io._tables.dialect import SPACES
from methbridge.io._tables.layout import MISSING
from methbridge.io.files import open_text

_CHUNK_CHARACTERS = 2**23
_TYPES = {
    **dict.fromkeys(("strand", "base", "code", "context", "haplotype"), pl.Categorical),
    **dict.fromkeys(("chrom", "sequence"), pl.String),
    "pos": pl.Float64,
}
_WHOLE = ("pos", "meth", "unmeth", "depth")
# Rounding a percentage to a whole number moves it by up to this share.
_ROUNDING = 0.0051


class Rows(NamedTuple):
    """Positions from 1 with their reads, in the smallest types. Without counts the depth is 1.

    Rows without reads or without a call stay, since they too tell which strand a position is on.
    """

    pos: NDArray[np.uint32]
    meth: NDArray[Any]
    depth: NDArray[Any]
    is_minus: NDArray[np.bool_]


@dataclass
class Tally:
    """What files hold beside the wanted calls: the other rows by kind, and the reads outside CpGs."""

    n_rows: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)
    non_cpg_meth: float = 0
    non_cpg_depth: float = 0

    def add_non_cpg(self, table: pl.DataFrame, layout: CallLayout, path: Path) -> None:
        if len(table):
            meth, depth = _reads(table, layout, path, is_percent=False)
            called = table.select(meth=meth, depth=depth).cast(pl.Float64).drop_nans()
            self.non_cpg_meth += float(called["meth"].sum())
            self.non_cpg_depth += float(called["depth"].sum())


def read_calls(
    path: Path, layout: CallLayout, wanted: Cytosines, tally: Tally, *, is_percent: bool
) -> dict[str, list[Rows]]:
    """The wanted rows of each chromosome, in pieces."""
    row_filter = RowFilter(wanted, path)

    def of_context(table: pl.DataFrame) -> pl.DataFrame:
        rows, non_cpg = row_filter.by_context(table)
        tally.n_rows += len(table)
        tally.add_non_cpg(non_cpg, layout, path)
        return rows

    tables: Iterator[pl.DataFrame] = map(of_context, chunks_of_calls(path, layout))
    # Only all of a file's rows tell what its levels, or two bare counts, are.
    if "meth" not in layout.fields or len(layout.format.names) == 4:
        tables = iter([pl.concat(tables, how="vertical_relaxed")])
    found = defaultdict[Rank, defaultdict[str, list[Rows]]](lambda: defaultdict(list))
    for rank, table in map(row_filter.by_code, tables):
        if len(table):
            table, runs = _by_chromosome(_split_groups(table) if "cpgs" in table else table)
            rows = _rows(table, layout, path, is_percent)
            for name, run in runs.items():
                found[rank][name].append(Rows._make(column[run] for column in rows))
    tally.passed_over += row_filter.passed_over
    best = found[min(found)] if found else {}
    if not any(rows.depth.any() for pieces in best.values() for rows in pieces):
        others = ", ".join(sorted(row_filter.passed_over))
        raise InputError(
            f"{path} has no covered call of {wanted}"
            + (f", but rows of {others}; choose with context= and modification=." if others else ".")
        )
    return best


def chunks_of_calls(path: Path, layout: CallLayout) -> Iterator[pl.DataFrame]:
    with open_text(path) as stream:
        for _ in islice(stream, layout.first_line - 1):
            pass
        is_first = True
        while chunk := stream.read(_CHUNK_CHARACTERS):
            yield _parse(_without_summary(chunk + stream.readline(), path), layout, path, is_first)
            is_first = False


def _by_chromosome(table: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, slice]]:
    """The table with each chromosome's rows together, and where those lie."""
    starts = table["chrom"].ne_missing(table["chrom"].shift()).arg_true()
    names = table["chrom"].gather(starts)
    if names.n_unique() < len(names):
        return _by_chromosome(table.sort("chrom", maintain_order=True))
    return table, dict(zip(names, starmap(slice, pairwise([*starts, len(table)])), strict=True))


def _rows(table: pl.DataFrame, layout: CallLayout, path: Path, is_percent: bool) -> Rows:
    if table["pos"].dtype.is_float():
        if table["pos"].is_nan().any():
            raise InputError(f"{path} has a row without a position.")
        if len(odd := table.filter(pl.col("pos").floor() != pl.col("pos"))):
            raise InputError(
                f"In {path} the position {_place(odd)} is no whole number; remove its separators."
            )
    reads, first_base = _reads(table, layout, path, is_percent), layout.format.first_base
    pos, meth, depth = (each.to_numpy() for each in table.select("pos", meth=reads[0], depth=reads[1]))
    is_called = (depth != 0) & ~np.isnan(meth + depth)
    if not is_called.all():
        meth, depth = np.where(is_called, meth, 0), np.where(is_called, depth, 0)
    is_possible = (
        (meth >= 0) & (meth <= depth) & (depth < 2**32 - 1) & (pos >= first_base) & (pos < 2**32 - 1)
    )
    if depth.dtype.kind == "f":
        is_possible &= np.floor(depth) == depth
    if not is_possible.all():
        place = _place(table[int(is_possible.argmin())].with_columns(pl.col("pos") + 1 - first_base))
        raise InputError(f"{path} is no {layout.format.name} file: its row at {place} is impossible.")
    is_minus = np.zeros(len(pos), bool)
    if layout.has_strands:
        is_minus = (
            table["strand" if "strand" in table else "base"].is_in(["-", "R", "r", "G", "g"]).to_numpy()
        )
    return Rows(pos.astype(np.uint32) + (1 - first_base), _narrowed(meth), _narrowed(depth), is_minus)


def _narrowed(reads: NDArray[Any]) -> NDArray[Any]:
    whole = reads.astype(np.min_scalar_type(int(reads.max())))
    return whole if (whole == reads).all() else reads.astype(np.float32)


def _without_summary(chunk: str, path: Path) -> str:
    last_line = chunk[-1000:].rstrip().rpartition("\n")[2]
    if not (found := SUMMARY_ROW.match(last_line)):
        return chunk
    leave_out(f"Left out of {path.name}: its last row, {found[1]!r}.")
    return _without_summary(chunk[: chunk.rindex(last_line)], path)


def _place(rows: pl.DataFrame) -> str:
    return f"{rows['chrom'][0]}:{str(rows['pos'][0]).removesuffix('.0')}"


def _parse(chunk: str, layout: CallLayout, path: Path, is_first: bool) -> pl.DataFrame:
    names = [f"_{at}" if name.startswith("_") else name for at, name in enumerate(layout.fields)]
    types = {name: _TYPES.get(name, pl.Float32) for name in names if not name.startswith("_")}
    # Whole numbers parse fastest, but pandas and R may write them as 12.0 or 1e+05.
    whole = types | {name: pl.UInt32 for name in _WHOLE if name in types}
    # A level beside counts only confirms what those are, which the first rows do for all plain ones.
    if not is_first and "unmeth" in types:
        whole.pop("level", None)
    text = chunk.encode()
    for schema in (whole, types) if " " not in chunk and '"' not in chunk else ():
        with suppress(pl.exceptions.PolarsError):
            table = pl.read_csv(
                text,
                has_header=False,
                separator=layout.delimiter,
                quote_char=None,
                truncate_ragged_lines=True,
                schema={name: schema.get(name, pl.String) for name in names},
                # The last field shows whether a row is whole.
                columns=[at for at, name in enumerate(names) if name in schema or name == names[-1]],
            )
            if not any(column.has_nulls() for column in table):
                return table.select(list(schema))
    return _parse_by_cell(chunk, layout.delimiter, names, types, path)


def _parse_by_cell(
    chunk: str, delimiter: str, names: list[str], types: dict[str, Any], path: Path
) -> pl.DataFrame:
    """The careful way: it takes padding, quotes, remarks, decimal commas and missing calls."""
    lines = pl.Series([chunk]).str.split("\n").explode()
    lines = lines.filter(~lines.str.contains(r'^([#!]|```|[-\s;|,"]*$)'))
    lines = lines.str.replace_all(r'"(\d+),(\d+)(,\d+)?"', "$1.$2").str.replace_all('"', "", literal=True)
    parting = r"\s+" if delimiter == SPACES else rf" *[{delimiter}] *| +"
    rows = lines.str.strip_chars(" ").str.replace_all(parting, "\t").str.split("\t")
    texts = pl.DataFrame({name: rows.list.get(names.index(name), null_on_oob=True) for name in types})
    if len(short := texts.filter(rows.list.len() < len(names))):
        raise InputError(f"{path} is truncated or damaged: its row at {_place(short)} lacks fields.")
    columns = []
    for cells in texts:
        if types[cells.name].is_float():
            numbers = cells.str.replace(",", ".", literal=True).cast(types[cells.name], strict=False)
            if len(odd := texts.filter(numbers.is_null() & ~cells.is_in(MISSING))):
                raise InputError(
                    f"In {path} the row at {_place(odd)} holds {odd[cells.name][0][:40]!r}, "
                    "which is not a number."
                )
            cells = numbers.fill_null(float("nan"))
        columns.append(cells.cast(types[cells.name]))
    return pl.DataFrame(columns)


def _split_groups(table: pl.DataFrame) -> pl.DataFrame:
    """nanopolish gives neighbouring CpGs one row, with a sequence that shows where each lies."""
    places = pl.col("sequence").str.to_uppercase().str.find_many(["CG"]).cast(pl.List(pl.Int64))
    return (
        table.with_columns(offset=pl.when(pl.col("cpgs") > 1).then(places).otherwise([0]))
        .with_columns(first=pl.col("offset").list.first())
        .explode("offset")
        .with_columns(
            pl.col("meth", "depth") / pl.col("cpgs"),
            pos=pl.col("pos") + (pl.col("offset") - pl.col("first")).fill_null(0),
        )
    )


def _reads(table: pl.DataFrame, layout: CallLayout, path: Path, is_percent: bool) -> tuple[pl.Expr, pl.Expr]:
    """The methylated and all reads. Counts are taken wherever the file has them."""
    if "unmeth" in table:
        _check_counts(table, layout, path)
        depth = pl.col("meth") + pl.col("unmeth") + (pl.col("other_mod") if "other_mod" in table else 0)
        return pl.col("meth"), depth
    if "meth" in table:
        return pl.col("meth"), pl.col("depth")
    called = table.filter(pl.col("level").is_not_nan())
    if {*table.columns} <= {"chrom", "pos", "level", "depth"}:
        if held := layout.other_values:
            raise InputError(
                f"Column 4 of {path} holds {held}, as its track line says. Read the methylation levels."
            )
        if not is_percent:
            _check_levels(called, path)
    full = 100 if is_percent else _full_level(called, layout)
    if "score" in table and (depths := _called_reads(table, full)) is not None:
        return (pl.col("level") / full * depths).round(), pl.lit(depths)
    if "depth" not in table:
        return pl.col("level") / full, pl.lit(1.0)
    # Where the level does not point to a number of reads, as when the depth has filtered ones, it stays.
    reads, misfits = pl.col("level") / full * pl.col("depth"), _misfits(table, full)
    is_clear = (misfits <= _ROUNDING / 100) | ((misfits <= _ROUNDING) & (table["depth"] < 100))
    return pl.when(is_clear).then(reads.round()).otherwise(reads), pl.col("depth")


def _called_reads(table: pl.DataFrame, full: int) -> pl.Series | None:
    """modbam2bed's depth has reads without a call too, and its score is the thousandths that have one.

    None where the levels are no shares of those reads, since others use the score differently.
    """
    depths = (table["score"].cast(pl.Float64) * table["depth"] / 1000).ceil().cast(pl.Float32)
    is_its_score = (table["code"] == "5mC").all() and (table["score"] != table["depth"]).any()
    fits = is_its_score and _misfits(table.with_columns(depth=depths), full).le(_ROUNDING / 50).all()
    return depths if fits else None


def _misfits(table: pl.DataFrame, full: int) -> pl.Series:
    """How far each level lies from the nearest share of whole reads."""
    reads = table["level"] / full * table["depth"]
    return ((reads - reads.round()).abs() / table["depth"]).fill_nan(0)


def _full_level(called: pl.DataFrame, layout: CallLayout) -> int:
    """100 for percentages, and 1 for fractions."""
    if "unmeth_level" in called:
        return 100 if (called["level"] + called["unmeth_level"] > 1.5).any() else 1
    if (called["level"] > 1).any():
        return 100
    # No percentage is smaller than that of one read.
    if "depth" in called and (called["level"] * called["depth"]).is_between(0, 50, "none").any():
        return 1
    return layout.format.full


def _check_levels(called: pl.DataFrame, path: Path) -> None:
    """Plain BED does not say what its fourth column is, and whole numbers may be reads."""
    levels = called["level"]
    if not ((levels % 1 == 0).all() and (levels > 1).any()):
        return
    if "depth" in called:
        are_percentages = (levels > called["depth"]).any() and _misfits(called, 100).le(_ROUNDING).all()
    else:
        are_percentages = len(levels) < 5 or (
            levels.is_between(0, 100).all() and levels.is_in([0.0, 100.0]).any()
        )
    if not are_percentages:
        raise InputError(
            f"Column 4 of {path} has only whole numbers, which may be read depths or counts. Read the "
            "methylation levels, or if these are percentages, say so with values='percent' (--values "
            "percent)."
        )


def _check_counts(table: pl.DataFrame, layout: CallLayout, path: Path) -> None:
    """Where nothing but their order tells what two counts are."""
    if "level" in table:
        share = pl.col("meth") / (pl.col("meth") + pl.col("unmeth"))
        stated = pl.col("level") / (100 if (table["level"].drop_nans() > 1).any() else 1)
        # MethylDackel rounds its percentages down, so that 1 may be either.
        misfit = pl.min_horizontal((stated - share).abs(), (pl.col("level") / 100 - share).abs())
        if len(odd := table.filter(misfit.fill_nan(0) > 0.011)):
            raise InputError(
                f"In {path} the percentage at {_place(odd)} does not follow from the last two columns "
                "of counts, so they are not the methylated and the unmethylated reads."
            )
    elif (
        len(layout.format.names) == 4
        and len(table) > 50
        and min((table["meth"] > table["unmeth"]).sum(), (table["meth"] < table["unmeth"]).sum()) == 0
    ):
        raise InputError(
            f"In {path} one count never exceeds the other, so it may be the total and not the unmethylated "
            "reads. For totals, give the file DSS's header and order: chr, pos, N, X."
        )
