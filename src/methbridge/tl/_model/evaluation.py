"""Predictions against the truth, and against each other."""

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, matthews_corrcoef

from methbridge.core.errors import InputError, listing
from methbridge.core.metrics import auroc, auroc_interval, call_metrics
from methbridge.core.study import as_levels, as_text

OVERALL = "all samples"


def true_labels(predictions: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """`truth` for the predicted samples, in the model's spelling, and missing where it has no such label."""
    labels = list(predictions["prediction"].cat.categories)
    texts = as_text(truth.reindex(predictions.index))
    spelt = as_levels(texts).map({label.casefold(): label for label in labels})
    return texts.where(texts.isin(labels), spelt).astype(pd.CategoricalDtype(labels))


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
    truth
        Each sample's label, by id. Samples with a label that the model does not know are left out.
    by
        A group for each sample, such as its tissue.
    subjects
        Each sample's subject, so that replicates do not narrow the AUROC's interval.

    Returns
    -------
    A row for all samples and one for each group. With more than two classes, also one for each class against
    the rest. PPV and NPV hold only for this share of cases.
    """
    labels = list(predictions["prediction"].cat.categories)
    table = predictions.assign(truth=true_labels(predictions, truth)).dropna(subset=["truth", "prediction"])
    if table.empty:
        raise InputError(f"No predicted sample has one of the model's labels, {listing(labels, 10)}.")
    own = "\0" + table.index.to_series()
    table = table.assign(
        subject=own if subjects is None else as_levels(subjects.reindex(table.index)).fillna(own)
    )
    groups = {OVERALL: table}
    if by is not None:
        groups |= dict(iter(table.groupby(as_text(by.reindex(table.index)))))
    rows = {
        name: _of_class(part, labels[1]) if len(labels) == 2 else _of_all(part, labels)
        for name, part in groups.items()
    }
    if len(labels) > 2:
        rows |= {f"{label} against the rest": _of_class(table, label) for label in labels}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("group")


def _of_class(table: pd.DataFrame, label: str) -> dict[str, float]:
    truth, probability = (table["truth"] == label).to_numpy(), table[f"p_{label}"].to_numpy()
    area, cases = float(auroc(truth, probability)), int(truth.sum())
    people = [table["subject"][side].nunique() for side in (truth, ~truth)]
    low, high = (np.nan, np.nan) if np.isnan(area) else auroc_interval(area, *people)
    calls = call_metrics(truth, (table["prediction"] == label).to_numpy())
    if np.isnan(area):
        calls["mcc"] = np.nan
    figures = {"auroc": area, "auroc_low": low, "auroc_high": high, **calls}
    return {
        "samples": len(truth),
        "cases": cases,
        **figures,
        "brier": float(np.square(probability - truth).mean()),
    }


def _of_all(table: pd.DataFrame, labels: list[str]) -> dict[str, float]:
    classes = pd.DataFrame([_of_class(table, label) for label in labels])
    return {
        "samples": len(table),
        "auroc": classes["auroc"].mean(),
        "accuracy": (table["truth"] == table["prediction"]).mean(),
        "balanced_accuracy": classes["sensitivity"].mean(),
        "mcc": matthews_corrcoef(table["truth"], table["prediction"])
        if table["truth"].nunique() > 1
        else np.nan,
        "brier": classes["brier"].sum(),
    }


def agreement(first: pd.DataFrame, *, second: pd.DataFrame) -> pd.Series:
    """How far two models' predictions agree on the samples that both have, as a CpG and a promoter model.

    Returns
    -------
    The number of `samples`, the share with the `same_call`, Cohen's `kappa`, and the `correlation` of the
    probabilities.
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
