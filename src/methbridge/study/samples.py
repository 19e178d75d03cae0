"""From a sample sheet and a specification to the samples that take part, and their design."""

from dataclasses import replace

import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import warn
from methbridge.cohort.names import find_column
from methbridge.study.columns import SUBJECT, names_subjects, subject_codes, subject_column, subject_ids
from methbridge.study.group_samples import resolve_groups
from methbridge.study.specification import Samples, Specification

# Among many slides or clinics, some usually have one sample.
_FEW_LEVELS, _FEW_SAMPLES = 6, 0.1


def resolve_samples(obs: pd.DataFrame, specification: Specification) -> Samples:
    """Find what is tested, the covariates and the subjects in `obs`, or say why they cannot be found."""
    column = subject_column(obs, named_subject(obs, specification))
    if specification.formula is None:
        rows, design, description = resolve_groups(obs, specification)
    else:
        # formulaic takes a while to load.
        from methbridge.study.formula_samples import resolve_formula

        rows, design, description = resolve_formula(obs, specification, column)
    _warn_of_lone_levels(description.sheet.drop(columns=[column], errors="ignore"))
    if design.tests_only_classes:
        _warn_of_levels_with_one_group(
            description.sheet.drop(columns=list(description.variables), errors="ignore"), design.classes
        )
    if column:
        subjects = subject_codes(obs.index[rows], subject_ids(obs[column].iloc[rows]))
        is_blocked = column in description.sheet
        design = (
            replace(design, blocks=subjects) if is_blocked else replace(design, subjects=subjects).checked()
        )
    return Samples(rows, design, replace(description, subject=column))


def named_subject(obs: pd.DataFrame, specification: Specification) -> str | None:
    """The specification's `subject`, unless the sheet has none and the formula blocks on another column."""
    if specification.formula is None or specification.subject != SUBJECT or find_column(obs.columns, SUBJECT):
        return specification.subject
    from methbridge.study.formula import Formula

    return next(filter(names_subjects, Formula(specification.formula, obs).variables), SUBJECT)


def _warn_of_lone_levels(sheet: pd.DataFrame) -> None:
    for name, values in sheet.select_dtypes(exclude="number").items():
        sizes = values.value_counts()
        if len(sizes) <= _FEW_LEVELS and sizes.median() > 2:
            for sample, level in values[values.isin(sizes.index[sizes == 1])].items():
                warn(
                    f"Only sample {sample!r} has the level {level!r} of {name!r}, so it tells nothing about "
                    "any other effect."
                )


def _warn_of_levels_with_one_group(covariates: pd.DataFrame, classes: Index) -> None:
    for name, values in covariates.select_dtypes(exclude="number").items():
        groups = pd.Series(classes).groupby(pd.factorize(values)[0])
        n_groups, sizes = groups.nunique(), groups.size()
        if (n_alone := sizes[n_groups == 1].sum()) > _FEW_SAMPLES * len(values):
            warn(
                f"Of the {len(sizes):,} levels of {name!r}, {(n_groups == 1).sum():,} hold only one group. "
                f"So {n_alone:,} of the {len(values):,} samples have no direct contrast, and hardly add to "
                "the effects."
            )
