"""The sample-wise EM imputation of LSimpute (EMimpute_array; Bø et al. 2004), a block of sites at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.parallel import parallel_map
from methbridge.matrix.blocks import MatrixView, evenly_spaced, spans

# More samples are split into groups of similar ones, so that time grows in step with the cohort.
LARGEST_GROUP = 400
RIDGES = np.geomspace(1e-3, 30, 19)
_FITTED_SITES, _ROUNDS = 20_000, 4
_LINKED_SITES, _PARTNERS = 5000, 3
_BLOCK_SITES, _SOLVED_CELLS = 8192, 2**20


class _Group(NamedTuple):
    """Similar samples, with the mean and the inverse covariance of their values."""

    rows: NDArray[np.intp]
    centre: Array
    precision: Array


class Completion:
    """What a matrix tells of its missing values. `means` are its sites'."""

    def __init__(self, betas: MatrixView, means: Array) -> None:
        def describe(values: NDArray[Any], sites: slice) -> Array:
            squares = np.nansum(np.square(values - means[sites]), axis=0)
            return np.array(
                [np.fmin.reduce(values), np.fmax.reduce(values), squares, (~np.isnan(values)).sum(axis=0)]
            )

        self.means, self.groups = means, _groups(betas, means)
        self.lowest, self.highest, squares, counts = betas.map_sites(describe)
        self._fits = list[_Group]()
        self._linked, self._refined = np.empty(0, np.intp), np.empty((betas.shape[0], 0))
        if not ((counts > 0) & (counts < betas.shape[0])).any():
            return
        fitted = sites_by_level(means, counts >= np.median(counts[counts > 0]))
        values = betas.take_sites(fitted)
        self._fits = parallel_map(
            lambda rows: _Group(rows, *_fit_normal(values[rows].T.astype(np.float64), means[fitted])),
            self.groups,
        )
        self._linked = np.sort(np.argsort(-squares)[: min(_LINKED_SITES, np.count_nonzero(counts))])
        self._refined = betas.take_sites(self._linked)
        for group in self._fits:
            self._refined[group.rows] = self._refine(group, self._refined[group.rows])

    def fill(self, betas: NDArray[Any], sites: slice) -> NDArray[Any]:
        filled, columns = np.array(betas), np.arange(sites.start, sites.stop)
        for group in self._fits:
            rows = group.rows if len(self._fits) > 1 else slice(None)
            for part in spans(len(columns), _BLOCK_SITES):
                filled[rows, part] = self._expected(group, filled[rows, part], columns[part])
        linked = slice(*np.searchsorted(self._linked, [sites.start, sites.stop]))
        filled[:, self._linked[linked] - sites.start] = self._refined[:, linked]
        return filled

    def bounded(self, values: Array, sites: NDArray[np.intp]) -> Array:
        return np.clip(values, self.lowest[sites], self.highest[sites])

    def _expected(self, group: _Group, betas: NDArray[Any], sites: NDArray[np.intp]) -> NDArray[Any]:
        """Fill the group's `betas` at `sites` in place, each from the other samples."""
        missing = np.isnan(betas.T)
        holed = np.flatnonzero(missing.any(axis=1))
        missing = missing[holed]
        deviations = np.where(missing, 0, betas[:, holed].T - group.centre)
        _expect(deviations, missing, group.precision)
        row, sample = np.nonzero(missing)
        site = sites[holed[row]]
        values = np.where(
            missing.all(axis=1)[row], self.means[site], deviations[row, sample] + group.centre[sample]
        )
        betas[sample, holed[row]] = self.bounded(values, site)
        return betas

    def _refine(self, group: _Group, betas: NDArray[Any]) -> Array:
        missing = np.isnan(betas.T)
        values = self._expected(group, betas, self._linked).T.astype(np.float64)
        # What the other samples leave unexplained of each observed value.
        residuals = np.where(
            missing, 0, (values - group.centre) @ group.precision / group.precision.diagonal()
        )
        refined = self.bounded((values + _from_other_sites(residuals, missing)).T, self._linked)
        return np.where(missing.T, refined, values.T)


def _groups(betas: MatrixView, means: Array) -> list[NDArray[np.intp]]:
    if betas.shape[0] <= LARGEST_GROUP:
        return [np.arange(betas.shape[0])]
    sites = sites_by_level(means, ~np.isnan(means))[::10]
    deviations = np.nan_to_num(betas.take_sites(sites) - means[sites])
    axis = np.linalg.eigh(deviations.T @ deviations)[1][:, -1]
    return np.array_split(np.argsort(deviations @ axis), -(-betas.shape[0] // LARGEST_GROUP))


def sites_by_level(means: Array, usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Sites over the whole range of methylation, in an order that does not depend on the columns'."""
    sites = np.flatnonzero(usable)
    return evenly_spaced(sites[np.argsort(means[sites])], _FITTED_SITES)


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

    return min(RIDGES * typical, key=error)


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


def _from_other_sites(residuals: Array, missing: NDArray[np.bool_]) -> Array:
    """Predict each site's residuals from the sites that follow them more closely than chance would."""
    n_sites, n_samples = residuals.shape
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True).clip(1e-12)
    units = (residuals / lengths).astype(np.float32)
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
