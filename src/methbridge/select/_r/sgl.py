"""The SGL package's sparse group lasso, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from methbridge import r
from methbridge.select._base import Columns, Selector
from methbridge.select._problem import Problem
from methbridge.select._r.regression import columns_by_gene, regression_columns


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

    whole_copies = 10

    uses_covariates = False

    def _score(self, problem: Problem) -> Columns:
        columns, groups = columns_by_gene(problem)
        values, labels = problem.imputed(columns), problem.design.is_case.astype(np.float64)
        fit = r.run("sgl/fit", values, labels, groups, self.lambdas, self.r_args or {})
        self.info_["lambda"] = self.lambdas
        return regression_columns(problem, columns, values, fit, standardised=True)
