"""What the folds' test samples together show of a model: its calibration, its limits and its figures."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.classify.target import misordering
from methbridge.stats.metrics import WEIGHT
from methbridge.tl._model.limits import Likeness, Limits
from methbridge.tl._model.procedure import Judged, Procedure, Scored
from methbridge.tl._model.reference import Examination
from methbridge.tl._outcomes.classes import Calibration, specificity_threshold

_FEWEST_CALLED = 3


class HeldOut:
    """The test samples of all folds, in the order of the folds. Those that lack too much are not `called`."""

    def __init__(self, procedure: Procedure, folds: list[Judged]) -> None:
        self._procedure, self._folds = procedure, folds
        self._samples, self._outcome = procedure.experiment.samples, procedure.experiment.outcome
        self.whole = _joined([fold.whole for fold in folds])
        self.called = np.concatenate([fold.lacking for fold in folds]) <= procedure.max_missing
        self._require_calls()
        self.calibration = self._calibrate(self.whole.scores[self.called], self.whole.rows[self.called])
        self._for_table = self.calibration

    def _calibrate(self, scores: Array, rows: Index) -> Any:
        return self._outcome.calibrate(scores, self._samples.design, rows, self._samples.weights[rows])

    def set_specificity(self, specificity: float, own: Scored) -> None:
        """Raise the threshold as far as the held-out controls need, or those of the final model itself."""
        samples, called = self._samples, self.called
        n_controls = require_controls(samples.effective_subjects(0, self.whole.rows[called]), specificity)

        def thresholds(scores: Array, rows: Index) -> tuple[float, float, float]:
            chances, is_control = self.calibration.outputs(scores)[:, 1], samples.strata[rows] == 0
            return specificity_threshold(chances, is_control, samples.weights[rows], n_controls, specificity)

        threshold, for_controls, _ = thresholds(self.whole.scores[called], self.whole.rows[called])
        rows = self.whole.rows[called]
        threshold = max(threshold, thresholds(own.scores[rows], rows)[2] + 1e-6)
        assert isinstance(self.calibration, Calibration)
        self.calibration = replace(self.calibration, threshold=threshold)
        each = np.where(samples.strata[self.whole.rows] == 0, for_controls, threshold)
        self._for_table = replace(self.calibration, threshold=each)

    def table(self, scores: Array | None = None) -> pd.DataFrame:
        """A row for each test sample of each fold. Other `scores` get a calibration of their own."""
        samples, rows, calibration = self._samples, self.whole.rows, self._for_table
        if scores is not None:
            calibration = self._calibrate(scores[self.called], rows[self.called])
        outputs = calibration.outputs(self.whole.scores if scores is None else scores)
        columns = self._outcome.columns(np.where(self.called[:, None], outputs, np.nan), calibration)
        table = pd.DataFrame(columns, samples.sheet.index[rows].rename("sample"))
        table = self._outcome.with_truth(table, self._outcome.known(samples.design))
        table["fold"] = np.repeat(
            np.arange(len(self._folds)) + 1, [len(fold.lacking) for fold in self._folds]
        )
        is_weighted = samples.design.covariate_names and samples.design.compares_classes
        return table.assign(**{WEIGHT: samples.weights[rows]}) if is_weighted else table

    def panel_sizes(self) -> pd.DataFrame | None:
        """The figures of a blend of each size, if there was a choice."""
        sizes = sorted(set.intersection(*(set(fold.by_size) for fold in self._folds)))
        if len(sizes) < 2:
            return None
        subjects, rows = self._samples.design.subjects[self.whole.rows], {}
        for size in sizes:
            table = self.table(np.vstack([fold.by_size[size] for fold in self._folds])).assign(
                subject=subjects
            )
            rows[size] = self._outcome.figures(table[self.called])
        return pd.DataFrame.from_dict(rows, "index").rename_axis("sites")

    def limits(self) -> Limits:
        """Calls are made down to the last degradation that keeps half of the skill beyond chance."""
        whole, seen, calibrations = self.whole, [float(self.whole.examined.seen[self.called].mean())], []
        levels = map(_joined, zip(*(fold.degraded for fold in self._folds), strict=True))
        least_seen, needed = 0.0, self._skill(whole) / 2
        for level in sorted(levels, key=lambda each: -each.examined.seen.mean()):
            if not 0 < (share := float(level.examined.seen.mean())) < seen[-1]:
                continue
            if not least_seen and self._skill(level) < needed:
                least_seen = (share * seen[-1]) ** 0.5
            seen.append(share)
            calibrations.append(self._calibrate(level.scores, level.rows))
        likeness = Likeness.learn(
            whole.examined.departures[self.called],
            whole.examined.nearest[self.called],
            self._samples.strata.max() + 1,
            is_among_classes=len(self._outcome.labels) > 2,
        )
        return Limits(
            seen=seen, calibrations=calibrations, least_seen=least_seen or seen[-1] / 4, likeness=likeness
        )

    def _skill(self, scored: Scored) -> float:
        """How many fewer pairs of samples are misordered than by chance."""
        samples, rows = self._samples, scored.rows
        responses = self._outcome.target(
            samples.design, samples.strata, np.empty((len(samples.strata), 0))
        ).responses
        scores = scored.scores[:, -responses.shape[1] :]
        return 0.5 - misordering(responses[rows], scores, samples.weights[rows]).sum() / responses.shape[1]

    def _require_calls(self) -> None:
        rows, called, samples = self.whole.rows, self.called, self._samples
        if called.all():
            return
        told = f"lack over {self._procedure.max_missing:.0%} of their fold's markers"
        counts = np.bincount(samples.strata[rows[called]], minlength=samples.strata.max() + 1)
        if counts.min() < _FEWEST_CALLED:
            which = (
                f"{self._outcome.labels[counts.argmin()]!r} samples"
                if self._outcome.labels
                else "samples of a kind"
            )
            raise InputError(
                f"Nearly all {which} {told}, so the model would give them no call. Remove the sites that are "
                "often missing, or raise max_missing= (--max-missing)."
            )
        refused = samples.sheet.index[np.unique(rows[~called])]
        warn(
            f"As in predict, there is no call for {count(len(refused), 'sample')} that {told}: "
            f"{listing(refused)}."
        )


def _joined(parts: Any) -> Scored:
    rows, scores, examined = zip(*parts, strict=True)
    joined = Examination._make(map(np.concatenate, zip(*examined, strict=True)))
    return Scored(np.concatenate(rows), np.vstack(scores), joined)


def require_controls(controls: float, specificity: float) -> float:
    needed = int(np.ceil(specificity / (1 - specificity) - 1e-9))
    if controls < needed - 1e-6:
        raise InputError(
            f"A threshold for {specificity:.1%} specificity needs {needed} controls, and there are "
            f"{int(controls + 1e-6)} that count."
        )
    return controls
