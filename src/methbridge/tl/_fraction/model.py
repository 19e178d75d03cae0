"""A sample as healthy DNA plus a share f of tumour DNA.

    betas = healthy + f (tumour - healthy) + a . healthy directions + f b . tumour directions + noise

The directions are those in which the references differ from each other: between their kinds, and along
their leading principal components. Incomplete conversion is one more.
`a` and `b` are standard normal, and f is free to be negative.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.shared_sites import Readings
from methbridge.stats.mixture import fit_mixture, level_variance

# A reference with so many reads at a site counts half as much as one with very many.
_HALF_WEIGHT_DEPTH = 30
# Sites are weighted for at least this share of tumour, which favours those on which the tumours agree.
# Up to it, a tumour's own directions could not be seen, and fitting them would only add noise.
_LEAST_SHARE = 0.03
# The standard deviation of a kind's share among the healthy DNA, and among the tumour's.
_HEALTHY_KIND_SD, _TUMOR_KIND_SD = 0.02, 0.5
# The controls' components are shrunk to this, so that only strong ones are fitted. Real tumours in plasma lie
# partly along the weaker ones, and would be explained away.
_HEALTHY_COMPONENT_SD = 0.1
# The components of a few references are mostly their own noise.
_MOST_COMPONENTS, _REFERENCES_A_COMPONENT = 10, 15
# A site's own rho is shrunk to the common one with the weight of so many controls.
_PRIOR_CONTROLS, _LEAST_RHO = 10, 0.003
# Between an array and sequencing, the standard deviations of the offsets at 0 and 1, and of a site's own.
_PLATFORM_SD, _PLATFORM_SITE_SD = 0.1, 0.03
# The share of cytosines that escape conversion differs so much between samples. That raises all
# silent sites alike, and would pass for a tumour's gain of methylation.
_CONVERSION_SD = 0.004
_FEWEST_SITES = 3
# A kind is the origin if its share leads by so many standard errors.
_ORIGIN_Z = 2.0


def reference_weights(depths: NDArray[Any]) -> NDArray[Any]:
    return 1 - _HALF_WEIGHT_DEPTH / (depths + _HALF_WEIGHT_DEPTH)


class Estimates(NamedTuple):
    """By sample. `origin` is a kind of tumour or -1, and `nearest` the kind of control that is most alike."""

    share: Array
    variance: Array
    origin: Array
    misfit: Array
    n_sites: Array
    nearest: Array


class _Kinds(NamedTuple):
    """Some references' mean, each kind's, and each sample's expected value and residual, 0 where unknown."""

    codes: Index
    mean: Array
    means: Array
    expected: Array
    residuals: Array
    known: NDArray[np.bool_]

    @classmethod
    def of(cls, values: Array, weights: Array, kinds: Index) -> Self:
        codes, own = np.unique(kinds, return_inverse=True)
        members = (own == np.arange(len(codes))[:, None]).astype(np.float64)
        sums, totals = members @ (weights * values), members @ weights
        mean = sums.sum(axis=0) / totals.sum(axis=0)
        means = (sums + 1e-6 * mean) / (totals + 1e-6)
        counts, expected = (members @ (weights > 0))[own], means[own]
        # With about one sample a kind, only the spread between the kinds can be seen.
        if len(kinds) - len(codes) < 2:
            counts, expected = (weights > 0).sum(axis=0), np.broadcast_to(mean, values.shape)
        known = (weights > 0) & (counts > 1)
        residuals = (values - expected) * known * np.sqrt(counts / np.maximum(counts - 1, 1))
        return cls(codes, mean, means, expected, residuals, known)


@dataclass(frozen=True, eq=False)
class TumorModel:
    """`profiles` has the healthy directions, the tumour's with its `kinds` last, and the difference."""

    sites: Index
    healthy: Array
    healthy_reads: Array
    profiles: Array
    n_healthy: int
    kinds: Index
    phi: float
    rho: Array
    tumor_variance: Array
    healthy_kinds: Index
    healthy_means: Array

    @classmethod
    def fit(
        cls,
        sites: Index,
        tumors: Readings,
        controls: Readings,
        *,
        tumor_kinds: Index,
        control_kinds: Index,
        purities: Array,
    ) -> Self:
        """`sites` are the columns of the readings to learn from."""
        sites = sites[
            (tumors.depths[:, sites] > 0).any(axis=0) & ((controls.depths[:, sites] > 0).sum(axis=0) > 1)
        ]
        if len(sites) < _FEWEST_SITES:
            raise InputError(
                f"Only {len(sites)} of the samples' sites are measured in both the tumours and the controls."
            )
        tumors, controls = tumors.take(slice(None), sites), controls.take(slice(None), sites)
        healthy = _Kinds.of(controls.betas, reference_weights(controls.depths), control_kinds)
        phi, rho = _dispersions(healthy, controls.depths)
        noise = level_variance(healthy.expected) * (phi / np.maximum(controls.depths, 1e-3) + rho)
        directions = [
            _HEALTHY_KIND_SD * (healthy.means - healthy.mean),
            _HEALTHY_COMPONENT_SD * _components(healthy, noise),
        ]

        directions.append(_CONVERSION_SD * (1 - healthy.mean[None]))

        weights = reference_weights(tumors.depths) * purities[:, None] ** 2
        tumor = _Kinds.of((tumors.betas - healthy.mean) / purities[:, None], weights, tumor_kinds)
        difference = tumor.means.mean(axis=0)
        # Unless its purity is known, that is what gives a tumour more or less of its kind's difference.
        along = tumor.expected * tumor.known
        slopes = (tumor.residuals * along).sum(axis=1) / ((along**2).sum(axis=1) + 1e-12)
        tumor = tumor._replace(residuals=tumor.residuals - (np.ptp(purities) == 0) * slopes[:, None] * along)
        typical = np.average(tumor.residuals**2, weights=weights)
        spread = ((weights * tumor.residuals**2).sum(axis=0) + typical) / (
            (weights * tumor.known).sum(axis=0) + 1
        )
        tumor_noise = spread + level_variance(tumor.expected + healthy.mean) / np.maximum(tumors.depths, 1e-3)
        profiles = np.vstack(
            [
                *directions,
                _components(tumor, tumor_noise + 1e-9),
                _TUMOR_KIND_SD * (tumor.means - difference),
                difference,
            ]
        )
        if not np.abs(difference).max() > 1e-4:
            raise InputError("The tumours do not differ from the controls.")
        return cls(
            sites,
            healthy.mean,
            controls.depths.sum(axis=0, dtype=np.float64),
            profiles,
            sum(map(len, directions)),
            tumor.codes,
            phi,
            rho,
            spread,
            healthy.codes,
            healthy.means,
        )

    def estimate(self, samples: Readings, *, other_platform: bool = False) -> Estimates:
        """With `other_platform`, the betas may be stretched against the controls', and each site shifted."""
        stretch = _PLATFORM_SD * other_platform * np.array([self.healthy, 1 - self.healthy])
        profiles = np.vstack([stretch, self.profiles])
        rows = [
            self._estimate(betas[self.sites], depths[self.sites], profiles, other_platform)
            for betas, depths in zip(*samples, strict=True)
        ]
        return Estimates(*np.reshape(rows, (-1, len(Estimates._fields))).T)

    def _estimate(
        self, betas: Array, depths: Array, profiles: Array, other_platform: bool
    ) -> tuple[float, ...]:
        seen = slice(None) if depths.all() else np.flatnonzero(depths)
        healthy, profiles = self.healthy[seen], profiles[:, seen]
        # The healthy level has the noise of its own reads, which a deep sample would take for a difference.
        one_read = 1 / depths[seen] + 1 / self.healthy_reads[seen]
        if len(healthy) < _FEWEST_SITES:
            return np.nan, np.nan, -1, np.nan, len(healthy), -1
        noise, tumor_variance, split = (
            self.phi * one_read + self.rho[seen],
            self.tumor_variance[seen],
            self.n_healthy + 2,
        )

        def share(coefficients: Array) -> float:
            return min(max(coefficients[-1], _LEAST_SHARE), 1)

        def variances(coefficients: Array) -> Array:
            f = share(coefficients)
            levels = healthy + coefficients[:split] @ profiles[:split] + f * profiles[-1]
            return (
                level_variance(levels) * noise + f**2 * tumor_variance + other_platform * _PLATFORM_SITE_SD**2
            )

        def prior(coefficients: Array) -> Array:
            precisions = np.ones(len(coefficients))
            precisions[split:], precisions[-1] = (share(coefficients) - _LEAST_SHARE + 1e-3) ** -2, 1e-6
            return np.diag(precisions)

        fit = fit_mixture(
            betas[seen] - healthy,
            profiles,
            start=np.zeros(len(profiles)),
            variances=variances,
            solve=lambda information, moments, last: np.linalg.solve(information + prior(last), moments),
            # One read is never an outlier, or shallow samples would lose their tumour reads.
            tolerance=one_read,
        )
        covariance = np.linalg.inv(fit.information + prior(fit.shares)) * max(fit.dispersion, 1)
        gain = max(1 + _PLATFORM_SD * (fit.shares[0] - fit.shares[1]), 0.5)
        distances = np.square(betas[seen] - self.healthy_means[:, seen]) @ (1 / variances(fit.shares))
        nearest = self.healthy_kinds[distances.argmin()]
        origin = self._origin(fit.shares, covariance)
        return (
            fit.shares[-1] / gain,
            covariance[-1, -1] / gain**2,
            origin,
            fit.dispersion,
            len(healthy),
            nearest,
        )

    def _origin(self, coefficients: Array, covariance: Array) -> int:
        if len(self.kinds) < 2:
            return -1
        first = len(coefficients) - 1 - len(self.kinds)
        best, second = first + np.argsort(-coefficients[first:-1])[:2]
        error = np.sqrt(covariance[best, best] + covariance[second, second] - 2 * covariance[best, second])
        return (
            self.kinds[best - first] if coefficients[best] - coefficients[second] > _ORIGIN_Z * error else -1
        )


def _dispersions(healthy: _Kinds, depths: Array) -> tuple[float, Array]:
    """phi, and each site's rho, from the regression of the squared residuals on 1 / depth."""
    squares, inverse = healthy.residuals**2 / level_variance(healthy.expected), 1 / np.maximum(depths, 1)
    terms = np.stack([inverse[healthy.known], np.ones(healthy.known.sum())])
    phi, rho = 1.0, _LEAST_RHO
    for _ in range(3):
        weighted = terms / (phi * terms[0] + rho) ** 2
        root = np.linalg.cholesky(weighted @ terms.T + 1e-6 * np.eye(2))
        solution = nnls(root.T, np.linalg.solve(root, weighted @ squares[healthy.known]))[0]
        phi, rho = np.maximum(solution, [1, _LEAST_RHO])
    weights = healthy.known / (phi * inverse + rho) ** 2
    prior = _PRIOR_CONTROLS * weights.sum() / healthy.known.sum()
    own = ((weights * (squares - phi * inverse)).sum(axis=0) + prior * rho) / (weights.sum(axis=0) + prior)
    return phi, np.maximum(own, rho / 4)


def _components(references: _Kinds, variances: Array) -> Array:
    """The principal components that stand out of noise, by the Marchenko-Pastur edge, each for 1 SD."""
    most = min(_MOST_COMPONENTS, (len(variances) - len(references.codes)) // _REFERENCES_A_COMPONENT)
    precisions = references.known / np.sqrt(variances)
    scaled = references.residuals * precisions
    strengths, scores = np.linalg.eigh(scaled @ scaled.T)
    scores = scores[:, strengths > np.sqrt(scaled.shape).sum() ** 2][:, ::-1][:, :most].T
    return (
        (scores @ scaled)
        / (scores**2 @ precisions + 0.1 * precisions.mean(axis=0) + 1e-9)
        / np.sqrt(len(scaled))
    )
