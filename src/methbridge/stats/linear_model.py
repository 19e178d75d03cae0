"""One linear model a site, for many sites at once, with missing values and correlated samples.

The samples of a subject have correlation ρ. For a subject seen m times the inverse of their correlation
matrix is (I - γ 11ᵀ) / (1 - ρ) with γ = ρ / (1 + (m - 1) ρ). So generalised least squares needs only the
plain cross-products, less γ times those of the subject sums. At ρ = 1 this is one fixed effect a subject.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.blocks import TILE_CELLS, spans
from methbridge.study.design import Design

FIXED_SUBJECTS = 1.0
# Up to this share of missing values, taking their rows out of the complete XᵀX is quicker than summing anew.
_SPARSE_SHARE = 0.05


class SiteFits(NamedTuple):
    """One column a site. The first two have a row for each of the design's contrasts.

    `unscaled_variances` are per unit of noise. The tested columns explain `tested_squares` of the values,
    with `tested_df` degrees of freedom.
    """

    effects: Array
    unscaled_variances: Array
    residual_squares: Array
    df: Array
    log_determinant: Array
    tested_squares: Array
    tested_df: Array

    def as_rows(self) -> Array:
        return np.vstack(self)

    @classmethod
    def of(cls, rows: Array) -> Self:
        return cls(*np.split(rows[:-5], 2), *rows[-5:])


class _Products(NamedTuple):
    """XᵀX, Xᵀy, yᵀy and the number of rows. Sites run along the last axis, or share one entry there."""

    xx: Array
    xy: Array
    yy: Array
    n: Array


class SiteModels:
    """The cross-products of some sites, from which the fit at any correlation follows cheaply."""

    def __init__(
        self, values: Array, design: Design, *, complete: bool, weights: Array | None = None
    ) -> None:
        model = design.model_matrix
        self._design, self._weights, self._column_squares = design, weights, np.square(model).sum(axis=0)
        self._missing: NDArray[np.bool_] | None = None
        counts = np.full(1, len(values), dtype=np.float64)
        if complete:
            xx = (model.T @ model)[..., None]
        else:
            self._missing = np.isnan(values)
            samples, sites = np.divmod(np.flatnonzero(self._missing), values.shape[1])
            values = values.copy()
            values[samples, sites] = 0
            counts = counts - np.bincount(sites, minlength=values.shape[1])
            xx = self._model_products(samples, sites)
        self._values, weighted = values, values if weights is None else values * weights
        self._total = _Products(xx, model.T @ weighted, np.einsum("is,is->s", weighted, values), counts)
        self._by_size: dict[bool, dict[int, _Products]] = {}

    @cached_property
    def _observed(self) -> Array:
        return (
            np.ones((len(self._design.tested), 1))
            if self._missing is None
            else np.where(self._missing, 0.0, 1.0)
        )

    @cached_property
    def _precision(self) -> Array:
        return self._observed if self._weights is None else self._observed * self._weights

    def _model_products(self, samples: Index, sites: Index) -> Array:
        """Each site's XᵀX, given the places of the missing values."""
        assert self._missing is not None
        model = self._design.model_matrix
        if self._weights is not None or len(sites) > _SPARSE_SHARE * self._missing.size:
            return np.array([(model * x[:, None]).T @ self._precision for x in model.T])
        gaps = sparse.csr_array((np.ones(len(sites)), (sites, samples)), self._missing.shape[::-1])
        products = np.empty((model.shape[1], model.shape[1], gaps.shape[0]))
        for part in spans(model.shape[1], TILE_CELLS // model.size):
            outer = (model[:, part, None] * model[:, None]).reshape(len(model), -1)
            np.subtract(
                outer.sum(axis=0)[:, None], (gaps @ outer).T, out=products[part].reshape(outer.shape[1], -1)
            )
        return products

    def _subject_products(self, fixed: bool) -> dict[int, _Products]:
        """The cross-products of the subject sums, for the subjects of each size."""
        design = self._design
        if not design.has_repeats:
            return {}
        sizes, values, factor = design.membership @ self._observed, self._values, self._precision
        if self._weights is not None:
            # Weights scale the rows by their roots, and with them a subject's column in a fixed-effect model.
            mean = (design.membership @ factor / np.maximum(sizes, 1))[design.subjects]
            factor = factor / np.sqrt(np.maximum(mean, 1e-300)) if fixed else np.sqrt(factor)
            values = values * factor
        y = design.membership @ values
        x = np.array([design.membership @ (column[:, None] * factor) for column in design.model_matrix.T])
        products = {}
        for size in np.flatnonzero(np.bincount(sizes.astype(np.intp).ravel())[1:]) + 1:
            chosen = sizes == size
            x_chosen = x * chosen
            products[int(size)] = _Products(
                np.einsum("ius,jus->ijs", x_chosen, x),
                x_chosen[..., 0] @ y if x.shape[-1] == 1 else np.einsum("ius,us->is", x_chosen, y),
                np.einsum("us,us->s", y * chosen, y),
                chosen.sum(axis=0),
            )
        return products

    def fit(self, correlation: float | Array) -> SiteFits:
        """The fit at one correlation, or at one for each site."""
        xx, xy, yy, n = self._total
        fixed = bool(np.all(correlation == FIXED_SUBJECTS))
        within = 1.0 if fixed else 1 - correlation
        df, log_determinant = n, n * np.log(within)
        if fixed not in self._by_size:
            self._by_size[fixed] = self._subject_products(fixed)
        for size, sums in self._by_size[fixed].items():
            spread = 1 + (size - 1) * correlation
            share = correlation / spread
            xx, xy, yy = xx - share * sums.xx, xy - share * sums.xy, yy - share * sums.yy
            log_determinant = log_determinant + sums.n * np.log(spread / within)
            df = df - fixed * sums.n
        if np.any(within != 1):
            xx, xy, yy = xx / within, xy / within, yy / within
        return self._solved(_Products(xx, xy, yy, df), log_determinant)

    def _solved(self, products: _Products, log_determinant: Array) -> SiteFits:
        """Gaussian elimination. A column that the earlier ones explain is skipped, as R's lm does."""
        (xx, xy, yy, df), design = products, self._design
        n_nuisance, contrasts = design.nuisance_basis.shape[1], design.contrasts.T[..., None]
        effects, variances = np.zeros((2, len(design.contrasts), len(yy)))
        tested_squares, tested_df = np.zeros((2, len(yy)))
        for column in range(len(xy)):
            # Where the gaps leave nothing of a column, rounding is left.
            floor = 1e-10 * self._total.xx[column, column] + 1e-13 * self._column_squares[column]
            estimable = xx[0, 0] > floor
            pivot = np.where(estimable, xx[0, 0], np.inf)
            slope, multipliers = xy[0] / pivot, xx[0, 1:] / pivot
            yy, df = yy - slope * xy[0], df - estimable
            log_determinant = log_determinant + np.log(pivot, where=estimable, out=np.zeros_like(pivot))
            if column >= n_nuisance:
                tested_squares += slope * xy[0]
                tested_df += estimable
                effects += np.where(~estimable & (np.abs(contrasts[0]) > 1e-7), np.nan, contrasts[0]) * slope
                variances += contrasts[0] ** 2 / pivot
                contrasts = contrasts[1:] - multipliers[:, None] * contrasts[0]
            xx, xy = xx[1:, 1:] - xx[1:, :1] * multipliers, xy[1:] - xx[1:, 0] * slope
        residual_squares = np.where(yy > 1e-13 * self._total.yy, yy, 0)
        by_site = np.broadcast_arrays(residual_squares, df, log_determinant, tested_squares, tested_df)
        return SiteFits(effects, variances, *by_site)


def fit_sites(
    values: Array,
    complete: NDArray[np.bool_],
    design: Design,
    correlation: float,
    weights: Array | None = None,
) -> Array:
    """`SiteFits` as rows. Complete sites share their XᵀX, and so cost far less."""
    # Parting the sites takes a copy, which pays only if a good share of them is complete.
    if weights is not None or complete.all() or complete.mean() < 0.25:
        models = SiteModels(
            values, design, complete=weights is None and bool(complete.all()), weights=weights
        )
        return models.fit(correlation).as_rows()
    parts = [
        fit_sites(values[:, part], complete[part], design, correlation) for part in (complete, ~complete)
    ]
    result = np.empty((len(parts[0]), len(complete)))
    result[:, complete], result[:, ~complete] = parts
    return result


def site_correlations(values: Array, design: Design) -> Array:
    """Each site's REML estimate of ρ, within limma's bounds. NaN where limma would not estimate one."""
    observed = ~np.isnan(values)
    models = SiteModels(values, design, complete=bool(observed.all()))

    def deviance(correlation: Array) -> Array:
        fit = models.fit(correlation)
        return fit.df * np.log(np.maximum(fit.residual_squares, 1e-300)) + fit.log_determinant

    largest_subject = np.bincount(design.subjects).max()
    lowest = min(0.01 - 1 / (largest_subject - 1), 0)
    low, high = np.full(values.shape[1], lowest), np.full(values.shape[1], 0.99)
    step = 1e-6
    for _ in range(20):
        middle = (low + high) / 2
        rising = deviance(middle + step) > deviance(middle)
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)

    n_samples = observed.sum(axis=0)
    n_subjects = np.count_nonzero(design.membership @ observed, axis=0)
    informative = (
        (n_samples > design.model_matrix.shape[1] + 2) & (n_subjects > 1) & (n_subjects < n_samples - 1)
    )
    return np.where(informative, (low + high) / 2, np.nan)
