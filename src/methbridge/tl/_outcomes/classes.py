"""Two classes or more: calibrated probabilities, and calls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.metrics import matthews_corrcoef

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, listing
from methbridge.classify.target import Target
from methbridge.stats.metrics import (
    auroc,
    auroc_interval,
    call_metrics,
    effective_subjects,
    interval_weight,
    rate_interval,
    sample_weights,
)
from methbridge.stats.propensity import SHRUNK, auroc_of_columns, overlap_weights
from methbridge.study.columns import as_text, require_column, true_labels
from methbridge.study.design import Design
from methbridge.study.study import Study
from methbridge.tl._held_out.logit_scale import LogitScale
from methbridge.tl._outcomes.outcome import Figures, Outcome, with_interval


@dataclass(frozen=True)
class Calibration:
    """Probabilities are the softmax of `slope` times the logits plus `offsets`.

    With two classes, a probability of the second above `threshold` is a case.
    """

    slope: float
    offsets: list[float]
    threshold: float = 0.5

    @classmethod
    def learn(cls, logits: Array, labels: NDArray[np.intp], weights: Array | None = None) -> Self:
        logits = _as_logits(logits)
        counted = np.ones((len(labels), 1)) if weights is None else weights[:, None]
        n_classes, sizes = logits.shape[1], np.bincount(labels, minlength=logits.shape[1])
        # Platt's targets. Short of 0 and 1, they keep a perfect split of few samples from claiming certainty.
        doubt = (1 / (sizes + 2))[labels, None]
        targets = np.where(labels[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

        def loss(parameters: Array) -> tuple[float, Array]:
            logs = special.log_softmax(parameters[0] * logits + parameters[1:], axis=1)
            excess = counted * (np.exp(logs) - targets)
            return -(counted * targets * logs).sum(), np.append((excess * logits).sum(), excess.sum(axis=0))

        bounds = [(1e-3, None), *[(None, None)] * n_classes]
        slope, *offsets = optimize.minimize(
            loss, np.append(0.5, np.zeros(n_classes)), jac=True, bounds=bounds
        ).x.tolist()
        return cls(slope, offsets)

    def for_logits_on(self, scale: LogitScale) -> Self:
        """This calibration is of standardised logits, and the result does the same with a fit's own."""
        slope = self.slope / scale.unit
        return replace(self, slope=slope, offsets=(self.offsets - slope * scale.centre).tolist())

    def outputs(self, scores: Array) -> Array:
        """Each class's probability."""
        return special.softmax(self.slope * _as_logits(scores) + self.offsets, axis=1)


def _as_logits(scores: Array) -> Array:
    """A single score is that of the second class."""
    return scores if scores.shape[1] > 1 else np.hstack([np.zeros_like(scores), scores])


class Classes(Outcome):
    kind, calibration_type, tolerance = "classes", Calibration, 0.005
    titles: ClassVar = {
        "auroc": "AUROC",
        "accuracy": "Accuracy",
        "sensitivity": "Sensitivity",
        "specificity": "Specificity",
        "ppv": "PPV",
        "npv": "NPV",
        "mcc": "MCC",
    }

    @classmethod
    def question(cls, obs: pd.DataFrame, given: Mapping[str, Any]) -> dict[str, Any]:
        classes = given["classes"]
        if [given["case"], given["control"]].count(None) != (0 if classes is None else 2):
            raise InputError("Give case and control, or else classes: direction is never guessed.")
        if classes is None:
            return {"labels": [given["control"], given["case"]]}
        names = as_text(obs[require_column(obs, given["condition"], "condition")]).dropna()
        if isinstance(classes, str) and classes.lower() == "all":
            classes = sorted(names[~names.str.casefold().duplicated()])
        if isinstance(classes, str) or len(classes) < 3:
            raise InputError("classes is for three labels or more. For two, give case and control.")
        sizes = names.str.casefold().value_counts()
        if single := [label for label in classes if sizes.get(str(label).casefold()) == 1]:
            raise InputError(
                f"There is only one sample of {listing(single, 10)}, and each class needs three subjects. "
                "Name the other classes in classes= (--classes)."
            )
        return {"labels": list(classes)}

    @classmethod
    def of(cls, study: Study) -> Self:
        return cls(study.specification.condition, list(study.specification.labels))

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self | None:
        calls = predictions["prediction"]
        return cls("class", list(calls.cat.categories)) if calls.dtype == "category" else None

    def strata(self, design: Design) -> Index:
        return design.classes

    def target(self, design: Design, strata: Index, covariates: Array) -> Target:
        indicators = np.eye(len(self.labels))[strata][:, int(len(self.labels) == 2) :]
        weights = overlap_weights(strata, covariates, SHRUNK) if covariates.shape[1] else None
        return Target(indicators, strata, design.subjects, weights)

    def calibrate(self, scores: Array, design: Design, rows: Index, weights: Array) -> Calibration:
        return Calibration.learn(scores, design.classes[rows], weights)

    def columns(self, outputs: Array, calibration: Calibration) -> dict[str, Any]:
        """Of two classes the call follows from the threshold, which so stands beside it."""
        is_pair = len(self.labels) == 2
        calls = outputs[:, 1] > calibration.threshold if is_pair else outputs.argmax(axis=1)
        return {
            "prediction": pd.Categorical.from_codes(
                np.where(np.isnan(outputs[:, 0]), -1, calls), self.labels
            ),
            **{f"p_{label}": column for label, column in zip(self.labels, outputs.T, strict=True)},
            **({"threshold": np.broadcast_to(calibration.threshold, len(calls))} if is_pair else {}),
        }

    def known(self, design: Design) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(design.classes, self.labels), design.table.index)

    def with_truth(self, predictions: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
        table = predictions.assign(truth=true_labels(predictions, truth))
        if table["truth"].isna().all():
            raise InputError(
                f"No predicted sample has one of the model's labels, {listing(self.labels, 10)}."
            )
        return table

    def figures(self, table: pd.DataFrame) -> Figures:
        if len(self.labels) == 2:
            return _of_class(table, self.labels[1])
        classes = pd.DataFrame(self.parts(table).values())
        truth, calls, weights = table["truth"], table["prediction"], sample_weights(table)
        hits, subjects = (truth == calls).to_numpy(), table["subject"].to_numpy()
        low, high = rate_interval(hits, subjects, weights, worth=interval_weight(table))
        return {
            **classes[["auroc", "auroc_low", "auroc_high"]].mean(),
            "accuracy": float(np.average(hits, weights=weights)),
            "accuracy_low": low,
            "accuracy_high": high,
            "balanced_accuracy": classes["sensitivity"].mean(),
            "mcc": matthews_corrcoef(truth, calls, sample_weight=weights) if truth.nunique() > 1 else np.nan,
            "brier": classes["brier"].sum(),
        }

    def parts(self, table: pd.DataFrame) -> dict[str, Figures]:
        labels = self.labels if len(self.labels) > 2 else []
        return {f"{label} against the rest": _of_class(table, label) for label in labels}

    def beside(self, held_out: pd.DataFrame, columns: Array, seed: int) -> Figures:
        classes, subjects = held_out["truth"].cat.codes.to_numpy(), held_out["subject"].to_numpy()
        return {"covariates_auroc": auroc_of_columns(columns, classes, subjects, seed)}

    def mistakes(self, table: pd.DataFrame) -> pd.DataFrame:
        wrong = table[table["prediction"] != table["truth"]]
        chances = wrong[[f"p_{label}" for label in self.labels]].to_numpy()
        return wrong.iloc[np.argsort(chances[np.arange(len(wrong)), wrong["truth"].cat.codes])]

    def differences(self, betas: Array, target: Target) -> tuple[Array, Any]:
        """Of the case, or of the class that differs most from the mean of the others."""
        members = np.eye(len(self.labels))[target.strata].T * target.sample_weights
        centres = members @ np.nan_to_num(betas) / (members @ ~np.isnan(betas)).clip(1e-12)
        apart = (centres - centres.mean(axis=0)) * len(centres) / (len(centres) - 1)
        which = np.abs(apart).argmax(axis=0) if len(centres) > 2 else np.ones(centres.shape[1], np.intp)
        return apart[which, np.arange(len(which))], np.char.add("in ", np.take(self.labels, which))

    def beats_chance(self, figures: Mapping[str, float]) -> bool:
        """The mean AUROC decides, since calling the commonest class can give a high accuracy."""
        return not figures.get("auroc_low", np.nan) <= 0.5

    def verdict(self, figures: Mapping[str, float]) -> str:
        if len(self.labels) > 2:
            share = with_interval(figures, "accuracy", ".1%")
            return f"it names the right one of {len(self.labels)} classes in {share}."
        if np.isnan(figures["auroc"]):
            return f"it calls {figures['accuracy']:.0%} of the samples right, which are all of one class."
        return (
            f"it tells {self.labels[1]} from {self.labels[0]} with an AUROC of "
            f"{with_interval(figures, 'auroc', '.3f')}, a sensitivity of {figures['sensitivity']:.1%} and a "
            f"specificity of {figures['specificity']:.1%}."
        )

    def rule(self, calibration: Calibration, specificity: float | None) -> str:
        if len(self.labels) > 2:
            return "A sample is called as its most probable class."
        aim = f", set for a specificity of {100 * specificity:g}%" if specificity else ""
        return (
            f"A sample is called {self.labels[1]} if its probability of {self.labels[1]} is above the "
            f"threshold of {calibration.threshold:.4g}{aim}."
        )

    @property
    def headline(self) -> str:
        return "auroc" if len(self.labels) == 2 else "accuracy"

    @property
    def subject(self) -> str:
        return f"{self.labels[1]} against {self.labels[0]}" if len(self.labels) == 2 else self.name


def _of_class(table: pd.DataFrame, label: str) -> Figures:
    truth, called = ((table[name] == label).to_numpy() for name in ("truth", "prediction"))
    probability, subjects = table[f"p_{label}"].to_numpy(), table["subject"].to_numpy()
    weights, worth = sample_weights(table), interval_weight(table)
    figures = {"auroc": auroc(truth, probability, weights), "auroc_low": np.nan, "auroc_high": np.nan}
    figures |= call_metrics(truth, called, weights)
    if np.isnan(figures["auroc"]):
        figures["mcc"] = np.nan
    else:
        people = [worth * effective_subjects(subjects[side], weights[side]) for side in (truth, ~truth)]
        # The saved model has a quarter more samples than a fold's, and can part the classes so much further.
        # Folds fall below chance by learning each other's noise, which new samples do not share.
        grown = special.ndtr(1.25 * special.ndtri(max(figures["auroc"], 0.5))) if worth < 1 else 0
        figures["auroc_low"] = auroc_interval(figures["auroc"], *people)[0]
        figures["auroc_high"] = auroc_interval(max(figures["auroc"], grown), *people)[1]
    for rate, side in (("sensitivity", truth), ("specificity", ~truth)):
        interval = rate_interval((called == truth)[side], subjects[side], weights[side], worth=worth)
        figures[f"{rate}_low"], figures[f"{rate}_high"] = interval
    brier = float(np.average(np.square(probability - truth), weights=weights))
    return {"cases": int(truth.sum()), **figures, "brier": brier}


def specificity_threshold(
    probabilities: Array, is_control: NDArray[np.bool_], weights: Array, n_controls: float, specificity: float
) -> tuple[float, float, float]:
    """The threshold that new controls stay below so often, and the one to judge these controls by.

    A new control lies above the m-th highest of n with probability m / (n + 1). That control has set the
    threshold, and would have been called a case by the one that the others give, which is the second. The
    third is that control's own probability, the lowest threshold that would do.
    """
    order = np.argsort(-probabilities[is_control], kind="stable")
    controls, shares = (
        probabilities[is_control][order],
        weights[is_control][order] / weights[is_control].sum(),
    )
    allowed = (np.floor((1 - specificity) * (n_controls + 1) + 1e-9) - 1) / n_controls
    last = int(np.searchsorted(np.cumsum(shares), allowed + 1e-9, side="right"))
    # Up to the next sample the threshold can rise at no cost, and is then less at the mercy of one fit.
    above = probabilities[probabilities > controls[last]]
    threshold = (controls[last] + above.min()) / 2 if len(above) else controls[last]
    return float(threshold), float(controls[min(last + 1, len(controls) - 1)]), float(controls[last])
