"""Cohorts for users who run R in their own process, through rpy2."""

from typing import Any

from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.r._client import unwrap
from methbridge.r._cohorts import CLASS_FIELD, as_class, cohort_from
from methbridge.r._process import require_r


def to_r(adata: AnnData, r_class: str = "SummarizedExperiment") -> Any:
    """`adata` as an rpy2 object of a class that `mb.r.as_class` lists. This starts R in this process.

    Examples
    --------
    >>> experiment = mb.r.to_r(adata, "GenomicRatioSet")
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
    """An rpy2 SummarizedExperiment, or an object of any class derived from it, as a cohort.

    Examples
    --------
    >>> adata = mb.r.from_r(experiment)
    """
    require_r()
    from methbridge.r._convert import from_sexp, to_sexp
    from methbridge.r._scripts import script

    bridge = script("bridge")
    parts = unwrap(from_sexp(bridge["run"](bridge["portable"], to_sexp([value]), to_sexp(None))))
    if not (isinstance(parts, dict) and CLASS_FIELD in parts):
        raise InputError("from_r takes a SummarizedExperiment, or an object of a class derived from it.")
    return cohort_from(parts)
