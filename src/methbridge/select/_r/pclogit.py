"""Network-penalised logistic regression, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge import r
from methbridge._runtime.compat import interval
from methbridge.select._base import Columns, Selector, SelectorMethod
from methbridge.select._r.regression import columns_by_gene, regression_columns
from methbridge.study.study import Study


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

    record = SelectorMethod(
        description="logistic regression with a network penalty",
        citation="Sun and Wang 2012. Penalized logistic regression for DNA methylation data. "
        "Bioinformatics 28:1368.",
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
        fit = r.run(
            "pclogit/fit", values, labels, np.bincount(groups)[1:], extra, site_ids=study.sites.index[columns]
        )
        self.info_["lambda"] = fit["lambda"]
        return regression_columns(study, columns, values, fit)
