"""`clusters` as an estimator."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from methbridge._runtime.compat import interval
from methbridge._runtime.errors import warn
from methbridge._runtime.parallel import single_threaded_blas
from methbridge.select._base import Columns, Selector, SelectorMethod, relative
from methbridge.select._clusters.calls import Calls
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.ranking import site_merits
from methbridge.select._clusters.site_tests import run_site_tests
from methbridge.select._clusters.sketch import PERMUTATIONS
from methbridge.stats.hidden_factors import HiddenFactors
from methbridge.study.study import Study

# Confounded sites keep their order, behind nearly all others.
_CONFOUNDED_WEIGHT = 1e-6
_METHODS_TEXT = (
    "Windows of neighbouring sites, at most {gap:,.0f} bp apart, were tested too, and their false discovery "
    "rate was estimated from {permutations} permutations, with an exponential tail beyond their strongest "
    "window. In a region, a site's q-value was lowered to the larger of the region's rate and ten times "
    "the site's p-value."
)


@dataclass(kw_only=True, eq=False, repr=False)
class Clusters(Selector):
    """A moderated t-test of each site, to which the tests of runs of neighbouring sites add.

    The test is adjusted for hidden factors, unless they are the condition's own. A site is selected if its
    q-value is at most `fdr`, where::

        q_value = min(Benjamini-Hochberg q of p_value, max(its region's rate, 10 · p_value))

    Selected sites rank first, and confounded ones last. Otherwise the order is that of::

        P(the site differs) · (4 + |t|) · |Δβ| ** 0.6

    Parameters
    ----------
    top_k, scale
        As for every `Selector`.
    fdr
        The false discovery rate of the selected sites, and of the regions.
    max_gap
        Sites further apart than this many base pairs are not neighbours.
    min_delta
        Report only the regions whose mean difference in beta is at least this.
    isolated_weight
        What a site is worth in the ranking, from 0 to 1, if its neighbours do not share its difference.
    hidden_factors
        Whether to look for hidden factors, such as an unrecorded batch, and adjust for them.
    random_state
        Seeds the permutations.

    Attributes
    ----------
    regions_
        One row a region, best first. The column `region` of `table_` names them.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=1)
    >>> selector = mb.select.Clusters().fit(cohort, cohort.obs["condition"] == "case")
    >>> regions = selector.regions_
    """

    fdr: float = 0.05
    max_gap: float = 1000.0
    min_delta: float = 0.0
    isolated_weight: float = 0.5
    hidden_factors: bool = True
    random_state: int | None = 0

    record = SelectorMethod(
        description="a moderated t-test of each site and of runs of neighbouring sites",
        citation="smyth2004",
        states_error_rate=True,
        gives_regions=True,
        tests_traits=True,
    )
    _parameter_constraints: ClassVar = {
        "fdr": [interval(0, 1)],
        "min_delta": [interval(0, 1)],
        "isolated_weight": [interval(0, 1)],
        "max_gap": [interval(0, 10**9)],
        "hidden_factors": ["boolean"],
    }

    def _score(self, study: Study) -> Columns:
        if study.sites["pos"].isna().all():
            warn("No site has a position, so clusters tests each alone; give an annotation to find runs.")
        neighbours, rng = Neighbours.of(study, self.max_gap), np.random.default_rng(self.random_state)
        with single_threaded_blas():
            tests = run_site_tests(study, neighbours, self.scale_, rng, hidden_factors=self.hidden_factors)
            calls = Calls.of(study, tests, neighbours, self.fdr, self.min_delta)
            merit = site_merits(study, tests, calls)
        merit[calls.isolated] *= self.isolated_weight
        merit[is_confounded := calls.verdict == "confounded"] *= _CONFOUNDED_WEIGHT
        score = np.minimum((calls.selected + 0.999 * relative(merit)) / 1.999, 1)

        self.hidden_factors_, cautions = (
            tests.factors.scores,
            _cautions(tests.factors, int(is_confounded.sum())),
        )
        inside = calls.region >= 0
        best = pd.Series(score[inside]).groupby(calls.region[inside]).max()
        regions = calls.regions.assign(score=best.fillna(0).to_numpy())
        self.regions_ = regions.sort_values("score", ascending=False, kind="stable")
        self.info_ |= tests.info
        self.info_ |= {
            "hidden_factors": tests.factors.describe(),
            "cautions": cautions,
            "regions": len(regions),
        }
        self.info_["methods_text"] = [
            _METHODS_TEXT.format(gap=self.max_gap, permutations=PERMUTATIONS)
        ] * bool(len(neighbours))
        for caution in cautions:
            warn(caution)
        return {
            "score": score,
            "selected": calls.selected,
            **calls.test,
            "verdict": calls.verdict,
            "region": pd.Categorical.from_codes(calls.region, regions.index.rename(None)),
            "p_run": calls.p_run,
            "p_unadjusted": tests.plain["p_value"],
        }


def _cautions(factors: HiddenFactors, n_confounded: int) -> list[str]:
    """Only where the groups differ along factors that vary in both, as they would with an uneven batch."""
    if factors.p_value >= 0.05 or factors.variance_ratio > 2:
        return []
    share = f"{factors.explained:.0%} of what is tested"
    if factors.weight < 1:
        return [
            f"Hidden factors explain {share}, and cannot be told from it, so they were "
            f"{'only in part' if factors.weight else 'not'} adjusted for. If a batch or cell composition may "
            "coincide with the groups, give it as a covariate, or its sites will be among the markers."
        ]
    return [
        f"Hidden factors, such as a batch or cell composition, were adjusted for. They explain {share}. The "
        f"sites that differ only through them ({n_confounded:,}) have the verdict 'confounded', and are not "
        "selected."
    ] * bool(n_confounded)
