"""Uncertainty and tests for results from overlapping splits, and scores against a known truth.

Splits share training samples, so their results are not independent. Nadeau and Bengio (2003) widen the
variance of the mean of J results from 1/J to 1/J + n_test/n_train of theirs.
"""

from itertools import permutations

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import average_precision_score

from methbridge.core.metrics import auroc, auroc_interval, call_metrics
from methbridge.tl._compare.panels import METRICS
from methbridge.tl._compare.plan import Plan


def curves(scores: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """For each method, classifier and panel size, each metric's mean and standard error."""
    grouped = scores.groupby(["method", "classifier", "k"], sort=False)[list(METRICS)]
    means, sizes = grouped.mean(), grouped.count()
    errors = grouped.std() * np.sqrt(1 / sizes + plan.overlap)
    reach = np.nan_to_num(errors["auroc"] * stats.t.ppf(0.975, sizes["auroc"] - 1))
    tested = np.concatenate([rows for split in plan.splits for rows in split.tests])
    is_case = plan.design.is_case[tested]
    subjects = [len(np.unique(plan.design.subjects[tested[side]])) for side in (is_case, ~is_case)]
    # Where every fold scores 1 their spread is zero, and the cohort's size alone sets the interval.
    floor = np.array([auroc_interval(area, *subjects) for area in means["auroc"]]).reshape(-1, 2)
    return means.assign(
        auroc_low=np.minimum(means["auroc"] - reach, floor[:, 0]).clip(0),
        auroc_high=np.maximum(means["auroc"] + reach, floor[:, 1]).clip(upper=1),
    ).join(errors.add_suffix("_se"))


def paired_tests(scores: pd.DataFrame, overlap: float) -> pd.DataFrame:
    """One-sided tests that `method` beats `against`, from the scores of one panel size."""
    rows = []
    for classifier, part in scores.groupby("classifier", sort=False):
        wide = part.pivot(index=["split", "draw"], columns="method", values=list(METRICS))
        for metric in METRICS:
            for method, against in permutations(part["method"].unique(), 2):
                differences = wide[metric][method] - wide[metric][against]
                n, mean, spread = len(differences), differences.mean(), max(differences.std(), 1e-12)
                p_values = stats.t.sf(mean / spread / np.sqrt([1 / n + overlap, 1 / n]), n - 1)
                rows.append((classifier, metric, method, against, mean, *p_values))
    names = ["classifier", "metric", "method", "against", "difference", "p_corrected", "p_plain"]
    return pd.DataFrame(rows, columns=names)


def against_truth(markers: pd.DataFrame, var: pd.DataFrame, column: str) -> dict[str, float]:
    """The CDReg paper's measures of a selection. Weights are shares of the largest, or else scores."""
    sites = var.loc[markers.index]
    truth, score = sites[column].to_numpy(dtype=bool), markers["score"].to_numpy()
    calls = call_metrics(truth, markers["selected"].to_numpy(dtype=bool))
    weight = markers["weight"].fillna(0).abs() if "weight" in markers else markers["score"]
    weight = weight / (weight.max() or 1)
    kinds = weight.groupby(sites["kind"].astype(object)).mean() if "kind" in sites else pd.Series()
    return {
        "truth_auroc": float(auroc(truth, score)),
        "truth_auprc": average_precision_score(truth, score) if truth.any() else np.nan,
        "truth_accuracy": calls["accuracy"],
        "truth_balanced_accuracy": calls["balanced_accuracy"],
        **{f"weight_{kind}": kinds[kind] for kind in ("isolated", "subject_specific") if kind in kinds},
    }
