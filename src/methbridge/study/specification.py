"""The question that a study asks, and what it has come to in a cohort's sheet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self

import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge._runtime.options import as_list
from methbridge.study.columns import SUBJECT, label_text
from methbridge.study.design import Design

_USUAL_TRIM = 3
# Past this many, groups get no means and a factor's levels no effects of their own.
MOST_GROUPS = 12


@dataclass(frozen=True, kw_only=True)
class Specification:
    """The arguments of `mb.tl.select` or `mb.tl.ewas` that define a study.

    It has either `labels`, with the control first, or a `formula`.
    """

    labels: Sequence[Any] = ()
    condition: str = "condition"
    covariates: str | Sequence[str] = ()
    formula: str | None = None
    test: str | Sequence[str] | None = None
    contrast: Sequence[Any] | None = None
    survival: Sequence[Any] | None = None
    surrogates: int | Literal["auto"] | None = None
    trim: float | None = None
    subject: str | None = SUBJECT
    join_replicates: bool = True
    clean: bool = True

    def __post_init__(self) -> None:
        number = self.surrogates
        if number not in (None, "auto") and not (isinstance(number, Integral) and int(number) >= 0):
            raise InputError(f"surrogates must be 'auto' or a number from 0 up, not {number!r}.")
        trim = _USUAL_TRIM if self.trim is True else self.trim or None
        if trim is not None and not (isinstance(trim, Real) and 1 <= float(trim) < float("inf")):
            raise InputError(f"trim is a number of interquartile ranges from 1 up, such as 3, not {trim!r}.")
        vars(self).update(
            trim=trim, labels=tuple(map(label_text, self.labels)), covariates=tuple(as_list(self.covariates))
        )
        n_tests = sum(each is not None for each in (self.test, self.contrast, self.survival))
        has_formula = self.formula is not None
        if has_formula == bool(self.labels) or (self.covariates if has_formula else n_tests):
            raise InputError(
                "Give either case=, control= and covariates=, or a formula with test= or contrast=."
            )
        if n_tests > 1:
            raise InputError("Give only one of test=, contrast= and survival=.")

    @classmethod
    def split(cls, **arguments: Any) -> tuple[Self, dict[str, Any]]:
        """The specification among a call's keyword arguments, and the other arguments."""
        own = {each.name: arguments.pop(each.name) for each in fields(cls) if each.name in arguments}
        return cls(**own), arguments


@dataclass(frozen=True, kw_only=True, eq=False)
class Description:
    """A study in the user's words.

    Attributes
    ----------
    labels, contrasts
        The names of the groups, of two the control first, and of the effects that are reported.
    tested, variables
        What is tested, and the columns of the sheet that it comes from.
    sheet
        The samples that take part, with the model's variables as they were read, and last any surrogates.
    subject
        The column that names the subjects, if there is one.
    left_out, replicates
        By reason, the ids of the other samples. The ids of those that their values show to be one subject.
    """

    labels: tuple[str, ...]
    contrasts: tuple[str, ...]
    tested: str
    variables: tuple[str, ...]
    sheet: pd.DataFrame
    left_out: dict[str, list[str]]
    subject: str | None = None
    n_surrogates: int = 0
    replicates: list[list[str]] = field(default_factory=list)


class Samples(NamedTuple):
    """`rows` are the samples' positions in the cohort."""

    rows: Index
    design: Design
    description: Description
