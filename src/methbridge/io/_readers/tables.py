"""One table with every sample's values."""

from pathlib import Path

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import metadata
from methbridge.io._per_sample.calls import call_format
from methbridge.io._per_sample.tables import sample_layout
from methbridge.io._readers.registry import Reader
from methbridge.io._readers.request import Contents, Request
from methbridge.io._samples.sheet import Sheet
from methbridge.io._tables import geo
from methbridge.io._tables.table import read_table
from methbridge.io.files import PARQUET, suffix

_NOT_READ = (".pkl", ".pickle", ".tar", ".bam", ".bw", ".bigwig")


def _read_series_matrix(request: Request) -> Contents | None:
    path = request.single
    if path is None or suffix(path) in (*PARQUET, *_NOT_READ) or not geo.is_series_matrix(path):
        return None
    table, platform, has_values = geo.read_header(path)
    if not has_values:
        raise InputError(
            f"{path} describes {len(table)} samples and has no values. Read the series' supplementary table "
            "or its IDATs (methbridge fetch --raw), with this file as samples= (--samples)."
        )
    adata = read_table(path, set(table["sample"]), geo.table_layout(path), on_disk=request.on_disk)
    adata.obs = Sheet(table, path.name).rows_for(adata.obs_names)
    metadata(adata)["platform"] = platform
    return Contents(cohorts={"": adata})


def _read_table(request: Request) -> Contents | None:
    if (path := request.single) is None:
        return None
    if suffix(path) in _NOT_READ:
        raise InputError(f"{path} is not in a format that methbridge reads; docs/formats.md lists those.")
    if suffix(path) not in PARQUET and _holds_one_sample(path):
        return None
    return Contents(
        cohorts={"": read_table(path, request.sheet.cells if request.sheet else (), on_disk=request.on_disk)}
    )


def _holds_one_sample(path: Path) -> bool:
    if call_format(path):
        return True
    layout = sample_layout(path)
    return layout is not None and layout.columns[1].lower().startswith(("beta", "value"))


SERIES_MATRIX = Reader(
    description="GEO's table of values, below its samples' characteristics", estimator=_read_series_matrix
)
TABLE = Reader(
    description="CSV, TSV, xlsx or Parquet, with sites as rows or as columns", estimator=_read_table
)
