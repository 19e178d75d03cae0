"""How far a model can be trusted with a sample, as the held-out samples have shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge.tl._model.reference import Examination
from methbridge.tl._outcomes.outcome import Calibration
from methbridge.tl._panel import Reads

Degradations = Sequence[tuple[float, bool]]
# Held-out samples are also judged with this share of their sites, and whether with one read at each.
DEGRADATIONS = ((0.5, False), (0.5, True), (0.1, True), (0.01, True))
# For each departure, the robust standard deviations past which a sample is unlike a stratum.
_CUT_OFF_OF_DISTANCE, _CUT_OFFS_AMONG_CLASSES = [2.6], [3.5, 2.6, 3.5]
# Where the training samples are all alike, another lab's must still get a call.
_LEAST_SPREADS = np.array([0.35, 0.06, 0.15])
# The variance that the choice of sites adds to each, times the number of sites.
_SITE_VARIANCES = np.array([4.0, 1.0, 0.0])
_PRIOR_SAMPLES, _FEWEST_SITES = 10, 3


def degraded(reads: Reads, share: float, one_read: bool, rng: np.random.Generator) -> Reads:
    betas = np.where(rng.random(reads.betas.shape) < share, reads.betas, np.nan)
    if not one_read:
        return Reads(betas, reads.depth)
    return Reads(np.where(np.isnan(betas), np.nan, rng.random(betas.shape) < betas), np.ones(betas.shape))


@dataclass(frozen=True, kw_only=True)
class Likeness:
    """By stratum, the median and the spread of its held-out samples' departures from it."""

    medians: list[list[float]]
    spreads: list[list[float]]
    cut_offs: Sequence[float] = (2.6, 3.0)

    @classmethod
    def learn(cls, departures: Array, nearest: Index, n_strata: int, *, is_among_classes: bool) -> Self:
        """Only among several classes does the direction in which a sample lies say what it is."""
        cut_offs = _CUT_OFFS_AMONG_CLASSES if is_among_classes else _CUT_OFF_OF_DISTANCE
        departures = departures[:, : len(cut_offs)]
        is_known = ~np.isnan(departures).any(axis=1)
        departures, nearest = departures[is_known], nearest[is_known]
        overall = np.median(departures, axis=0) if len(departures) else np.zeros(departures.shape[1])
        groups = [departures[nearest == stratum] for stratum in range(n_strata)]
        medians = np.array([np.median(each, axis=0) if len(each) else overall for each in groups])
        gaps = np.abs(departures - medians[nearest])
        prior = _PRIOR_SAMPLES * gaps.sum(axis=0) / max(len(gaps), 1)
        means = [
            (gaps[nearest == k].sum(axis=0) + prior) / (len(groups[k]) + _PRIOR_SAMPLES)
            for k in range(n_strata)
        ]
        spreads = (np.sqrt(np.pi / 2) * np.array(means)).clip(_LEAST_SPREADS[: departures.shape[1]])
        # The median of a few samples is uncertain in itself.
        spreads *= np.sqrt([[1 + 2 / max(len(each), 1)] for each in groups])
        return cls(medians=medians.tolist(), spreads=spreads.tolist(), cut_offs=cut_offs)

    def distances(self, examined: Examination) -> Array:
        """From the nearest stratum, as a multiple of what its held-out samples have."""
        excess = examined.departures[:, 0] - np.array(self.medians)[examined.nearest, 0]
        return np.where(examined.n_precise >= _FEWEST_SITES, np.exp(excess / 2), np.nan)

    def is_unlike(self, examined: Examination) -> NDArray[np.bool_]:
        medians, spreads = (np.array(each)[examined.nearest] for each in (self.medians, self.spreads))
        width = medians.shape[1]
        of_sites = _SITE_VARIANCES[:width] / examined.n_precise.clip(1)[:, None]
        spreads = np.sqrt(np.square(spreads) + of_sites)
        is_far = examined.departures[:, :width] - medians > spreads * self.cut_offs[:width]
        return is_far.any(axis=1) & (examined.n_precise >= _FEWEST_SITES)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """`seen` falls from that of the training samples to that of each of `calibrations`.

    A sample of which less than `least_seen` was seen gets no call.
    """

    seen: list[float]
    calibrations: list[Any]
    least_seen: float
    likeness: Likeness

    def outputs(self, complete: Calibration, scores: Array, seen: Array) -> Array:
        """Between two levels of `seen`, a weighted mean of what their calibrations give."""
        places, levels = -np.log(seen.clip(1e-12)), -np.log(self.seen)
        shares = (np.interp(places, levels, unit)[:, None] for unit in np.eye(len(levels)))
        parts = zip(shares, [complete, *self.calibrations], strict=True)
        return np.sum([share * calibration.outputs(scores) for share, calibration in parts], axis=0)
