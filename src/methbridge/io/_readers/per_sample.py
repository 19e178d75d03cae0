"""A folder or a list with one file a sample."""

from methbridge.io._per_sample.sequencing import read_sequencing
from methbridge.io._per_sample.tables import name_of, read_sample_tables, sample_layout
from methbridge.io._readers.registry import Reader
from methbridge.io._readers.request import Contents, Request
from methbridge.io._samples.files import SampleFiles, match_sheet
from methbridge.io._samples.folder import recognise, samples_of_calls


def _read_calls(request: Request) -> Contents | None:
    samples, formats = samples_of_calls(request.files, request.named)
    if not samples:
        return None
    samples, rows = match_sheet(samples, request.sheet)
    kinds = [formats[sample.paths[0]] for sample in samples]
    adata = read_sequencing(
        samples,
        kinds,
        min_depth=request.min_depth,
        merge_strands=request.merge_strands,
        on_disk=request.on_disk,
    )
    name = ", ".join(dict.fromkeys(kind.name for kind in kinds))
    return Contents(cohorts={"": adata}, rows=rows, format=name, has_min_depth=True)


def _read_tables(request: Request) -> Contents | None:
    if not (layouts := recognise(request.files, sample_layout, request.named)):
        return None
    samples, rows = match_sheet([SampleFiles(name_of(path), (path,)) for path in layouts], request.sheet)
    return Contents(cohorts={"": read_sample_tables(samples, layouts, request.on_disk)}, rows=rows)


CALLS = Reader(description="bisulfite or long-read calls, one file a sample", estimator=_read_calls)
SAMPLE_TABLES = Reader(description="betas, one file a sample, as the GDC gives them", estimator=_read_tables)
