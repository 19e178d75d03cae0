"""Which reader a path needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anndata import AnnData

from methbridge.core.contract import metadata
from methbridge.core.errors import InputError, listing
from methbridge.core.names import choice
from methbridge.core.platforms import Annotation
from methbridge.io._files import PARQUET, suffix
from methbridge.io._per_sample.arrays import ENGINES, is_idat, pair_channels, read_arrays
from methbridge.io._per_sample.calls import call_format
from methbridge.io._per_sample.sequencing import read_sequencing
from methbridge.io._per_sample.tables import name_of, read_sample_tables, sample_layout
from methbridge.io._samples.files import SampleFiles, files_under, match_sheet, sample_name
from methbridge.io._samples.folder import illumina_sheet, recognise, samples_of_calls
from methbridge.io._samples.sheet import Sheet, read_sheet
from methbridge.io._stored import read_anndata, read_rds
from methbridge.io._tables import geo
from methbridge.io._tables.table import read_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """The arguments of `mb.read` that some reader uses."""

    sheet: Sheet | None
    annotations: list[Annotation]
    platform: str
    genome: str
    normalize: str | None
    engine: str
    r_args: dict[str, Any]
    min_depth: int
    merge_strands: bool
    on_disk: bool | None


def read_source(paths: list[Path], request: Request) -> tuple[AnnData, Sheet | None, str]:
    """The cohort, the sheet if it is still to be joined, and the name of the format."""
    engine, path = choice(request.engine, ENGINES, "engine"), paths[0]
    if engine == "native" and request.r_args:
        raise InputError(f"mb.read has no option {listing(request.r_args)}.")
    is_store = suffix(path) == ".zarr"
    files = paths if is_store else files_under(paths)
    if any(map(is_idat, files)):
        return _read_idats(paths, files, replace(request, engine=engine)), None, "IDAT"
    if engine != "native":
        raise InputError(f"The engine {engine} reads IDATs, and {path} has none.")
    if len(paths) == 1 and (is_store or path.is_file()) and (found := _read_whole_cohort(path, request)):
        return found[0], request.sheet, found[1]
    files = [file for file in files if request.sheet is None or file.resolve() != request.sheet.path]
    return _read_per_sample(paths, files, request)


def _read_whole_cohort(path: Path, request: Request) -> tuple[AnnData, str] | None:
    """None for a file that has one sample in a format of its own."""
    if suffix(path) in (".h5ad", ".zarr"):
        return read_anndata(path, request.on_disk), "AnnData"
    if suffix(path) == ".rds":
        return read_rds(path, request.annotations), "RDS"
    if suffix(path) in (".rdata", ".rda", ".pkl", ".pickle", ".tar", ".bam", ".bw", ".bigwig"):
        raise InputError(f"{path} is not in a format that methbridge reads; docs/formats.md lists those.")
    if suffix(path) not in PARQUET:
        if geo.is_series_matrix(path):
            return _read_series_matrix(path, request.on_disk), "GEO series matrix"
        if call_format(path) or (
            (layout := sample_layout(path)) and layout.columns[1].lower().startswith(("beta", "value"))
        ):
            return None
    return read_table(path, request.sheet.cells if request.sheet else (), on_disk=request.on_disk), "table"


def _read_series_matrix(path: Path, on_disk: bool | None) -> AnnData:
    table, platform, has_values = geo.read_header(path)
    if not has_values:
        raise InputError(
            f"{path} describes {len(table)} samples and has no values. Read the series' supplementary table "
            "or its IDATs (methbridge fetch --raw), with this file as samples= (--samples)."
        )
    adata = read_table(path, set(table["sample"]), geo.table_layout(path), on_disk=on_disk)
    adata.obs = Sheet(table, path.name).rows_for(adata.obs_names)
    metadata(adata)["platform"] = platform
    return adata


def _read_idats(paths: list[Path], files: list[Path], request: Request) -> AnnData:
    idats, sheet = list(filter(is_idat, files)), request.sheet
    # Naming one colour's file names the sample.
    for path in filter(Path.is_file, paths):
        idats += [
            other
            for other in path.parent.iterdir()
            if is_idat(other) and sample_name(other) == sample_name(path)
        ]
    if sheet is None and (found := illumina_sheet(files)):
        sheet = read_sheet(found)
    samples, obs = match_sheet(pair_channels(sorted(set(idats))), sheet)
    adata = read_arrays(
        samples,
        request.annotations,
        platform=request.platform,
        genome=request.genome,
        engine=request.engine,
        normalize=(request.normalize or ENGINES[request.engine]).lower(),
        options=request.r_args,
        on_disk=request.on_disk,
    )
    adata.obs = obs.drop(columns=adata.obs.columns, errors="ignore").loc[adata.obs_names].join(adata.obs)
    return adata


def _read_per_sample(paths: list[Path], files: list[Path], request: Request) -> tuple[AnnData, None, str]:
    named = set(filter(Path.is_file, paths))
    samples, formats = samples_of_calls(files, named)
    if samples:
        samples, obs = match_sheet(samples, request.sheet)
        kinds = [formats[sample.paths[0]] for sample in samples]
        adata = read_sequencing(
            samples,
            kinds,
            min_depth=request.min_depth,
            merge_strands=request.merge_strands,
            on_disk=request.on_disk,
        )
        name = ", ".join(dict.fromkeys(kind.name for kind in kinds))
    elif layouts := recognise(files, sample_layout, named):
        found = [SampleFiles(name_of(path), (path,)) for path in layouts]
        samples, obs = match_sheet(found, request.sheet)
        adata, name = read_sample_tables(samples, layouts, request.on_disk), "per-sample tables"
    else:
        held = f"it has {listing(file.name for file in files)}" if files else "it is empty"
        raise InputError(f"{paths[0]} has no IDATs, bisulfite calls or per-sample tables: {held}.")
    adata.obs = obs
    return adata, None, name
