"""What is tested in a formula: some of its terms, or contrasts of a factor's levels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.options import as_list
from methbridge.study.columns import (
    label_text,
    require_column,
)
from methbridge.study.design import Design
from methbridge.study.formula import Formula, ModelTerm
from methbridge.study.levels import find_level
from methbridge.study.specification import MOST_GROUPS


class Hypothesis(NamedTuple):
    """Each row of `weights` combines the columns of `terms` to one effect, and all effects are to be zero."""

    terms: list[ModelTerm]
    weights: Array
    names: list[str]
    text: str


def listed_contrasts(contrast: Any, obs: pd.DataFrame) -> list[list[Any]]:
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


def hypothesis_of_terms(
    test: str | Sequence[str] | None, model: Formula, terms: list[ModelTerm], sheet: pd.DataFrame
) -> Hypothesis:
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
        return Hypothesis(
            chosen, effects.to_numpy(), names, f"{text} ({names[0]})" if len(names) == 1 else text
        )
    names = [name for term in chosen for name in _within_cell_type(term, terms, sheet) or term.names]
    return Hypothesis(chosen, np.eye(len(names)), names, text)


def _within_cell_type(term: ModelTerm, terms: list[ModelTerm], sheet: pd.DataFrame) -> list[str]:
    """Without the factor's main effect, its product with a fraction is its effect in that cell type."""
    factors, shares = (sheet[list(term.variables)].select_dtypes(kind) for kind in ("category", "number"))
    if not factors.shape[1] == shares.shape[1] == 1 or any(each.variables == (*factors,) for each in terms):
        return []
    factor, share = factors.iloc[:, 0], shares.iloc[:, 0].to_numpy()
    levels = [
        level
        for column in term.values.T
        for level in factor.cat.categories
        if np.array_equal(column, share * (factor == level))
    ]
    references = [level for level in factor.cat.categories if level not in levels]
    if len(levels) < len(term.names) or len(references) != 1 or not 0 <= share.min() <= share.max() <= 1:
        return []
    return [f"{level} vs {references[0]} in {shares.columns[0]}" for level in levels]


def _coding(term: ModelTerm, sheet: pd.DataFrame) -> pd.DataFrame | None:
    """If the term is a factor with an effect for each level, then each level's row of the model matrix."""
    if len(term.variables) != 1 or not isinstance(
        (factor := sheet[term.variables[0]]).dtype, pd.CategoricalDtype
    ):
        return None
    coding = pd.DataFrame(term.values).groupby(factor.array, observed=True).first()
    return coding if len(coding) == term.values.shape[1] + 1 else None


def hypothesis_of_contrasts(
    contrasts: list[list[Any]], terms: list[ModelTerm], sheet: pd.DataFrame
) -> Hypothesis:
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
    return Hypothesis(list(chosen.values()), weights, names, text)


def tested_columns(hypothesis: Hypothesis) -> tuple[Array, Array, Array]:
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


def inestimable(design: Design, weights: Array) -> NDArray[np.bool_]:
    """Which rows of `weights` the samples cannot tell apart from the covariates or from other effects."""
    sizes = np.linalg.norm(design.tested, axis=0)
    sizes[sizes == 0] = 1
    _, strengths, directions = np.linalg.svd(design.adjust(design.tested / sizes), full_matrices=False)
    seen, wanted = directions[strengths > 1e-7], weights / sizes
    return np.linalg.norm(wanted - wanted @ seen.T @ seen, axis=1) > 1e-6 * np.linalg.norm(wanted, axis=1)


def where_tested(
    hypothesis: Hypothesis, others: list[ModelTerm], terms: list[ModelTerm], sheet: pd.DataFrame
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
