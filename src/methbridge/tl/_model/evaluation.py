"""Predictions against the truth, and against each other."""

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from methbridge._runtime.errors import InputError, warn
from methbridge.cohort.sites import marked
from methbridge.study.columns import as_text, subject_codes, subject_ids
from methbridge.tl._outcomes.kinds import outcome_of
from methbridge.tl._outcomes.outcome import Outcome
from methbridge.tl.result_tables import OVERALL

TRAINING = "training samples (no validation)"
# The column of a table of predictions that marks the samples which the model was trained on.
IN_TRAINING = "in_training"


def evaluate(
    predictions: pd.DataFrame,
    *,
    truth: pd.Series | pd.DataFrame,
    by: pd.Series | None = None,
    subjects: pd.Series | None = None,
) -> pd.DataFrame:
    """Judge what `mb.tl.predict` returned by the true classes, numbers or survival times.

    Parameters
    ----------
    predictions
        What `mb.tl.predict` returned, or a model's `held_out`.
    truth
        Each sample's label or number, by id. Samples with a label that the model does not know are left out.
        For survival, two columns: the times and the events.
    by
        A group for each sample, such as its tissue.
    subjects
        Each sample's subject, so that replicates do not narrow the intervals.

    Returns
    -------
    A row for all samples and one for each group. With more than two classes, also one for each class against
    the rest. The main figures have 95% intervals, as in `sensitivity_low` and `sensitivity_high`. `no_call`
    counts the samples without a prediction, which are in no other figure. PPV and NPV hold only for this
    share of cases. Samples that the model was trained on count only in a row of their own.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> mb.tl.evaluate(model.held_out, truth=adata.obs["condition"])["samples"].tolist()
    [40]
    """
    outcome = outcome_of(predictions)
    named = None if subjects is None else subject_ids(subjects.reindex(predictions.index))
    table = outcome.with_truth(predictions, truth).assign(subject=subject_codes(predictions.index, named))
    table = table.dropna(subset="truth")
    if table["prediction"].isna().all():
        raise InputError("No sample has both a prediction and a known outcome.")
    is_training = marked(table, IN_TRAINING)
    new, groups = table[~is_training], {OVERALL: table[~is_training]}
    if by is not None:
        groups |= dict(iter(new.groupby(as_text(by.reindex(new.index)))))
    rows = {
        name: _figures(outcome, part) for name, part in groups.items() if part["prediction"].notna().any()
    }
    if rows:
        counts = {name: rows[OVERALL][name] for name in ("samples", "no_call")}
        rows |= {name: counts | each for name, each in outcome.parts(new.dropna(subset="prediction")).items()}
    if table["prediction"][is_training].notna().any():
        rows[TRAINING] = _figures(outcome, table[is_training])
        warn(
            f"The model was trained on {is_training.sum():,} of these {len(table):,} samples, so their "
            "figures are no validation. They stand in a row of their own."
        )
    return pd.DataFrame.from_dict(rows, "index").rename_axis("group")


def _figures(outcome: Outcome, labelled: pd.DataFrame) -> dict[str, float]:
    table = labelled.dropna(subset="prediction")
    return {"samples": len(table), **outcome.figures(table), "no_call": len(labelled) - len(table)}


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
    if not (labels := outcome_of(first).labels) or labels != outcome_of(second).labels:
        raise InputError("The two models must predict the same classes.")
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
