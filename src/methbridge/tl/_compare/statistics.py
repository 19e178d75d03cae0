"""Uncertainty and tests for results from overlapping splits, and scores against a known truth.

Splits share training samples, so their results are not independent. Nadeau and Bengio (2003) widen the
variance of the mean of J results from 1/J to 1/J + n_test/n_train of theirs.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import average_precision_score

from methbridge._runtime.arrays import Array
from methbridge.stats.metrics import CROSS_VALIDATED_WORTH, auroc, auroc_interval, call_metrics
from methbridge.tl._compare.judging import METRICS, Plan
from methbridge.tl._held_out.samples import LabelledSamples


def _mean_and_spread(values: Array, weights: Array) -> tuple[Array, Array, float]:
    """Over the splits in the rows: the mean, the standard deviation, and how many equal splits would do."""
    number = weights.sum() ** 2 / (weights @ weights)
    mean = np.average(values, axis=0, weights=weights)
    variance = np.average(np.square(values - mean), axis=0, weights=weights)
    return mean, np.sqrt(variance * (number / (number - 1) if number > 1 else np.nan)), float(number)


def curves(scores: pd.DataFrame, plan: Plan, samples: LabelledSamples) -> pd.DataFrame:
    """For each method, classifier and panel size, each metric's mean and standard error."""
    keys, rows = ["method", "classifier", "k"], {}
    worth = 1 if plan.halves else CROSS_VALIDATED_WORTH
    n_cases, n_controls = (worth * samples.effective_subjects(number, plan.tested) for number in (1, 0))
    values, weights = scores[list(METRICS)].to_numpy(), scores["weight"].to_numpy()
    for key, part in scores.groupby(keys, sort=False):
        means, spreads, number = _mean_and_spread(values[part.index], weights[part.index])
        errors = spreads * np.sqrt(1 / number + plan.overlap)
        rows[key] = [*means, *auroc_interval(means[0], n_cases, n_controls), *errors]
    columns = [*METRICS, "auroc_low", "auroc_high", *(f"{name}_se" for name in METRICS)]
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=keys), columns)


def stability(lists: Sequence[Sequence[str]]) -> float:
    """The share of its sites that a list has in common with another, averaged over all pairs."""
    lists = [each for each in lists if len(each)]
    if len(lists) < 2:
        return np.nan
    times = pd.Series(np.concatenate(lists)).value_counts()
    return float((times * (times - 1)).sum() / (times.sum() * (len(lists) - 1)))


def paired_tests(scores: pd.DataFrame, overlap: float) -> pd.DataFrame:
    """One-sided tests that `method` beats `against`, from the scores of one panel size."""
    rows = []
    for classifier, part in scores.groupby("classifier", sort=False):
        wide = part.pivot(index=["split", "draw"], columns="method", values=[*METRICS, "weight"])
        for metric in METRICS:
            for method, against in permutations(part["method"].unique(), 2):
                differences = wide[metric][method] - wide[metric][against]
                mean, spread, n = _mean_and_spread(differences.to_numpy(), wide["weight"][method].to_numpy())
                t = mean / np.maximum(spread, 1e-12) / np.sqrt([1 / n + overlap, 1 / n])
                p_values = special.stdtr(n - 1, -t)
                rows.append((classifier, metric, method, against, mean, *p_values))
    names = ["classifier", "metric", "method", "against", "difference", "p_corrected", "p_plain"]
    return pd.DataFrame(rows, columns=names)


def against_truth(markers: pd.DataFrame, var: pd.DataFrame, column: str) -> dict[str, float]:
    """The CDReg paper's measures of a selection. Weights are shares of the largest, or else scores."""
    sites = var.reindex(markers.index)
    truth, score = sites[column].to_numpy(dtype=bool), markers["score"].to_numpy()
    calls = call_metrics(truth, markers["selected"].to_numpy(dtype=bool))
    weight = markers["weight"].fillna(0).abs() if "weight" in markers else markers["score"]
    weight = weight / (weight.max() or 1)
    kinds = weight.groupby(sites["kind"].astype(object)).mean() if "kind" in sites else pd.Series()
    return {
        "truth_auroc": auroc(truth, score),
        "truth_auprc": average_precision_score(truth, score) if truth.any() else np.nan,
        "truth_accuracy": calls["accuracy"],
        "truth_balanced_accuracy": calls["balanced_accuracy"],
        **{f"weight_{kind}": kinds[kind] for kind in ("isolated", "subject_specific") if kind in kinds},
    }
