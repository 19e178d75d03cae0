"""One linear model a site, for many sites at once, with missing values and correlated samples.

The samples of a subject have correlation ρ. For a subject seen m times the inverse of their correlation
matrix is (I - γ 11ᵀ) / (1 - ρ) with γ = ρ / (1 + (m - 1) ρ). So generalised least squares needs only the
plain cross-products, less γ times those of the subject sums. At ρ = 1 this is one fixed effect a subject.

Complete sites share one `Projection`, and a site with a few gaps corrects it for those. A site with many
gaps, or with weights, has cross-products of its own.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.algebra import weighted_products
from methbridge.matrix.blocks import BLOCK_CELLS, TILE_CELLS, spans
from methbridge.stats.projection import FIXED_SUBJECTS as FIXED_SUBJECTS
from methbridge.stats.projection import Products, Projection, SiteValues
from methbridge.study.design import Design

# Up to this share of missing values, taking their rows out of the complete XᵀX is quicker than summing anew.
_SPARSE_SHARE = 0.05
# Nanoseconds a site below which it does not pay to load the compiler.
_CHEAP_SITE = 5000
# So many fits give a site's likelihood at every correlation, and its optimum to about 1e-5.
_CORRELATIONS = 24
# Of the fits of one contrast, its t-test needs no more than these.
T_TEST_ROWS = slice(4)
_projections = WeakKeyDictionary[Design, dict[float, Projection]]()


class SiteFits(NamedTuple):
    """One column a site. The first two have a row for each of the design's contrasts.

    `unscaled_variances` are per unit of noise. The tested columns explain `tested_squares` of the values,
    with `tested_df` degrees of freedom.
    """

    effects: Array
    unscaled_variances: Array
    residual_squares: Array
    df: Array
    log_determinant: Array = np.empty(0)
    tested_squares: Array = np.empty(0)
    tested_df: Array = np.empty(0)

    @classmethod
    def of(cls, rows: Array) -> Self:
        """Views of the rows, which may be only the `T_TEST_ROWS`."""
        n = 1 if len(rows) == T_TEST_ROWS.stop else (len(rows) - 5) // 2
        return cls(rows[:n], rows[n : 2 * n], *rows[2 * n :])


class _SharedModel:
    """Sites that are fitted through their design's `Projection`."""

    def __init__(self, values: Array, n_gaps: Index | None, design: Design, compiled: bool) -> None:
        self._design, self._sites, self._compiled = design, SiteValues.of(values, n_gaps, design), compiled

    def fit(self, correlation: float) -> SiteFits:
        design, projection = self._design, _projection(self._design, correlation)
        products, log_determinant, squares = projection.products(self._sites, self._compiled)
        return _solved(products, log_determinant, design, correlation, _floors(design), squares)


def _floors(design: Design) -> Array:
    """Of a tested column that the others explain, only rounding is left, which lies under these."""
    return 1e-10 * np.einsum("it,it->t", design.tested, design.tested)


def _projection(design: Design, correlation: float) -> Projection:
    known = _projections.setdefault(design, {})
    if correlation not in known:
        known[correlation] = Projection(design, correlation)
    return known[correlation]


class _OwnModels:
    """The cross-products of each of some sites, from which the fit at any correlation follows cheaply."""

    def __init__(self, values: Array, design: Design, weights: Array | None = None) -> None:
        self._design, self._weights, self._missing = design, weights, np.isnan(values)
        samples, sites = np.divmod(np.flatnonzero(self._missing), values.shape[1])
        values = values.copy()
        values[samples, sites] = 0
        self._values, weighted = values, values if weights is None else values * weights
        self._total = Products(
            self._model_products(samples, sites),
            design.model_matrix.T @ weighted,
            np.einsum("is,is->s", weighted, values),
            len(values) - np.bincount(sites, minlength=values.shape[1]).astype(np.float64),
        )
        self._by_size: dict[bool, dict[int, Products]] = {}

    @cached_property
    def _observed(self) -> Array:
        return np.where(self._missing, 0.0, 1.0)

    @cached_property
    def _precision(self) -> Array:
        return self._observed if self._weights is None else self._observed * self._weights

    def _model_products(self, samples: Index, sites: Index) -> Array:
        """Each site's XᵀX, given the places of the missing values."""
        model = self._design.model_matrix
        if self._weights is not None or len(sites) > _SPARSE_SHARE * self._missing.size:
            return weighted_products(model, self._precision)
        gaps = sparse.csr_array((np.ones(len(sites)), (sites, samples)), self._missing.shape[::-1])
        products = np.empty((model.shape[1], model.shape[1], gaps.shape[0]))
        for part in spans(model.shape[1], TILE_CELLS // model.size):
            outer = (model[:, part, None] * model[:, None]).reshape(len(model), -1)
            np.subtract(
                outer.sum(axis=0)[:, None], (gaps @ outer).T, out=products[part].reshape(outer.shape[1], -1)
            )
        return products

    def _subject_products(self, fixed: bool) -> dict[int, Products]:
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
            products[int(size)] = Products(
                np.einsum("ius,jus->ijs", x_chosen, x, optimize=len(x) > 8),
                np.einsum("ius,us->is", x_chosen, y),
                np.einsum("us,us->s", y * chosen, y),
                chosen.sum(axis=0),
            )
        return products

    def fit(self, correlation: float) -> SiteFits:
        xx, xy, yy, df = self._total
        fixed, log_determinant = correlation == FIXED_SUBJECTS, np.zeros(1)
        if correlation and fixed not in self._by_size:
            self._by_size[fixed] = self._subject_products(fixed)
        for size, sums in self._by_size[fixed].items() if correlation else ():
            spread = 1 + (size - 1) * correlation
            share = correlation / spread
            xx, xy, yy = xx - share * sums.xx, xy - share * sums.xy, yy - share * sums.yy
            if fixed:
                df = df - sums.df
            else:
                log_determinant = log_determinant + sums.df * np.log(spread / (1 - correlation))
        # Where the gaps leave nothing of a column, rounding is left.
        floors = 1e-10 * self._total.xx.diagonal() + 1e-13 * np.square(self._design.model_matrix).sum(axis=0)
        products = Products(xx, xy, yy, df)
        return _solved(products, log_determinant, self._design, correlation, floors.T, self._total.yy)


def _solved(
    products: Products,
    log_determinant: Array,
    design: Design,
    correlation: float,
    floors: Array,
    squares: Array,
) -> SiteFits:
    """Gaussian elimination. A column whose pivot is under its floor is skipped, as R's lm does.

    The products end with those of the tested columns. `squares` are the sums of the squared values. What all
    sites share has one entry in the result.
    """
    (xx, xy, yy, df), contrasts = products, design.contrasts.T[..., None]
    effects, tested_squares = np.zeros((len(design.contrasts), len(yy))), np.zeros(len(yy))
    variances, tested_df = np.zeros((len(design.contrasts), xx.shape[-1])), np.zeros(xx.shape[-1])
    for floor in floors:
        estimable = xx[0, 0] > floor
        pivot = np.where(estimable, xx[0, 0], np.inf)
        slope, multipliers = xy[0] / pivot, xx[0, 1:] / pivot
        yy, df = yy - slope * xy[0], df - estimable
        log_determinant = log_determinant + np.log(pivot, where=estimable, out=np.zeros_like(pivot))
        if len(xy) <= design.n_tested:
            tested_squares += slope * xy[0]
            tested_df += estimable
            effects += np.where(~estimable & (np.abs(contrasts[0]) > 1e-7), np.nan, contrasts[0]) * slope
            variances += contrasts[0] ** 2 / pivot
            contrasts = contrasts[1:] - multipliers[:, None] * contrasts[0]
        xx, xy = xx[1:, 1:] - xx[1:, :1] * multipliers, xy[1:] - xx[1:, 0] * slope
    # The products are those under the covariance divided by this.
    within = 1 - correlation if design.has_repeats and correlation != FIXED_SUBJECTS else 1.0
    return SiteFits(
        effects,
        variances * within,
        np.where(yy > 1e-13 * squares, yy, 0) / within,
        df,
        log_determinant + df * np.log(within),
        tested_squares / within,
        tested_df,
    )


def _own_cost(design: Design) -> float:
    """The rough nanoseconds of a site that has cross-products of its own."""
    n_samples, width = design.model_matrix.shape
    return width**3 + n_samples * (4 + design.has_repeats * (10 + 3 * width + width * min(width, 8)))


def _most_gaps(design: Design) -> int:
    """Up to how many gaps correcting the shared model is the quicker way."""
    gaps = np.arange(1.0, len(design.tested) + 1)
    return int(np.searchsorted(gaps**3 / 18 + 4 * gaps**2, _own_cost(design)))


def _models(
    values: Array, complete: NDArray[np.bool_], design: Design, weights: Array | None, compiled: bool
) -> Iterator[tuple[Any, _SharedModel | _OwnModels]]:
    """The sites in parts, each with its columns."""
    shared, n_gaps = complete & (weights is None), None
    if weights is None and not complete.all():
        if compiled or _own_cost(design) > _CHEAP_SITE + 4 * len(values):
            from methbridge.stats import gaps

            n_gaps = gaps.count(values := np.ascontiguousarray(values))
            shared = n_gaps <= _most_gaps(design)
        # Parting the sites takes a copy, at about a nanosecond a value.
        if shared.mean() * _own_cost(design) < len(values):
            shared = np.zeros_like(complete)
    if shared.all():
        yield slice(None), _SharedModel(values, n_gaps, design, compiled)
        return
    if shared.any():
        n_gaps = None if n_gaps is None else n_gaps[shared]
        yield shared, _SharedModel(values.compress(shared, axis=1), n_gaps, design, compiled)
    others, width = np.flatnonzero(~shared), design.model_matrix.shape[1]
    for part in spans(len(others), BLOCK_CELLS // width // (width + design.has_repeats * design.n_subjects)):
        columns = others[part] if shared.any() else part
        own_weights = None if weights is None else weights[:, columns]
        yield columns, _OwnModels(values[:, columns], design, own_weights)


def _fits(
    values: Array,
    complete: NDArray[np.bool_],
    design: Design,
    correlations: Sequence[float],
    weights: Array | None = None,
    *,
    compiled: bool = False,
) -> Array:
    """For each correlation, `SiteFits` as rows."""
    result = np.empty((len(correlations), 2 * len(design.contrasts) + 5, len(complete)))
    for columns, model in _models(values, complete, design, weights, compiled):
        for rows, correlation in zip(result, correlations, strict=True):
            for whole, part in zip(SiteFits.of(rows), model.fit(correlation), strict=True):
                whole[..., columns] = part
    return result


def fit_sites(
    values: Array,
    complete: NDArray[np.bool_],
    design: Design,
    correlation: float,
    weights: Array | None = None,
    *,
    compiled: bool = False,
) -> Array:
    """`SiteFits` as rows. The sites that are known to be `complete` cost the least.

    Without `compiled`, the compiler is loaded only for a design whose sites are costly.
    """
    return _fits(values, complete, design, [correlation], weights, compiled=compiled)[0]


def site_correlations(values: Array, design: Design) -> Array:
    """Each site's REML estimate of ρ, within limma's bounds. NaN where limma would not estimate one.

    The deviance is smooth in the log ratio of V's extreme eigenvalues, so it is interpolated between
    correlations that all sites share.
    """
    observed, largest = ~np.isnan(values), np.bincount(design.subjects).max()
    bounds = np.array([min(0.01 - 1 / (largest - 1), 0), 0.99])

    def log_ratio(correlation: Array) -> Array:
        return np.log((1 + (largest - 1) * correlation) / (1 - correlation))

    centre, reach = log_ratio(bounds).mean(), np.ptp(log_ratio(bounds)) / 2
    nodes = chebyshev.chebpts1(_CORRELATIONS)
    ratios = np.exp(centre + reach * nodes)
    n_samples, correlations = observed.sum(axis=0), (ratios - 1) / (ratios + largest - 1)
    fits = map(SiteFits.of, _fits(values, n_samples == len(values), design, correlations))
    deviances = [fit.df * np.log(fit.residual_squares.clip(1e-300)) + fit.log_determinant for fit in fits]
    slopes = chebyshev.chebder(np.linalg.solve(chebyshev.chebvander(nodes, _CORRELATIONS - 1), deviances))

    low, high = np.repeat(bounds[:, None], values.shape[1], axis=1)
    for _ in range(20):
        middle = (low + high) / 2
        rising = chebyshev.chebval((log_ratio(middle) - centre) / reach, slopes, tensor=False) > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)

    n_subjects = np.count_nonzero(design.membership @ observed, axis=0)
    informative = (
        (n_samples > design.model_matrix.shape[1] + 2) & (n_subjects > 1) & (n_subjects < n_samples - 1)
    )
    return np.where(informative, (low + high) / 2, np.nan)
