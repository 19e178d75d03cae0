"""From a formula and what to test in it to the samples that take part, and their design."""

from itertools import compress

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.options import as_list
from methbridge.study.columns import subject_codes, subject_ids
from methbridge.study.complete_samples import complete_samples
from methbridge.study.design import Design
from methbridge.study.formula import Formula, ModelTerm
from methbridge.study.hypothesis import (
    Hypothesis,
    hypothesis_of_contrasts,
    hypothesis_of_terms,
    inestimable,
    listed_contrasts,
    tested_columns,
    where_tested,
)
from methbridge.study.outcome_samples import other_tissues, require_one_kind
from methbridge.study.specification import MOST_GROUPS, Description, Samples, Specification
from methbridge.study.survival import log_rank_scores, require_both_outcomes, survival_outcome


def resolve_formula(obs: pd.DataFrame, specification: Specification, subject: str | None) -> Samples:
    """`subject` is the column that names the subjects."""
    formula, test, survival = specification.formula, specification.test, specification.survival
    assert formula is not None
    contrasts = listed_contrasts(specification.contrast, obs)
    model = Formula(formula, obs, as_factors=[name for name, *_ in contrasts], subject=subject)
    if model.strata and survival is None:
        raise InputError(
            f"strata() is for Cox models, with survival= (--survival). To adjust for "
            f"{listing(model.strata)}, write the plain name."
        )
    if test is not None:
        model.traits = [name for each in as_list(test) for name in Formula(each, obs).variables]
    elif not contrasts and survival is None:
        model.traits = model.variables
    values = pd.DataFrame({name: model.values_of(name) for name in model.variables}, obs.index)
    if survival is None:
        outcome, (rows, left_out) = obs[[]], complete_samples(obs, values)
    else:
        outcome = survival_outcome(obs, survival)
        rows, left_out = _survival_samples(obs, outcome, values, subject)
    if len(rows) < 3:
        raise InputError("Fewer than three samples can be used.")
    terms = model.terms(rows)
    sheet = pd.DataFrame(
        {name: model.values_of(name, rows) for name in model.variables}, index=obs.index[rows]
    )
    if survival is not None:
        times = outcome.iloc[rows].to_numpy(np.float64)
        name = f"hazard of {outcome.columns[1]}"
        scores = ModelTerm(name, frozenset(), (), (name,), log_rank_scores(times)[:, None])
        hypothesis = Hypothesis([scores], np.eye(1), [name], f"the {name}")
        if model.strata:
            times = np.column_stack([times, sheet.groupby(list(model.strata), observed=True).ngroup()])
    else:
        times = None
        hypothesis = (
            hypothesis_of_contrasts(contrasts, terms, sheet)
            if contrasts
            else hypothesis_of_terms(test, model, terms, sheet)
        )

    variables = list(dict.fromkeys(name for term in hypothesis.terms for name in term.variables))
    others = [term for term in terms if not any(term is each for each in hypothesis.terms)]
    tested, rest, weights = tested_columns(hypothesis)
    classes, labels = _groups(sheet[variables])
    modifiers = where_tested(hypothesis, others, terms, sheet)
    is_two_groups = (
        len(labels) == 2 and len(weights) == 1 and not modifiers and _is_indicator(tested, classes)
    )
    if is_two_groups:
        if tested[classes == 1].mean() < tested[classes == 0].mean():
            classes, labels = 1 - classes, labels[::-1]
        tested = classes[:, None].astype(np.float64)

    design = Design(
        tested=tested,
        covariates=_standardised(np.hstack([rest, *(term.values for term in others)])),
        subjects=subject_codes(sheet.index, None),
        classes=classes,
        compares_classes=is_two_groups,
        contrasts=weights if len(weights) <= MOST_GROUPS else weights[:0],
        survival=times,
        table=sheet.drop(columns=variables),
    ).checked()
    if lost := list(compress(hypothesis.names, inestimable(design, weights))):
        cause = (
            f"{listing(lost)} cannot be estimated: a combination of levels has no sample, or other terms of "
            "the formula predict it exactly."
        )
        if contrasts:
            raise InputError(cause)
        warn(f"{cause} Such effects are left empty, and the F-test covers only what can be estimated.")
    where = " and ".join(modifiers)
    if where:
        warn(f"Since it interacts, {hypothesis.text} is tested where {where}.")
    description = Description(
        labels=labels,
        contrasts=tuple(hypothesis.names[: len(design.contrasts)]),
        tested=hypothesis.text + (f", where {where}" if where else ""),
        variables=tuple(variables),
        sheet=pd.concat([outcome.iloc[rows], sheet], axis=1),
        left_out=left_out,
    )
    return Samples(rows, design, description)


def _survival_samples(
    obs: pd.DataFrame, outcome: pd.DataFrame, covariates: pd.DataFrame, subject: str | None
) -> tuple[Index, dict[str, list[str]]]:
    if shared := set(outcome) & set(covariates):
        raise InputError(f"{listing(shared)} is the outcome, and cannot be in the formula too.")
    subjects = subject_ids(obs[subject]) if subject else pd.Series(None, obs.index, object)
    unwanted = other_tissues(obs, outcome, subjects)
    variables = pd.concat([outcome.iloc[:, ::-1], covariates], axis=1)
    require_both_outcomes(outcome[unwanted.isna()], variables[unwanted.isna()].notna().all(axis=1))
    rows, left_out = complete_samples(obs, variables, unwanted)
    require_one_kind(obs.iloc[rows], outcome.iloc[rows], subjects.iloc[rows], list(covariates))
    return rows, left_out


def _standardised(columns: Array) -> Array:
    columns = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0)]
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def _groups(variables: pd.DataFrame) -> tuple[Index, tuple[str, ...]]:
    """By the factors among the tested variables, if there are any."""
    factors = variables.select_dtypes("category")
    if factors.shape[1]:
        grouped = factors.groupby(list(factors), observed=True)
        if grouped.ngroups <= MOST_GROUPS:
            labels = (":".join(key) for key, _ in grouped)
            return grouped.ngroup().to_numpy(np.intp), tuple(labels)
    return np.zeros(len(variables), np.intp), ()


def _is_indicator(tested: Array, classes: Index) -> bool:
    step = tested[:, 0] - tested[classes == 0, 0][0]
    return bool(np.allclose(np.abs(step), classes))
