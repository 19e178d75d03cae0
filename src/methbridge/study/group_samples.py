"""From the labels of some groups to the samples that take part, and their design."""

from collections.abc import Sequence

import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.quality import failure_causes
from methbridge.study.columns import (
    SUBJECT,
    as_levels,
    as_text,
    expand_wildcards,
    named_covariate,
    require_column,
)
from methbridge.study.complete_samples import complete_samples
from methbridge.study.design import Design
from methbridge.study.specification import Description, Samples, Specification


def resolve_groups(obs: pd.DataFrame, specification: Specification) -> Samples:
    labels, condition = tuple(specification.labels), require_column(obs, specification.condition, "condition")
    causes = failure_causes(obs)
    given = as_text(obs[condition])
    classes = _classes(given.mask(causes.notna(), causes), labels)
    if named := {SUBJECT, specification.subject} & set(specification.covariates):
        raise InputError(f"{listing(named)} names subjects; pass it as subject=, not as a covariate.")
    # The other samples' cells have no say in how a covariate is read.
    covariates = covariate_table(obs[classes >= 0], specification.covariates)
    other_labels = given.map("labelled {}".format, na_action="ignore").fillna("no label").where(classes < 0)
    rows, left_out = complete_samples(obs, covariates.reindex(obs.index), other_labels)
    covariates = covariates.loc[obs.index[rows]]
    contrasts = tuple(f"{case} vs {labels[0]}" for case in labels[1:])
    groups = pd.Series(pd.Categorical.from_codes(classes[rows], labels), covariates.index, name=condition)
    description = Description(
        labels=labels,
        contrasts=contrasts,
        tested=f"{condition} ({', '.join(contrasts)})",
        variables=(condition,),
        sheet=pd.concat([groups, covariates], axis=1),
        left_out=left_out,
    )
    return Samples(rows, Design.build(classes[rows], covariates, n_classes=len(labels)), description)


def covariate_table(sheet: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Each covariate as numbers or as levels."""
    columns = [named_covariate(sheet, name) for name in expand_wildcards(sheet, names)]
    return pd.DataFrame({values.name: values for values in columns}, sheet.index)


def match_labels(given: pd.Series, labels: tuple[str, ...]) -> Index:
    """Each sample's place in `labels`, or -1."""
    # Letter case is a slip of the hand, unless it tells genotypes or two of the groups apart.
    texts = pd.Series([*labels, *given], dtype=object)
    keys = as_levels(texts).where(lambda levels: levels.notna(), texts.str.casefold())
    keys = keys if keys.iloc[: len(labels)].is_unique else texts
    return pd.Index(keys.iloc[: len(labels)]).get_indexer(keys.iloc[len(labels) :])


def _classes(given: pd.Series, labels: tuple[str, ...]) -> Index:
    if len(set(labels)) < len(labels):
        twice = f"case and control are both {labels[0]!r}."
        raise InputError(twice if len(labels) == 2 else "Each class must be named once.")
    classes = match_labels(given, labels)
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
