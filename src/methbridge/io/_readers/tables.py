"""Tables with several samples' values: one, or the parts of one."""

from collections import defaultdict
from pathlib import Path

from anndata import AnnData

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.contract import metadata
from methbridge.io._per_sample.call_formats import call_layout
from methbridge.io._per_sample.tables import sample_layout
from methbridge.io._readers.request import Contents, Request
from methbridge.io._samples.join import rows_for
from methbridge.io._samples.names import KnownSamples
from methbridge.io._samples.sheet import Sheet
from methbridge.io._tables import geo
from methbridge.io._tables.dialect import read_head
from methbridge.io._tables.layout import Layout, find_layout
from methbridge.io._tables.parts import join_parts
from methbridge.io._tables.table import read_table, table_layout
from methbridge.io._tables.vocabulary import SITE_COLUMNS
from methbridge.io.files import NOT_READ, PARQUET, SAVED, suffix
from methbridge.io.formats import Reader

_NUMBERED = (
    "The data are read counts whose samples are only numbered, as methylKit unites them. Give the sheet a "
    "column with each sample's number."
)


def _read_series_matrices(request: Request) -> Contents | None:
    if not request.series or len(request.series) < len(request.named):
        return None
    headers = {path: geo.read_header(path) for path in request.series}
    if any(path.is_dir() for path in request.paths) and not all(each[2] for each in headers.values()):
        return None
    platforms = defaultdict(list)
    for path, (table, platform, has_values) in headers.items():
        if not has_values:
            raise InputError(
                f"{path} describes {len(table)} samples and has no values. Read the series' supplementary "
                "table or its IDATs (methbridge fetch --raw), with this file as samples= (--samples)."
            )
        adata = read_table(
            geo.table_layout(path),
            KnownSamples([table["sample"]]),
            on_disk=request.on_disk,
            preview=request.preview,
        )
        adata.obs = rows_for(Sheet(table, path.name), adata.obs_names)
        platforms[platform].append((path.name, adata))
    cohorts = {platform: _joined(parts, request) for platform, parts in platforms.items()}
    for platform, cohort in cohorts.items():
        metadata(cohort)["platform"] = platform
    return Contents(cohorts=cohorts)


def _read_tables(request: Request) -> Contents | None:
    if not all(map(Path.is_file, request.paths)):
        return None
    layouts = []
    for path in dict.fromkeys(request.paths):
        if (layout := _layout_of_several(path, is_alone=request.single is not None)) is None:
            return None
        layouts.append(layout)
    known = request.sheet.samples if request.sheet else KnownSamples()
    parts = [
        (each.path.name, read_table(each, known, on_disk=request.on_disk, preview=request.preview))
        for each in layouts
    ]
    adata = _joined(parts, request)
    is_numbered = "coverage" in adata.layers and adata.obs_names.str.isdigit().all()
    return Contents(cohorts={"": adata}, matching_advice=_NUMBERED if is_numbered else "")


def _layout_of_several(path: Path, *, is_alone: bool) -> Layout | None:
    """None for a file of one sample."""
    if suffix(path) in NOT_READ:
        raise InputError(f"{path} is not in a format that methbridge reads; docs/formats.md lists those.")
    if suffix(path) in SAVED:
        raise InputError(f"{path} is a saved cohort. Read each alone, and join them with mb.pp.merge.")
    if suffix(path) in PARQUET:
        return table_layout(path)
    if call_layout(head := read_head(path)):
        return None
    layout = find_layout(head, SITE_COLUMNS)
    one = sample_layout(layout)
    return None if one and (not is_alone or one.columns[1].lower().startswith(("beta", "value"))) else layout


def _joined(parts: list[tuple[str, AnnData]], request: Request) -> AnnData:
    if len(parts) == 1:
        return parts[0][1]
    adata, files = join_parts(parts, request.on_disk), listing(file for file, _ in parts)
    if adata.shape == (sum(part.n_obs for _, part in parts), sum(part.n_vars for _, part in parts)):
        raise InputError(
            f"{files} share neither a sample nor a site. Read each alone, and join them with mb.pp.merge."
        )
    if gaps := adata.n_obs * adata.n_vars - sum(part.n_obs * part.n_vars for _, part in parts):
        warn(f"{files} do not all have the same sites or samples, which leaves {gaps:,} values missing.")
    return adata


SERIES_MATRIX = Reader(
    description="GEO's table of values, below its samples' characteristics", estimator=_read_series_matrices
)
TABLE = Reader(
    description="CSV, TSV, xlsx or Parquet, with sites as rows or as columns, in one file or several",
    estimator=_read_tables,
)
