"""A time to an event: a log hazard ratio, and a group of low or high risk.

Models are fitted by least squares to the martingale residuals of a Cox model without the markers, which is
the first step towards one with them. A Cox model of the held-out scores then gives these their scale.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import optimize

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.classify.target import Target
from methbridge.stats.metrics import concordance_parts, interval_weight, mean_interval
from methbridge.study.design import Design
from methbridge.study.study import Study
from methbridge.study.survival import survival_outcome
from methbridge.tl._outcomes.outcome import Figures, Outcome, cross_fitted, formula_of, with_interval

RISK_GROUPS = ["low", "high"]
_FEWEST_EVENTS = 10


@dataclass(frozen=True)
class HazardScale:
    """The log hazard ratio against the median training patient is `slope` times the score less `median`."""

    slope: float
    median: float

    def outputs(self, scores: Array) -> Array:
        return self.slope * (scores - self.median)


class Survival(Outcome):
    kind, calibration_type = "survival", HazardScale
    titles: ClassVar = {"events": "Events", "concordance": "Concordance"}

    @classmethod
    def question(cls, obs: pd.DataFrame, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"formula": formula_of(obs, given["covariates"]), "covariates": ()}

    @classmethod
    def of(cls, study: Study) -> Self:
        if (events := _times_and_events(study.design)[:, 1].sum()) < _FEWEST_EVENTS:
            raise InputError(f"There are {events:.0f} events, and a risk score needs {_FEWEST_EVENTS}.")
        return cls(str(study.description.sheet.columns[1]))

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self | None:
        return cls("the event") if "risk_group" in predictions else None

    def strata(self, design: Design) -> Index:
        """The events that come early, the late ones, and the censored samples if they are enough."""
        times, events = _times_and_events(design).T
        strata = np.where(events > 0, times.argsort(kind="stable").argsort(), len(times))
        strata = (strata > np.median(strata[events > 0])).astype(np.intp)
        return strata + (events == 0) if np.count_nonzero(events == 0) >= _FEWEST_EVENTS else strata

    def target(self, design: Design, strata: Index, covariates: Array) -> Target:
        survival = _times_and_events(design)
        residuals = _partial_likelihood(covariates @ cox_coefficients(covariates, survival), survival)[1]
        return Target(residuals[:, None], strata, design.subjects)

    def calibrate(self, scores: Array, design: Design, rows: Index, weights: Array) -> HazardScale:
        spread = scores.std() or 1.0
        columns = np.hstack([scores / spread, design.covariates[rows]])
        slope = cox_coefficients(columns, _times_and_events(design)[rows])[0]
        return HazardScale(float(max(slope, 1e-3) / spread), float(np.median(scores)))

    def columns(self, outputs: Array, calibration: HazardScale) -> dict[str, Any]:
        groups = np.where(np.isnan(risks := outputs[:, 0]), -1, risks > 0)
        return {"prediction": risks, "risk_group": pd.Categorical.from_codes(groups, RISK_GROUPS)}

    def known(self, design: Design) -> pd.DataFrame:
        return pd.DataFrame(_times_and_events(design), design.table.index, ["time", "event"])

    def with_truth(self, predictions: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        """`truth` is the time, and `event` says whether it has ended with the event."""
        if not isinstance(truth, pd.DataFrame) or truth.shape[1] != 2:
            raise InputError("For survival, truth= takes two columns: the times, and then the events.")
        known = survival_outcome(truth, list(truth)).dropna().reindex(predictions.index)
        return predictions.assign(truth=known.iloc[:, 0], event=known.iloc[:, 1])

    def figures(self, table: pd.DataFrame) -> Figures:
        parts = concordance_parts(table[["truth", "event"]].to_numpy(), table["prediction"].to_numpy())
        return {"events": int(table["event"].sum()), **_with_bounds("concordance", parts, table, 0)}

    def beside(self, held_out: pd.DataFrame, columns: Array, seed: int) -> Figures:
        survival, risks = held_out[["truth", "event"]].to_numpy(), held_out["prediction"].to_numpy()

        def parts(inputs: Array) -> Array:
            fitted = cross_fitted(held_out, inputs, lambda part, rows: cox_coefficients(part, survival[rows]))
            return concordance_parts(survival, fitted)

        alone, both = parts(columns), parts(np.column_stack([columns, risks / (risks.std() or 1)]))
        return {
            "covariates_concordance": alone.mean(),
            "combined_concordance": both.mean(),
            **_with_bounds("added_concordance", both - alone, held_out, -1),
        }

    @property
    def at_high_values(self) -> str:
        return "at high risk"

    @property
    def headline(self) -> str:
        return "concordance"

    def beats_chance(self, figures: Mapping[str, float]) -> bool:
        """A score that leaves the covariates' part to them can add much, and yet be weak alone."""
        return super().beats_chance(figures) or figures.get("added_concordance_low", 0) > 0

    def verdict(self, figures: Mapping[str, float]) -> str:
        told = f"its risk score has a concordance of {with_interval(figures, 'concordance')}."
        if "added_concordance" in figures:
            told += (
                f" The sheet's columns alone reach {figures['covariates_concordance']:.2f}, and the markers "
                f"add {with_interval(figures, 'added_concordance', '.3f')}"
            )
            told += (
                "." if figures["added_concordance_low"] > 0 else ", so they are not shown to add anything."
            )
        return told

    def rule(self, calibration: HazardScale, specificity: float | None) -> str:
        return (
            "A prediction is the log hazard ratio against the median training patient, and the risk group is "
            "high if it is above 0."
        )

    @property
    def subject(self) -> str:
        return f"survival ({self.name})"


def _times_and_events(design: Design) -> Array:
    assert design.survival is not None
    return design.survival


def _with_bounds(name: str, parts: Array, table: pd.DataFrame, lowest: float) -> Figures:
    low, high = np.clip(mean_interval(parts, table["subject"].to_numpy(), interval_weight(table)), lowest, 1)
    return {name: parts.mean(), f"{name}_low": low, f"{name}_high": high}


def _partial_likelihood(predictor: Array, survival: Array) -> tuple[float, Array]:
    """Breslow's log-likelihood, and its gradient, which is the martingale residuals."""
    step, events = np.unique(survival[:, 0], return_inverse=True)[1], survival[:, 1]
    risks = np.exp(np.maximum(predictor - predictor.max(), -500))
    at_risk = np.cumsum(np.bincount(step, risks)[::-1])[::-1]
    hazard = np.cumsum(np.bincount(step, events) / at_risk)[step]
    return float(events @ np.log(risks / at_risk[step])), events - risks * hazard


def cox_coefficients(columns: Array, survival: Array) -> Array:
    """Of standardised columns. A slight ridge keeps a level without events finite."""

    def loss(coefficients: Array) -> tuple[float, Array]:
        likelihood, residuals = _partial_likelihood(columns @ coefficients, survival)
        return float(coefficients @ coefficients) / 2 - likelihood, coefficients - residuals @ columns

    start = np.zeros(columns.shape[1])
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x if len(start) else start
