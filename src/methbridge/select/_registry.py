"""Method names and their estimators. A class is imported only when its method is used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from methbridge.core.errors import InputError, listing

if TYPE_CHECKING:
    from methbridge.select._base import Selector

DEFAULT_METHOD = "clusters"
COMPARED_BY_DEFAULT = ("clusters", "cdreg", "sgl", "moderated_t")
METHODS = {
    "cdreg": "methbridge.select._cdreg.estimator:CDReg",
    "clusters": "methbridge.select._clusters.estimator:Clusters",
    "sgl": "methbridge.select._cdreg.estimator:SparseGroupLasso",
    "ttest": "methbridge.select._ttest:TTest",
    "moderated_t": "methbridge.select._moderated_t:ModeratedT",
    "stability_lasso": "methbridge.select._stability.estimator:StabilityLasso",
    "rf_elimination": "methbridge.select._rf_elimination:RFElimination",
    "consensus": "methbridge.select._consensus:Consensus",
    "subset_svm": "methbridge.select._subset_svm:SubsetSVM",
    "r.limma": "methbridge.select._r.limma:RLimma",
    "r.lasso": "methbridge.select._r.glmnet:RLasso",
    "r.enet": "methbridge.select._r.glmnet:RElasticNet",
    "r.sgl": "methbridge.select._r.sgl:RSparseGroupLasso",
    "r.pclogit": "methbridge.select._r.pclogit:RPclogit",
    "r.dmpfinder": "methbridge.select._r.dmp:RDmpFinder",
    "r.champ_dmp": "methbridge.select._r.dmp:RChampDmp",
    "r.dmrcate": "methbridge.select._r.dmrcate:RDmrcate",
    "r.varselrf": "methbridge.select._r.varselrf:RVarSelRF",
}


def make_selector(method: str, *, seed: int = 0, **options: Any) -> Selector:
    """The estimator behind a method name. Options that an `r.` method does not know go to R."""
    if method.lower() not in METHODS:
        raise InputError(f"Unknown method {method!r}; choose from {', '.join(METHODS)}.")
    module, name = METHODS[method.lower()].split(":")
    selector = getattr(import_module(module), name)()
    known = selector.get_params()
    if unknown := {name: options.pop(name) for name in list(options) if name not in known}:
        if "r_args" not in known:
            raise InputError(f"{method} has no option {listing(unknown)}; it takes {', '.join(known)}.")
        options["r_args"] = {**options.get("r_args", {}), **unknown}
    if "random_state" in known:
        options.setdefault("random_state", seed)
    return selector.set_params(**options)
