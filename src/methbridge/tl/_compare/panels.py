"""How well a list's top sites classify samples that played no part in making it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.svm import SVC

from methbridge.classify import RandomForest
from methbridge.core.arrays import Array, Index
from methbridge.core.metrics import auroc, call_metrics
from methbridge.select import Problem
from methbridge.tl._compare.plan import Plan

METRICS = ("auroc", "accuracy", "balanced_accuracy", "f1", "mcc")
CLASSIFIERS = ("svm", "random_forest")


def judge(
    train: Problem,
    best: Index,
    plan: Plan,
    tests: list[Index],
    sizes: Sequence[int],
    classifiers: Sequence[str],
    seed: int,
) -> Iterator[dict[str, Any]]:
    """One record a panel size, classifier and test set. Means and scales come from the training part."""
    if not tests:
        return
    best = best[train.testable[best]]
    seen, rows = train.imputed(best), np.unique(np.concatenate(tests))
    centre, spread = seen.mean(axis=0), seen.std(axis=0)
    seen = (seen - centre) / spread
    unseen = np.nan_to_num((plan.held_out.take_rows(rows).take_sites(best) - centre) / spread)
    for size in sizes:
        for classifier in classifiers:
            margins = _margins(classifier, seen[:, :size], train.design.is_case, unseen[:, :size], seed)
            for number, test in enumerate(tests):
                truth, scores = plan.design.is_case[test], margins[np.searchsorted(rows, test)]
                metrics = {"auroc": float(auroc(truth, scores)), **call_metrics(truth, scores > 0)}
                yield {
                    "draw": number,
                    "classifier": classifier,
                    "k": size,
                    **{m: metrics[m] for m in METRICS},
                }


def _margins(classifier: str, seen: Array, is_case: NDArray[np.bool_], unseen: Array, seed: int) -> Array:
    """Above zero for a case. Both have scikit-learn's default settings, as in the CDReg paper."""
    if classifier == "svm":
        # Unweighted, it calls every sample a case where controls are few.
        return SVC(class_weight="balanced").fit(seen, is_case).decision_function(unseen)
    return RandomForest(100, random_state=seed).fit(seen, is_case).predict_proba(unseen)[:, 1] - 0.5


def stability(lists: Sequence[Index], top_k: int) -> float:
    """The share of its top sites that a list has in common with another, averaged over all pairs."""
    if len(lists) < 2:
        return np.nan
    tops = [each[:top_k] for each in lists]
    times = pd.Series(np.concatenate(tops)).value_counts()
    return float((times * (times - 1)).sum() / (len(tops) * (len(tops) - 1) * len(tops[0])))
