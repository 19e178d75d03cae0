"""Welch's and the paired t-test."""

from dataclasses import dataclass

from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._moderated_t import ModeratedT
from methbridge.select._sitewise import SitewiseTest
from methbridge.stats.ttest import t_tests
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class TTest(SitewiseTest):
    """The paired t-test where every subject has both conditions, and otherwise Welch's, as R's `t.test`.

    A subject's samples of one condition are averaged first, so that replicates do not count as evidence.
    Read counts get the test of `ModeratedT`, since a t-test knows nothing of their counting noise.

    Parameters
    ----------
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> selector = mb.select.TTest(fdr=0.01).fit(adata, adata.obs["condition"] == "case")
    >>> selector.info_["test"]
    'paired'
    """

    record = SelectorMethod(
        description="a t-test of each site",
        adjusts_for_covariates=False,
        states_error_rate=True,
    )

    def _score(self, study: Study) -> Columns:
        if study.coverage is not None:
            counted = ModeratedT(fdr=self.fdr)
            columns, self.info_ = counted._score(study), counted.info_
            return columns
        self._begin(study)
        self.info_["test"] = "paired" if study.design.is_paired.all() else "welch"
        return self._columns(*t_tests(study, self.scale))
