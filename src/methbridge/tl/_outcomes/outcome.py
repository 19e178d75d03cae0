"""All that training, prediction and evaluation need to know of the kind of outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge._runtime.options import as_list
from methbridge.classify.target import Target
from methbridge.matrix.algebra import column_means
from methbridge.study.columns import CATEGORY, NUMBER
from methbridge.study.design import Design
from methbridge.study.study import Study

Figures = dict[str, float]


class Calibration(Protocol):
    """A dataclass of plain numbers, learnt on held-out samples."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def outputs(self, scores: Array) -> Array:
        """Samples by the numbers of a prediction. Those of two calibrations can be averaged."""


@dataclass(frozen=True)
class Outcome:
    """`name` is the column of the sheet that is predicted, and `labels` are its classes, if it has any."""

    name: str
    labels: list[str] = field(default_factory=list)

    kind: ClassVar[str]
    calibration_type: ClassVar[Any]
    # The figures that a table shows, with their titles.
    titles: ClassVar[Mapping[str, str]]
    # How many more pairs of samples a small panel may misorder, and still do as well as all sites.
    tolerance: ClassVar[float] = 0.0

    @classmethod
    def question(cls, obs: pd.DataFrame, given: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of the study's specification that follow from the arguments of `train`."""
        raise NotImplementedError

    @classmethod
    def of(cls, study: Study) -> Self:
        raise NotImplementedError

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self | None:
        """The outcome that a table of predictions is about, if it is of this kind."""
        raise NotImplementedError

    def strata(self, design: Design) -> Index:
        """Groups of like samples, numbered from 0, which every fold gets in proportion."""
        raise NotImplementedError

    def target(self, design: Design, strata: Index, covariates: Array) -> Target:
        """What to learn from these samples, so that a model does not learn the covariates instead."""
        raise NotImplementedError

    def calibrate(self, scores: Array, design: Design, rows: Index, weights: Array) -> Any:
        """From the held-out `scores` of these rows of the design."""
        raise NotImplementedError

    def columns(self, outputs: Array, calibration: Any) -> dict[str, Any]:
        """The columns of a table of predictions, `prediction` first. Outputs of NaN give no call."""
        raise NotImplementedError

    def known(self, design: Design) -> pd.Series | pd.DataFrame:
        """The samples' outcomes, as `evaluate` takes them for `truth`."""
        raise NotImplementedError

    def with_truth(self, predictions: pd.DataFrame, truth: Any) -> pd.DataFrame:
        """With the column `truth`, which is missing where the outcome is not known."""
        raise NotImplementedError

    def figures(self, table: pd.DataFrame) -> Figures:
        """Of samples that have a prediction, a `truth` and a `subject`."""
        raise NotImplementedError

    def parts(self, table: pd.DataFrame) -> dict[str, Figures]:
        """Further rows of an evaluation."""
        return {}

    def beside(self, held_out: pd.DataFrame, columns: Array, seed: int) -> Figures:
        """What the sheet's `columns` reach without the markers, and if it can be told, with them."""
        raise NotImplementedError

    def mistakes(self, table: pd.DataFrame) -> pd.DataFrame | None:
        """The rows whose prediction is wrong, the worst first, if that can be said of a single one."""
        return None

    def differences(self, betas: Array, target: Target) -> tuple[Array, Any]:
        """Each marker's difference in beta, and the words for where it has it. Here, of the outer thirds."""
        order, third = target.responses[:, 0].argsort(), len(betas) // 3
        return column_means(betas[order[-third:]]) - column_means(betas[order[:third]]), self.at_high_values

    @property
    def at_high_values(self) -> str:
        return f"at high {self.name}"

    def beats_chance(self, figures: Mapping[str, float]) -> bool:
        return not figures.get(f"{self.headline}_low", np.nan) <= 0.5

    def verdict(self, figures: Mapping[str, float]) -> str:
        """What a row of an evaluation says, in a sentence or two."""
        raise NotImplementedError

    def rule(self, calibration: Any, specificity: float | None) -> str:
        """What a prediction means, as a sentence."""
        raise NotImplementedError

    @property
    def headline(self) -> str:
        """The figure that a model is judged by."""
        raise NotImplementedError

    @property
    def subject(self) -> str:
        """What the model is of, for a title."""
        return self.name


def with_interval(figures: Mapping[str, float], name: str, spec: str = ".2f") -> str:
    value, low, high = (figures.get(name + end, np.nan) for end in ("", "_low", "_high"))
    return f"{value:{spec}}" + ("" if np.isnan(low) else f" (95% interval {low:{spec}} to {high:{spec}})")


def formula_term(obs: pd.DataFrame, name: str) -> str:
    """A column of the sheet, which may be declared as `name:number` or `name:category`."""
    plain, _, kind = str(name).rpartition(":")
    call = None if name in obs else {NUMBER: "I", CATEGORY: "C"}.get(kind.strip().lower())
    if "`" in str(name):
        raise InputError(f"Rename the column {name!r}: a model cannot name one that has a backtick.")
    return f"{call}(`{plain}`)" if call else f"`{name}`"


def formula_of(obs: pd.DataFrame, covariates: Any, *terms: str) -> str:
    return "~ " + (" + ".join([*terms, *(formula_term(obs, name) for name in as_list(covariates))]) or "1")


def cross_fitted(held_out: pd.DataFrame, columns: Array, fit: Any) -> Array:
    """Each fold's linear predictor, with the coefficients that `fit(columns, rows)` gives the other folds."""
    predictor = np.empty(len(columns))
    for test in held_out.groupby("fold").indices.values():
        train = np.setdiff1d(np.arange(len(columns)), test)
        predictor[test] = columns[test] @ fit(columns[train], train)
    return predictor
