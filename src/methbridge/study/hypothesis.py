"""From a formula and what to test in it to the samples that take part, and their design."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.options import as_list
from methbridge.cohort.quality import QC_FAILED, failure_causes
from methbridge.study.columns import (
    SUBJECT,
    as_levels,
    describe_covariate,
    label_text,
    require_column,
    subject_codes,
    subject_column,
)
from methbridge.study.design import Design
from methbridge.study.formula import Formula, ModelTerm, find_level
from methbridge.study.samples import Samples, Specification
from methbridge.study.survival import log_rank_scores, survival_outcome

Contrast: TypeAlias = Sequence[Any]
# Past this many, groups get no means and a factor's levels no effects of their own.
MOST_GROUPS = 12


class _Hypothesis(NamedTuple):
    """Each row of `weights` combines the columns of `terms` to one effect, and all effects are to be zero."""

    terms: list[ModelTerm]
    weights: Array
    names: list[str]
    text: str


def resolve_formula(
    obs: pd.DataFrame,
    *,
    formula: str,
    test: str | Sequence[str] | None = None,
    contrast: Contrast | Sequence[Contrast] | None = None,
    survival: Sequence[Any] | None = None,
    subject: str | None = SUBJECT,
) -> tuple[Samples, pd.DataFrame]:
    """The arguments are those of `mb.tl.ewas`. The table has the model's variables as they were read."""
    if sum(each is not None for each in (test, contrast, survival)) > 1:
        raise InputError("Give only one of test=, contrast= and survival=.")
    contrasts = _listed(contrast, obs)
    model = Formula(formula, obs, as_factors=[name for name, *_ in contrasts])
    if test is not None:
        model.traits = [name for each in as_list(test) for name in Formula(each, obs).variables]
    elif contrast is None and survival is None:
        model.traits = model.variables
    outcome = survival_outcome(obs, survival) if survival is not None else pd.DataFrame(index=obs.index)
    rows, left_out = _complete_samples(
        obs, outcome.assign(**{name: model.values_of(name) for name in model.variables})
    )
    terms = model.terms(rows)
    sheet = pd.DataFrame(
        {name: model.values_of(name, rows) for name in model.variables}, index=obs.index[rows]
    )
    if survival is not None:
        if shared := set(outcome) & set(model.variables):
            raise InputError(f"{listing(shared)} is the outcome, and cannot be in the formula too.")
        times = outcome.iloc[rows].to_numpy(np.float64)
        name = f"hazard of {outcome.columns[1]}"
        scores = ModelTerm(name, frozenset(), (), (name,), log_rank_scores(times)[:, None])
        hypothesis = _Hypothesis([scores], np.eye(1), [name], f"the {name}")
    else:
        times = None
        hypothesis = (
            _of_contrasts(contrasts, terms, sheet) if contrasts else _of_terms(test, model, terms, sheet)
        )

    variables = list(dict.fromkeys(name for term in hypothesis.terms for name in term.variables))
    others = [term for term in terms if not any(term is each for each in hypothesis.terms)]
    tested, rest, weights = _separated(hypothesis)
    classes, labels = _groups(sheet[variables])
    modifiers = _modifiers(hypothesis, others, terms, sheet)
    is_two_groups = (
        len(labels) == 2 and len(weights) == 1 and not modifiers and _is_indicator(tested, classes)
    )
    if is_two_groups:
        if tested[classes == 1].mean() < tested[classes == 0].mean():
            classes, labels = 1 - classes, labels[::-1]
        tested = classes[:, None].astype(np.float64)

    column = subject_column(obs, subject)
    # In the formula, the subjects already have their fixed effects.
    subjects = as_levels(obs[column].iloc[rows]) if column and column not in model.variables else None
    design = Design(
        tested=tested,
        covariates=_standardised(np.hstack([rest, *(term.values for term in others)])),
        subjects=subject_codes(sheet.index, subjects),
        classes=classes,
        compares_classes=is_two_groups,
        contrasts=weights if len(weights) <= MOST_GROUPS else weights[:0],
        survival=times,
        table=sheet.drop(columns=variables),
    ).checked()
    where = " and ".join(modifiers)
    if where:
        warn(f"Since it interacts, {hypothesis.text} is tested where {where}.")
    record = {
        "formula": formula,
        "test": None if test is None else as_list(test),
        "contrast": contrasts or None,
        "survival": None if survival is None else [str(each) for each in survival],
        "tested": hypothesis.text + (f", where {where}" if where else ""),
        "variables": variables,
        "read_as": {name: describe_covariate(values) for name, values in sheet.items()},
        "levels": {
            name: list(values.cat.categories) for name, values in sheet.select_dtypes("category").items()
        },
        "events": None if times is None else int(times[:, 1].sum()),
        "left_out": left_out,
    }
    specification = Specification(
        labels=labels,
        contrasts=tuple(hypothesis.names[: len(design.contrasts)]),
        model=record,
        condition=variables[0] if len(variables) == 1 else None,
        subject=column,
        left_out={reason: len(ids) for reason, ids in left_out.items()},
    )
    return Samples(rows, design, specification), pd.concat([outcome.iloc[rows], sheet], axis=1)


def _listed(contrast: Any, obs: pd.DataFrame) -> list[list[Any]]:
    """Each contrast as its column, the levels on one side and those on the other."""
    if contrast is None:
        return []
    contrasts = [contrast] if not len(contrast) or isinstance(contrast[0], str) else list(contrast)
    if any(isinstance(each, str) or len(each) != 3 for each in contrasts):
        raise InputError(
            "A contrast is a column, a level and the level to compare it with: ('stage', 'III', 'I')."
        )
    return [
        [
            require_column(obs, name, "contrast"),
            *(
                [label_text(each) for each in side] if pd.api.types.is_list_like(side) else [label_text(side)]
                for side in sides
            ),
        ]
        for name, *sides in contrasts
    ]


def _complete_samples(obs: pd.DataFrame, variables: pd.DataFrame) -> tuple[Index, dict[str, list[str]]]:
    """The rows to use, and by reason the ids of the others."""
    reasons = failure_causes(obs).copy()
    for name, values in variables.items():
        reasons[reasons.isna() & values.isna()] = f"no {name}"
    left_out = {str(reason): list(map(str, ids)) for reason, ids in reasons.groupby(reasons).groups.items()}
    told = "; ".join(f"{reason}: {listing(ids)}" for reason, ids in left_out.items())
    if reasons.isna().sum() < 3:
        raise InputError(f"Fewer than three samples can be used{told and f' ({told})'}.")
    # The quality checks name their failures themselves.
    if (reasons.notna() & ~reasons.isin(obs.get(QC_FAILED, ()))).any():
        warn(f"Left out {count(int(reasons.notna().sum()), 'sample')} ({told}).")
    return np.flatnonzero(reasons.isna()), left_out


def _of_terms(
    test: str | Sequence[str] | None, model: Formula, terms: list[ModelTerm], sheet: pd.DataFrame
) -> _Hypothesis:
    if test is None and len(terms) != 1:
        raise InputError(
            f"Say what to test, with test= (--test) or contrast= (--contrast). The formula has "
            f"{listing((term.text for term in terms), 15) or 'no term'}."
        )
    found = (
        terms if test is None else [term for each in as_list(test) for term in model.matching(each, terms)]
    )
    chosen = [term for term in terms if any(term is each for each in found)]
    text = " + ".join(term.text for term in chosen)
    if not sum(np.ptp(term.values, axis=0).any() for term in chosen):
        raise InputError(f"{text or 'What is tested'} is the same in all samples that can be used.")
    if len(chosen) == 1 and (coding := _coding(chosen[0], sheet)) is not None:
        # Under R's usual coding, the reference is the level without a column of its own.
        reference = (~coding.any(axis=1)).idxmax()
        effects = coding.drop(reference) - coding.loc[reference]
        names = [f"{level} vs {reference}" for level in effects.index]
        return _Hypothesis(
            chosen, effects.to_numpy(), names, f"{text} ({names[0]})" if len(names) == 1 else text
        )
    names = [name for term in chosen for name in term.names]
    return _Hypothesis(chosen, np.eye(len(names)), names, text)


def _coding(term: ModelTerm, sheet: pd.DataFrame) -> pd.DataFrame | None:
    """If the term is a factor with an effect for each level, then each level's row of the model matrix."""
    if len(term.variables) != 1 or not isinstance(
        (factor := sheet[term.variables[0]]).dtype, pd.CategoricalDtype
    ):
        return None
    coding = pd.DataFrame(term.values).groupby(factor.array, observed=True).first()
    return coding if len(coding) == term.values.shape[1] + 1 else None


def _of_contrasts(contrasts: list[list[Any]], terms: list[ModelTerm], sheet: pd.DataFrame) -> _Hypothesis:
    chosen, rows, names = dict[str, ModelTerm](), [], []
    for name, *sides in contrasts:
        factors = [term for term in terms if term.variables == (name,) and _coding(term, sheet) is not None]
        if not factors:
            raise InputError(f"To take a contrast of {name!r}, the formula needs it as a plain term.")
        chosen[name], coding = factors[0], _coding(factors[0], sheet)
        assert coding is not None
        case, control = ([find_level(sheet[name], label) for label in side] for side in sides)
        if not case or not control or set(case) & set(control):
            raise InputError(f"The two sides of a contrast need different levels of {name!r}.")
        for side in (case, control):
            if sheet[name].isin(side).sum() < 2:
                raise InputError(f"{listing(side)} has only one sample; each side of a contrast needs two.")
        rows.append(pd.concat({name: coding.loc[case].mean() - coding.loc[control].mean()}))
        names.append(f"{' & '.join(case)} vs {' & '.join(control)}")
    if len(chosen) > 1:
        names = [f"{name}: {text}" for (name, *_), text in zip(contrasts, names, strict=True)]
    if len(set(names)) < len(names) or len(names) > MOST_GROUPS:
        raise InputError(f"Give each contrast once, and at most {MOST_GROUPS}.")
    columns = [(name, place) for name, term in chosen.items() for place in range(len(term.names))]
    weights = np.array([row.reindex(columns, fill_value=0) for row in rows])
    text = f"{next(iter(chosen))} ({', '.join(names)})" if len(chosen) == 1 else ", ".join(names)
    return _Hypothesis(list(chosen.values()), weights, names, text)


def _separated(hypothesis: _Hypothesis) -> tuple[Array, Array, Array]:
    """The terms' columns anew, so that the first coefficients are the effects and the rest are free.

    Effects that follow from earlier ones get no column. The third result gives each from the coefficients.
    """
    weights, values = hypothesis.weights, np.hstack([term.values for term in hypothesis.terms])
    ranks = [np.linalg.matrix_rank(weights[: row + 1]) for row in range(len(weights))]
    independent = weights[np.diff(ranks, prepend=0) > 0]
    inverse = np.linalg.pinv(independent)
    # Rounded, so that samples of one level stay exactly alike.
    tested = values @ inverse.round(14)
    return (
        tested - tested.mean(axis=0),
        values @ linalg.null_space(independent),
        (weights @ inverse).round(14),
    )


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


def _modifiers(
    hypothesis: _Hypothesis, others: list[ModelTerm], terms: list[ModelTerm], sheet: pd.DataFrame
) -> list[str]:
    """A term that interacts with another has its effect where the other's columns are zero, as in R."""
    own = [term.factors for term in hypothesis.terms if term.factors]
    partners = {term.factors - factors for term in others for factors in own if factors < term.factors}
    places = []
    for term in (each for each in terms if each.factors in partners and len(each.factors) == 1):
        if (coding := _coding(term, sheet)) is None:
            places.append(f"{term.text} is 0")
        else:
            zero = coding.index[~coding.any(axis=1)]
            places.append(f"{term.variables[0]} is {zero[0] if len(zero) else 'averaged over'}")
    return places
