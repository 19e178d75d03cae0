"""Predictions against the truth, and against each other."""

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, matthews_corrcoef

from methbridge._runtime.errors import InputError, listing
from methbridge.stats.metrics import (
    auroc,
    auroc_interval,
    call_metrics,
    effective_subjects,
    rate_interval,
    sample_weights,
)
from methbridge.study.columns import as_text, subject_codes, subject_ids, true_labels

OVERALL = "all samples"


def evaluate(
    predictions: pd.DataFrame,
    *,
    truth: pd.Series,
    by: pd.Series | None = None,
    subjects: pd.Series | None = None,
) -> pd.DataFrame:
    """Sensitivity, specificity, PPV, NPV, MCC, AUROC and more, for what `mb.tl.predict` returned.

    Parameters
    ----------
    predictions
        What `mb.tl.predict` returned, or a model's `held_out`.
    truth
        Each sample's label, by id. Samples with a label that the model does not know are left out.
    by
        A group for each sample, such as its tissue.
    subjects
        Each sample's subject, so that replicates do not narrow the intervals.

    Returns
    -------
    A row for all samples and one for each group. With more than two classes, also one for each class against
    the rest. The AUROC, the sensitivity and the specificity have 95% intervals, as in `sensitivity_low` and
    `sensitivity_high`. `no_call` counts the samples without a prediction, which are in no other figure. PPV
    and NPV hold only for this share of cases.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> mb.tl.evaluate(model.held_out, truth=adata.obs["condition"])["samples"].tolist()
    [40]
    """
    labels = list(predictions["prediction"].cat.categories)
    named = None if subjects is None else subject_ids(subjects.reindex(predictions.index))
    table = predictions.assign(
        truth=true_labels(predictions, truth), subject=subject_codes(predictions.index, named)
    ).dropna(subset="truth")
    if table["prediction"].isna().all():
        raise InputError(f"No predicted sample has one of the model's labels, {listing(labels, 10)}.")
    groups = {OVERALL: table}
    if by is not None:
        groups |= dict(iter(table.groupby(as_text(by.reindex(table.index)))))
    rows = {
        name: _of_class(part, labels[1]) if len(labels) == 2 else _of_all(part, labels)
        for name, part in groups.items()
        if part["prediction"].notna().any()
    }
    if len(labels) > 2:
        rows |= {f"{label} against the rest": _of_class(table, label) for label in labels}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("group")


def _of_class(labelled: pd.DataFrame, label: str) -> dict[str, float]:
    table = labelled.dropna(subset="prediction")
    truth, called = ((table[name] == label).to_numpy() for name in ("truth", "prediction"))
    probability, subjects, weights = (
        table[f"p_{label}"].to_numpy(),
        table["subject"].to_numpy(),
        sample_weights(table),
    )
    figures = {"auroc": auroc(truth, probability, weights), "auroc_low": np.nan, "auroc_high": np.nan}
    figures |= call_metrics(truth, called, weights)
    if np.isnan(figures["auroc"]):
        figures["mcc"] = np.nan
    else:
        people = (effective_subjects(subjects[side], weights[side]) for side in (truth, ~truth))
        figures["auroc_low"], figures["auroc_high"] = auroc_interval(figures["auroc"], *people)
    for rate, side in (("sensitivity", truth), ("specificity", ~truth)):
        folds = pd.factorize(table["fold"][side])[0] if "fold" in table else None
        interval = rate_interval((called == truth)[side], subjects[side], weights[side], folds)
        figures[f"{rate}_low"], figures[f"{rate}_high"] = interval
    return {
        "samples": len(truth),
        "cases": int(truth.sum()),
        **figures,
        "brier": float(np.average(np.square(probability - truth), weights=weights)),
        "no_call": len(labelled) - len(table),
    }


def _of_all(labelled: pd.DataFrame, labels: list[str]) -> dict[str, float]:
    classes = pd.DataFrame([_of_class(labelled, label) for label in labels])
    table = labelled.dropna(subset="prediction")
    truth, calls, weights = table["truth"], table["prediction"], sample_weights(table)
    return {
        "samples": len(table),
        "auroc": classes["auroc"].mean(),
        "accuracy": float(np.average(truth == calls, weights=weights)),
        "balanced_accuracy": classes["sensitivity"].mean(),
        "mcc": matthews_corrcoef(truth, calls, sample_weight=weights) if truth.nunique() > 1 else np.nan,
        "brier": classes["brier"].sum(),
        "no_call": len(labelled) - len(table),
    }


def agreement(first: pd.DataFrame, *, second: pd.DataFrame) -> pd.Series:
    """How far two models' predictions agree on the samples that both have, as a CpG and a promoter model.

    Parameters
    ----------
    first, second
        What `mb.tl.predict` returned for each model. The models must have the same classes.

    Returns
    -------
    The number of `samples`, the share with the `same_call`, Cohen's `kappa`, and the `correlation` of the
    probabilities.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> int(mb.tl.agreement(model.held_out, second=mb.tl.predict(adata, model=model))["samples"])
    40
    """
    labels = list(first["prediction"].cat.categories)
    if labels != list(second["prediction"].cat.categories):
        raise InputError("The two models have other classes.")
    one, other = first.dropna(subset="prediction").align(second.dropna(subset="prediction"), "inner", axis=0)
    if one.empty:
        raise InputError("The two tables of predictions share no sample.")
    calls, same = (
        [each["prediction"].cat.codes for each in (one, other)],
        one["prediction"] == other["prediction"],
    )
    varies = pd.concat(calls).nunique() > 1
    return pd.Series(
        {
            "samples": len(one),
            "same_call": same.mean(),
            "kappa": cohen_kappa_score(*calls) if varies else np.nan,
            "correlation": np.mean([one[f"p_{label}"].corr(other[f"p_{label}"]) for label in labels]),
        }
    )
