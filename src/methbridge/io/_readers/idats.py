"""A folder or a list of IDAT files."""

from methbridge._runtime.errors import InputError
from methbridge.io._readers.request import ENGINES, Contents, Request
from methbridge.io._samples.names import sample_name
from methbridge.io._samples.sheet import read_sheet
from methbridge.io.files import is_idat
from methbridge.io.formats import Reader


def _read(request: Request) -> Contents | None:
    idats = list(filter(is_idat, request.files))
    if not idats:
        if request.engine != "native":
            raise InputError(f"The engine {request.engine} reads IDATs, and {request.paths[0]} has none.")
        return None
    from methbridge.illumina.signals import RAW
    from methbridge.io._per_sample.arrays import pair_channels, read_arrays
    from methbridge.io._samples.folder import illumina_sheet

    # Naming one colour's file names the sample.
    for path in filter(is_idat, request.named):
        idats += [
            other
            for other in path.parent.iterdir()
            if is_idat(other) and sample_name(other) == sample_name(path)
        ]
    found = None if request.sheet or request.series else illumina_sheet(request.files)
    samples, rows = request.matched(pair_channels(sorted(set(idats))), read_sheet(found) if found else None)
    normalize = (request.normalize or ENGINES[request.engine]).lower()
    cohorts = read_arrays(
        samples,
        request.annotations,
        platform=request.array,
        genome=request.build,
        engine=request.engine,
        noob=normalize == "noob",
        options=request.r_args,
        on_disk=request.on_disk,
    )
    return Contents(
        cohorts=cohorts, rows=rows, is_raw=True, normalize=None if normalize == RAW else normalize
    )


IDATS = Reader(
    description="raw intensities of Illumina's 27k, 450k, EPIC, EPICv2 and MSA arrays", estimator=_read
)
