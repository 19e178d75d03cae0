"""A formula over the sample sheet, as a model matrix."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing
from methbridge.study.columns import CATEGORY, covariate_values, quantity_values, subject_ids, trait_values
from methbridge.study.formula_parser import AS_READ, FUNCTIONS, OPERAND, FormulaParser
from methbridge.study.levels import as_factor


@dataclass(frozen=True)
class ModelTerm:
    """A term's columns of the model matrix, and the columns of the sheet that they come from."""

    text: str
    factors: frozenset[str]
    variables: tuple[str, ...]
    names: tuple[str, ...]
    values: Array


def _spans_intercept(columns: Array) -> bool:
    columns = np.nan_to_num(columns.astype(np.float64), posinf=0, neginf=0)
    return np.allclose(columns @ np.linalg.lstsq(columns, np.ones(len(columns)))[0], 1, atol=1e-3)


class Formula:
    """The right-hand side of a formula. The model always has an intercept.

    The columns in `as_factors` and that of the `subject` are read as levels, even if they hold numbers.
    `traits` are the tested columns, and `strata` those in `strata()`, which are no terms of their own.
    """

    def __init__(
        self, text: str, sheet: pd.DataFrame, as_factors: Collection[str] = (), subject: str | None = None
    ) -> None:
        self._subject = subject
        self._sheet, self._parser = sheet, FormulaParser(sheet, as_factors)
        self._terms = self._parser.parse(text)
        self._drops_intercept = self._parser.drops_intercept
        self._readings = dict(self._parser.readings)
        self._read: dict[tuple[str, str], pd.Series] = {}
        self.variables = self._parser.variables_of(self._readings)
        self._strata = frozenset(self._parser.strata)
        self.strata = self._parser.variables_of(sorted(self._strata))
        self.traits: Collection[str] = ()

    def values_of(self, name: str, rows: Any = slice(None), way: Any = None) -> pd.Series:
        """A column of the sheet as levels or as numbers: in one `way`, or as the formula first takes it."""
        way = way or next(way for column, way in self._readings.values() if column == name)
        if (name, way) not in self._read:
            self._read[name, way] = self._whole_column(self._sheet[name], way)
        values = self._read[name, way].iloc[rows]
        return values if pd.api.types.is_numeric_dtype(values) else values.cat.remove_unused_categories()

    def _whole_column(self, column: pd.Series, way: Any) -> pd.Series:
        if isinstance(way, tuple):
            return as_factor(column).cat.set_categories(way)
        if column.name == self._subject and way in (AS_READ, CATEGORY):
            return subject_ids(column).astype("category")
        if way == OPERAND:
            return quantity_values(column)
        if way == AS_READ:
            values = trait_values(column) if column.name in self.traits else covariate_values(column)
        else:
            values = covariate_values(column, way)
        return values if pd.api.types.is_numeric_dtype(values) else as_factor(column)

    def terms(self, rows: Any) -> list[ModelTerm]:
        """The model matrix of some samples, which must have every variable."""
        data = pd.DataFrame(index=range(len(self._sheet.iloc[rows])))
        for alias, (name, way) in self._readings.items():
            values = self.values_of(name, rows, way)
            data[alias] = (
                values.map(way.index).astype(float).array if isinstance(way, tuple) else values.array
            )
        try:
            with np.errstate(all="ignore"):
                matrix = formulaic.Formula(
                    [Term([Factor("1", eval_method="literal")]), *self._absorbed(data), *self._terms]
                ).get_model_matrix(data, context=FUNCTIONS, na_action="ignore", output="numpy")
        except FormulaicError as error:
            raise InputError(f"The formula cannot be computed. {self._parser.readable(str(error))}") from None
        spec, found = matrix.model_spec, []
        factor_terms = (
            all(spec.encoder_state[each.expr][0] is Factor.Kind.CATEGORICAL for each in term.factors)
            for term in self._terms
        )
        # A factor's levels add up to the intercept, as cell fractions do, so `~ 0 + group` is the same model.
        if self._drops_intercept and not (any(factor_terms) or _spans_intercept(np.asarray(matrix)[:, 1:])):
            raise InputError(
                "The model always has an intercept, since methylation is not 0 where the covariates are. "
                "Take `0 +` or `- 1` out of the formula."
            )
        for term in self._terms:
            places, factors = spec.term_indices[term], [factor.expr for factor in term.factors]
            if self._strata.issuperset(factors):
                continue
            text, values = (
                ":".join(self._parser.texts[each] for each in factors),
                np.asarray(matrix, np.float64)[:, places],
            )
            if (invalid := ~np.isfinite(values).all(axis=1)).any():
                raise InputError(
                    f"{text} has no finite value for {listing(self._sheet.index[rows][invalid])}."
                )
            variables = self._parser.variables_of(factors)
            names = tuple(
                self._parser.readable(spec.column_names[place]).replace("[T.", "[") for place in places
            )
            found.append(ModelTerm(text, frozenset(factors), variables, names, values))
        return found

    def _absorbed(self, data: pd.DataFrame) -> list[Term]:
        """The main effects that the subjects' own take up. An interaction is coded as if they were there."""
        plain = {term.factors[0].expr for term in self._terms if len(term.factors) == 1}
        if self._subject not in {name for each in plain for name in self._parser.variables_of([each])}:
            return []
        subjects = data[next(alias for alias, (name, _) in self._readings.items() if name == self._subject)]
        factors = {each.expr: each for term in self._terms for each in term.factors if each.expr in data}
        return [
            Term([factor])
            for alias, factor in factors.items()
            if alias not in plain and data[alias].groupby(subjects, observed=True).nunique().max() == 1
        ]

    def matching(self, wanted: str, terms: Sequence[ModelTerm]) -> list[ModelTerm]:
        """The terms that `wanted` spells out. A column's bare name also stands for its spline or the like."""
        found = []
        for term in self._parser.parse(wanted):
            factors = frozenset(factor.expr for factor in term.factors)
            variables = set(self._parser.variables_of(factors))
            same = [each for each in terms if each.factors == factors]
            if not same and factors <= set(self._parser.readings):
                same = [each for each in terms if set(each.variables) == variables]
            if not same:
                raise InputError(
                    f"The formula has no term {wanted!r}; it has "
                    f"{listing((each.text for each in terms), 15)}."
                )
            found += same
        return found
