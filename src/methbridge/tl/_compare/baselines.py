"""What models without a marker list reach on a comparison's splits."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array, Index
from methbridge.classify.blend import BLEND, ELASTIC_NET, RIDGE, Blend
from methbridge.tl._compare import statistics
from methbridge.tl._compare.judging import Plan, score_records
from methbridge.tl._held_out.fold import Experiment, Split, map_folds, result_or_raise, run_fold
from methbridge.tl._model.screening import Screen, most_sites


def baseline_figures(experiment: Experiment, plan: Plan, seed: int) -> pd.DataFrame:
    """One fit of the default model gives all three, since the other two are among its members."""
    blend = Blend(
        most_sites=most_sites(len(experiment.everyone)),
        tolerance=experiment.outcome.tolerance,
        random_state=seed,
    )
    methods = {BLEND: Screen.of(experiment, blend.most_sites, seed)}
    experiment = replace(experiment, classifiers={BLEND: blend}, sizes=[None], measured=None)
    splits = [Split(experiment.everyone, plan.tested)] if plan.halves else plan.splits
    task = partial(_records, experiment, methods, plan.halves)
    records = map_folds(task, experiment, methods, splits, "Judging the baselines")
    scores = pd.DataFrame([row for rows in records for row in rows]).assign(method=BLEND)
    figures = statistics.curves(scores, plan, experiment.test_samples).droplevel(["method", "k"])
    return figures[["auroc", "auroc_low", "auroc_high"]].rename_axis("model")


def _records(
    experiment: Experiment, methods: dict[str, Screen], halves: list[Index] | None, split: Split
) -> list[dict[str, Any]]:
    fold = result_or_raise(run_fold(experiment, methods, split)[BLEND])
    models = {name: fold.alternatives[name] for name in (RIDGE, ELASTIC_NET)}
    models["default model of train"] = fold.logits[BLEND, None]
    # A score estimates the chance of being a case.
    logits: dict[Any, Array] = {(name, 0): np.hstack([1 - scores, scores]) for name, scores in models.items()}
    return list(
        score_records(
            fold._replace(logits=logits), split.test, halves or [split.test], experiment.test_samples
        )
    )
