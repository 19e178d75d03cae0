"""How a site ranks: by its chance of a real difference, times the strength of that difference."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from methbridge._runtime.arrays import Array
from methbridge.cohort.site_ids import GENOME_WIDE
from methbridge.matrix.blocks import by_parts, evenly_spaced
from methbridge.select._clusters.calls import Calls
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.site_tests import SiteTests
from methbridge.select._clusters.windows import t_to_z
from methbridge.study.study import Study

_SITES, _ITERATIONS = 5000, 25


def site_merits(study: Study, tests: SiteTests, calls: Calls) -> Array:
    """Hidden factors part new samples too, so the ranking leaves them in. The pairs overrule it."""
    t, df = tests.plain["t"], tests.plain["df"]
    if calls.contradicted.any():
        t, df = (np.where(calls.contradicted, calls.test[name], tests.plain[name]) for name in ("t", "df"))
    own_chance = _mixture(t, df, study.testable & (calls.p_run < 0.5))

    def merit(t: Array, df: Array, p_run: Array, size: Array) -> Array:
        chance = own_chance(t_to_z(t, df) ** 2) * (1 - p_run) + p_run
        return chance * size**PRIORS.delta_beta_power * (PRIORS.strength_floor + np.abs(t))

    merits = by_parts(merit, t, df, calls.p_run, _delta_beta_size(study, tests))
    merits[~study.testable] = np.nan
    return merits


def _delta_beta_size(study: Study, tests: SiteTests) -> Array:
    """Up to a factor that all sites share. With covariates or read counts, it follows from the effect."""
    if study.design.has_two_groups and not study.design.covariates.size and study.coverage is None:
        return np.abs(study.delta_beta)
    typical = study.summary.typical
    return np.abs(tests.plain["effect"] * (typical * (1 - typical) if tests.info["scale"] == "m" else 1))


def _mixture(t: Array, df: Array, among: NDArray[np.bool_]) -> Callable[[Array], Array]:
    """From z² to the chance of a difference, in a mixture of N(0, 1) and N(0, variance).

    Its priors weigh as much as one site with z = 3 in 100.
    """

    def own_chances(squares: Array) -> Array:
        return expit(float(logit(share) - np.log(variance) / 2) + squares * float(1 - 1 / variance) / 2)

    columns = evenly_spaced(np.flatnonzero(among & ~np.isnan(t)), GENOME_WIDE)
    squares = evenly_spaced(np.sort(t_to_z(t[columns], df[columns]) ** 2), _SITES).astype(np.float64)
    share, variance = 0.05, 9.0
    for _ in range(_ITERATIONS):
        chances = own_chances(squares)
        share = (chances.sum() + 1) / (len(chances) + 100)
        variance = max((chances @ squares + 9) / (chances.sum() + 1), 4.0)
    return own_chances
