"""One linear model a site, for many sites at once, with missing values and correlated samples.

The samples of a subject have correlation ρ. For a subject seen m times the inverse of their correlation
matrix is (I - γ 11ᵀ) / (1 - ρ) with γ = ρ / (1 + (m - 1) ρ). So generalised least squares needs only the
plain cross-products, less γ times those of the subject sums. At ρ = 1 this is one fixed effect a subject.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge.study.design import Design

FIXED_SUBJECTS = 1.0


class SiteFits(NamedTuple):
    """The case coefficient, its variance per unit of noise, and the residuals. One value a site."""

    effect: Array
    unscaled_variance: Array
    residual_squares: Array
    df: Array
    log_determinant: Array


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
        observed = precision = np.ones((len(values), 1))
        if not complete:
            missing = np.isnan(values)
            values, observed = np.where(missing, 0, values), (~missing).astype(np.float64)
            precision = observed if weights is None else observed * weights
        weighted = values if weights is None else values * precision
        self._values, self._design, self._observed, self._precision = values, design, observed, precision
        self._is_weighted = weights is not None
        self._total = _Products(
            np.array([(model * column[:, None]).T @ precision for column in model.T]),
            model.T @ weighted,
            np.einsum("is,is->s", weighted, values),
            observed.sum(axis=0),
        )
        self._by_size: dict[bool, dict[int, _Products]] = {}

    def _subject_products(self, fixed: bool) -> dict[int, _Products]:
        """The cross-products of the subject sums, for the subjects of each size."""
        design, factor = self._design, self._precision
        if not design.has_repeats:
            return {}
        sizes, values = design.membership @ self._observed, self._values
        if self._is_weighted:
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
        """SiteFits at one correlation, or at one for each site."""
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
        xx, xy, yy = xx / within, xy / within, yy / within

        # Gaussian elimination. A column that the earlier ones explain is skipped, as R's lm does.
        for column in range(len(xy)):
            estimable = xx[0, 0] > 1e-10 * self._total.xx[column, column]
            pivot = np.where(estimable, xx[0, 0], np.inf)
            effect = xy[0] / pivot
            yy, df = yy - effect * xy[0], df - estimable
            log_determinant = log_determinant + np.log(pivot, where=estimable, out=np.zeros_like(pivot))
            xx, xy = xx[1:, 1:] - xx[1:, :1] * (xx[0, 1:] / pivot), xy[1:] - xx[1:, 0] * effect
        residual_squares = np.where(yy > 1e-13 * self._total.yy, yy, 0)
        effect = np.where(estimable, effect, np.nan)
        return SiteFits(*np.broadcast_arrays(effect, 1 / pivot, residual_squares, df, log_determinant))


def fit_sites(
    values: Array,
    complete: NDArray[np.bool_],
    design: Design,
    correlation: float,
    weights: Array | None = None,
) -> Array:
    """The fields of `SiteFits` as rows. Complete sites share their XᵀX, and so cost far less."""
    if weights is not None:
        return np.array(SiteModels(values, design, complete=False, weights=weights).fit(correlation))
    if complete.all() or not complete.any():
        return np.array(SiteModels(values, design, complete=bool(complete[0])).fit(correlation))
    result = np.empty((len(SiteFits._fields), len(complete)))
    for part in (complete, ~complete):
        result[:, part] = fit_sites(values[:, part], complete[part], design, correlation)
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
