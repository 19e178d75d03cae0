"""A cohort that AnnData or R has saved."""

from methbridge.io._readers.request import Contents, Request
from methbridge.io.files import is_r_file, suffix
from methbridge.io.formats import Reader


def _read_anndata(request: Request) -> Contents | None:
    if request.single is None or suffix(request.single) not in (".h5ad", ".zarr"):
        return None
    from methbridge.io._stored import read_anndata

    return Contents(cohorts={"": read_anndata(request.single, request.on_disk)}, is_stored=True)


def _read_rds(request: Request) -> Contents | None:
    if request.single is None or not is_r_file(request.single):
        return None
    from methbridge.io._r_files.cohorts import read_r_cohort

    return Contents(cohorts={"": read_r_cohort(request.single, request)})


ANNDATA = Reader(description="an `.h5ad` file or a `.zarr` store", estimator=_read_anndata)
RDS = Reader(
    description="a matrix, data frame, ChAMP list or Bioconductor container in an `.rds` or `.RData` file",
    estimator=_read_rds,
)
