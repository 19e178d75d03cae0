"""A cohort that AnnData or R has saved."""

from methbridge.io._readers.registry import Reader
from methbridge.io._readers.request import Contents, Request
from methbridge.io._stored import read_anndata, read_rds
from methbridge.io.files import suffix


def _read_anndata(request: Request) -> Contents | None:
    if request.single is None or suffix(request.single) not in (".h5ad", ".zarr"):
        return None
    return Contents(cohorts={"": read_anndata(request.single, request.on_disk)}, is_stored=True)


def _read_rds(request: Request) -> Contents | None:
    if request.single is None or suffix(request.single) != ".rds":
        return None
    return Contents(cohorts={"": read_rds(request.single, request.annotations)})


ANNDATA = Reader(description="an `.h5ad` file or a `.zarr` store", estimator=_read_anndata)
RDS = Reader(
    description="a matrix or a Bioconductor container in an `.rds` file",
    r_packages=("SummarizedExperiment",),
    estimator=_read_rds,
)
