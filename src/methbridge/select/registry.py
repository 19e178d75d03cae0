"""The selectors by name. A class is imported only when its method is used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.options import check_options
from methbridge._runtime.registry import Registry

if TYPE_CHECKING:
    from methbridge.select._base import Selector, SelectorMethod

DEFAULT_METHOD = "clusters"
COMPARED_BY_DEFAULT = ("clusters", "cdreg", "sgl", "moderated_t")
METHODS: Registry[SelectorMethod] = Registry(
    "method",
    "methbridge.select",
    {
        "cdreg": "._cdreg.estimator:CDReg",
        "clusters": "._clusters.estimator:Clusters",
        "sgl": "._cdreg.estimator:SparseGroupLasso",
        "ttest": "._ttest:TTest",
        "moderated_t": "._moderated_t:ModeratedT",
        "robust": "._huber:HuberRegression",
        "stability_lasso": "._stability.estimator:StabilityLasso",
        "rf_elimination": "._rf_elimination:RFElimination",
        "consensus": "._consensus:Consensus",
        "subset_svm": "._subset_svm:SubsetSVM",
        "r.limma": "._r.limma:RLimma",
        "r.lasso": "._r.glmnet:RLasso",
        "r.enet": "._r.glmnet:RElasticNet",
        "r.sgl": "._r.sgl:RSparseGroupLasso",
        "r.pclogit": "._r.pclogit:RPclogit",
        "r.dmpfinder": "._r.dmp:RDmpFinder",
        "r.champ_dmp": "._r.dmp:RChampDmp",
        "r.dmrcate": "._r.dmrcate:RDmrcate",
        "r.bumphunter": "._r.bumphunter:RBumphunter",
        "r.dmrff": "._r.dmrff:RDmrff",
        "r.dss": "._r.dss:RDss",
        "r.dmrseq": "._r.dmrseq:RDmrseq",
        "r.diffvar": "._r.diffvar:RDiffVar",
        "r.varselrf": "._r.varselrf:RVarSelRF",
    },
)
# These test something other than a site's mean, so they do not rank markers of a group.
ASSOCIATION_METHODS: Registry[SelectorMethod] = Registry(
    "method", "methbridge.select", {"diffvar": "._diffvar:DiffVar", "cox": "._cox:CoxRegression"}
)


def find_method(name: str) -> SelectorMethod:
    return (ASSOCIATION_METHODS if str(name).lower() in ASSOCIATION_METHODS else METHODS).find(name)


def make_selector(method: str, *, seed: int = 0, **options: Any) -> Selector:
    """The estimator behind a method name.

    Parameters
    ----------
    method
        A name in `mb.select.METHODS` or `mb.select.ASSOCIATION_METHODS`.
    seed
        Seeds a method that draws random numbers.
    **options
        The estimator's parameters. Those that an `r.` method does not know go to R.

    Returns
    -------
    A selector that has not been fitted.

    Examples
    --------
    >>> mb.select.make_selector("cdreg", lambda_c=0)
    CDReg(lambda_c=0)
    """
    record = find_method(method)
    selector = record.estimator()
    known = selector.get_params()
    if unknown := {name: options.pop(name) for name in list(options) if name not in known}:
        if not record.r_packages:
            raise InputError(f"{method} has no option {listing(unknown)}; it takes {', '.join(known)}.")
        options["r_args"] = {**(options.get("r_args") or {}), **unknown}
    if hasattr(selector, "random_state"):
        options.setdefault("random_state", seed)
    check_options(selector.set_params(**options))
    return selector
