"""Network-penalised logistic regression, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from methbridge import r
from methbridge.select._base import Columns, Selector
from methbridge.select._problem import Problem
from methbridge.select._r.regression import columns_by_gene, regression_columns


@dataclass(kw_only=True, eq=False, repr=False)
class RPclogit(Selector):
    """`pclogit` (Sun and Wang 2012), with each gene's sites linked, at the smallest lambda of its path.

    Parameters
    ----------
    r_args
        Further arguments of `pclogit`, such as `{"type": "fcon"}` or `{"lambda": 0.05}`.
    """

    alpha: float = 0.8
    r_args: dict[str, Any] | None = None

    whole_copies = 10

    uses_covariates = False

    def _score(self, problem: Problem) -> Columns:
        columns, groups = columns_by_gene(problem)
        values, labels = problem.imputed(columns), problem.design.is_case.astype(np.float64)
        extra = {"alpha": self.alpha, **(self.r_args or {})}
        fit = r.run("pclogit/fit", values, labels, np.bincount(groups)[1:], extra)
        self.info_["lambda"] = fit["lambda"]
        return regression_columns(problem, columns, values, fit)
