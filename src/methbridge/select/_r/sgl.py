"""The SGL package's sparse group lasso, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge import r
from methbridge._runtime import citations
from methbridge._runtime.compat import interval
from methbridge.select._base import Columns, Selector, SelectorMethod
from methbridge.select._r.regression import columns_by_gene, regression_columns
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RSparseGroupLasso(Selector):
    """`SGL` (Simon et al. 2013) over genes. `weight` refers to columns of unit length, as SGL leaves it.

    Parameters
    ----------
    lambdas
        The penalty. The default is that of the CDReg paper's baseline.
    r_args
        Further arguments of `SGL`, such as `{"type": "logit"}`.
    """

    lambdas: float = 1e-4
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="the sparse group lasso over genes",
        citation=citations.SGL,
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
        fit = r.run(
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
