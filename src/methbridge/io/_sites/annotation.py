"""Annotations: Illumina's manifests, plain tables, Bioconductor's packages, and arrays by name."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.genome import UNKNOWN, agreed, genome_named, known_genome
from methbridge.cohort.names import find_column
from methbridge.illumina.platforms import Annotation, Source, platform_named
from methbridge.io._sites.facts import fact_columns, site_table
from methbridge.io._sites.manifests import cached_manifest
from methbridge.io._tables.columns import id_column
from methbridge.io._tables.dialect import SPACES, read_head, split_line
from methbridge.io._tables.layout import MISSING, Layout, find_layout
from methbridge.io._tables.vocabulary import FACTS, SITE_COLUMNS
from methbridge.io.files import is_r_file, reading
from methbridge.r.client import run_r
from methbridge.r.cohorts import annotation_from

_PACKAGE = re.compile(r"IlluminaHumanMethylation(\w+?)(manifest|anno\.[\w.]+)")
_CONTROLS_BEGIN = re.compile(r'^"?\[Controls\].*$', re.MULTILINE | re.IGNORECASE)
_CONTROL_COLUMNS = ["address", "type", "color", "name"]


def read_annotation(source: Source, *, genome: str | None = None) -> Annotation:
    """Read an annotation once, to look at it or to use it for several cohorts.

    Parameters
    ----------
    source
        An Illumina manifest, or a table of sites or of control probes, as a text file, an R file or a
        DataFrame. It may also be the name of an installed Bioconductor manifest or annotation package, or
        that of an array (`"27k"`, `"450k"`, `"epic"`, `"epicv2"` or `"msa"`), whose manifest is then
        downloaded once.
    genome
        The build that the positions must be on. It chooses among the builds that a source offers.

    Returns
    -------
    Annotation
        What `mb.read` takes as `annotation=`. Its `sites` is a table by site id, its `controls` lists the
        control probes or is None, and its `platform` and `genome` are names or `"unknown"`.

    Examples
    --------
    >>> manifest, controls = mb.datasets.write_arrays("arrays", n_pairs=2, faults=[])
    >>> mb.io.read_annotation(manifest).sites["design"].cat.categories.tolist()
    ['I', 'II']
    """
    build = known_genome(genome)
    if isinstance(source, Annotation):
        annotation = source
    elif isinstance(source, pd.DataFrame):
        annotation = _from_frame(source, "the annotation", build)
    elif Path(source).expanduser().is_file() or not isinstance(source, str):
        annotation = _from_file(Path(source).expanduser(), build)
    elif package := _PACKAGE.fullmatch(source):
        platform = platform_named(package[1])
        annotation = replace(
            annotation_from(run_r("minfi/package_annotation", source, platform), platform), source=source
        )
    elif (platform := platform_named(source)) != UNKNOWN:
        path, build = cached_manifest(platform, build)
        annotation = replace(_from_file(path, build), platform=platform, source=downloaded(platform))
    else:
        raise InputError(f"{source} does not exist, and is no array's name (27k, 450k, epic, epicv2, msa).")
    return replace(
        annotation, genome=agreed("genome build", {"genome=": build, annotation.source: annotation.genome})
    )


def downloaded(platform: str) -> str:
    """What messages call an array's downloaded manifest."""
    return f"the {platform} manifest"


def _from_frame(frame: pd.DataFrame, where: str, build: str) -> Annotation:
    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index(names="site index")
    texts = {str(name): values.astype("string").fillna("").tolist() for name, values in frame.items()}
    return _from_texts(pl.DataFrame(texts), where, build)


def _from_text_file(path: Path, build: str) -> Annotation:
    layout = find_layout(read_head(path), [*FACTS["chrom"], *SITE_COLUMNS, "address"])
    ids = _id_column(layout.columns, [layout.cells(at) for at in range(len(layout.columns))])
    wanted = {ids, *fact_columns(layout.columns, build).values()}
    table, controls = _read_columns(
        layout, set(layout.columns) if _lists_controls(layout.columns) else wanted
    )
    annotation = _from_texts(table, path.name, build)
    return annotation if controls is None else replace(annotation, controls=controls)


def _from_file(path: Path, build: str) -> Annotation:
    if is_r_file(path):
        from methbridge.io._r_files.frames import read_r_frame

        annotation = _from_frame(read_r_frame(path, "an annotation"), path.name, build)
    else:
        annotation = _from_text_file(path, build)
    # The name counts only where the columns say nothing, as a name such as hg19 may be the gene models'.
    genome = (
        genome_named(path.name)
        if annotation.genome == UNKNOWN and "pos" in annotation.sites
        else annotation.genome
    )
    return replace(annotation, genome=genome)


def _id_column(columns: list[str], cells: list[list[str]]) -> str:
    return find_column(columns, *SITE_COLUMNS) or columns[id_column(columns, cells)]


def _lists_controls(columns: list[str]) -> bool:
    return bool(find_column(columns, "address") and find_column(columns, "type"))


def _read_columns(layout: Layout, names: set[str]) -> tuple[pl.DataFrame, pd.DataFrame | None]:
    """Some columns as text, and the `[Controls]` section that ends Illumina's manifests."""
    places = sorted(layout.columns.index(name) for name in names)
    tables, controls = [], None
    for text in layout.chunks(2**25):
        if controls is not None:
            controls += text
            continue
        if "[C" in text:
            text, *rest = _CONTROLS_BEGIN.split(text, maxsplit=1)
            controls = next(iter(rest), None)
        delimiter = layout.delimiter
        if delimiter == SPACES:
            text, delimiter = (
                "\n".join("\t".join(split_line(line, SPACES)) for line in text.split("\n")),
                "\t",
            )
        with reading(layout.path):
            table = pl.read_csv(
                (delimiter * (len(layout.columns) - 1) + "\n" + text).encode(),
                has_header=False,
                separator=delimiter,
                infer_schema=False,
                columns=places,
                truncate_ragged_lines=True,
            )
        tables.append(
            pl.DataFrame({layout.columns[at]: column for at, column in zip(places, table, strict=True)})
        )
    if controls is None:
        return pl.concat(tables), None
    rows = [[*split_line(line, layout.delimiter), "", "", ""][:4] for line in controls.split("\n")]
    return pl.concat(tables), _controls(pd.DataFrame(rows, columns=_CONTROL_COLUMNS))


def _controls(table: pd.DataFrame) -> pd.DataFrame:
    names = {
        wanted: find_column(table.columns, wanted, "ExtendedType" if wanted == "name" else wanted)
        for wanted in _CONTROL_COLUMNS
    }
    address = pd.to_numeric(table[names["address"]], errors="coerce")
    columns = {
        "address": address,
        "type": table[names["type"]],
        "name": table[names["name"] or names["type"]],
    }
    controls = pd.DataFrame(columns)[address.notna()].astype({"address": np.int64, "type": str, "name": str})
    return controls.drop_duplicates("address").reset_index(drop=True)


def _from_texts(table: pl.DataFrame, where: str, build: str) -> Annotation:
    if _lists_controls(table.columns):
        controls = _controls(pd.DataFrame(table.to_dict(as_series=False)))
        return Annotation(pd.DataFrame(index=pd.Index([], dtype=object)), controls, source=where)
    facts = fact_columns(table.columns, build)
    ids = _id_column(
        table.columns, [[cell for cell in column[:50] if cell and cell not in MISSING] for column in table]
    )
    if ids == facts.get("chrom"):
        raise InputError(f"{where} has no ids: add a column of them, such as 'probe_id'.")
    if table[ids].fill_null("").str.strip_chars().is_in(MISSING).all():
        raise InputError(f"{where} has no ids: its column {ids!r} is empty.")
    texts = pl.DataFrame({fact: table[name] for fact, name in {"site": ids, **facts}.items()})
    # Some manifests list the controls among the probes, as ctl_<address>_<type>.
    is_control = texts["site"].str.starts_with("ctl_").fill_null(False)
    parts = (
        texts["site"]
        .filter(is_control)
        .str.extract_groups(r"^ctl_(?<address>\d+)_(?<type>.+)$")
        .struct.unnest()
    )
    texts = texts.filter(~is_control)
    annotation = site_table(texts, where, [facts[fact] for fact in ("pos", "start") if fact in facts][:1])
    if annotation.sites.columns.empty:
        raise InputError(
            f"{where} has no chrom, pos, gene or design column; it has {listing(table.columns, 8)}."
        )
    controls = _controls(pd.DataFrame(parts.to_dict(as_series=False)))
    return replace(annotation, controls=controls if len(controls) else None)
