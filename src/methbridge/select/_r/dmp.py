"""The two-group tests of minfi and ChAMP, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methbridge import r
from methbridge.core.arrays import Array
from methbridge.core.errors import warn
from methbridge.core.scale import Scale, on_scale
from methbridge.select._base import Columns
from methbridge.select._problem import Problem
from methbridge.select._sitewise import SitewiseTest
from methbridge.select._ttest import average


@dataclass(kw_only=True, eq=False, repr=False)
class _TwoGroupTest(SitewiseTest):
    """A test whose only input besides the values is each sample's group."""

    r_args: dict[str, Any] | None = None

    whole_copies = 10

    uses_covariates = uses_coverage = False

    def _run(self, function: str, problem: Problem) -> tuple[pd.DataFrame, Array]:
        """R's table with one row a site, and the residual degrees of freedom."""
        self._begin(problem)
        design, columns = problem.design, np.flatnonzero(problem.testable)
        values, is_case = on_scale(problem.matrix.take_sites(columns), self.scale), design.is_case
        # Replicates would count as independent evidence. Ignored pairs only cost power.
        if any((design.membership @ side).max() > 1 for side in (is_case, ~is_case)):
            warn(f"For {type(self).__name__}, a subject's samples of one condition were averaged.")
            with np.errstate(invalid="ignore"):
                cases, controls = (
                    average(design.subject_means(side), values, None)[0] for side in (is_case, ~is_case)
                )
            values, is_case = (
                np.vstack([cases, controls]),
                np.repeat([True, False], [len(cases), len(controls)]),
            )
        if design.n_pairs:
            warn(f"{type(self).__name__} ignores that samples are paired; r.limma uses it.")
        table = r.run(function, values.T, is_case, self.r_args or {})
        return table.set_axis(columns).reindex(
            range(len(problem.testable))
        ), problem.summary.n_observed.astype(np.float64) - 2


@dataclass(kw_only=True, eq=False, repr=False)
class RDmpFinder(_TwoGroupTest):
    """minfi's `dmpFinder`. `q_value` is its Storey estimate, and `r_args` takes `shrinkVar`."""

    def _score(self, problem: Problem) -> Columns:
        table, df = self._run("minfi/dmp_finder", problem)
        if "t" not in table:
            table["t"], table["beta"] = np.sign(problem.delta_beta) * np.sqrt(table["f"]), np.nan
        effect, t, p_values, q_values = table[["beta", "t", "pval", "qval"]].to_numpy().T
        return self._columns(effect, t, df, p_values, q_values)


@dataclass(kw_only=True, eq=False, repr=False)
class RChampDmp(_TwoGroupTest):
    """`champ.DMP`, which is limma on betas. `effect` is case less control, whatever the samples' order."""

    scale: Scale = "beta"

    def _score(self, problem: Problem) -> Columns:
        table, df = self._run("champ/dmp", problem)
        effect, t, p_values, q_values = table.to_numpy().T
        return self._columns(effect, t, df, p_values, q_values)
