"""Welch's and the paired t-test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from methbridge.core.scale import on_scale
from methbridge.select._base import Columns
from methbridge.select._problem import Problem
from methbridge.select._sitewise import SitewiseTest

# Below this standard error only rounding is left, and t would be arbitrary.
_SMALLEST_ERROR = 1e-12


@dataclass(kw_only=True, eq=False, repr=False)
class TTest(SitewiseTest):
    """The paired t-test where every subject has both conditions, and otherwise Welch's, as R's `t.test`.

    A subject's samples of one condition are averaged first, so that replicates do not count as evidence.
    """

    uses_covariates = False

    def _score(self, problem: Problem) -> Columns:
        self._begin(problem)
        design = problem.design
        paired = bool(design.is_paired.all())
        self.info_["test"] = "paired" if paired else "welch"
        groups = design.subject_means(design.is_case), design.subject_means(~design.is_case)

        def test(betas: NDArray[Any], _: slice) -> NDArray[np.float64]:
            values = on_scale(betas, self.scale)
            with np.errstate(divide="ignore", invalid="ignore"):
                cases, controls = (_average(group, values) for group in groups)
                if paired:
                    return np.array(_mean_and_error(cases - controls))
                (mean_1, error_1, df_1), (mean_0, error_0, df_0) = map(_mean_and_error, (cases, controls))
                error = np.hypot(error_1, error_0)
                return np.array([mean_1 - mean_0, error, error**4 / (error_1**4 / df_1 + error_0**4 / df_0)])

        effect, error, df = problem.matrix.map_sites(test)
        error[~problem.testable | (error < _SMALLEST_ERROR)] = np.nan
        return self._columns(effect, effect / error, df)


def _average(weights: sparse.csr_array, values: NDArray[np.float64]) -> NDArray[np.float64]:
    observed = ~np.isnan(values)
    if observed.all():
        return weights @ values
    return (weights @ np.where(observed, values, 0)) / (weights @ observed)


def _mean_and_error(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """The mean of each column, its standard error and its degrees of freedom."""
    observed = ~np.isnan(values)
    n = observed.sum(axis=0)
    mean = values.sum(axis=0, where=observed) / n
    squares = np.square(values - mean).sum(axis=0, where=observed)
    return mean, np.sqrt(squares / (n - 1) / n), n - 1.0
