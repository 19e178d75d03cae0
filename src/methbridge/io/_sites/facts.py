"""From a manifest's text columns to the columns of `var`."""

from collections.abc import Sequence

import pandas as pd
import polars as pl

from methbridge._runtime.errors import InputError, count, warn
from methbridge.cohort.genome import UNKNOWN, agreed, genome_named
from methbridge.cohort.names import find_column, require_unique
from methbridge.cohort.sites import FLAGS, MINOR_MASK
from methbridge.illumina.platforms import Annotation, platform_of_probes
from methbridge.io._summary import leave_out
from methbridge.io._tables.layout import MISSING
from methbridge.io._tables.vocabulary import FACTS

# The promoter, in base pairs before and after the transcription start.
UPSTREAM, DOWNSTREAM = 1500, 500
_PROMOTER_REGIONS = ["TSS1500", "TSS200", "1stExon", "exon_1"]
# As in DMRcate's rmSNPandCH: a variant this near to the CpG, and this common, changes the reading.
_SNP_DISTANCE, _SNP_FREQUENCY = 2, 0.05
# The masks that sesame applies by default, under their present and their earlier names. The others, such as
# those for rare variants, would take a large share of an array.
_MASKS = {
    "snp": r"M_\w*(SNPcommon|commonSNP\d*)_5pt|channel_switch|extension|snp5_(GMAF1p|common)",
    "cross_reactive": r"M_mapping|M_nonuniq|mapping|nonunique|sub30_copy",
    "masked": r"M_general",
}
_OTHER_BUILD: dict[str, dict[str, tuple[str, ...]]] = {
    "hg18": {"pos": ("pos_ncbi36", "Coordinate_36"), "chrom": ("Chromosome_36",)},
    "hg19": {"pos": ("pos_hg19",)},
    "hg38": {"pos": ("pos_hg38",), "start": ("Start_hg38",), "end": ("End_hg38",), "chrom": ("CHR_hg38",)},
}
_STRICT = {
    "pos": ("position", "a whole number"),
    "design": ("design", "I or II"),
    "address_a": ("address", "a whole number"),
    "address_b": ("address", "a whole number"),
}


def fact_columns(columns: list[str], genome: str = UNKNOWN) -> dict[str, str]:
    """The column of each fact. Where a manifest has positions for several builds, those of `genome` win."""
    found = {fact: find_column(columns, *names) for fact, names in FACTS.items()}
    preferred = {fact: find_column(columns, *names) for fact, names in _OTHER_BUILD.get(genome, {}).items()}
    if preferred.get("pos") or preferred.get("start"):
        found |= {"pos": None, "build": None} | {fact: name for fact, name in preferred.items() if name}
    return {fact: name for fact, name in found.items() if name}


def site_table(texts: pl.DataFrame, where: str, headings: Sequence[str] = ()) -> Annotation:
    """`texts` has the column `site` and others named by their fact. `headings` may mention the build."""
    texts = texts.select(pl.all().str.strip_chars().replace(list(MISSING), None))
    is_comment = pl.col("site").str.contains("^(#|```)") & pl.all_horizontal(
        True, pl.exclude("site").is_null()
    )
    texts = _without_probe_spans(texts.filter(pl.col("site").is_not_null() & ~is_comment), where)
    # One base does not matter to a probe, which has an id, so there a start serves without its end.
    alone = "start" in texts.columns and not {"pos", "end"} & set(texts.columns)
    texts = texts.rename({"start": "pos"}) if alone else texts
    tidy = texts.select(**_expressions(texts))
    for name, (noun, expected) in _STRICT.items():
        if name in texts.columns and len(
            odd := texts.filter(texts[name].is_not_null() & tidy[name].is_null())
        ):
            site, value = odd.select("site", name).row(0)
            raise InputError(f"In {where} the {noun} of {site!r} is {value!r}, not {expected}.")
    genome = agreed("genome build", {f"column {name!r} of {where}": genome_named(name) for name in headings})
    if "build" in texts.columns and "pos" in tidy.columns and genome == UNKNOWN:
        genome, tidy = _one_build(texts["build"], tidy, where)
    if tidy["site"].n_unique() < len(tidy):
        tidy = tidy.unique(maintain_order=True)

    sites = pd.DataFrame(index=pd.Index(tidy["site"].to_list(), dtype=object))
    require_unique(sites.index, "site", where)
    for column in tidy.drop("site"):
        if column.dtype == pl.Int64:
            column = column.replace(0, None) if column.name == "pos" else column
            sites[column.name] = pd.arrays.IntegerArray(
                column.fill_null(0).to_numpy(writable=True), column.is_null().to_numpy(writable=True)
            )
        else:
            sites[column.name] = column.to_numpy() if column.dtype == pl.Boolean else categorical(column)
    return Annotation(sites, platform=platform_of_probes(len(sites)), genome=genome, source=where)


def _without_probe_spans(texts: pl.DataFrame, where: str) -> pl.DataFrame:
    """A probe's CpG lies at either end of its 50 bases, so their start is no position."""
    if "pos" in texts.columns or not {"start", "end"} <= set(texts.columns):
        return texts
    probes = texts.filter(pl.col("site").str.contains(r"^cg\d"))
    if (span := probes.select((whole_numbers("end") - whole_numbers("start")).median()).item() or 0) <= 2:
        return texts
    leave_out(
        f"The start and end in {where} span {span:.0f} bases, so they are a probe's and no CpG's, and "
        "its sites get no position. Add the CpG's as a column 'pos'."
    )
    return texts.drop("start", "end")


def with_position_ids(texts: pl.DataFrame, where: str) -> pl.DataFrame:
    """For a table that has no ids: `chr7:1234`, from its chromosome and position."""
    placed = texts.with_columns(site=pl.lit(""))
    columns = _expressions(placed)
    if "pos" not in columns:
        raise InputError(f"{where} has a start column and no end, so it is unclear whether it counts from 0.")
    ids = placed.select(pl.format("{}:{}", columns["chrom"], columns["pos"])).to_series()
    if ids.has_nulls():
        raise InputError(
            f"Row {ids.is_null().arg_true()[0] + 1} of {where} has no chromosome or no position."
        )
    return texts.with_columns(site=ids)


def _expressions(texts: pl.DataFrame) -> dict[str, pl.Expr]:
    """What can be had from the facts present. Of two ways to one column, the later wins."""
    has = set(texts.columns).issuperset
    channel = (
        pl.col("channel")
        .str.head(1)
        .str.to_uppercase()
        .replace_strict({"G": "Grn", "R": "Red"}, default=None)
    )
    is_two = _design("design" if has({"design"}) else "type") == "II"
    distances = pl.col("distance").str.split(";").list.eval(pl.element().cast(pl.Float64, strict=False))
    regions = pl.col("region").str.split(";")
    ways: list[tuple[str, set[str], pl.Expr]] = [
        ("site", set(), pl.col("site")),
        ("chrom", {"chrom"}, chromosome_names(pl.col("chrom"))),
        ("pos", {"start", "end"}, whole_numbers("start") + _counts_from_zero()),
        ("pos", {"pos"}, whole_numbers("pos")),
        ("gene", {"gene"}, _joined(pl.col("gene").str.split(";"))),
        ("design", {"type", "address_a"}, _design("type")),
        ("design", {"design"}, _design("design")),
        ("channel", {"channel"}, channel),
        ("address_a", {"address_a"}, whole_numbers("address_a")),
        ("address_b", {"address_b"}, whole_numbers("address_b")),
        ("n_cpg", {"sequence_a", "sequence_b", "design"}, _cpgs_under_probe(is_two)),
        ("n_cpg", {"n_cpg"}, whole_numbers("n_cpg")),
        ("island", {"island"}, _nearest_to_island()),
        (
            "promoter",
            {"gene", "region"},
            _genes_where(regions.list.eval(pl.element().is_in(_PROMOTER_REGIONS))),
        ),
        (
            "promoter",
            {"gene", "distance"},
            _genes_where(distances.list.eval(pl.element().is_between(-UPSTREAM, DOWNSTREAM))),
        ),
        ("promoter", {"promoter"}, pl.col("promoter")),
        ("snp", {"snp_distance", "snp_frequency"}, _near_common_snp()),
        *((flag, {"masks"}, _has_mask(pattern)) for flag, pattern in _MASKS.items()),
        (MINOR_MASK, {"masks"}, _has_mask(".+") & ~_has_mask("|".join(_MASKS.values()))),
        *((flag, {flag}, _is_set(flag)) for flag in FLAGS),
    ]
    return {name: expression for name, needs, expression in ways if has(needs)}


def chromosome_names(names: pl.Expr) -> pl.Expr:
    """`7`, `Chr7` and `chr7` are one chromosome. Other contigs keep their names."""
    bare = names.str.normalize("NFKC").str.replace(r"(?i)^chr", "").str.to_uppercase().replace("MT", "M")
    # A spreadsheet may have written 3 as 3.0 or 3.00E+00.
    number = bare.cast(pl.Float32, strict=False)
    bare = (
        pl.when(number.floor() == number)
        .then(number.cast(pl.UInt8, strict=False).cast(pl.String))
        .otherwise(bare)
    )
    bare = bare.fill_null(names)
    named = ~bare.is_in(["0", "*", "NA", "MULTI"])
    return pl.when(bare.str.contains(r"^([1-9]\d?|[XYM])$")).then("chr" + bare).when(named).then(names)


def whole_numbers(name: str) -> pl.Expr:
    """Also as spreadsheets write it, with thousands separators or an exponent."""
    text = pl.col(name)
    grouped = text.str.contains(r"^\d{1,3}([,. '\xa0]\d{3})+$")
    number = (
        pl.when(grouped).then(text.str.replace_all(r"\D", "")).otherwise(text).cast(pl.Float64, strict=False)
    )
    return pl.when(number % 1 == 0).then(number).cast(pl.Int64, strict=False)


def _counts_from_zero() -> pl.Expr:
    """A CpG is two bases, so its end lies two past a start that counts from 0, and one past one from 1."""
    return ((whole_numbers("end") - whole_numbers("start")).median() >= 2).cast(pl.Int64)


def _design(name: str) -> pl.Expr:
    known = {"I": "I", "1": "I", "II": "II", "2": "II"}
    return pl.col(name).str.to_uppercase().replace_strict(known, default=None)


def _cpgs_under_probe(is_two: pl.Expr) -> pl.Expr:
    """As minfi counts them. A type II probe has an R for each, and a type I probe also covers its own."""
    of_two = pl.col("sequence_a").str.count_matches("R").cast(pl.Int64)
    of_one = (pl.col("sequence_b").str.count_matches("CG").cast(pl.Int64) - 1).clip(0)
    return pl.when(is_two).then(of_two).otherwise(of_one)


def _joined(names: pl.Expr) -> pl.Expr:
    return names.list.unique(maintain_order=True).list.join(";").replace("", None)


def _genes_where(chosen: pl.Expr) -> pl.Expr:
    """The genes whose entries in a second list, which runs in step, are true."""
    places = chosen.list.eval(pl.element().arg_true())
    return _joined(pl.col("gene").str.split(";").list.gather(places, null_on_oob=True).list.drop_nulls())


def _near_common_snp() -> pl.Expr:
    distances, frequencies = (
        pl.col(name).str.split(";").list.eval(pl.element().cast(pl.Float64, strict=False))
        for name in ("snp_distance", "snp_frequency")
    )
    near = distances.list.eval((pl.element() <= _SNP_DISTANCE).arg_true())
    return (frequencies.list.gather(near, null_on_oob=True).list.max() > _SNP_FREQUENCY).fill_null(False)


def _has_mask(pattern: str) -> pl.Expr:
    return pl.col("masks").str.contains(f"(^|[;,])({pattern})($|[;,])").fill_null(False)


def _nearest_to_island() -> pl.Expr:
    """A site between two islands may have a relation to each."""
    relation = pl.col("island").fill_null("OpenSea")
    nearest = (relation.str.extract(f"([^;]*{name})") for name in ("Island", "Shore", "Shelf"))
    return (
        pl.when(relation.str.contains(";", literal=True))
        .then(pl.coalesce(*nearest, relation))
        .otherwise(relation)
    )


def _is_set(name: str) -> pl.Expr:
    return ~pl.col(name).str.to_lowercase().fill_null("false").is_in(["false", "f", "0", "0.0", "no", "n"])


def _one_build(builds: pl.Series, tidy: pl.DataFrame, where: str) -> tuple[str, pl.DataFrame]:
    """The build of most rows. The positions of the others are dropped."""
    texts = builds.drop_nulls().unique()
    builds = builds.replace_strict(
        texts, [genome_named(text) for text in texts], default=UNKNOWN, return_dtype=pl.String
    )
    known = builds.filter(builds != UNKNOWN)
    genome = known.mode().sort()[-1] if len(known) else UNKNOWN
    other = ~builds.is_in([genome, UNKNOWN])
    if other.any():
        warn(f"{count(int(other.sum()), 'site')} of {where} are not on {genome}, and lose their positions.")
    return genome, tidy.with_columns(pos=pl.when(~other).then("pos"))


def categorical(column: pl.Series) -> pd.Categorical:
    levels = column.drop_nulls().unique().sort()
    codes = column.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1)
    return pd.Categorical.from_codes(codes.to_numpy(), pd.Index(levels.to_list(), dtype=object))
