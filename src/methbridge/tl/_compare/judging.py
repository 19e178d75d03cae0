"""Which samples each fit of a comparison may see, and how its scores on the others are judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import count
from methbridge.stats.metrics import auroc, call_metrics
from methbridge.study.splits import SubjectSplitter
from methbridge.tl._held_out.fold import Experiment, FoldResult, Split
from methbridge.tl._held_out.leaks import NoHeldOutError
from methbridge.tl._held_out.samples import LabelledSamples

METRICS = ("auroc", "accuracy", "balanced_accuracy", "f1", "mcc")
_NOBODY = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """`overlap` is the ratio of test to training samples, by which splits' results resemble each other.

    With an independent cohort, the fit to all samples is judged on each of its `halves`.
    """

    splits: list[Split]
    overlap: float
    description: str
    halves: list[Index] | None = None

    @property
    def tested(self) -> Index:
        return np.unique(np.concatenate(self.halves or [split.test for split in self.splits]))


def resampled(experiment: Experiment, *, design: str, folds: int, repeats: int | None, seed: int) -> Plan:
    experiment.samples.require_enough()
    is_cv, study = design == "cv", experiment.study.design
    folds = SubjectSplitter(folds if is_cv else 5).folds_for(study.classes, study.subjects)
    repeats = repeats or (max(10 // folds, 1) if is_cv else 10)
    splitter = SubjectSplitter(folds, n_rounds=repeats, one_fold_a_round=not is_cv, random_state=seed)
    share = round(100 / folds)
    kind = f"{folds}-fold cross-validation" if is_cv else f"{100 - share}/{share} split"
    return Plan(
        splits=experiment.splits(splitter),
        overlap=1 / (folds - 1),
        description=f"{count(repeats, 'round')} of {kind}, with each subject's samples kept together",
    )


def on_test_cohort(experiment: Experiment, *, repeats: int | None, seed: int) -> Plan:
    """The CDReg paper's design: one fit to the whole cohort, judged on random halves of another."""
    tested = experiment.test_samples.design
    splitter = SubjectSplitter(2, n_rounds=repeats or 10, one_fold_a_round=True, random_state=seed)
    halves = [half for _, half in splitter.split(tested.tested, tested.classes, tested.subjects)]
    # The fits to four fifths are judged on nothing. They show how stable the list is.
    try:
        partial = resampled(experiment, design="split", folds=5, repeats=5, seed=seed).splits
    except NoHeldOutError:
        partial = []
    return Plan(
        splits=[Split(split.train, _NOBODY) for split in partial],
        overlap=1.0,
        description=f"{len(halves)} random halves of an independent cohort of "
        f"{count(len(tested.tested), 'sample')}",
        halves=halves,
    )


def score_records(
    fold: FoldResult, test: Index, draws: list[Index], samples: LabelledSamples
) -> Iterator[dict[str, Any]]:
    """One record a panel size, classifier and draw. `draws` are among the `test` rows of `fold`."""
    for (classifier, size), logits in fold.logits.items():
        for number, rows in enumerate(draws):
            truth, weights = samples.design.is_case[rows], samples.weights[rows]
            margins = np.diff(logits[np.searchsorted(test, rows)])[:, 0]
            figures = {"auroc": auroc(truth, margins, weights), **call_metrics(truth, margins > 0, weights)}
            yield {
                "draw": number,
                "classifier": classifier,
                "k": size,
                **{name: figures[name] for name in METRICS},
                # A fold tells as much as it has cases and controls with comparable covariates.
                "weight": weights[truth].mean() * weights[~truth].mean(),
            }
