"""missMethyl's test of differential variability, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge._runtime.compat import one_of
from methbridge._runtime.errors import InputError
from methbridge.cohort.scale import m_values
from methbridge.r.client import run_r
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._r.units import independent_units
from methbridge.select._sitewise import SitewiseTest
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RDiffVar(SitewiseTest):
    """missMethyl's `varFit` (Phipson and Oshlack 2014): a moderated Levene test of M-values.

    It finds sites that vary more in one group, whether or not the means differ. `effect` is the difference
    in absolute deviation, and like `log_variance_ratio` it is positive where cases vary more. Deviations are
    taken from the fit to the groups and the covariates. A site with missing values is tested on the others.

    Parameters
    ----------
    r_args
        Further arguments of `varFit`, such as `{"type": "SQ"}`.
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    top_k, scale
        As for every `Selector`, but the scale must be `"m"`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)
    >>> selector = mb.select.RDiffVar().fit(adata, adata.obs["condition"] == "case")
    >>> found = selector.table_[["log_variance_ratio", "q_value"]]
    """

    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="a moderated test of each site's variability",
        citation="phipson2014",
        r_packages=("missMethyl", "limma"),
        memory_copies=14,
        states_error_rate=True,
        tests_traits=True,
    )
    # varFit turns betas into logits by itself.
    _parameter_constraints: ClassVar = {"scale": [one_of("m")]}

    @property
    def effect_scale(self) -> str:
        return f"absolute deviation of the {super().effect_scale}"

    def check_study(self, study: Study) -> None:
        """Refuse read counts too.

        :meta private:
        """
        super().check_study(study)
        if study.coverage is not None:
            raise InputError(
                "r.diffvar would take shallow samples for variable ones; diffvar allows for depth."
            )

    def _score(self, study: Study) -> Columns:
        self._begin(study)
        columns, units = np.flatnonzero(study.testable), independent_units(study.design, "DiffVar")
        # A mean of replicates varies less than one sample does, so the first by id stands for each unit.
        by_id = study.design.table.index.argsort()
        first = by_id[units.members[:, by_id].argmax(axis=1)]
        values = m_values(study.matrix.take_sites(columns)[first]).T
        # Deviations from a pair's own mean would be equal in size, so the subjects' columns take no part.
        means = np.arange(units.n_subject_columns, units.model.shape[1]) + 1
        table = run_r(
            "missmethyl/test_variability",
            values,
            units.model,
            means,
            self.r_args or {},
            site_ids=study.sites.index[columns],
        )
        effect, t, df, p_values, ratio = (
            table.set_axis(columns).reindex(range(len(study.testable))).to_numpy().T
        )
        return self._columns(effect, t, df, p_values) | {"log_variance_ratio": ratio}
