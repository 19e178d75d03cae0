"""Differential variability: whether the spread of a site follows what is tested."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge.cohort.scale import on_scale
from methbridge.matrix.algebra import column_means
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._moderated_t import ModeratedT
from methbridge.stats.absorbed import AbsorbedModel, least_squares_residuals
from methbridge.study.study import Study

# A shift of the mean counts as chance up to the first z, and as real from the second.
_SHIFT_Z = (3.5, 5.0)
# Two samples lie equally far from their mean, and a few more hardly differ in it.
_SMALLEST_GROUP, _LEAST_DF = 5, 8


@dataclass(kw_only=True, eq=False, repr=False)
class DiffVar(ModeratedT):
    """A moderated test of the absolute residuals. `effect` is the `DiffLevene` of missMethyl's DiffVar.

    That test finds sites in shuffled traits, since betas are skewed, and an error in a group's mean then
    looks like a change of its spread. Here the errors allow for this (Carroll and Schneider 1985). A site
    must also pass a test of the log deviations, in which a mean moves only if its shift is beyond chance.
    That test takes a trait by its ranks, so that no single sample decides it.

    For read counts, the squared residuals less their counting noise stand in for the absolute ones. Their
    mean is the same at any depth.
    """

    trend: bool = True
    robust: bool = True

    record = SelectorMethod(
        description="a moderated Levene test of each site's variability",
        citation="phipson2014",
        states_error_rate=True,
        tests_traits=True,
        tests_jointly=True,
        resists_outliers=True,
    )

    @property
    def effect_scale(self) -> str:
        if "dispersion" in self.info_:
            return "variance of the beta beyond counting noise"
        return f"absolute deviation of the {super().effect_scale}"

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        sizes = np.bincount(study.design.classes)
        if sizes.min() < _SMALLEST_GROUP or sizes.sum() - study.design.model_matrix.shape[1] < _LEAST_DF:
            raise InputError(
                f"diffvar needs {_SMALLEST_GROUP} samples in each group, and {_LEAST_DF} more samples than "
                "the model has terms. With fewer, a site's spread cannot be measured."
            )

    def _score(self, study: Study) -> Columns:
        scale, null, tested = self.scale_, AbsorbedModel.of(study.design), study.design.tested_basis
        full, checker = null.with_columns(tested), ModeratedT(scale=scale, correlation=self.correlation)
        ranked = _by_ranks(study)
        along_ranks = None if ranked is study else null.with_columns(ranked.design.tested_basis)
        n_terms = study.design.nuisance_basis.shape[1] + tested.shape[1]
        dispersion = 0.0 if study.coverage is None else study.dispersion

        def deviations(betas: NDArray[Any], weights: Array | None) -> tuple[Array, Array]:
            """Levene's absolute ones, and the log ones that check them."""
            values = on_scale(betas, scale)
            residuals, spread = _residuals(values, weights, full)
            absolute = np.abs(residuals) / spread - column_means(np.sign(residuals)) * residuals
            if weights is not None:
                absolute = _excess_squares(values, residuals / spread, weights, dispersion)
            if along_ranks is not None:
                residuals = _residuals(values, weights, along_ranks)[0]
            pooled, spread = _residuals(values, weights, null)
            df = np.maximum((~np.isnan(values)).sum(axis=0) - n_terms, 1)
            noise = np.nansum(residuals**2, axis=0).clip(1e-300) / df
            z = np.sqrt((np.nansum((pooled - residuals) ** 2, axis=0) / noise - tested.shape[1] + 1).clip(0))
            sizes = np.abs(pooled + np.interp(z, _SHIFT_Z, (0, 1)) * (residuals - pooled)) / spread
            return absolute, np.log(sizes + column_means(sizes) / 2 + 1e-300)

        fit_absolute = self.fitter(study, lambda betas, weights: deviations(betas, weights)[0])
        fit_logs = checker.fitter(ranked, lambda betas, weights: deviations(betas, weights)[1])

        def fit_both(betas: NDArray[Any], sites: slice, weights: Array | None) -> Array:
            absolute, logs = deviations(betas, weights)
            return np.vstack([fit_logs(logs, sites, weights), fit_absolute(absolute, sites, weights)])

        rows = study.matrix.map_sites(*study.weighted(fit_both))
        # Only the main test can have a further row, of means for its trend.
        check_rows, rows = np.split(rows, [len(rows) // 2])
        if study.coverage is not None:
            self.info_["dispersion"] = dispersion
        check = checker.columns_from(study, check_rows)
        check["p_value"][study.summary.n_observed - n_terms < _LEAST_DF] = np.nan
        return self._confirmed(study, self.columns_from(study, rows), check)


def _by_ranks(study: Study) -> Study:
    design = study.design
    if not design.tests_one_trait:
        return study
    return study.with_design(replace(design, tested=stats.rankdata(design.tested, axis=0)))


def _residuals(values: Array, weights: Array | None, model: AbsorbedModel) -> tuple[Array, Array]:
    """Those of least squares, as if at full read depth, and √(1 - leverage)."""
    residuals, leverage = least_squares_residuals(values, weights, model)
    # A sample that the model fits whatever its value has a residual of zero.
    return residuals, np.sqrt((1 - leverage).clip(1e-3))


def _excess_squares(betas: Array, residuals: Array, weights: Array, dispersion: float) -> Array:
    """y (1 - y) / (n - 1) is unbiased for the counting noise of a share of n reads, from two up."""
    reads = weights * (1 - dispersion) / (1 - dispersion * weights)
    return residuals**2 / weights - betas * (1 - betas) / np.where(reads > 1.5, reads - 1, np.nan)
