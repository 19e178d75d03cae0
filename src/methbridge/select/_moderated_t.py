"""The moderated t-test of limma, computed natively."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from methbridge._runtime.arrays import Array
from methbridge._runtime.compat import interval
from methbridge._runtime.errors import InputError
from methbridge.cohort.scale import on_scale
from methbridge.matrix.blocks import tiles
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._sitewise import SitewiseTest
from methbridge.stats.empirical_bayes import variance_prior
from methbridge.stats.linear_model import FIXED_SUBJECTS, SiteFits, fit_sites, site_correlations
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class LinearModelTest(SitewiseTest):
    """The model that `moderated_t` and `r.limma` share: the condition, the covariates and the subjects.

    Where every subject has both conditions, each gets a fixed effect. Where only some subjects repeat,
    they are random effects with one correlation for all sites, so that unpaired samples still count.

    Parameters
    ----------
    correlation
        The correlation between a subject's samples, as in `lmFit`. By default it is estimated.
    """

    correlation: float | None = None

    _parameter_constraints: ClassVar = {
        "correlation": [interval(-1, 1), None],
    }

    def _estimate_correlation(self, study: Study, columns: NDArray[np.intp]) -> float:
        raise NotImplementedError

    def _subject_correlation(self, study: Study) -> float:
        """0 for unrelated samples, `FIXED_SUBJECTS` for fixed effects, and otherwise the consensus."""
        if not study.design.has_repeats:
            self.info_["subjects"] = "unrelated"
            return 0.0
        if self.correlation is None and study.design.is_paired.all():
            self.info_["subjects"] = "fixed effects"
            return FIXED_SUBJECTS
        correlation = self.correlation
        if correlation is None:
            correlation = self._estimate_correlation(study, study.representative_sites())
        if not -1 / (np.bincount(study.design.subjects).max() - 1) < correlation < 1:
            raise InputError(f"{correlation} is no possible correlation between a subject's samples.")
        self.info_ |= {"subjects": "random effects", "correlation": correlation}
        return correlation

    @staticmethod
    def _require_residuals(df: Array) -> None:
        if not (df > 0).any():
            raise InputError("No degrees of freedom are left: use fewer covariates, or more samples.")


@dataclass(kw_only=True, eq=False, repr=False)
class ModeratedT(LinearModelTest):
    """limma's `lmFit` and `eBayes` (Smyth 2004), with `duplicateCorrelation` for mixed designs."""

    record = SelectorMethod(
        description="a moderated t-test of each site",
        citation="Smyth 2004. Linear models and empirical Bayes methods. Stat Appl Genet Mol Biol 3:3.",
        states_error_rate=True,
    )

    def _score(self, study: Study) -> Columns:
        self._begin(study)
        correlation = self._subject_correlation(study)
        complete = study.summary.n_observed == study.matrix.shape[0]

        design, scale = study.design, self.scale

        def fit_tile(betas: NDArray[Any], sites: slice, weights: Array | None) -> Array:
            return fit_sites(on_scale(betas, scale), complete[sites], design, correlation, weights)

        fit = SiteFits(*study.matrix.map_sites(*study.weighted(fit_tile)))
        df = np.where(study.testable, fit.df, 0)
        self._require_residuals(df)
        prior_df, prior_variance = self._prior(fit.residual_squares[df > 0], df[df > 0])
        self.info_ |= {"prior_df": prior_df, "prior_variance": prior_variance}
        variance = np.full(len(df), prior_variance)
        with np.errstate(invalid="ignore", divide="ignore"):
            if np.isfinite(prior_df):
                variance = (fit.residual_squares + prior_df * prior_variance) / (df + prior_df)
            t = fit.effect / np.sqrt(fit.unscaled_variance * variance)
        t[~study.testable | np.isinf(t)] = np.nan
        return self._columns(fit.effect.copy(), t, np.minimum(df + prior_df, df.sum()))

    def _prior(self, residual_squares: Array, df: Array) -> tuple[float, float]:
        return variance_prior(residual_squares, df)

    def _estimate_correlation(self, study: Study, columns: NDArray[np.intp]) -> float:
        betas = study.matrix.take_sites(columns)
        parts = (on_scale(betas[:, tile], self.scale) for tile in tiles(len(columns), len(betas)))
        correlations = np.concatenate([site_correlations(part, study.design) for part in parts])
        correlations = correlations[~np.isnan(correlations)]
        return float(np.tanh(stats.trim_mean(np.arctanh(correlations), 0.15))) if len(correlations) else 0.0
