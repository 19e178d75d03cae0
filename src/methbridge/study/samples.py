"""From a sample sheet and a specification to the samples that take part, and their design."""

from dataclasses import replace

import pandas as pd

from methbridge.study.columns import subject_codes, subject_column, subject_ids
from methbridge.study.group_samples import resolve_groups
from methbridge.study.specification import Samples, Specification


def resolve_samples(obs: pd.DataFrame, specification: Specification) -> Samples:
    """Find what is tested, the covariates and the subjects in `obs`, or say why they cannot be found."""
    if specification.formula is None:
        rows, design, description = resolve_groups(obs, specification)
    else:
        # formulaic takes a while to load.
        from methbridge.study.formula_samples import resolve_formula

        rows, design, description = resolve_formula(obs, specification)
    column = subject_column(obs, specification.subject)
    # In the formula, the subjects already have their fixed effects.
    if column and column not in description.sheet:
        subjects = subject_codes(obs.index[rows], subject_ids(obs[column].iloc[rows]))
        design = replace(design, subjects=subjects).checked()
    return Samples(rows, design, replace(description, subject=column))
