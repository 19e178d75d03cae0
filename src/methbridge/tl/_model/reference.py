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
# A sample's residuals are summed into so many numbers. With fewer sites, they cannot tell samples apart.
_FINGERPRINT_SIZE, _FEWEST_TO_RECOGNISE, _SAME_SAMPLE = 64, 30, 0.9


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
        shows a sample far out along the stratum's own axes. They rest on `n_precise` sites.
    fingerprints
        Of unit length, or zero if the sample has too few precise values.
    """

    betas: Array
    seen: Array
    nearest: Index
    departures: Array
    n_precise: Index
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
        return (fingerprints @ self.fingerprints.T).max(axis=1, initial=0) > _SAME_SAMPLE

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

        within = self.shares @ self.variances
        total = within + self.shares @ np.square(self.centres)
        reliability = observed * (total / (total + sampling))
        of_markers = reliability[:, :n_markers] @ self.importance / self.importance.sum()
        # The other sites can make up for half of what the markers lack.
        seen = 1 - (1 - of_markers) * (1 - reliability.mean(axis=1) / 2)

        is_precise, nearest = observed & (sampling < within), chances.argmax(axis=1)
        centres, n_precise = self.centres[nearest], is_precise.sum(axis=1)

        def inner(first: Array, second: Array, variance: Array) -> Array:
            return np.einsum("is,is,is->i", first, second, variance)

        by_within, by_total = is_precise / (within + sampling), is_precise / total
        away = deviations - centres
        with np.errstate(invalid="ignore", divide="ignore"):
            distance = inner(away, away, by_within) / (by_within * (self.variances[nearest] + sampling)).sum(
                1
            )
            lengths = inner(deviations, deviations, by_total) * inner(centres, centres, by_total)
            cosine = inner(deviations, centres, by_total) / np.sqrt(lengths)
        reach = np.sqrt(np.square(factors).mean(axis=1))
        departures = np.column_stack([np.log(distance.clip(1e-6)), 1 - cosine, reach])

        signs = (is_precise * residuals / np.sqrt(self.noise)).clip(-1, 1)
        sums = np.column_stack([signs[:, k::_FINGERPRINT_SIZE].sum(axis=1) for k in range(_FINGERPRINT_SIZE)])
        sums -= sums.mean(axis=1, keepdims=True)
        sums *= (n_precise >= _FEWEST_TO_RECOGNISE)[:, None] / np.linalg.norm(sums, axis=1)[:, None].clip(
            1e-9
        )
        return Examination(betas, seen, nearest, departures, n_precise, sums)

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
