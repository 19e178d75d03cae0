"""A folder or a list with one file a sample."""

from pathlib import Path

from methbridge.cohort.cytosines import CPG
from methbridge.io._per_sample.call_formats import CallLayout, call_layout
from methbridge.io._per_sample.sequencing import read_sequencing
from methbridge.io._per_sample.tables import name_of, read_sample_tables, sample_layout
from methbridge.io._readers.request import Contents, Request
from methbridge.io._samples.files import SampleFiles, named_by_folder
from methbridge.io._samples.folder import recognise, samples_of_calls
from methbridge.io._tables.dialect import read_head
from methbridge.io._tables.layout import Layout
from methbridge.io._tables.table import table_layout
from methbridge.io.formats import Reader


def _read_calls(request: Request) -> Contents | None:
    def layout_of(path: Path) -> CallLayout | None:
        return call_layout(read_head(path))

    if not (layouts := recognise(request.files, layout_of, request.named)):
        return None
    context = request.cytosines.context
    merge_strands = request.merge_strands and context == CPG
    samples, rows = request.matched(samples_of_calls(layouts, context, merge_strands=merge_strands))
    adata = read_sequencing(
        samples,
        layouts,
        request.cytosines,
        is_percent=request.values == "percent",
        min_depth=request.min_depth,
        merge_strands=merge_strands,
        on_disk=request.on_disk,
    )
    name = ", ".join(dict.fromkeys(layouts[sample.paths[0]].format.name for sample in samples))
    return Contents(cohorts={"": adata}, rows=rows, format=name, are_calls=True)


def _read_tables(request: Request) -> Contents | None:
    def layout_of(path: Path) -> Layout | None:
        return sample_layout(table_layout(path))

    if not (layouts := recognise(request.files, layout_of, request.named)):
        return None
    samples, rows = request.matched(
        named_by_folder([SampleFiles(name_of(path), (path,)) for path in layouts])
    )
    return Contents(cohorts={"": read_sample_tables(samples, layouts, request.on_disk)}, rows=rows)


CALLS = Reader(description="bisulfite or long-read calls, one file a sample", estimator=_read_calls)
SAMPLE_TABLES = Reader(description="betas, one file a sample, as the GDC gives them", estimator=_read_tables)
