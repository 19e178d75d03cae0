"""From a sample sheet and an explicit contrast to the samples that take part, and their design."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.options import as_list
from methbridge.cohort.quality import QC_FAILED, failure_causes
from methbridge.study.columns import (
    SUBJECT,
    as_levels,
    as_text,
    expand_wildcards,
    label_text,
    named_covariate,
    require_column,
    subject_column,
)
from methbridge.study.design import Design


@dataclass(frozen=True, kw_only=True)
class Specification:
    """The study in the user's words.

    `labels` name the groups, of two the control first, and `contrasts` the effects that are reported. `model`
    is the record of a study that a formula has given.
    """

    labels: tuple[str, ...]
    contrasts: tuple[str, ...] = ()
    model: dict[str, Any] = field(default_factory=dict)
    condition: str | None = None
    subject: str | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    replicates: list[list[str]] = field(default_factory=list)

    @property
    def contrast_names(self) -> tuple[str, ...]:
        return (
            self.contrasts if self.model else tuple(f"{case} vs {self.labels[0]}" for case in self.labels[1:])
        )


class Samples(NamedTuple):
    """`rows` are the samples' positions in the cohort."""

    rows: Index
    design: Design
    specification: Specification


def resolve_samples(
    obs: pd.DataFrame,
    *,
    labels: Sequence[object],
    condition: str = "condition",
    subject: str | None = SUBJECT,
    covariates: str | Sequence[str] = (),
) -> Samples:
    """Find the groups, the subjects and the covariates in `obs`, or say why they cannot be found."""
    given = as_text(obs[require_column(obs, condition, "condition")])
    causes = failure_causes(obs)
    given = given.mask(causes.notna(), causes)
    names = tuple(map(label_text, labels))
    classes = _match_labels(given, names)
    used = classes >= 0
    left_out = {str(label): int(n) for label, n in given[~used].fillna("no label").value_counts().items()}
    # The quality checks name their failures themselves.
    if untold := {label: n for label, n in left_out.items() if label not in set(obs.get(QC_FAILED, ()))}:
        reasons = ", ".join(f"{label}: {n}" for label, n in untold.items())
        warn(f"Left out {count(sum(untold.values()), 'sample')} ({reasons}).")
    column = subject_column(obs, subject)
    design = Design.build(classes[used], design_table(obs[used], column, as_list(covariates)))
    specification = Specification(labels=names, condition=condition, subject=column, left_out=left_out)
    return Samples(np.flatnonzero(used), design, specification)


def design_table(sheet: pd.DataFrame, subject: str | None, covariates: Sequence[str]) -> pd.DataFrame:
    """What `Design.build` takes: the subjects, and each covariate as numbers or as levels."""
    table = pd.DataFrame(index=sheet.index)
    if subject:
        table[SUBJECT] = as_levels(sheet[subject])
    for name in expand_wildcards(sheet, covariates):
        if name in (SUBJECT, subject):
            raise InputError(f"{name!r} names subjects; pass it as subject=, not as a covariate.")
        values = named_covariate(sheet, name)
        table[values.name] = values
    return table


def _match_labels(given: pd.Series, labels: tuple[str, ...]) -> Index:
    """Each sample's place in `labels`, or -1."""
    if len(set(labels)) < len(labels):
        twice = f"case and control are both {labels[0]!r}."
        raise InputError(twice if len(labels) == 2 else "Each class must be named once.")
    # Letter case is a slip of the hand, unless it is all that tells two groups apart.
    key = str.casefold if len(set(map(str.casefold, labels))) == len(labels) else str
    classes = pd.Index(list(map(key, labels))).get_indexer(given.map(key, na_action="ignore"))
    for number in reversed(range(len(labels))):
        if not (classes == number).any():
            role = "" if len(labels) > 2 else "case " if number else "control "
            present = given.dropna().unique()
            held = "only one class, " if len(present) == 1 else ""
            raise InputError(
                f"No sample has the {role}label {labels[number]!r}; column {given.name!r} holds "
                f"{held}{listing(present, 10) or 'no labels'}."
            )
    return classes
