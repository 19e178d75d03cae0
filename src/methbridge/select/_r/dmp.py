"""The two-group tests of minfi and ChAMP, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import warn
from methbridge.cohort.scale import Scale, on_scale
from methbridge.r.client import run_r
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._sitewise import SitewiseTest
from methbridge.stats.ttest import average
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class _TwoGroupTest(SitewiseTest):
    """A test whose only input besides the values is each sample's group."""

    r_args: dict[str, Any] | None = None

    def _run(self, function: str, study: Study) -> tuple[pd.DataFrame, Array]:
        """R's table with one row a site, and the residual degrees of freedom."""
        self._begin(study)
        design, columns = study.design, np.flatnonzero(study.testable)
        values, is_case = on_scale(study.matrix.take_sites(columns), self.scale_), design.is_case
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
        table = run_r(function, values.T, is_case, self.r_args or {}, site_ids=study.sites.index[columns])
        df = np.full(len(study.testable), np.nan)
        df[columns] = (~np.isnan(values)).sum(axis=0) - 2
        return table.set_axis(columns).reindex(range(len(study.testable))), df


@dataclass(kw_only=True, eq=False, repr=False)
class RDmpFinder(_TwoGroupTest):
    """The two-group test of each site by minfi's `dmpFinder` (Aryee et al. 2014).

    It takes no covariates, and ignores that samples are paired.

    Parameters
    ----------
    fdr
        Sites whose q-value is at most this are selected. The q-values are Storey's, as `dmpFinder` gives
        them.
    r_args
        Further arguments of `dmpFinder`, such as `{"shrinkVar": True}`.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)
    >>> selector = mb.select.RDmpFinder().fit(adata, adata.obs["condition"] == "case")
    >>> found = selector.table_.query("selected")[["effect", "q_value"]]
    """

    record = SelectorMethod(
        description="dmpFinder",
        citation="aryee2014",
        r_packages=("minfi",),
        memory_copies=10,
        adjusts_for_covariates=False,
        states_error_rate=True,
    )

    def _score(self, study: Study) -> Columns:
        table, df = self._run("minfi/dmp_finder", study)
        if "t" not in table:
            table["t"], table["beta"] = np.sign(study.delta_beta) * np.sqrt(table["f"]), np.nan
        effect, t, p_values, q_values = table[["beta", "t", "pval", "qval"]].to_numpy().T
        return self._columns(effect, t, df, p_values, q_values)


@dataclass(kw_only=True, eq=False, repr=False)
class RChampDmp(_TwoGroupTest):
    """The two-group test of each site by `champ.DMP` (Tian et al. 2017), which is limma on betas.

    It takes no covariates, and ignores that samples are paired. `effect` is the cases' mean minus the
    controls', whatever the order of the samples.

    Parameters
    ----------
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    r_args
        Further arguments of `champ.DMP`.
    top_k, scale
        As for every `Selector`, but the scale is `"beta"` by default.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)
    >>> selector = mb.select.RChampDmp().fit(adata, adata.obs["condition"] == "case")
    >>> found = selector.table_.query("selected")[["effect", "q_value"]]
    """

    scale: Scale = "beta"

    record = SelectorMethod(
        description="champ.DMP",
        citation="tian2017",
        r_packages=("ChAMP",),
        memory_copies=10,
        adjusts_for_covariates=False,
        states_error_rate=True,
    )

    def _score(self, study: Study) -> Columns:
        table, df = self._run("champ/dmp", study)
        effect, t, p_values, q_values = table.to_numpy().T
        return self._columns(effect, t, df, p_values, q_values)
