"""From a sample sheet and an explicit contrast to a study design."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.core.contract import FAILED
from methbridge.core.design import SUBJECT, Design
from methbridge.core.errors import InputError, count, listing, warn
from methbridge.core.names import find_column, fold

_SUBJECT_LIKE = re.compile(
    r"(subject|subj|patient|donor|individual|participant|person|pair|animal|mouse|twinpair)"
    r"(id|ids|no|nr|num|number|code|barcode|name)?|case(submitter)?id|bcrpatientbarcode|[pi]id|rid"
)
# These are often numbered, but slide 3 is not between slides 2 and 4.
_BATCH_LIKE = re.compile(
    r"(sample|sentrix)?(batch|slide|plate|chip|array|site|cent(er|re)|run|lane|sentrix)(id|no|nr|number)?"
)


@dataclass(frozen=True, eq=False)
class Study:
    """The samples of a cohort that take part in a contrast. `rows` are their positions in the cohort."""

    case: str
    control: str
    rows: NDArray[np.intp]
    table: pd.DataFrame
    design: Design
    left_out: dict[str, int]
    condition: str
    subject: str | None

    def describe(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "control": self.control,
            "condition": self.condition,
            "subject": self.subject,
            "covariates": list(self.design.covariate_names),
            "samples": {
                "cases": int(self.design.is_case.sum()),
                "controls": int((~self.design.is_case).sum()),
                "subjects": self.design.n_subjects,
                "pairs": self.design.n_pairs,
                "left_out": self.left_out,
            },
        }


def resolve_study(
    obs: pd.DataFrame,
    *,
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = SUBJECT,
    covariates: str | Sequence[str] = (),
) -> Study:
    """Find the contrast, the subjects and the covariates in `obs`, or say why they cannot be found."""
    labels = as_text(obs[require_column(obs, condition, "condition")])
    if FAILED in obs:
        labels = labels.mask(obs[FAILED].fillna(False).astype(bool), "normalisation failed")
    is_case, is_control = _match_labels(labels, _text(case), _text(control))
    used = is_case | is_control
    left_out = {str(label): int(n) for label, n in labels[~used].fillna("no label").value_counts().items()}
    if left_out:
        reasons = ", ".join(f"{label}: {n}" for label, n in left_out.items())
        warn(f"Left out {count(int((~used).sum()), 'sample')} ({reasons}).")

    sheet = obs[used]
    table = pd.DataFrame(index=sheet.index)
    if column := subject_column(obs, subject):
        table[SUBJECT] = as_levels(sheet[column])
    for name in _expanded(obs, [covariates] if isinstance(covariates, str) else covariates):
        if name == SUBJECT or (column and name == column):
            raise InputError(f"{name!r} names subjects; pass it as subject=, not as a covariate.")
        table[name] = covariate_values(sheet[require_column(obs, name, "covariates")])
    design = Design.build(is_case[used], table)
    return Study(
        _text(case), _text(control), np.flatnonzero(used), table, design, left_out, condition, column
    )


def _expanded(obs: pd.DataFrame, names: Sequence[str]) -> list[str]:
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


def _text(value: object) -> str:
    """One spelling for a label, whether it was typed, or stored as 1 or as 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return " ".join(str(value).split())


def as_text(column: pd.Series) -> pd.Series:
    texts = [None if pd.isna(value) else _text(value) or None for value in column]
    return pd.Series(texts, index=column.index, name=column.name, dtype=object)


def as_levels(column: pd.Series) -> pd.Series:
    """Text in which letter case, a slip of the hand, tells nothing apart."""
    return as_text(column).map(str.casefold, na_action="ignore").astype(object)


def _match_labels(labels: pd.Series, case: str, control: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    if case == control:
        raise InputError(f"case and control are both {case!r}.")
    # Letter case is a slip of the hand, unless it is all that tells the two groups apart.
    key = str if case.casefold() == control.casefold() else str.casefold
    keys = labels.map(key, na_action="ignore")
    for role, label in (("case", case), ("control", control)):
        if not (keys == key(label)).any():
            present = labels.dropna().unique()
            held = "only one class, " if len(present) == 1 else ""
            raise InputError(
                f"No sample has the {role} label {label!r}; column {labels.name!r} holds "
                f"{held}{listing(present, 10) or 'no labels'}."
            )
    return (keys == key(case)).to_numpy(), (keys == key(control)).to_numpy()


def subject_column(obs: pd.DataFrame, subject: str | None) -> str | None:
    if subject is None:
        return None
    if subject != SUBJECT or find_column(obs.columns, subject):
        return require_column(obs, subject, "subject")
    if alike := [column for column in obs.columns if _SUBJECT_LIKE.fullmatch(fold(column))]:
        raise InputError(
            f"Column {alike[0]!r} looks as if it names subjects. Pass subject={alike[0]!r} (--subject) to "
            "use it, or subject=None (--subject none) if the samples are unrelated."
        )
    warn("There is no subject column, so the samples count as unrelated.")
    return None


def covariate_values(column: pd.Series) -> pd.Series:
    is_batch = _BATCH_LIKE.fullmatch(fold(column.name))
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
