"""A number, such as age: a prediction with its 95% interval."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.classify.target import Target
from methbridge.stats.metrics import effective_subjects, interval_weight, mean_interval
from methbridge.study.columns import quantity_values
from methbridge.study.design import Design
from methbridge.study.study import Study
from methbridge.tl._outcomes.outcome import (
    Figures,
    Outcome,
    cross_fitted,
    formula_of,
    formula_term,
    with_interval,
)

# Fewer errors than these cannot show what 95% of errors stay within.
_FEWEST_SAMPLES, _MOST_STRATA = 20, 5


@dataclass(frozen=True)
class ErrorMargin:
    """The absolute error that 95% of new samples are expected to stay within (conformal prediction)."""

    margin: float

    def outputs(self, scores: Array) -> Array:
        return scores + np.array([0, -self.margin, self.margin])


@dataclass(frozen=True)
class Number(Outcome):
    """A design holds the number less its `mean`."""

    mean: float = 0.0

    kind, calibration_type = "number", ErrorMargin
    titles: ClassVar = {
        "mae": "Mean absolute error",
        "bias": "Mean error",
        "rmse": "RMSE",
        "r": "Correlation",
        "coverage": "Within the interval",
    }

    @classmethod
    def question(cls, obs: pd.DataFrame, given: Mapping[str, Any]) -> dict[str, Any]:
        term = formula_term(obs, given["target"])
        return {"formula": formula_of(obs, given["covariates"], term), "test": term, "covariates": ()}

    @classmethod
    def of(cls, study: Study) -> Self:
        name, *others = study.description.variables
        if others or study.design.n_classes > 1 or study.design.n_tested > 1:
            raise InputError(
                f"target= takes one column of numbers, and {name!r} is not. For classes, give it as "
                "condition=, with case and control or with classes='all'."
            )
        if study.design.n_subjects < _FEWEST_SAMPLES:
            raise InputError(
                f"A 95% prediction interval needs {_FEWEST_SAMPLES} subjects with a value of {name!r}, and "
                f"there are {study.design.n_subjects}."
            )
        return cls(name, mean=float(study.description.sheet[name].mean() - study.design.tested.mean()))

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self | None:
        return cls("value") if "low" in predictions else None

    def strata(self, design: Design) -> Index:
        n_strata = int(np.clip(design.n_subjects // _FEWEST_SAMPLES, 2, _MOST_STRATA))
        return design.tested[:, 0].argsort(kind="stable").argsort() * n_strata // len(design.tested)

    def target(self, design: Design, strata: Index, covariates: Array) -> Target:
        centred = covariates - covariates.mean(axis=0)
        explained = centred @ np.linalg.lstsq(centred, design.tested)[0]
        return Target(self.mean + design.tested - explained, strata, design.subjects)

    def calibrate(self, scores: Array, design: Design, rows: Index, weights: Array) -> ErrorMargin:
        errors = np.sort(np.abs(scores - self.mean - design.tested[rows])[:, 0])
        return ErrorMargin(float(errors[min(int(np.ceil(0.95 * (len(errors) + 1))), len(errors)) - 1]))

    def columns(self, outputs: Array, calibration: ErrorMargin) -> dict[str, Any]:
        return dict(zip(("prediction", "low", "high"), outputs.T, strict=True))

    def known(self, design: Design) -> pd.Series:
        return pd.Series((self.mean + design.tested[:, 0]).round(10), design.table.index)

    def with_truth(self, predictions: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
        return predictions.assign(truth=quantity_values(truth.reindex(predictions.index)))

    def figures(self, table: pd.DataFrame) -> Figures:
        errors, subjects = (table["prediction"] - table["truth"]).to_numpy(), table["subject"].to_numpy()
        worth, mae = interval_weight(table), np.abs(errors).mean()
        low, high = mean_interval(np.abs(errors), subjects, worth)
        varies = table[["prediction", "truth"]].nunique().min() > 1
        r = table["prediction"].corr(table["truth"]) if varies else np.nan
        # Fisher's transformation.
        reach = 1.96 / np.sqrt(max(worth * effective_subjects(subjects, np.ones(len(table))) - 3, 1e-9))
        r_low, r_high = np.tanh(np.arctanh(np.clip(r, -0.999999, 0.999999)) + np.array([-reach, reach]))
        is_within = table["truth"].between(table["low"], table["high"]).where(table["low"].notna())
        return {
            "mae": mae,
            "mae_low": max(low, 0),
            "mae_high": high,
            "bias": errors.mean(),
            "rmse": np.sqrt(np.square(errors).mean()),
            "r": r,
            "r_low": r_low,
            "r_high": r_high,
            "coverage": is_within.astype(float).mean(),
        }

    def beside(self, held_out: pd.DataFrame, columns: Array, seed: int) -> Figures:
        truth, alone = held_out["truth"].to_numpy(), np.column_stack([np.ones(len(columns)), columns])

        def error(inputs: Array) -> float:
            fitted = cross_fitted(held_out, inputs, lambda part, rows: np.linalg.lstsq(part, truth[rows])[0])
            return float(np.abs(fitted - truth).mean())

        both = np.column_stack([alone, held_out["prediction"]])
        return {"covariates_mae": error(alone), "combined_mae": error(both)}

    def mistakes(self, table: pd.DataFrame) -> pd.DataFrame | None:
        if table["low"].isna().all():
            return None
        outside = table[(table["truth"] < table["low"]) | (table["truth"] > table["high"])]
        return outside.iloc[np.argsort(-np.abs(outside["prediction"] - outside["truth"]).to_numpy())]

    @property
    def headline(self) -> str:
        return "mae"

    def beats_chance(self, figures: Mapping[str, float]) -> bool:
        return not figures.get("r_low", np.nan) <= 0

    def verdict(self, figures: Mapping[str, float]) -> str:
        told = (
            f"it predicts {self.name} with a mean absolute error of {with_interval(figures, 'mae', '.3g')}, "
            f"and a correlation of {figures['r']:.2f}."
        )
        if "covariates_mae" in figures:
            told += (
                f" The sheet's columns alone give an error of {figures['covariates_mae']:.3g}, and with the "
                f"markers {figures['combined_mae']:.3g}."
            )
        return told

    def rule(self, calibration: ErrorMargin, specificity: float | None) -> str:
        if np.isnan(calibration.margin):
            return "A prediction is the intercept plus the weighted sum of the betas, and has no interval."
        return (
            f"For 95% of complete samples like the training ones, {self.name} lies within "
            f"{calibration.margin:.3g} of the prediction."
        )
