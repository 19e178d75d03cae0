"""Cohorts for users who run R in their own process, through rpy2."""

from typing import Any

from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.r._process import require_r
from methbridge.r.client import unwrap
from methbridge.r.cohorts import CLASS_FIELD, as_class, cohort_from


def to_r(adata: AnnData, r_class: str = "SummarizedExperiment") -> Any:
    """Convert a cohort for your own rpy2 code. This starts R in the Python process, and not in a worker.

    Parameters
    ----------
    adata
        The cohort, which is not changed.
    r_class
        One of the Bioconductor classes that `mb.r.as_class` lists.

    Returns
    -------
    An rpy2 S4 object of that class, with the sites as rows and the samples as columns.

    Examples
    --------
    >>> experiment = mb.r.to_r(mb.datasets.blood_cohort(10))
    >>> list(experiment.rclass)
    ['SummarizedExperiment']
    """
    parts = as_class(adata, r_class)
    require_r()
    from rpy2.robjects import RS4

    from methbridge.r._convert import from_sexp, to_sexp
    from methbridge.r._scripts import script

    bridge = script("bridge")
    reply = bridge["run"](script("interchange")["assemble"], to_sexp([parts]), to_sexp(None), export=False)
    fields = dict(zip(reply.names, reply, strict=True))
    return RS4(
        unwrap({name: field if name == "value" else from_sexp(field) for name, field in fields.items()})
    )


def from_r(value: Any) -> AnnData:
    """Convert a Bioconductor object of your own rpy2 session to a cohort.

    Parameters
    ----------
    value
        An rpy2 SummarizedExperiment, or an object of any class derived from it.

    Returns
    -------
    A cohort with the betas in `X`, the other assays in `layers`, and the sample sheet in `obs`.

    Examples
    --------
    >>> experiment = mb.r.to_r(mb.datasets.blood_cohort(10))
    >>> mb.r.from_r(experiment).n_obs
    10
    """
    require_r()
    from methbridge.r._convert import from_sexp, to_sexp
    from methbridge.r._scripts import script

    bridge = script("bridge")
    parts = unwrap(from_sexp(bridge["run"](bridge["portable"], to_sexp([value]), to_sexp(None))))
    if not (isinstance(parts, dict) and CLASS_FIELD in parts):
        raise InputError("from_r takes a SummarizedExperiment, or an object of a class derived from it.")
    return cohort_from(parts)
