"""The tumour model, calibrated on references that it has not learnt from.

Noise in the references biases the model's estimates, and people differ in ways that it does not know. So each
fold of references is estimated by a model of the others. The held-out controls give the zero, the error and
the threshold of detection, and the held-out tumours give the scale and its spread.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.shared_sites import Readings
from methbridge.matrix.blocks import evenly_spaced
from methbridge.tl._dilution import prediction_limit
from methbridge.tl._fraction.cohorts import Folds, Group
from methbridge.tl._fraction.model import Estimates, TumorModel
from methbridge.tl._fraction.sites import informative_sites, on_scale_of

_MOST_TUMORS_A_FOLD = 20
# A kind's own zero is shrunk to the common one with the weight of so many controls.
_PRIOR_CONTROLS = 2
# Held-out tumours must read at least this much above the controls.
_LEAST_SCALE = 0.1


class _Spread(NamedTuple):
    """The variance of the held-out controls' estimates, and what the model `expected` of a typical one."""

    observed: float
    expected: float

    def errors(self, variances: Array) -> Array:
        """The controls' own error, and more for a sample with fewer reads than theirs.

        A sample with more reads gains nothing, since the controls cannot show how little such samples vary.
        """
        return np.sqrt(self.observed + (variances - self.expected).clip(0))


@dataclass(frozen=True, eq=False)
class Calibration:
    """A raw estimate is `zero + scale * f`, plus the offset of the nearest kind of control.

    `scale_error` is the scale's relative 95% limit of error.
    """

    zero: float
    spread: _Spread
    scores: Array
    n_controls: int
    scale: float
    scale_error: float
    offsets: pd.Series

    @classmethod
    def of(cls, controls: Estimates, n_controls: int, tumors: Array, n_tumors: int) -> Self:
        """`tumors` has their raw estimates for a purity of one. The counts are of subjects."""
        shares, variances = (
            each[np.isfinite(controls.share)] for each in (controls.share, controls.variance)
        )
        tumors = tumors[np.isfinite(tumors)]
        n_controls, n_tumors = min(n_controls, len(shares)), min(n_tumors, len(tumors))
        if len(shares) < 3 or len(tumors) < 2:
            raise InputError("Too few of the references are measured at the informative sites.")
        spread = _Spread(max(shares.var(ddof=1), 1e-10), np.median(variances))
        zero = np.average(shares, weights=spread.errors(variances) ** -2)
        if not (scale := tumors.mean() - zero) > _LEAST_SCALE:
            raise InputError("Held-out tumours cannot be told from the controls, so they give no fraction.")
        scale_error = prediction_limit(0.975, n_tumors) * tumors.std(ddof=1) / scale
        scores = np.sort((shares - zero) / spread.errors(variances))
        deviations = pd.Series(shares - shares.mean()).groupby(controls.nearest[np.isfinite(controls.share)])
        offsets = deviations.sum() / (deviations.size() + _PRIOR_CONTROLS)
        return cls(zero, spread, scores, n_controls, scale, scale_error, offsets)

    def limit(self, share: float) -> float:
        """The score that so large a share of new controls is expected to stay under."""
        by_spread = prediction_limit(share, self.n_controls) * max(self.scores.std(ddof=1), 1)
        # A new control lies above the m-th highest of n with probability m / (n + 1), whatever their law.
        # This m keeps to the share with three in four sets of controls, and not just on average.
        m = max(int(np.sum(special.bdtr(np.arange(self.n_controls), self.n_controls, 1 - share) < 0.25)), 1)
        return max(by_spread, self.scores[-m])

    def table(self, raw: Estimates, specificity: float) -> pd.DataFrame:
        estimate = (
            raw.share - self.zero - self.offsets.reindex(raw.nearest, fill_value=0).to_numpy()
        ) / self.scale
        error = self.spread.errors(raw.variance) / self.scale
        margin = error * prediction_limit(0.975, self.n_controls) * max(self.scores.std(ddof=1), 1)
        threshold = error * self.limit(specificity)
        spread = np.hypot(np.sqrt(min(self.spread)) / self.scale, estimate.clip(0, 1) * self.scale_error / 2)
        fraction = _within_unit(estimate, spread)
        # A sample that reads below zero is no surer to be free of tumour than one that reads zero.
        low, high = (
            _fieller(estimate, margin, self.scale_error)[0],
            _fieller(estimate.clip(0), margin, self.scale_error)[1],
        )
        columns = {
            "fraction": fraction,
            "low": np.minimum(low, fraction),
            "high": np.maximum(high, fraction),
            "detected": estimate > threshold,
            "origin": np.where(estimate > threshold, raw.origin, -1).astype(int),
            "estimate": estimate,
            "threshold": threshold,
            "misfit": raw.misfit,
            "n_sites": raw.n_sites.astype(int),
        }
        return pd.DataFrame(columns)


def _within_unit(estimate: Array, spread: Array) -> Array:
    """The median of a normal distribution truncated to 0 to 1. Unlike clipping, it keeps their order."""
    nearer = np.minimum(estimate, 1 - estimate)
    with np.errstate(invalid="ignore"):
        log_tail = np.logaddexp(special.log_ndtr(nearer / spread), special.log_ndtr((nearer - 1) / spread))
    median = (nearer - spread * special.ndtri_exp(log_tail - np.log(2))).clip(0, 1)
    return np.where(estimate < 0.5, median, 1 - median)


def _fieller(estimate: Array, margin: Array, relative: float) -> tuple[Array, Array]:
    """The ends of the shares f from 0 to 1 with (estimate - f)² <= margin² + (relative f)²."""
    root = np.sqrt(np.maximum(margin**2 * (1 - relative**2) + (relative * estimate) ** 2, 0))
    excess = estimate**2 - margin**2
    low = np.where(estimate <= margin, 0, excess / np.maximum(estimate + root, 1e-12))
    high = (estimate + root) / (1 - relative**2) if relative < 1 else np.ones(len(estimate))
    return low.clip(0, 1), high.clip(0, 1)


class Estimator:
    """Estimates samples from the references outside some folds. Each such set is named in advance."""

    def __init__(
        self, tumors: Group, controls: Group, folds: Folds, left_out: Iterable[frozenset[int]]
    ) -> None:
        self._tumors, self._controls, self._folds = tumors, controls, folds
        needed = set(left_out)
        for each in needed:
            folds.require_enough(each)
        sets = sorted(needed | {each | {fold} for each in needed for fold in folds.others(each)}, key=sorted)
        chosen = informative_sites(tumors, controls, [folds.kept(each) for each in sets])
        self.sites = np.unique(np.concatenate(chosen))
        self.tumor_readings, self.control_readings = tumors.read(self.sites), controls.read(self.sites)
        columns = [np.searchsorted(self.sites, each) for each in chosen]
        self.models = dict(
            zip(sets, parallel_map(self._fit, list(zip(sets, columns, strict=True))), strict=True)
        )

    def calibration(self, left_out: frozenset[int], *, other_platform: bool = False) -> Calibration:
        parts = parallel_map(
            lambda fold: self._held_out(left_out, fold, other_platform), self._folds.others(left_out)
        )
        tumors, controls = self._folds.kept(left_out)
        return Calibration.of(
            Estimates(*np.hstack([held_out for held_out, _ in parts])),
            self._controls.subjects[controls].nunique(),
            np.concatenate([scales for _, scales in parts]),
            self._tumors.subjects[tumors].nunique(),
        )

    def _fit(self, task: tuple[frozenset[int], Index]) -> TumorModel:
        tumors, controls = self._folds.kept(task[0])
        return TumorModel.fit(
            task[1],
            self.tumors_beside(tumors, task[0]),
            self.control_readings.take(controls),
            tumor_kinds=self._tumors.kinds.codes[tumors],
            control_kinds=self._controls.kinds.codes[controls],
            purities=self._tumors.purities[tumors],
        )

    def tumors_beside(self, rows: NDArray[Any], left_out: frozenset[int]) -> Readings:
        """Some tumours, on the scale of the controls outside these folds."""
        tumors = self.tumor_readings.take(rows)
        if self._tumors.is_sequenced == self._controls.is_sequenced:
            return tumors
        return on_scale_of(tumors, self.control_readings.take(self._folds.kept(left_out)[1]))

    def _held_out(self, left_out: frozenset[int], fold: int, other_platform: bool) -> tuple[Estimates, Array]:
        """The estimates of a fold's controls, and those of its tumours for a purity of one."""
        model, rows = self.models[left_out | {fold}], np.flatnonzero(self._folds.tumors == fold)
        rows = evenly_spaced(rows, _MOST_TUMORS_A_FOLD)
        tumors = (
            model.estimate(self.tumors_beside(rows, left_out | {fold}), other_platform=other_platform).share
            / self._tumors.purities[rows]
        )
        return model.estimate(self.control_readings.take(self._folds.controls == fold)), tumors
