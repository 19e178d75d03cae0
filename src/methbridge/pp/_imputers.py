"""The sample-wise EM imputation of LSimpute (EMimpute_array; Bø et al. 2004)."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from methbridge.core.blocks import MatrixView, spans
from methbridge.core.parallel import parallel_map, single_threaded_blas

Array = NDArray[np.float64]

# More samples are split into groups of similar ones, so that time grows in step with the cohort.
_LARGEST_GROUP = 400
_FITTED_SITES, _ROUNDS = 20_000, 4
_LINKED_SITES, _PARTNERS = 5000, 3
_RIDGES = np.geomspace(1e-3, 30, 19)
_BLOCK_SITES, _SOLVED_CELLS = 8192, 2**20


class EMImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Predicts a sample's missing value from the other samples at that site.

    The sites are draws from a normal distribution with one variable a sample, whose mean and covariance
    come from EM. Unlike in LSimpute the covariance has a ridge, chosen on held-out sites, so that panels with
    few sites work. The most variable sites, which often come in correlated sets, are then refined from each
    other, as in LSimpute_combined. Values stay within their site's observed range.
    A site without any stays missing.

    `transform` regresses each new sample on the fitted ones, so its result is the same in any company.
    """

    def fit(self, X: Any, y: object = None) -> Self:
        betas = self._validated(X, reset=True)
        self.lowest_, self.highest_ = np.fmin.reduce(betas), np.fmax.reduce(betas)
        counts = np.count_nonzero(~np.isnan(betas), axis=0)
        with np.errstate(invalid="ignore"):
            self.means_ = np.nansum(betas, axis=0, dtype=np.float64) / counts
        variances = MatrixView(betas, pd.RangeIndex(len(counts))).map_sites(
            lambda values, sites: np.nansum(np.square(values - self.means_[sites]), axis=0)
        )
        self._most_variable = np.argsort(-variances)[: min(_LINKED_SITES, np.count_nonzero(counts))]
        self.completed_ = betas.copy(order="K")
        self.groups_ = _groups(betas, self.means_)
        fitted = _spread(self.means_, counts >= np.median(counts[counts > 0]) if counts.any() else counts > 0)
        for rows in self.groups_ if ((counts > 0) & (counts < len(betas))).any() else []:
            self._complete(betas if len(rows) == len(betas) else betas[rows], rows, fitted)
        return self

    def fit_transform(self, X: Any, y: object = None, **_: Any) -> NDArray[Any]:
        return self.fit(X).completed_

    def _complete(self, betas: NDArray[Any], rows: NDArray[np.intp], fitted: NDArray[np.intp]) -> None:
        with single_threaded_blas():
            centre, precision = _fit_normal(betas[:, fitted].T.astype(np.float64), self.means_[fitted])

        def fill(block: slice) -> None:
            missing = np.isnan(betas[:, block].T)
            holed = np.flatnonzero(missing.any(axis=1))
            sites, missing = holed + block.start, missing[holed]
            deviations = np.where(missing, 0, betas[:, sites].T - centre)
            _expect(deviations, missing, precision)
            site, sample = np.nonzero(missing)
            values = deviations[site, sample] + centre[sample]
            values = np.where(missing.all(axis=1)[site], self.means_[sites[site]], values)
            self.completed_[rows[sample], sites[site]] = self._bounded(values, sites[site])

        parallel_map(fill, spans(betas.shape[1], _BLOCK_SITES), "Imputing", mutates=True)

        sites = self._most_variable
        missing = np.isnan(betas[:, sites].T)
        values = self.completed_[np.ix_(rows, sites)].T.astype(np.float64)
        # What the other samples leave unexplained of each observed value.
        surprises = np.where(missing, 0, (values - centre) @ precision / precision.diagonal())
        refined = self._bounded((values + _from_other_sites(surprises, missing)).T, sites)
        self.completed_[np.ix_(rows, sites)] = np.where(missing.T, refined, values.T)

    def transform(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        betas = self._validated(X, reset=False).copy()
        known = ~np.isnan(self.means_)
        fitted = _spread(self.means_, known)
        rows = np.concatenate(self.groups_)
        rows = rows[:: -(-len(rows) // _LARGEST_GROUP)]
        basis = self.completed_[np.ix_(rows, fitted)] - self.means_[fitted]
        products = basis @ basis.T

        def fill(sample: NDArray[Any]) -> None:
            if len(holes := np.flatnonzero(np.isnan(sample) & known)):
                seen = ~np.isnan(sample[fitted])
                deviations = np.where(seen, sample[fitted] - self.means_[fitted], 0)
                own = products - basis[:, ~seen] @ basis[:, ~seen].T
                weights = _ridge_weights(
                    own, basis @ deviations, float(deviations @ deviations), int(seen.sum())
                )
                predicted = weights @ (self.completed_[np.ix_(rows, holes)] - self.means_[holes])
                sample[holes] = self._bounded(predicted + self.means_[holes], holes)

        parallel_map(fill, list(betas), mutates=True)
        return betas

    def _bounded(self, values: Array, sites: NDArray[np.intp]) -> Array:
        return np.clip(values, self.lowest_[sites], self.highest_[sites])

    def _validated(self, X: Any, *, reset: bool) -> NDArray[Any]:
        return validate_data(
            self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _groups(betas: NDArray[Any], means: Array) -> list[NDArray[np.intp]]:
    if len(betas) <= _LARGEST_GROUP:
        return [np.arange(len(betas))]
    sites = _spread(means, ~np.isnan(means))[::10]
    deviations = np.nan_to_num(betas[:, sites] - means[sites])
    axis = np.linalg.eigh(deviations.T @ deviations)[1][:, -1]
    return np.array_split(np.argsort(deviations @ axis), -(-len(betas) // _LARGEST_GROUP))


def _spread(means: Array, usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Sites over the whole range of methylation, in an order that does not depend on the columns'."""
    sites = np.flatnonzero(usable)
    sites = sites[np.argsort(means[sites])]
    return sites[:: max(-(-len(sites) // _FITTED_SITES), 1)]


def _fit_normal(values: Array, site_means: Array) -> tuple[Array, Array]:
    """The mean and the inverse covariance of the columns of `values`, which is sites by samples."""
    missing = np.isnan(values)
    values = np.where(missing, site_means[:, None], values)
    uncertainty = np.zeros((values.shape[1],) * 2)
    for remaining in reversed(range(_ROUNDS)):
        centre = values.mean(axis=0)
        values -= centre
        halves = [half.T @ half for half in (values[::2], values[1::2])]
        ridge = _best_ridge(halves[0] + uncertainty / 2, values[1::2], missing[1::2])
        precision = np.linalg.inv(sum(halves) + uncertainty + ridge * np.eye(len(centre))) * len(values)
        if remaining:
            values[missing] = 0
            uncertainty = _expect(values, missing, precision, with_covariance=True)
            values += centre
    return centre, precision


def _best_ridge(scatter: Array, held_out: Array, missing: NDArray[np.bool_]) -> float:
    """The ridge with which the other samples best predict each observed value of held-out sites."""
    strengths, axes = np.linalg.eigh(scatter)
    # The first axis is the sites' own level, which dwarfs the differences between samples.
    typical = max(float(strengths[:-1].mean()) if len(strengths) > 1 else 0.0, 1e-9)
    step = max(len(held_out) // 1000, 1)
    rotated, observed = held_out[::step] @ axes, ~missing[::step]

    def error(ridge: float) -> float:
        inverse = 1 / (strengths + ridge)
        residuals = (rotated * inverse) @ axes.T / (axes**2 @ inverse)
        return float(np.square(residuals[observed]).sum())

    return min(_RIDGES * typical, key=error)


def _expect(
    deviations: Array, missing: NDArray[np.bool_], precision: Array, *, with_covariance: bool = False
) -> Array:
    """Put conditional means in the missing places, which hold zero. Returns their summed covariance."""
    pull, size = deviations @ precision, len(precision)
    covariance = np.zeros(size**2)
    for sites, samples in _by_count(missing):
        block = precision[samples[:, :, None], samples[:, None, :]]
        deviations[sites, samples] = -np.linalg.solve(block, pull[sites, samples][..., None])[..., 0]
        if with_covariance:
            cells = samples[:, :, None] * size + samples[:, None, :]
            covariance += np.bincount(cells.ravel(), np.linalg.inv(block).ravel(), size**2)
    return covariance.reshape(size, size)


def _by_count(missing: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Sites that miss equally many samples, and those samples, so that their systems are solved at once."""
    counts = np.count_nonzero(missing, axis=1)
    for number in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == number)
        for part in spans(len(alike), _SOLVED_CELLS // number**2):
            yield alike[part, None], np.nonzero(missing[alike[part]])[1].reshape(-1, number)


def _from_other_sites(surprises: Array, missing: NDArray[np.bool_]) -> Array:
    """Predict each site's surprises from the sites that follow them more closely than chance would."""
    n_sites, n_samples = surprises.shape
    lengths = np.linalg.norm(surprises, axis=1, keepdims=True).clip(1e-12)
    units = (surprises / lengths).astype(np.float32)
    chance = 1 - np.exp(-2 * np.log(n_sites + 1) / max(n_samples - 2, 1e-9))

    def predict(block: slice) -> Array:
        correlations = units[block] @ units.T
        np.fill_diagonal(correlations[:, block], 0)
        partners = np.argpartition(-np.abs(correlations), min(_PARTNERS, n_sites) - 1)[:, :_PARTNERS]
        r = np.take_along_axis(correlations, partners, axis=1).astype(np.float64)
        slopes = r * (1 - chance / np.square(r).clip(1e-12)).clip(0)
        # LSimpute's weights, among the partners that were observed.
        weights = (np.square(r) / (1 - np.square(r) + 1e-6))[..., None] ** 2 * ~missing[partners]
        return np.einsum("sp,spn->sn", slopes, weights * units[partners]) / weights.sum(axis=1).clip(1e-300)

    return np.vstack(parallel_map(predict, spans(n_sites, 512))) * lengths


def _ridge_weights(products: Array, targets: Array, total: float, n_sites: int) -> Array:
    """Ridge regression from its cross-products, with the ridge that generalised cross-validation prefers."""
    strengths, axes = np.linalg.eigh(products)
    rotated = axes.T @ targets
    inverses = 1 / (strengths.clip(0) + _RIDGES[:, None] * max(strengths.mean(), 1e-9))
    residuals = total - (2 * inverses - strengths * inverses**2) @ rotated**2
    free = np.maximum(n_sites - inverses @ strengths, 1e-3)
    return axes @ (inverses[np.argmin(residuals / free**2)] * rotated)
