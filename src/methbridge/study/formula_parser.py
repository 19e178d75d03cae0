"""The text of a formula as formulaic's terms, in which nothing can run but what is listed here.

formulaic runs whatever stands in a call as Python. So each factor is rebuilt from a list of functions and
operators, and formulaic only ever sees that tree, with aliases in place of the sheet's columns.
"""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.names import find_column
from methbridge.matrix.algebra import natural_spline_basis
from methbridge.study.columns import CATEGORY, NUMBER, expand_wildcards, label_text
from methbridge.study.levels import as_factor, find_level

_QUOTED = re.compile(
    r"""`([^`]*)`|"[^"]*"|'[^']*'|\^|\b(?:as\.|(?:splines|stats|base|survival)::)(?=\w+\()"""
)
_ALIAS = re.compile(r"\b_column\d+_")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_CODINGS = {f"contr.{name}" for name in ("treatment", "sum", "helmert", "diff", "poly")}
_PLACEHOLDER = re.compile(r"_quoted(\d+)_")
# Besides NUMBER and CATEGORY, which the user declares, a column is read by its content or for arithmetic.
AS_READ, OPERAND = "as read", "operand"
_AS_FACTOR = ("C", "factor", "character", "relevel")
_AS_NUMBER = ("I", "numeric", "double")
_TRUTH_VALUES = {"TRUE": True, "FALSE": False}


def _natural_spline(x: Any, df: int = 3) -> dict[int, Array]:
    """The functions that R's `ns` spans: cubic between knots at the quantiles."""
    basis = natural_spline_basis(np.asarray(x), df + 1)
    if basis.shape[1] == 1:
        raise ValueError("a spline needs values that vary")
    return dict(enumerate(basis.T[1:], 1))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "trunc")},
    **{name: TRANSFORMS[name] for name in ("center", "scale", "poly", "bs", "cr")},
    "log": lambda values, base=math.e: np.log(values) / np.log(base),
    "ns": _natural_spline,
    "I": lambda values: values * 1.0,
    "strata": lambda *columns: pd.Series(pd.MultiIndex.from_arrays(columns).factorize()[0], dtype="category"),
}


class FormulaParser:
    """The columns in `as_factors` are read as levels, even if they hold numbers.

    Attributes
    ----------
    readings
        By alias, the column and how it is read. A scored factor has its levels there, in order.
    texts
        By checked code, the user's own spelling.
    strata
        The checked code of each call of `strata`.
    drops_intercept
        Whether the text that was parsed last has `0 +` or `- 1`.
    """

    def __init__(self, sheet: pd.DataFrame, as_factors: Collection[str] = ()) -> None:
        self._sheet, self._as_factors = sheet, as_factors
        self.readings: dict[str, tuple[str, str | tuple[str, ...]]] = {}
        self.texts: dict[str, str] = {}
        self.strata: set[str] = set()
        self.drops_intercept = False
        self._quoted: list[str] = []

    def variables_of(self, codes: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.readings[alias][0] for alias in _ALIAS.findall(" ".join(codes))))

    def parse(self, text: str) -> list[Term]:
        if not isinstance(text, str):
            raise InputError(f"A formula or a term is text, such as '~ age + sex', and {text!r} is not.")
        if text.strip().removeprefix("~").strip() in self._sheet:
            text = f"`{text.strip().removeprefix('~').strip()}`"
        if "|" in _QUOTED.sub("", text):
            raise InputError(
                "A formula holds no random effects. In place of a term such as (1 | patient) or "
                "(time | patient), pass subject='patient' (--subject), which allows for both."
            )
        try:
            parsed = formulaic.Formula(_QUOTED.sub(self._spelt_out, text))
        except (FormulaicError, SyntaxError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{text!r} is no formula: {self._unquoted(cause)} Put awkward names in `backticks`."
            ) from None
        if not isinstance(parsed, formulaic.SimpleFormula):
            raise InputError(
                "A formula has one side, as in '~ age + sex', since methylation is the outcome. Survival "
                "times go in survival= (--survival)."
            )
        self.drops_intercept = "1" not in list(parsed)
        terms = (
            Term([self._checked(factor) for factor in term.factors if factor.eval_method.value != "literal"])
            for term in parsed
        )
        return list(dict.fromkeys(term for term in terms if term.factors))

    def _spelt_out(self, match: re.Match[str]) -> str:
        """R's spellings as Python's. A quoted name gets a plain one, or one for each match of its star."""
        if match[1] is None:
            return match[0] if match[0][0] in "'\"" else "**" if match[0] == "^" else ""
        names, first = expand_wildcards(self._sheet, [match[1]]), len(self._quoted)
        self._quoted += names
        spelt = " + ".join(f"_quoted{number}_" for number in range(first, len(self._quoted)))
        return f" {spelt} " if len(names) == 1 else f"({spelt})"

    def _unquoted(self, text: str) -> str:
        return _PLACEHOLDER.sub(
            lambda match: dict(enumerate(self._quoted)).get(int(match[1]), match[0]), text
        )

    def _checked(self, factor: Factor) -> Factor:
        if factor.eval_method.value == "lookup":
            tree: ast.expr = self._column(factor.expr)
        else:
            try:
                node = ast.parse(factor.expr, mode="eval").body
            except SyntaxError:
                raise InputError(f"The formula's {self._unquoted(factor.expr)!r} cannot be read.") from None
            is_name = isinstance(node, ast.Call) and ast.unparse(node.func) == "Q"
            tree = self._column(self._name(node)) if is_name else self._expression(node)
        code = ast.unparse(tree)
        self.texts.setdefault(
            code,
            self.readings[code][0] if factor.eval_method.value == "lookup" else self._unquoted(factor.expr),
        )
        return Factor(code, eval_method="python")

    def _expression(self, node: ast.expr) -> ast.expr:
        """A new tree with only what is allowed."""
        match node:
            case ast.Name(id=word) if word in _TRUTH_VALUES:
                return ast.Constant(_TRUTH_VALUES[word])
            case ast.Name() | ast.Attribute():
                return self._column(ast.unparse(node), OPERAND)
            case ast.Constant(value=bool() | int() | float() as value):
                return ast.Constant(value)
            case ast.List(elts=items) | ast.Call(func=ast.Name(id="c"), args=items):
                return ast.List([self._expression(item) for item in items])
            case ast.UnaryOp(op=ast.USub() as op, operand=operand):
                return ast.UnaryOp(op, self._operand(operand))
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _OPERATORS):
                return ast.BinOp(self._operand(left), op, self._operand(right))
            case ast.Compare(left=left, ops=[op], comparators=[ast.Constant(value=str() as label)]) if (
                isinstance(op, ast.Eq | ast.NotEq)
            ):
                name = self._name(left)
                level = find_level(as_factor(self._sheet[name]), label)
                return ast.Compare(self._column(name, CATEGORY), [op], [ast.Constant(level)])
            case ast.Compare(left=left, ops=[op], comparators=[right]) if isinstance(op, _COMPARISONS):
                return ast.Compare(self._operand(left), [op], [self._operand(right)])
            case ast.Call() if all(keyword.arg for keyword in node.keywords):
                return self._call(ast.unparse(node.func), node)
        raise _refusal(ast.unparse(node))

    def _operand(self, node: ast.expr) -> ast.expr:
        """Floats overflow at once, where a power of integers could take all memory."""
        match checked := self._expression(node):
            case ast.Constant(value=int() as value):
                return ast.Constant(float(value))
            case ast.List():
                raise _refusal(ast.unparse(node))
        return checked

    def _call(self, function: str, node: ast.Call) -> ast.expr:
        if function == "Q":
            return self._column(self._name(node), OPERAND)
        if function in _AS_FACTOR and node.args:
            return self._factor(function, node)
        if function.removeprefix("np.") == "strata":
            if node.keywords or not node.args:
                raise InputError("In a formula, strata() takes only columns, as in strata(centre, sex).")
            columns: list[ast.expr] = [self._column(self._name(each), CATEGORY) for each in node.args]
            self.strata.add(ast.unparse(call := ast.Call(ast.Name("strata"), columns, [])))
            return call
        if function == "ordered" and node.args and all(each.arg == "levels" for each in node.keywords):
            name, given = self._name(node.args[0]), [*node.args[1:], *(each.value for each in node.keywords)]
            return self._column(name, self._order(name, given))
        match node.args:
            case [ast.Name() | ast.Attribute() as column] if function in _AS_NUMBER:
                return ast.Call(ast.Name("I"), [self._column(self._name(column), NUMBER)], [])
        function = "I" if function in _AS_NUMBER else "trunc" if function == "integer" else function
        if (function := function.removeprefix("np.")) not in FUNCTIONS:
            raise _refusal(function)
        keywords = [ast.keyword(each.arg, self._expression(each.value)) for each in node.keywords]
        return ast.Call(ast.Name(function), [self._expression(each) for each in node.args], keywords)

    def _factor(self, function: str, node: ast.Call) -> ast.expr:
        match node.args[0]:
            case ast.Call(func=ast.Name(id=inner), args=[first], keywords=[]) if inner in _AS_FACTOR:
                name = self._name(first)
            case first:
                name = self._name(first)
        levels, column = as_factor(self._sheet[name]), self._column(name, CATEGORY)
        arguments = [_coding(each, levels) for each in node.args[1:]]
        keywords = [ast.keyword(each.arg, _coding(each.value, levels)) for each in node.keywords]
        given = [*arguments, *(each.value for each in keywords)]
        if not given:
            return column
        if function == "relevel":
            arguments, keywords = [ast.Call(ast.Name("contr.treatment"), given, [])], []
        elif function != "C":
            if len(given) > 1 or any(each.arg != "levels" for each in keywords):
                raise InputError(f"In a formula, {function}() takes only a column and its levels.")
            arguments, keywords = [], [ast.keyword("levels", given[0])]
        return ast.Call(ast.Name("C"), [column, *arguments], keywords)

    def _order(self, name: str, given: list[ast.expr]) -> tuple[str, ...]:
        column, factor, items = self._sheet[name], as_factor(self._sheet[name]), given
        match given:
            case [ast.List(elts=listed) | ast.Call(func=ast.Name(id="c"), args=listed)]:
                items = listed
        levels = tuple(factor.cat.categories)
        if not items:
            if pd.api.types.is_numeric_dtype(column) or getattr(column.dtype, "ordered", False):
                return levels
            raise InputError(
                f"Name the levels of {name!r} from the lowest up, as in ordered({name}, "
                f"{listing(levels, 12)})."
            )
        # A stage that no sample has still takes its place in the order.
        spelt = {level.casefold(): level for level in levels}
        order = tuple(
            spelt.get(text.casefold(), text) for text in (label_text(_constant(each)) for each in items)
        )
        if unplaced := [level for level in levels if level not in order]:
            raise InputError(f"ordered({name}, ...) does not name the levels {listing(unplaced)}.")
        return order

    def _name(self, node: ast.expr) -> str:
        match node:
            case ast.Name() | ast.Attribute():
                return self._find(ast.unparse(node))
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)]):
                return self._find(name)
        raise InputError(f"In the formula, {ast.unparse(node)!r} stands where a column's name must.")

    def _find(self, name: str) -> str:
        if column := find_column(self._sheet.columns, name := self._unquoted(name)):
            return column
        held = f"it has {listing(self._sheet.columns, 15)}" if self._sheet.shape[1] else "none was given"
        raise InputError(
            f"The sample sheet has no column {name!r}; {held}. In a formula, put awkward names in "
            "`backticks`."
        )

    def _column(self, name: str, way: str | tuple[str, ...] = AS_READ) -> ast.Name:
        name = self._find(name)
        reading = (name, CATEGORY if way == AS_READ and name in self._as_factors else way)
        known = (alias for alias, other in self.readings.items() if other == reading)
        alias = next(known, f"_column{len(self.readings)}_")
        self.readings[alias] = reading
        return ast.Name(alias)

    def readable(self, text: str) -> str:
        """With the user's own spelling in place of checked code."""
        codes = sorted({*self.texts, *self.readings}, key=len, reverse=True)
        spelt = {alias: name for alias, (name, _) in self.readings.items()} | self.texts
        return re.sub("|".join(map(re.escape, codes)), lambda match: spelt[match[0]], text) if codes else text


def _constant(node: ast.expr) -> Any:
    if not isinstance(node, ast.Constant):
        raise _refusal(ast.unparse(node))
    return node.value


def _coding(node: ast.expr, factor: pd.Series) -> ast.expr:
    """A further argument of `C`: a coding such as `contr.treatment("normal")`, or levels."""
    match node:
        case ast.Attribute() if ast.unparse(node) in _CODINGS:
            return node
        case ast.Call(func=function, args=arguments, keywords=keywords) if ast.unparse(function) in _CODINGS:
            checked = [ast.keyword(each.arg, _coding(each.value, factor)) for each in keywords]
            return ast.Call(function, [_coding(each, factor) for each in arguments], checked)
        case ast.List(elts=items) | ast.Call(func=ast.Name(id="c"), args=items):
            levels = [find_level(factor, _constant(item)) for item in items]
            if unplaced := [level for level in factor.cat.categories if level not in levels]:
                raise InputError(f"The formula's list of levels lacks {listing(unplaced)}.")
            return ast.List(list(map(ast.Constant, levels)))
    return ast.Constant(find_level(factor, _constant(node)))


def _refusal(text: str) -> InputError:
    functions = ", ".join([*FUNCTIONS, "C", "factor", "relevel", "ordered"])
    return InputError(
        f"A formula may not hold {text[:60]!r}. It takes columns, numbers, arithmetic and {functions}."
    )
