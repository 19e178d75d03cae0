"""The SGL package's sparse group lasso, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge._runtime.compat import interval
from methbridge.r.client import run_r
from methbridge.select._base import Columns, Selector, SelectorMethod
from methbridge.select._r.regression import columns_by_gene, regression_columns
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RSparseGroupLasso(Selector):
    """The sparse group lasso over genes, by the R package SGL (Simon et al. 2013).

    The column `weight` has the coefficients for columns of unit length, as SGL leaves them.

    Parameters
    ----------
    lambdas
        The penalty. The default is that of the CDReg paper's baseline.
    r_args
        Further arguments of `SGL`, such as `{"type": "logit"}`.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)[:, :150]
    >>> selector = mb.select.RSparseGroupLasso(lambdas=0.01, top_k=5)
    >>> selector.fit(adata, adata.obs["condition"] == "case").transform(adata).shape
    (30, 5)
    """

    lambdas: float = 1e-4
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="the sparse group lasso over genes",
        citation="simon2013",
        r_packages=("SGL",),
        memory_copies=10,
        adjusts_for_covariates=False,
    )
    _parameter_constraints: ClassVar = {
        "lambdas": [interval(0, None, open_below=True)],
    }

    def _score(self, study: Study) -> Columns:
        columns, groups = columns_by_gene(study)
        values, labels = study.imputed(columns), study.design.is_case.astype(np.float64)
        fit = run_r(
            "sgl/fit",
            values,
            labels,
            groups,
            self.lambdas,
            self.r_args or {},
            site_ids=study.sites.index[columns],
        )
        self.info_["lambda"] = self.lambdas
        return regression_columns(study, columns, values, fit, standardised=True)
