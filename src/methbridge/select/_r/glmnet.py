"""The lasso and the elastic net of glmnet, through the R worker."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from methbridge._runtime.compat import interval, one_of
from methbridge.r.client import run_r
from methbridge.select._base import Columns, Selector, SelectorMethod
from methbridge.select._r.regression import columns_by_id, regression_columns
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RLasso(Selector):
    """`cv.glmnet` (Friedman et al. 2010) on betas, with each site's mean in place of missing values.

    `weight` is glmnet's coefficient. Sites rank by its size on the standardised scale, and those at zero
    by the size of their gradient. A subject's samples share a fold.

    Parameters
    ----------
    family
        `"gaussian"`, as in the CDReg paper's baselines, or `"binomial"`.
    s
        `"lambda.min"`, `"lambda.1se"`, `"smallest"` (the end of the path, as in that paper) or a number.
    r_args
        Further arguments of `cv.glmnet`.
    alpha
        The share of the penalty that is the lasso's, from 0 to 1. The rest is a ridge penalty.
    nfolds
        The number of folds that choose lambda. It is lowered to the number of subjects if they are fewer.
    random_state
        Seeds the folds.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)[:, :300]
    >>> selector = mb.select.RLasso(s="lambda.1se").fit(adata, adata.obs["condition"] == "case")
    >>> weights = selector.table_.query("selected")["weight"]
    """

    alpha: float = 1.0
    family: Literal["gaussian", "binomial"] = "gaussian"
    s: str | float = "lambda.min"
    nfolds: int = 10
    random_state: int = 0
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="the lasso",
        citation="friedman2010",
        r_packages=("glmnet",),
        memory_copies=8,
    )
    _parameter_constraints: ClassVar = {
        "alpha": [interval(0, 1)],
        "family": [one_of("gaussian", "binomial")],
        "s": [one_of("lambda.min", "lambda.1se", "smallest"), interval(0, None)],
        "nfolds": [interval(3, None, whole=True)],
    }

    def _score(self, study: Study) -> Columns:
        design, columns = study.design, columns_by_id(study)
        values = study.imputed(columns)
        fit = run_r(
            "glmnet/cross_validate",
            values,
            design.is_case.astype(np.float64),
            design.covariates,
            design.subjects + 1,
            family=self.family,
            alpha=self.alpha,
            s=self.s,
            nfolds=min(self.nfolds, design.n_subjects),
            extra=self.r_args or {},
            seed=self.random_state,
            site_ids=study.sites.index[columns],
        )
        self.info_["lambda"] = fit["lambda"]
        return regression_columns(study, columns, values, fit)


@dataclass(kw_only=True, eq=False, repr=False)
class RElasticNet(RLasso):
    """The elastic net of `cv.glmnet` (Friedman et al. 2010), which is `RLasso` with a lower `alpha`.

    Parameters
    ----------
    alpha
        The share of the penalty that is the lasso's. The default is that of the CDReg paper's baseline.
    family, s, nfolds, random_state, r_args
        As for `RLasso`.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)[:, :300]
    >>> selector = mb.select.RElasticNet(alpha=0.5).fit(adata, adata.obs["condition"] == "case")
    >>> weights = selector.table_.query("selected")["weight"]
    """

    alpha: float = 0.8

    record = replace(RLasso.record, description="the elastic net")
