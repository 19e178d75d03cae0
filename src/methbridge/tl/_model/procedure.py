"""How a model is made, as one procedure that any set of samples can go through."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.options import as_list
from methbridge.classify import CLASSIFIERS, make_classifier
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.record import Record
from methbridge.pp.studies import build_study, study_record
from methbridge.stats.metrics import WEIGHT
from methbridge.study.columns import as_text, require_column
from methbridge.study.equal_depth import THINNED
from methbridge.study.specification import Specification
from methbridge.tl._held_out.fold import (
    Experiment,
    FoldResult,
    MarkerSource,
    Split,
    result_or_raise,
    run_fold,
    run_folds,
)
from methbridge.tl._held_out.leaks import refuse_labels_as_features, require_unseen_labels
from methbridge.tl._methods import named_selectors
from methbridge.tl._model.calibration import Calibration, specificity_threshold
from methbridge.tl._model.model import prediction_table
from methbridge.tl._model.window_features import WindowSource, assay_options
from methbridge.tl._panel import feature_levels, lacks_too_many
from methbridge.tl._site_lists import listed_sites


@dataclass(frozen=True, kw_only=True, eq=False)
class Procedure:
    """An experiment with one source of markers, one classifier and one panel size."""

    experiment: Experiment
    markers: MarkerSource
    max_missing: float
    record: Record

    @classmethod
    def of(cls, adata: AnnData, **given: Any) -> Self:
        """`given` has every argument of `mb.tl.train`."""
        method, background, sites, features = itemgetter("method", "background", "sites", "features")(given)
        top_k, max_missing, classifier, seed = itemgetter("top_k", "max_missing", "classifier", "seed")(given)
        check_constraints(
            {"top_k": [interval(1, None, whole=True), None], "max_missing": [interval(0, 0.99)]},
            {"top_k": top_k, "max_missing": max_missing},
            "train",
        )
        classifier = make_classifier(classifier, seed=seed) if isinstance(classifier, str) else classifier
        if (name := CLASSIFIERS.name_of(type(classifier))) is None:
            raise InputError(
                "A model takes only the classifiers of mb.classify, which it can save without pickle."
            )
        of_assay = assay_options(method)
        if background is not None and (of_assay is None or sites is not None):
            raise InputError("A background cohort serves only to choose windows, with the method 'assay'.")
        labels = _labels(adata, given["case"], given["control"], given["classes"], given["condition"])
        adata, study = build_study(adata, Specification.split(labels=labels, **given)[0])
        require_unseen_labels(adata, study, "the cohort")
        sheet = adata.obs.iloc[study.rows]
        refuse_labels_as_features(sheet, as_list(features), study.design)
        experiment = Experiment.of(
            adata,
            study,
            classifiers={name: classifier},
            sizes=[top_k],
            calibrates=True,
            features=feature_levels(sheet, as_list(features)),
        )
        experiment.samples.require_enough()
        if experiment.samples.depth_differs:
            warn(THINNED)
        markers: MarkerSource
        if sites is not None:
            markers = listed_sites(adata, sites)
        elif of_assay is not None:
            markers = WindowSource.of(adata, study, of_assay, background, given["clean"])
            # Windows are read from measured values, so no fold needs to impute.
            experiment = replace(experiment, measured=None)
        else:
            (markers,) = named_selectors([("method", method)], seed, None).values()
        if sites is None and study.exclusions:
            study.exclusions.warn()
        return cls(
            experiment=experiment, markers=markers, max_missing=max_missing, record=study_record(adata, study)
        )

    @property
    def labels(self) -> list[str]:
        return list(self.experiment.study.specification.labels)

    def _run_folds(self, splits: list[Split], doing: str) -> list[FoldResult]:
        outcomes = run_folds(self.experiment, {"": self.markers}, splits, doing)
        return [result_or_raise(outcome[""]) for outcome in outcomes]

    def fit_to_all(self) -> FoldResult:
        split = Split(self.experiment.everyone, self.experiment.everyone)
        result = result_or_raise(run_fold(self.experiment, {"": self.markers}, split)[""])
        for message in dict.fromkeys(message for ranking in result.rankings for message in ranking.warnings):
            warn(message)
        return result

    def held_out(
        self,
        splits: list[Split],
        doing: str,
        specificity: float | None = None,
        final: FoldResult | None = None,
    ) -> tuple[pd.DataFrame, Calibration]:
        """A row for each test sample of each split, and the calibration of the standardised logits.

        With a `specificity`, the threshold is one for the model `final`.
        """
        samples, folds = self.experiment.samples, self._run_folds(splits, doing)
        rows = np.concatenate([split.test for split in splits])
        logits = np.vstack(
            [fold.scales[key].standardise(fold.logits[key]) for fold in folds for key in fold.logits]
        )
        called = ~np.concatenate(
            [lacks_too_many(fold.missing, len(fold.panel.markers), self.max_missing) for fold in folds]
        )
        classes, weights = samples.design.classes[rows], samples.weights[rows]
        self._require_calls(rows, called)

        calibration = Calibration.learn(logits[called], classes[called], weights[called])
        probabilities = calibration.probabilities(logits)
        calls, thresholds = calibration.calls(probabilities), np.full(len(rows), calibration.threshold)
        if specificity is not None:
            n_controls = require_controls(samples.effective_subjects(0, rows[called]), specificity)
            threshold, for_controls, _ = specificity_threshold(
                probabilities[called, 1], classes[called] == 0, weights[called], n_controls, specificity
            )
            if final is not None:
                threshold = max(threshold, self._own_threshold(final, calibration, n_controls, specificity))
            calibration = replace(calibration, threshold=threshold)
            thresholds = np.where(classes == 0, for_controls, threshold)
            calls = (probabilities[:, 1] > thresholds).astype(np.intp)
        table = prediction_table(
            self.labels, probabilities, np.where(called, calls, -1), thresholds, samples.sheet.index[rows]
        )
        table = table.assign(
            truth=pd.Categorical.from_codes(classes, self.labels),
            fold=np.repeat(np.arange(1, len(splits) + 1), [len(split.test) for split in splits]),
        )
        return table.assign(**{WEIGHT: weights}) if samples.design.covariate_names else table, calibration

    def _own_threshold(
        self, final: FoldResult, calibration: Calibration, n_controls: float, specificity: float
    ) -> float:
        """The lowest at which the final model's own controls reach the specificity. New ones do no better."""
        samples, ((key, logits),) = self.experiment.samples, final.logits.items()
        called = ~lacks_too_many(final.missing, len(final.panel.markers), self.max_missing)
        own = calibration.probabilities(final.scales[key].standardise(logits))[called, 1]
        is_control = samples.design.classes[called] == 0
        return (
            specificity_threshold(own, is_control, samples.weights[called], n_controls, specificity)[2] + 1e-6
        )

    def _require_calls(self, rows: Index, called: NDArray[np.bool_]) -> None:
        if called.all():
            return
        samples = self.experiment.samples
        told = f"lack over {self.max_missing:.0%} of their fold's markers"
        counts = np.bincount(samples.design.classes[rows[called]], minlength=len(self.labels))
        if counts.min() < 3:
            raise InputError(
                f"Nearly all {self.labels[counts.argmin()]!r} samples {told}, so the model would give them "
                "no call. Remove the sites that are often missing, or raise max_missing= (--max-missing)."
            )
        refused = samples.sheet.index[np.unique(rows[~called])]
        warn(
            f"As in predict, there is no call for {count(len(refused), 'sample')} that {told}: "
            f"{listing(refused)}."
        )


def require_controls(controls: float, specificity: float) -> float:
    needed = int(np.ceil(specificity / (1 - specificity) - 1e-9))
    if controls < needed - 1e-6:
        raise InputError(
            f"A threshold for {specificity:.1%} specificity needs {needed} controls, and there are "
            f"{int(controls + 1e-6)} that count."
        )
    return controls


def _labels(adata: AnnData, case: object, control: object, classes: Any, condition: str) -> list[Any]:
    if (case is None or control is None) == (classes is None):
        raise InputError("Give case and control, or else classes: direction is never guessed.")
    if classes is None:
        return [control, case]
    if isinstance(classes, str) and classes.lower() == "all":
        check_cohort(adata)
        names = as_text(adata.obs[require_column(adata.obs, condition, "condition")]).dropna()
        classes = sorted(names[~names.str.casefold().duplicated()])
    if isinstance(classes, str) or len(classes) < 3:
        raise InputError("classes is for three labels or more. For two, give case and control.")
    return list(classes)
