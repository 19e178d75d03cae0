"""Annotation tables, and their join to a cohort's sites by id."""

from pathlib import Path

import pandas as pd
import polars as pl

from methbridge.core.errors import InputError, count, listing, warn
from methbridge.core.names import find_column, require_unique
from methbridge.io._beta_table import SITE_COLUMNS
from methbridge.io._layout import MISSING, SPACES, Layout, find_layout, split_line

_NAMES = {
    "site": (*SITE_COLUMNS, "Name", "id"),
    "chrom": ("chrom", "chr", "chromosome", "seqnames"),
    "pos": ("pos", "position", "MAPINFO", "pos_hg19", "pos_hg38", "coordinate"),
    "gene": ("gene", "genes", "gene_symbol", "gene_name", "symbol", "UCSC_RefGene_Name"),
    "design": ("design", "Infinium_Design_Type"),
}
_STRICT = {"pos": ("position", "a whole number"), "design": ("design", "I or II")}
_EPIC_V2_SUFFIX = r"_[TB][CO][12]\d+$"


def read_annotation(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """A table indexed by site id, with whichever of `chrom`, `pos`, `gene` and `design` the source has."""
    if isinstance(source, pd.DataFrame):
        where = "the annotation"
        frame = source if isinstance(source.index, pd.RangeIndex) else source.reset_index(names="site index")
        roles = _roles(list(map(str, frame.columns)), where)
        texts = {role: frame.iloc[:, at].astype("string").fillna("").tolist() for role, at in roles.items()}
        table = pl.DataFrame(texts)
    else:
        where = str(source)
        layout = find_layout(Path(source), [*_NAMES["chrom"], *SITE_COLUMNS])
        table = _read_columns(layout, _roles(layout.columns, where))
    annotation = _tidy(table, where)
    require_unique(annotation.index, "site", where)
    return annotation


def _roles(columns: list[str], where: str) -> dict[str, int]:
    found = {role: find_column(columns, *names) for role, names in _NAMES.items()}
    roles = {"site": 0} | {role: columns.index(name) for role, name in found.items() if name}
    if len(roles) == 1:
        raise InputError(f"{where} has no chrom, pos, gene or design column; it has {listing(columns, 8)}.")
    return roles


def _read_columns(layout: Layout, roles: dict[str, int]) -> pl.DataFrame:
    text, delimiter = "".join(layout.chunks(2**24)), layout.delimiter
    if delimiter == SPACES:
        text, delimiter = "\n".join("\t".join(split_line(line, SPACES)) for line in text.split("\n")), "\t"
    try:
        table = pl.read_csv(
            (delimiter * (len(layout.columns) - 1) + "\n" + text).encode(),
            has_header=False,
            separator=delimiter,
            infer_schema=False,
            columns=sorted(set(roles.values())),
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read {layout.path}: {str(error).splitlines()[0]}") from None
    by_position = dict(zip(sorted(set(roles.values())), table, strict=True))
    return pl.DataFrame({role: by_position[position] for role, position in roles.items()})


def chromosome_names(names: pl.Expr) -> pl.Expr:
    """`7`, `Chr7` and `chr7` are one chromosome. Other contigs keep their names."""
    bare = names.str.replace(r"(?i)^chr", "").str.replace(r"\.0$", "").str.to_uppercase().replace("MT", "M")
    return pl.when(bare.str.contains(r"^([1-9]\d?|[XYM])$")).then("chr" + bare).when(bare != "0").then(names)


def _tidy(table: pl.DataFrame, where: str) -> pd.DataFrame:
    table = table.select(pl.all().str.strip_chars().replace(list(MISSING), None))
    table = table.filter(~pl.col("site").str.starts_with("#"))
    columns: dict[str, pl.Expr] = {
        "site": pl.col("site"),
        "chrom": chromosome_names(pl.col("chrom")),
        "pos": pl.when(pl.col("pos").str.contains(r"^\d{1,3}([,. '\xa0]\d{3})+$"))
        .then(pl.col("pos").str.replace_all(r"\D", ""))
        .otherwise(pl.col("pos"))
        .cast(pl.Float64, strict=False),
        "gene": pl.col("gene").str.split(";").list.unique(maintain_order=True).list.join(";"),
        "design": pl.col("design")
        .str.to_uppercase()
        .replace_strict({"I": "I", "1": "I", "II": "II", "2": "II"}, default=None),
    }
    tidy = table.select(**{name: column for name, column in columns.items() if name in table.columns})
    for name, (noun, expected) in _STRICT.items():
        if name in tidy.columns:
            understood = tidy[name] % 1 == 0 if name == "pos" else tidy[name].is_not_null()
            if len(odd := table.filter(table[name].is_not_null() & ~understood.fill_null(False))):
                site, value = odd.select("site", name).row(0)
                raise InputError(f"In {where} the {noun} of {site!r} is {value!r}, not {expected}.")
    tidy = tidy.unique(maintain_order=True)
    annotation = pd.DataFrame(index=pd.Index(tidy["site"].to_list()))
    for column in tidy.drop("site"):
        if column.name == "pos":
            annotation["pos"] = pd.array(column.replace(0, None).to_numpy(), dtype="Int64")
        else:
            annotation[column.name] = categorical(column)
    return annotation


def categorical(column: pl.Series) -> pd.Categorical:
    levels = column.drop_nulls().unique().sort()
    codes = column.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1)
    return pd.Categorical.from_codes(codes.to_numpy(), pd.Index(levels.to_list(), dtype=object))


def sites_from_ids(ids: pd.Index) -> pd.DataFrame:
    """What ids say by themselves: the locus, and for `chr7:1234` the position."""
    names = pl.DataFrame({"id": ids.tolist()}, schema={"id": pl.String})
    parts = names.select(
        locus=pl.col("id").str.replace(_EPIC_V2_SUFFIX, ""),
        chrom=chromosome_names(pl.col("id").str.extract(r"^(\w+):\d+$")),
        pos=pl.col("id").str.extract(r"^\w+:(\d+)$").cast(pl.Int64, strict=False),
    )
    sites = pd.DataFrame(
        {"locus": ids if parts["locus"].equals(names["id"]) else parts["locus"].to_list()}, ids
    )
    if parts["pos"].is_not_null().any():
        sites["chrom"], sites["pos"] = categorical(parts["chrom"]), pd.array(parts["pos"].to_numpy(), "Int64")
    return sites


def annotate(sites: pd.DataFrame, annotation: pd.DataFrame, where: str) -> pd.DataFrame:
    """`sites` with the annotation's columns, matched by id or else by locus. No site loses its row."""
    keys = sites.index.where(sites.index.isin(annotation.index), sites["locus"])
    known = keys.isin(annotation.index)
    if not known.any():
        raise InputError(
            f"{where} shares no ids with the data: it has {listing(annotation.index[:3], 3)}, "
            f"and the data have {listing(sites.index[:3], 3)}."
        )
    if not known.all():
        absent = sites.index[~known]
        warn(f"{where} lacks {count(len(absent), 'site')}, kept without annotation: {listing(absent, 3)}.")
    joined = annotation.reindex(keys).set_axis(sites.index)
    for name in joined.select_dtypes("category"):
        joined[name] = joined[name].cat.remove_unused_categories()
    return joined.join(sites.drop(columns=joined.columns, errors="ignore"))
