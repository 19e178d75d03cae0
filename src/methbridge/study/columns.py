"""The columns of a sample sheet as labels, subjects and covariates."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.names import casefold, find_column

SUBJECT = "subject"
_SUBJECT_LIKE = re.compile(
    r"(subject|subj|patient|donor|individual|participant|person|pair|animal|mouse|twinpair)"
    r"(id|ids|no|nr|num|number|code|barcode|name)?|case(submitter)?id|bcrpatientbarcode|[pi]id|rid"
)
# These are often numbered, but slide 3 is not between slides 2 and 4.
_BATCH_LIKE = re.compile(
    r"(sample|sentrix)?(batch|slide|plate|chip|array|site|cent(er|re)|run|lane|sentrix)(id|no|nr|number)?"
)


def expand_wildcards(obs: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """A name that ends in a star stands for every column that begins so."""
    expanded = []
    for name in names:
        alike = [column for column in obs if name.endswith("*") and str(column).startswith(name[:-1])]
        expanded += alike or [name]
    return expanded


def require_column(obs: pd.DataFrame, name: str, argument: str) -> str:
    if column := find_column(obs.columns, name):
        return column
    if obs.columns.empty:
        raise InputError(f"There is no {name!r} column, as the cohort has no sample sheet (--samples).")
    raise InputError(
        f"The sample sheet has no column {name!r}; set {argument}= (--{argument}) to one of "
        f"{listing(obs.columns, 15)}."
    )


def label_text(value: object) -> str:
    """One spelling for a label, whether it was typed, or stored as 1 or as 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return " ".join(str(value).split())


def as_text(column: pd.Series) -> pd.Series:
    texts = [None if pd.isna(value) else label_text(value) or None for value in column]
    return pd.Series(texts, index=column.index, name=column.name, dtype=object)


def as_levels(column: pd.Series) -> pd.Series:
    """Text in which letter case, a slip of the hand, tells nothing apart."""
    return as_text(column).map(str.casefold, na_action="ignore").astype(object)


def subject_column(obs: pd.DataFrame, subject: str | None, advice: str | None = None) -> str | None:
    """`advice` says how to name the column, where that is not by `subject=`."""
    if subject is None:
        return None
    if subject != SUBJECT or find_column(obs.columns, subject):
        return require_column(obs, subject, "subject")
    if alike := [column for column in obs.columns if _SUBJECT_LIKE.fullmatch(casefold(column))]:
        usual = (
            f"Pass subject={alike[0]!r} (--subject) to use it, or subject=None (--subject none) if the "
            "samples are unrelated."
        )
        raise InputError(f"Column {alike[0]!r} looks as if it names subjects. {advice or usual}")
    warn("There is no subject column, so the samples count as unrelated.")
    return None


def covariate_values(column: pd.Series) -> pd.Series:
    is_batch = _BATCH_LIKE.fullmatch(casefold(column.name))
    if pd.api.types.is_numeric_dtype(column) and not is_batch:
        return column
    text = as_levels(column)
    numbers = pd.to_numeric(text, errors="coerce")
    strays = text[numbers.isna()].dropna().unique()
    # An age column with one ">89" in it would otherwise become a level for every age.
    if not is_batch and numbers.nunique() > max(2 * len(strays), 5):
        if len(strays):
            raise InputError(f"Covariate {column.name!r} mixes numbers with text ({listing(strays)}).")
        if not isinstance(column.dtype, pd.CategoricalDtype):
            return numbers
    return text


def encode(covariate: pd.Series) -> NDArray[np.float64]:
    """A standardised column for numbers, and one indicator a level for anything else."""
    numeric = pd.api.types.is_numeric_dtype(covariate)
    missing = ~np.isfinite(covariate.astype(float)) if numeric else covariate.isna()
    if missing.any():
        raise InputError(
            f"Covariate {covariate.name!r} is missing for {listing(covariate.index[missing])}; "
            "fill it in or leave those samples out."
        )
    if not numeric:
        return pd.get_dummies(covariate).to_numpy(dtype=np.float64)
    values = covariate.to_numpy(dtype=np.float64)[:, None]
    return (values - values.mean()) / (values.std() or 1)


def encode_all(covariates: pd.DataFrame) -> NDArray[np.float64]:
    return np.hstack([np.empty((len(covariates), 0)), *(encode(values) for _, values in covariates.items())])


def subject_codes(samples: pd.Index, subjects: pd.Series | None) -> NDArray[np.intp]:
    """Codes in the order of the names. A sample without a subject is its own, and comes first, by its id."""
    named = np.full(len(samples), -1) if subjects is None else pd.factorize(subjects, sort=True)[0]
    codes, unknown = named + np.count_nonzero(named < 0), np.flatnonzero(named < 0)
    codes[unknown[samples[unknown].argsort(kind="stable")]] = np.arange(len(unknown))
    return codes.astype(np.intp)


def true_labels(predictions: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """`truth` for the predicted samples, in the model's spelling, and missing where it has no such label."""
    labels = list(predictions["prediction"].cat.categories)
    texts = as_text(truth.reindex(predictions.index))
    spelt = as_levels(texts).map({label.casefold(): label for label in labels})
    return texts.where(texts.isin(labels), spelt).astype(pd.CategoricalDtype(labels))
