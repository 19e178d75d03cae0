"""What the training samples look like, at a model's markers and at other sites.

A sample of stratum c is modelled by factor analysis, as centre[c] + loadings · factors + noise. Reads
that are fewer than in training add binomial noise. Given a new sample's values, this model says:

- what its other values probably are, and its noisy ones;
- how far it lies from the nearest stratum;
- whether it is one of the training samples.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.utils.extmath import randomized_svd

from methbridge._runtime.arrays import Array, Index
from methbridge.classify.target import SiteRanker, Target
from methbridge.matrix.algebra import column_means, weighted_products
from methbridge.matrix.blocks import BLOCK_CELLS, spans
from methbridge.tl._panel import Reads

_MOST_FACTORS, _SAMPLES_A_FACTOR = 20, 5
# No variance is taken as lower than that of betas 0.01 apart, nor the factors as explaining more of it.
_LEAST_VARIANCE, _MOST_EXPLAINED = 1e-4, 0.8
# A stratum's variances are drawn towards those of all strata, as strongly as by so many samples.
_PRIOR_SAMPLES = 5
# With the noise of the reads taken off, a distance can be negative.
_LEAST_DISTANCE = 0.05
# A sample's residuals are summed into so many numbers. With fewer sites, they cannot tell samples apart.
_FINGERPRINT_SIZE, _FEWEST_TO_RECOGNISE = 256, 30
# The cosine of other samples' fingerprints is about 0.25, and up to 0.6 for tumours of one type.
_SAME_SAMPLE, _SURELY_SAME, _CHANCE_Z = 0.8, 0.9, 6


class Examination(NamedTuple):
    """One row a sample.

    Attributes
    ----------
    betas
        At the markers, with missing and noisy values replaced by what the whole sample suggests.
    seen
        How much of the information in a complete sample it has, from 0 to 1.
    nearest, departures
        The likeliest stratum. The logarithm of the squared distance from it, as a multiple of what its own
        samples have, one less the cosine of the angle to it, and the root mean square of the factors, which
        shows a sample far out along the stratum's own axes. They are worth `n_precise` exact values.
    fingerprints
        Their squared length is the share of the sites that are precise, or zero if those are too few.
    """

    betas: Array
    seen: Array
    nearest: Index
    departures: Array
    n_precise: Array
    fingerprints: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    """Sites are the last axis, and begin with the markers, each of which has an `importance`."""

    mean: Array
    shares: Array
    centres: Array
    variances: Array
    loadings: Array
    noise: Array
    # The variance of one read, and the training samples' mean of one over the depth.
    read_variance: Array
    inverse_depth: Array
    importance: Array
    fingerprints: Array

    @classmethod
    def of(cls, reads: Reads, target: Target, n_strata: int, n_markers: int) -> Self:
        betas, observed = reads.betas.astype(np.float32), ~np.isnan(reads.betas)
        mean = np.nan_to_num(column_means(betas), nan=0.5)
        deviations = np.where(observed, betas - mean.astype(np.float32), 0)
        members = np.eye(n_strata, dtype=np.float32)[target.strata].T
        weighted, counts = members * target.sample_weights.astype(np.float32), members @ observed
        centres = weighted @ deviations / (weighted @ observed).clip(1e-6)
        residuals = np.where(observed, deviations - centres[target.strata], 0)
        squares = members @ np.square(residuals)
        pooled = squares.sum(axis=0) / (counts - 1).clip(0).sum(axis=0).clip(1) + _LEAST_VARIANCE
        n_factors = int(np.clip(min(betas.shape) // _SAMPLES_A_FACTOR, 1, _MOST_FACTORS))
        _, strengths, axes = randomized_svd(residuals / np.sqrt(pooled), n_factors, n_iter=2, random_state=0)
        loadings = axes * strengths[:, None] * np.sqrt(pooled / len(betas))
        total = pooled + members.mean(axis=1) @ np.square(centres)
        relevance = SiteRanker(target, [np.arange(len(betas))]).relevance(betas[:, :n_markers])[0]
        depth = np.inf if reads.depth is None else np.fmax(reads.depth, 1)
        arrays = {
            "mean": mean,
            "shares": members.mean(axis=1).clip(1e-6),
            "centres": centres,
            "variances": (squares + _PRIOR_SAMPLES * pooled) / ((counts - 1).clip(0) + _PRIOR_SAMPLES),
            "loadings": loadings,
            "noise": np.maximum(pooled - np.square(loadings).sum(axis=0), (1 - _MOST_EXPLAINED) * pooled),
            "read_variance": np.maximum(mean * (1 - mean) - total, mean * (1 - mean) / 4).clip(0.01),
            "inverse_depth": (observed / depth).sum(axis=0) / observed.sum(axis=0).clip(1),
            "importance": np.square(relevance).sum(axis=0) + 1e-12,
            "fingerprints": np.empty((0, _FINGERPRINT_SIZE)),
        }
        return cls(**{name: values.astype(np.float64) for name, values in arrays.items()})

    def examine(self, reads: Reads) -> Examination:
        blocks = spans(len(reads.betas), BLOCK_CELLS // 8 // len(self.mean))
        parts = [self._examine(reads.take(rows)) for rows in blocks]
        return Examination._make(map(np.concatenate, zip(*parts, strict=True)))

    def recognises(self, fingerprints: Array) -> NDArray[np.bool_]:
        """A part of a sample is like the whole by the square root of its share, and must beat chance too."""
        own, stored = (np.linalg.norm(each, axis=1).clip(1e-9) for each in (fingerprints, self.fingerprints))
        cosines = fingerprints @ self.fingerprints.T / np.outer(own, stored)
        chance = _CHANCE_Z / np.sqrt(min(self.fingerprints.shape[1], len(self.mean)))
        return cosines.max(axis=1, initial=0) > np.maximum(_SAME_SAMPLE * own, min(chance, _SURELY_SAME))

    @property
    def _spreads(self) -> tuple[Array, Array]:
        """Each site's variance within the strata, and in all."""
        within = self.shares @ self.variances
        return within, within + self.shares @ np.square(self.centres)

    def _examine(self, reads: Reads) -> Examination:
        observed, n_markers = ~np.isnan(reads.betas), len(self.importance)
        deviations = np.where(observed, reads.betas - self.mean, 0)
        sampling: Any = 0.0
        if reads.depth is not None:
            sampling = self.read_variance * (1 / np.fmax(reads.depth, 1) - self.inverse_depth).clip(0)
        precision = observed / (self.noise + sampling)
        chances, factors = self._posterior(deviations, precision)
        expected = chances @ self.centres + factors @ self.loadings
        residuals = deviations - expected
        estimated = self.mean + expected + self.noise * precision * residuals
        is_exact = observed & (sampling == 0)
        betas = np.where(is_exact, reads.betas, estimated.clip(0, 1))[:, :n_markers]

        within, total = self._spreads
        reliability = observed * (total / (total + sampling))
        of_markers = reliability[:, :n_markers] @ self.importance / self.importance.sum()
        # The other sites can make up for half of what the markers lack.
        seen = 1 - (1 - of_markers) * (1 - reliability.mean(axis=1) / 2)

        nearest, signs = chances.argmax(axis=1), (residuals / np.sqrt(self.noise)).clip(-1, 1)
        departures, n_precise = self._departures(reads, sampling, nearest, factors)
        fingerprints = self._fingerprints(signs * (observed & (sampling < within)))
        return Examination(betas, seen, nearest, departures, n_precise, fingerprints)

    def _departures(
        self, reads: Reads, sampling: Array, nearest: Index, factors: Array
    ) -> tuple[Array, Array]:
        """As they would be with unlimited reads, and the number of exact values that they are worth."""
        judged, counting = ~np.isnan(reads.betas), np.zeros(())
        deviations, centres = np.where(judged, reads.betas - self.mean, 0), self.centres[nearest]
        if reads.depth is not None:
            # A sample's own reads tell their noise without bias, unless there is only one.
            judged &= (reads.depth > 1) | (sampling == 0)
            excess = (1 - reads.depth * self.inverse_depth).clip(0) / np.fmax(reads.depth - 1, 1)
            counting = np.nan_to_num(reads.betas * (1 - reads.betas) * excess)
        within, total = self._spreads
        worth = judged * np.square(within / (within + sampling))
        by_within, by_total = worth / within, judged / (total + sampling)

        def total_of(values: Array, weights: Array) -> Array:
            return np.einsum("is,is->i", values, weights)

        with np.errstate(invalid="ignore", divide="ignore"):
            distance = total_of(np.square(deviations - centres) - counting, by_within)
            distance /= total_of(self.variances[nearest], by_within)
            lengths = total_of(deviations**2 - counting, by_total) * total_of(centres**2, by_total)
            cosine = total_of(deviations * centres, by_total) / np.sqrt(lengths)
        reach = np.sqrt(np.square(factors).mean(axis=1))
        return np.column_stack([np.log(distance.clip(_LEAST_DISTANCE)), 1 - cosine, reach]), worth.sum(axis=1)

    def _fingerprints(self, signs: Array) -> Array:
        size, n_sites = self.fingerprints.shape[1], np.count_nonzero(signs, axis=1)
        sums = np.column_stack([signs[:, k::size].sum(axis=1) for k in range(size)])
        sums -= sums.mean(axis=1, keepdims=True)
        lengths = np.sqrt(n_sites / signs.shape[1]) * (n_sites >= _FEWEST_TO_RECOGNISE)
        return sums * (lengths / np.linalg.norm(sums, axis=1).clip(1e-9))[:, None]

    def _posterior(self, deviations: Array, precision: Array) -> tuple[Array, Array]:
        """Each sample's chance of each stratum, and its expected factors, by Woodbury's identity."""
        rank, basis = len(self.loadings), np.vstack([self.loadings, self.centres]).T
        # Complete arrays all share one matrix of products.
        distinct = precision[:1] if (precision == precision[0]).all() else precision
        products = weighted_products(basis, distinct.T).transpose(2, 0, 1)
        projections = (precision * deviations) @ basis
        scores = projections[:, :rank, None] - products[:, :rank, rank:]
        factors = np.linalg.solve(products[:, :rank, :rank] + np.eye(rank), scores)
        lengths = products[:, rank:, rank:].diagonal(axis1=1, axis2=2)
        likelihoods = projections[:, rank:] + ((scores * factors).sum(axis=1) - lengths) / 2
        chances = special.softmax(likelihoods + np.log(self.shares), axis=1)
        return chances, np.einsum("ifc,ic->if", factors, chances)
