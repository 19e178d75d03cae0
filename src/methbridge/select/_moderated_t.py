"""The moderated t-test of limma, computed natively."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from methbridge._runtime.arrays import Array
from methbridge._runtime.compat import interval
from methbridge._runtime.errors import InputError
from methbridge._runtime.parallel import parallel_map
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import tiles
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._sitewise import SitewiseTest
from methbridge.stats.counts import CountModel
from methbridge.stats.empirical_bayes import robust_variance_prior, variance_prior
from methbridge.stats.error_strata import StratifiedModel, error_model
from methbridge.stats.linear_model import FIXED_SUBJECTS, T_TEST_ROWS, SiteFits, site_correlations
from methbridge.stats.ttest import average
from methbridge.stats.whitening import WhitenedModel
from methbridge.study.depth import effective_reads
from methbridge.study.design import Design
from methbridge.study.study import Study

# What a linear model is fitted to, from some sites' betas and their weights.
Response: TypeAlias = Callable[[NDArray[Any], Array | None], Array]
# The same with replicates averaged, and their weights.
Reader: TypeAlias = Callable[[NDArray[Any], Array | None], tuple[Array, Array | None]]


@dataclass(kw_only=True, eq=False, repr=False)
class LinearModelTest(SitewiseTest):
    """The model that `moderated_t` and `r.limma` share: what is tested, the covariates and the subjects.

    Where every subject has both conditions, each gets a fixed effect. Where only some subjects repeat,
    they are random effects with one correlation for all sites, so that unpaired samples still count.
    Replicates that their values give away are averaged first.

    Parameters
    ----------
    correlation
        The correlation between a subject's samples, as in `lmFit`. By default it is estimated.
    """

    correlation: float | None = None

    _parameter_constraints: ClassVar = {
        "correlation": [interval(-1, 1), None],
    }

    def _subject_correlation(self, design: Design, estimate: Callable[[], float]) -> float:
        """0 for unrelated samples, `FIXED_SUBJECTS` for fixed effects, and otherwise the consensus."""
        if not design.has_repeats:
            self.info_["subjects"] = "unrelated"
            return 0.0
        if self.correlation is None and design.is_within_subjects:
            self.info_["subjects"] = "fixed effects"
            return FIXED_SUBJECTS
        correlation = estimate() if self.correlation is None else self.correlation
        if not -1 / (np.bincount(design.subjects).max() - 1) < correlation < 1:
            raise InputError(f"{correlation} is no possible correlation between a subject's samples.")
        self.info_ |= {"subjects": "random effects", "correlation": correlation}
        return correlation

    def _units(self, study: Study, response: Response) -> tuple[Design, Reader]:
        """The design and what it is fitted to, with replicates averaged unless `correlation` is given."""
        design, means = (
            study.design.averaging_replicates() if self.correlation is None else (study.design, None)
        )
        if means is None:
            return design, lambda betas, weights: (response(betas, weights), weights)
        self.info_["averaged_replicates"] = means.shape[1] - means.shape[0]

        def averaged(betas: NDArray[Any], weights: Array | None) -> tuple[Array, Array | None]:
            with np.errstate(invalid="ignore"):
                return average(means, response(betas, weights), weights)

        return design, averaged

    @staticmethod
    def _require_residuals(df: Array) -> None:
        if not (df > 0).any():
            raise InputError("No degrees of freedom are left: use fewer covariates, or more samples.")


@dataclass(kw_only=True, eq=False, repr=False)
class ModeratedT(LinearModelTest):
    """The moderated t-test of limma's `lmFit` and `eBayes` (Smyth 2004), computed natively.

    Several columns, such as the levels of a factor, are tested together by the moderated F. Where every
    subject has both conditions, each subject gets a fixed effect. Where only some subjects repeat, they are
    random effects with one correlation for all sites, as in `duplicateCorrelation`. Where the data show
    that one correlation does not fit, each site's variances between and within subjects are estimated apart.

    Read counts get a beta-binomial score test of the same model, with shrunken dispersions. `trend` and
    `robust` play no part in it.

    Parameters
    ----------
    trend
        Let the prior variance follow the site's mean, as in `eBayes`.
    robust
        Keep sites with outlying variances from weakening the prior of the others, as in `eBayes`.
    correlation
        The correlation between a subject's samples, as in `lmFit`. By default it is estimated. With a number,
        the model is limma's whatever the data show.
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> selector = mb.select.ModeratedT(trend=True).fit(adata, adata.obs["condition"] == "case")
    >>> found = selector.table_.query("selected")[["effect", "t", "q_value"]]
    >>> selector.info_["subjects"]
    'fixed effects'
    """

    trend: bool = False
    robust: bool = False

    record = SelectorMethod(
        description="a moderated t-test of each site",
        citation="smyth2004",
        states_error_rate=True,
        tests_traits=True,
        tests_jointly=True,
    )
    _parameter_constraints: ClassVar = {
        "trend": ["boolean"],
        "robust": ["boolean"],
    }

    def _score(self, study: Study) -> Columns:
        fit, convert = self.fitter(study), study.converter(study.scale_for(self.scale))
        return self.columns_from(study, study.matrix.map_sites(*study.weighted(fit), convert=convert))

    def test(self, study: Study, response: Response) -> Columns:
        """The table's columns for any function of the betas, as other methods need it.

        :meta private:
        """
        fit = self.fitter(study, response)

        def fit_tile(betas: NDArray[Any], sites: slice, weights: Array | None) -> Array:
            return fit(response(betas, weights), sites, weights)

        return self.columns_from(study, study.matrix.map_sites(*study.weighted(fit_tile)))

    def fitter(
        self, study: Study, response: Response | None = None
    ) -> Callable[[Array, slice, Array | None], Array]:
        """The function that fits a tile of `response`, given its columns and weights.

        By default the response is the betas on the method's scale, and read counts are fitted as counts.

        :meta private:
        """
        self.info_ = {}
        self._begin(study)
        self._are_counts = are_counts = response is None and study.coverage is not None
        convert = study.converter(self.scale_)
        read = response or (lambda betas, _: convert(betas))
        design, averaged = self._units(study, lambda values, _: values)
        complete, trend, compiled = study.is_complete, self.trend, study.pays_to_compile

        @cache
        def sampled() -> tuple[Array, Array | None]:
            if study.coverage is None:
                return averaged(read(study.matrix.take_sites(study.representative_sites()), None), None)
            betas, depth = study.representative_counts
            weights = effective_reads(depth, study.dispersion)
            return averaged(read(betas, weights), weights)

        self.model_ = model = self._model_of(design, sampled)
        dtype = study.dtype
        needed = T_TEST_ROWS if design.has_one_effect else slice(None)
        if are_counts:
            counts = CountModel.of(*sampled(), model, study.dispersion)
            self.info_ |= {"dispersion": counts.prior.common, "prior_df": counts.prior.df}

        def fit(values: Array, sites: slice, weights: Array | None) -> Array:
            values, weights = averaged(values, weights)
            if are_counts:
                return counts.fit(values, weights, needed).astype(dtype, copy=False)
            rows = model.fit_sites(values, complete[sites], weights, compiled=compiled)[needed]
            return np.vstack([rows, column_means(values)]) if trend else rows

        return fit

    def _model_of(self, design: Design, sampled: Callable[[], tuple[Array, Array | None]]) -> WhitenedModel:
        """`sampled` gives the values and weights of the sites that stand for all."""
        correlation = self._subject_correlation(design, lambda: _consensus_correlation(sampled()[0], design))
        if self.correlation is not None:
            return WhitenedModel(design, correlation)
        if isinstance(model := error_model(design, correlation, sampled), StratifiedModel):
            self.info_["stratified_df"] = model.error_df
        return model

    def columns_from(self, study: Study, rows: Array, *, for_windows: bool = False) -> Columns:
        """The table's columns, from what the function of `fitter` gave for all sites.

        `for_windows` adds `own_share`, the share of each variance that the site's own residuals give, and
        `unskewed_t`, which has a mean of zero at any depth. They take the place of `score`.

        :meta private:
        """
        if self._are_counts:
            fit, (own, skew) = SiteFits.of(rows[:-2]), rows[-2:]
            variances, df = fit.residual_squares, fit.df.copy()
        else:
            fit, means = (SiteFits.of(rows[:-1]), rows[-1]) if self.trend else (SiteFits.of(rows), None)
            variances, df = self._moderated(fit.residual_squares, np.where(study.testable, fit.df, 0), means)
        variances[~study.testable | (variances <= 0)] = np.nan
        errors = np.sqrt(fit.unscaled_variances * variances)
        errors[np.isnan(fit.effects)] = np.nan
        if study.design.has_one_effect:
            columns = self._columns(fit.effects[0].copy(), fit.effects[0] / errors[0], df, se=errors[0])
            if for_windows:
                del columns["score"]
            if for_windows and self._are_counts:
                columns |= {"own_share": own.copy(), "unskewed_t": columns["t"] / np.sqrt(skew)}
            elif for_windows:
                own = fit.residual_squares / np.where(fit.df > 0, fit.df, np.nan) / variances
                columns |= {"own_share": own, "unskewed_t": columns["t"]}
            return columns
        tested_df = np.where(fit.tested_df > 0, fit.tested_df, np.nan)
        f = fit.tested_squares / tested_df / variances
        return self._joint_columns(study, fit.effects.copy(), errors, f, tested_df, df)

    def _prior(self, residual_squares: Array, df: Array, means: Array | None) -> tuple[Any, Any]:
        return (robust_variance_prior if self.robust else variance_prior)(residual_squares, df, means)

    def _moderated(self, residual_squares: Array, df: Array, means: Array | None) -> tuple[Array, Array]:
        """Each site's posterior variance, and its degrees of freedom."""
        self._require_residuals(df)
        known = df > 0
        found_df, found_scale = self._prior(
            residual_squares[known], df[known], None if means is None else means[known]
        )
        self.info_ |= {"prior_df": float(np.max(found_df)), "prior_variance": float(np.median(found_scale))}
        # A site without residuals of its own has the prior's variance.
        prior_df, variances = (np.full(len(df), self.info_[name]) for name in ("prior_df", "prior_variance"))
        prior_df[known], variances[known] = found_df, found_scale
        if means is not None and np.ndim(found_scale) and not known.all():
            order = np.argsort(means[known])
            variances[~known] = np.interp(means[~known], means[known][order], found_scale[order])
        with np.errstate(invalid="ignore", divide="ignore"):
            posterior = (residual_squares + prior_df * variances) / (df + prior_df)
        return np.where(np.isinf(prior_df), variances, posterior), np.minimum(df + prior_df, df.sum())


def _consensus_correlation(values: Array, design: Design) -> float:
    parts = tiles(values.shape[1], len(values))
    correlations = np.concatenate(
        parallel_map(lambda tile: site_correlations(values[:, tile], design), parts)
    )
    correlations = correlations[~np.isnan(correlations)]
    return float(np.tanh(stats.trim_mean(np.arctanh(correlations), 0.15))) if len(correlations) else 0.0
