"""Network-penalised logistic regression, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge._runtime.compat import interval
from methbridge.r.client import run_r
from methbridge.select._base import Columns, Selector, SelectorMethod
from methbridge.select._r.regression import columns_by_gene, regression_columns
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RPclogit(Selector):
    """Logistic regression with a network penalty, by the R package pclogit (Sun and Wang 2012).

    The network links the sites of each gene. The sites with a weight at the smallest lambda of the path are
    selected.

    Parameters
    ----------
    r_args
        Further arguments of `pclogit`, such as `{"type": "fcon"}` or `{"lambda": 0.05}`.
    alpha
        The share of the penalty that is the lasso's, from 0 to 1. The rest is the network's.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)[:, :150]
    >>> selector = mb.select.RPclogit(top_k=5).fit(adata, adata.obs["condition"] == "case")
    >>> selector.transform(adata).shape
    (30, 5)
    """

    alpha: float = 0.8
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="logistic regression with a network penalty",
        citation="sun2012",
        r_packages=("pclogit",),
        memory_copies=10,
        adjusts_for_covariates=False,
    )
    _parameter_constraints: ClassVar = {
        "alpha": [interval(0, 1)],
    }

    def _score(self, study: Study) -> Columns:
        columns, groups = columns_by_gene(study)
        values, labels = study.imputed(columns), study.design.is_case.astype(np.float64)
        extra = {"alpha": self.alpha, **(self.r_args or {})}
        fit = run_r(
            "pclogit/fit", values, labels, np.bincount(groups)[1:], extra, site_ids=study.sites.index[columns]
        )
        self.info_["lambda"] = fit["lambda"]
        return regression_columns(study, columns, values, fit)
