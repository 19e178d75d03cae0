"""Cox regression of a time to an event on each site."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import warn
from methbridge.cohort.scale import on_scale
from methbridge.matrix.algebra import column_means
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._sitewise import SitewiseTest
from methbridge.stats.absorbed import AbsorbedModel
from methbridge.stats.cox import RiskSets, cox_fits
from methbridge.study.study import Study

_OUTLIER_RATIO = 3
_EVENTS_A_TERM = 5


@dataclass(kw_only=True, eq=False, repr=False)
class CoxRegression(SitewiseTest):
    """`survival::coxph` with the site and the covariates, and Efron's ties. `effect` is a log hazard ratio.

    Where subjects repeat, `se` is clustered by subject, and `p_value` takes the larger of it and the model's
    own. One outlying sample can make the Wald test, the column `p_wald`, far too small. So where the
    likelihood ratio test's p-value is over three times as large, `p_value` is that one.

    A share of reads is first shrunk towards its site's level, the more the fewer its reads (regression
    calibration). So shallow samples are not extreme, and counting noise does not weaken the hazard ratio.
    """

    record = SelectorMethod(
        description="a Cox proportional hazards model for each site, with Efron's ties",
        citation="cox1972",
        states_error_rate=True,
        tests_traits=True,
        models_survival=True,
    )

    @property
    def effect_scale(self) -> str:
        return f"log hazard ratio per unit of {super().effect_scale}"

    def _score(self, study: Study) -> Columns:
        self._begin(study)
        design, scale = study.design, self.scale_
        assert design.survival is not None
        risk_sets, subjects = RiskSets.of(design.survival), design.subjects if design.has_repeats else None
        # The site counts as a term, in place of the intercept.
        n_events, n_terms = int(risk_sets.events.sum()), design.nuisance_basis.shape[1]
        if n_events < _EVENTS_A_TERM * n_terms:
            warn(
                f"{n_events} events are few for {n_terms} terms, so the hazard ratios are too far from 1. "
                "Use fewer covariates, or put those with many levels in strata()."
            )
        model, dispersion = AbsorbedModel.of(design), 0.0 if study.coverage is None else study.dispersion

        def fit(betas: NDArray[Any], _: slice, weights: Array | None) -> Array:
            values = on_scale(betas, scale) if weights is None else _calibrated(betas, weights, dispersion)
            return cox_fits(values, model, risk_sets, subjects)

        rows = study.matrix.map_sites(*study.weighted(fit))
        rows[:4, ~study.testable] = np.nan
        effect, variance, sandwich, likelihood_ratio, events = rows
        se = np.sqrt(sandwich if design.has_repeats else variance)
        z = effect / np.sqrt(np.fmax(variance, sandwich))
        p_values, checked = 2 * special.ndtr(-np.abs(z)), special.chdtrc(1, likelihood_ratio)
        p_values = np.where(checked > _OUTLIER_RATIO * p_values, checked, p_values)
        columns = self._columns(effect, z, np.full(len(z), np.inf), p_values, se=se)
        del columns["t"]
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            own = {
                "hazard_ratio": np.exp(effect),
                "hazard_ratio_low": np.exp(effect - special.ndtri(0.975) * se),
                "hazard_ratio_high": np.exp(effect + special.ndtri(0.975) * se),
                "z": effect / se,
                "p_wald": 2 * special.ndtr(-np.abs(effect / se)),
            }
        return columns | own | {"events": events.astype(np.int32)}


def _calibrated(betas: NDArray[Any], weights: Array, dispersion: float) -> Array:
    """Each sample's expected true level. Effective reads times the dispersion are a share's reliability."""
    level = column_means(betas, weights)
    return level + dispersion * weights * (betas - level)
