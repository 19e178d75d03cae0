"""Which sites tell tumours from controls, and how an array's betas compare with sequenced ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge._runtime.parallel import parallel_stream
from methbridge.cohort.shared_sites import Readings
from methbridge.matrix.blocks import BLOCK_CELLS, evenly_spaced, spans
from methbridge.stats.mixture import level_variance
from methbridge.tl._fraction.cohorts import Group
from methbridge.tl._fraction.model import reference_weights

# Sites that are taken whatever they show reveal the healthy mixture and the platform's scale.
MOST_SITES, _ORDINARY_SITES = 5000, 500
# The dispersion that is added to the controls' own, which a few of them may understate.
_ADDED_DISPERSION = 0.02
# A site is silent or full within this of 0 or 1, and a platform moves it by no more.
_EXTREME, _FEWEST_EXTREME = 0.15, 20

Kept = tuple[NDArray[np.bool_], NDArray[np.bool_]]


def informative_sites(tumors: Group, controls: Group, subsets: Sequence[Kept]) -> list[Index]:
    """For each subset of the tumours and controls, the sites that it alone would choose, in one pass."""
    sites = np.arange(tumors.members.shape[0])
    if len(sites) <= MOST_SITES:
        return [sites] * len(subsets)
    blocks = spans(len(sites), BLOCK_CELLS // (len(tumors.obs) + len(controls.obs) + 4 * len(subsets)))
    best, scores = np.empty((len(subsets), 0), np.intp), np.empty((len(subsets), 0), np.float32)
    scored = parallel_stream(partial(_scores, tumors, controls, subsets), blocks, "Choosing sites")
    for block, more in zip(blocks, scored, strict=True):
        best, scores = np.hstack([best, np.broadcast_to(sites[block], more.shape)]), np.hstack([scores, more])
        n_kept = min(MOST_SITES - _ORDINARY_SITES, scores.shape[1])
        top = np.argpartition(-scores, n_kept - 1, axis=1)[:, :n_kept]
        best, scores = np.take_along_axis(best, top, 1), np.take_along_axis(scores, top, 1)
    return [np.union1d(each, evenly_spaced(sites, _ORDINARY_SITES)) for each in best]


def _scores(tumors: Group, controls: Group, subsets: Sequence[Kept], block: slice) -> NDArray[Any]:
    """Subsets by sites: the kinds' squared differences beyond their errors, over the controls' variance."""
    of_tumors, of_controls = (np.array(each, np.float32) for each in zip(*subsets, strict=True))
    healthy, variance, error = _moments(controls.read(block), of_controls)
    readings, signal = tumors.read(block), np.zeros_like(healthy)
    for code in range(len(tumors.kinds.categories)):
        rows = tumors.kinds.codes == code
        mean, _, own_error = _moments(readings.take(rows), of_tumors[:, rows])
        signal += np.fmax((mean - healthy) ** 2 - error - own_error, 0)
    return np.nan_to_num(signal / (variance + _ADDED_DISPERSION * level_variance(healthy)))


def _moments(readings: Readings, subsets: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Each subset's mean, its variance, and the variance of its mean. They are NaN where it has no value."""
    weights = reference_weights(readings.depths)
    totals = subsets @ weights
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = subsets @ (weights * readings.betas) / totals
        variance = np.maximum(subsets @ (weights * readings.betas**2) / totals - mean**2, 0)
        return mean, variance, (variance + _ADDED_DISPERSION * level_variance(mean)) / totals


def on_scale_of(readings: Readings, controls: Readings) -> Readings:
    """Tumours of another platform, stretched so that silent and full sites read as they do in the controls.

    An array reads such sites at about 0.05 and 0.9, which would pass for a difference at every one of them.
    """
    healthy = _moments(controls, np.ones((1, len(controls.betas)), np.float32))[0][0]
    differences, offsets = readings.with_gaps() - healthy, []
    for sites in (healthy < _EXTREME, healthy > 1 - _EXTREME):
        unchanged = (own := differences[:, sites])[np.abs(own) < _EXTREME]
        offsets.append(np.median(unchanged) if len(unchanged) >= _FEWEST_EXTREME else 0)
    low, high = offsets
    return readings._replace(betas=(readings.betas - low) / (1 + high - low))
