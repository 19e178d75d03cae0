"""The beta-binomial variance of read counts, with dispersions that are shrunk towards those of like sites.

The linear model is fitted to the methylated shares themselves, weighted by their effective reads. Unlike a
logit or an arcsine, a share has the same expectation at every depth. Its variance is σ² p (1 - p) / w, where
σ² is 1 if the site has the dispersion that the weights assume. The more of σ² is counting noise, which is
known, the more degrees of freedom its prior has. So shallow sites get a binomial test, and deep sites in
large studies a t-test.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge.stats.count_skew import score_skew
from methbridge.stats.linear_model import SiteFits
from methbridge.stats.whitening import WhitenedModel
from methbridge.study.depth import DISPERSIONS

# The dispersion follows the distance of a site's level from 0 or 1, and is estimated around these.
_DISTANCES = np.array([0.01, 0.05, 0.15, 0.3, 0.5])
# The prior's degrees of freedom at infinite depth lie between these, and are never infinite at any depth.
_PRIOR_DF, _MOST_DF = (2.0, 30.0), 1000.0
# The common dispersion weighs as much as so many degrees of freedom, for where there are few sites.
_COMMON_DF = 20.0


class CountSummary(NamedTuple):
    """By site: the pooled level, the observed samples' number, Σ w and Σ w y (1 - y), and `score_skew`."""

    level: Array
    n_observed: Array
    reads: Array
    within: Array
    skew: Array

    @classmethod
    def of(cls, betas: Array, weights: Array, model: WhitenedModel) -> Self:
        observed = ~np.isnan(betas)
        betas, weights = np.where(observed, betas, 0).clip(0, 1), np.where(observed, weights, 0)
        methylated, reads = weights * betas, weights.sum(axis=0, dtype=np.float64)
        level = methylated.sum(axis=0, dtype=np.float64) / reads.clip(1e-300)
        within = np.einsum("is,is->s", methylated, 1 - betas)
        return cls(level, observed.sum(axis=0), reads, within, score_skew(betas, weights, level, model))

    def pearson(self, fit: SiteFits) -> tuple[Array, Array]:
        """The residual squares over the mean p (1 - p) of the fitted model, and their degrees of freedom."""
        spread = self.within + fit.residual_squares
        spare = self.reads - (self.n_observed - fit.df)
        # Where each group is all methylated or all unmethylated, nothing is known of the dispersion.
        df = np.where(spread > 1e-9, fit.df, 0).clip(0)
        return np.where(df > 0, fit.residual_squares * spare / spread.clip(1e-9), 0), df

    def null_variance(self, fit: SiteFits) -> Array:
        """The mean p (1 - p) of the model without what is tested, which makes the test a score test."""
        spare = self.reads - (self.n_observed - fit.df) + fit.tested_df
        spread = self.within + fit.residual_squares + fit.tested_squares
        # Where subjects or covariates explain every read, only rounding is left.
        return np.where(spread > 1e-9, spread, 0) / spare.clip(1e-9)

    def sensitivity(self, common: float) -> Array:
        """How much σ² grows with the dispersion."""
        return (self.reads / self.n_observed.clip(1) - 1).clip(0) / (1 - common)


@dataclass(frozen=True)
class DispersionPrior:
    """`common` is the weights' dispersion, and `trend` that at each of `_DISTANCES`."""

    common: float
    trend: Array
    df: float

    @classmethod
    def of(cls, summary: CountSummary, fit: SiteFits, common: float) -> Self:
        """By the first two moments of some sites' Pearson statistics."""
        (squares, df), slope = summary.pearson(fit), summary.sensitivity(common)
        distance = np.minimum(summary.level, 1 - summary.level)
        nearness = np.array([np.interp(distance, _DISTANCES, each) for each in np.eye(len(_DISTANCES))])
        typical = (df @ slope + 1) / (df.sum() + 1)
        excess = nearness @ (squares - df) / (nearness @ (df * slope) + _COMMON_DF * typical)
        trend = np.clip(common + excess, *DISPERSIONS)
        expected, share = cls(common, trend, np.inf)._expected(summary)
        # Var(s² / σ₀²) = 2 / df + 2 (1 + 2 / df) / prior df
        # That holds only where neither kind of read is rare.
        known = (df > 0) & (distance >= _DISTANCES[2])
        df, share, ratios = df[known], share[known], (squares / expected)[known] / df[known]
        weights = share**2 * (df / (df + 2)) ** 2
        inverse = (
            weights @ (np.square(ratios - 1) - 2 / df) / (weights @ (2 * (1 + 2 / df) * share**2) + 1e-9)
        )
        return cls(common, trend, float(np.clip(1 / max(float(inverse), 1e-9), *_PRIOR_DF)))

    def _expected(self, summary: CountSummary) -> tuple[Array, Array]:
        """Each site's prior σ², and the share of it that is not counting noise."""
        dispersion = np.interp(np.minimum(summary.level, 1 - summary.level), _DISTANCES, self.trend)
        slope = summary.sensitivity(self.common)
        expected = (1 + (dispersion - self.common) * slope).clip(1e-9)
        return expected, dispersion * slope / expected

    def moderate(self, summary: CountSummary, fit: SiteFits) -> tuple[Array, Array]:
        """Each site's posterior variance of one effective read, and its degrees of freedom."""
        (squares, df), (expected, share) = summary.pearson(fit), self._expected(summary)
        prior_df = self.df / np.maximum(share**2, self.df / _MOST_DF)
        # No site varies less than its counting noise.
        posterior = np.maximum((squares + prior_df * expected) / (df + prior_df), expected * (1 - share))
        return posterior * summary.null_variance(fit), df + prior_df


@dataclass(frozen=True)
class CountModel:
    model: WhitenedModel
    prior: DispersionPrior

    @classmethod
    def of(cls, betas: Array, weights: Array | None, model: WhitenedModel, common: float) -> Self:
        """From the betas and the effective reads of some sites that stand for all."""
        summary, rows = _fitted(betas, weights, model)
        return cls(model, DispersionPrior.of(summary, SiteFits.of(rows), common))

    def fit(self, betas: Array, weights: Array | None, needed: slice) -> Array:
        """The `needed` rows of `SiteFits`, with the moderated variance and its df in place of the residuals'.

        Two more rows follow: the share of that variance which the residuals give, and the summary's `skew`.
        """
        summary, rows = _fitted(betas, weights, self.model)
        fit = SiteFits.of(rows)
        variances, df = self.prior.moderate(summary, fit)
        own = fit.residual_squares / np.where((fit.df > 0) & (variances > 0), fit.df * variances, np.nan)
        fit.residual_squares[:], fit.df[:] = variances / summary.skew, df
        return np.vstack([rows[needed], own, summary.skew])


def _fitted(betas: Array, weights: Array | None, model: WhitenedModel) -> tuple[CountSummary, Array]:
    assert weights is not None
    rows = model.fit_sites(betas, np.zeros(betas.shape[1], bool), weights)
    return CountSummary.of(betas, weights, model), rows
