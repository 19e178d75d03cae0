"""How a model is made, as one procedure that any set of samples can go through."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.options import as_list
from methbridge.classify import CLASSIFIERS, Classifier, make_classifier
from methbridge.classify.blend import BLEND, Blend
from methbridge.classify.learner import Learner
from methbridge.classify.target import Target
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.record import Record
from methbridge.pp.studies import build_study, study_record
from methbridge.select.registry import DEFAULT_METHOD
from methbridge.study.columns import named_covariate
from methbridge.study.equal_depth import THINNED
from methbridge.study.specification import Specification
from methbridge.study.study import Study
from methbridge.tl._held_out.fold import (
    Experiment,
    MarkerSource,
    Split,
    map_folds,
    result_or_raise,
    run_fold,
)
from methbridge.tl._held_out.leaks import (
    NoHeldOutError,
    label_users,
    refuse_labels_as_features,
    require_unseen_labels,
)
from methbridge.tl._held_out.logit_scale import LogitScale
from methbridge.tl._methods import named_selectors
from methbridge.tl._model.limits import Degradations, degraded
from methbridge.tl._model.model import MAX_MISSING
from methbridge.tl._model.reference import Examination, Reference
from methbridge.tl._model.screening import Screen, most_sites
from methbridge.tl._model.window_features import WindowSource, assay_options
from methbridge.tl._outcomes.kinds import asked_for
from methbridge.tl._outcomes.outcome import Outcome
from methbridge.tl._panel import Panel, Reads, feature_levels
from methbridge.tl._site_lists import listed_sites

# A fold degrades about so many values, of at least so many samples if it has them.
_DEGRADED_CELLS, _FEWEST_DEGRADED = 2**17, 25


class Scored(NamedTuple):
    """Some of the study's samples, with a fit's scores on the scale that all fits share."""

    rows: Index
    scores: Array
    examined: Examination


class Fitted(NamedTuple):
    panel: Panel
    context: Panel
    learner: Learner
    reference: Reference
    scale: LogitScale | None
    target: Target
    warnings: list[str]


class Judged(NamedTuple):
    """A fold's test samples as they are and under each degradation, and the share of markers that they lack.

    `by_size` has their scores under a blend of each size.
    """

    whole: Scored
    degraded: list[Scored]
    lacking: Array
    by_size: dict[int, Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class Procedure:
    """An experiment with one source of markers and one learner. `screen` finds the sites beside the panel."""

    experiment: Experiment
    markers: MarkerSource
    screen: Screen | None
    max_missing: float
    record: Record

    @classmethod
    def of(cls, adata: AnnData, **given: Any) -> Self:
        """`given` has every argument of `mb.tl.train`."""
        check_cohort(adata)
        check_constraints(
            {"top_k": [interval(1, None, whole=True), None], "max_missing": [interval(0, 1), None]},
            {name: given[name] for name in ("top_k", "max_missing")},
            "train",
        )
        kind, of_assay = asked_for(given), assay_options(given["method"])
        if given["background"] is not None and (of_assay is None or given["sites"] is not None):
            raise InputError("A background cohort serves only to choose windows, with the method 'assay'.")
        is_free = all(given[name] is None for name in ("method", "top_k", "sites", "classifier"))
        adata, study = build_study(adata, Specification.split(**given | kind.question(adata.obs, given))[0])
        outcome, sheet = kind.of(study), adata.obs.iloc[study.rows]
        _require_no_leak(adata, study, as_list(given["features"]))
        features = feature_levels(sheet, as_list(given["features"]))
        blend = Blend(
            most_sites=given["top_k"] or most_sites(len(sheet)),
            n_features=len(Panel(markers=[], means=[], features=features).input_names),
            prefers_small=is_free,
            tolerance=outcome.tolerance,
            random_state=given["seed"],
        )
        experiment = Experiment.of(
            adata,
            study,
            outcome=outcome,
            classifiers={BLEND: blend} if is_free else _learner(given, outcome, blend),
            sizes=[given["top_k"]],
            keeps_fits=True,
            features=features,
        )
        experiment.samples.require_enough()
        if experiment.samples.depth_differs:
            warn(THINNED)
        screen = Screen.of(experiment, blend.most_sites, given["seed"])
        markers: MarkerSource = screen
        if given["sites"] is not None:
            markers = listed_sites(adata, given["sites"])
        elif of_assay is not None and outcome.labels:
            markers = WindowSource.of(adata, study, of_assay, given["background"], given["clean"])
        elif given["method"] is not None or (outcome.labels and not is_free):
            method = DEFAULT_METHOD if given["method"] is None else given["method"]
            (markers,) = named_selectors([("method", method)], given["seed"], None).values()
        if given["sites"] is None and study.exclusions:
            study.exclusions.warn()
        # Only a selector reads imputed values, so no other fold needs to impute.
        reads_measured = isinstance(markers, Screen | WindowSource | pd.Index)
        limit = given["max_missing"]
        return cls(
            experiment=replace(experiment, measured=None) if reads_measured else experiment,
            markers=markers,
            # An assay is meant for other material than the training tissue, and measures nothing else.
            screen=None if isinstance(markers, WindowSource) else screen,
            max_missing=(1.0 if is_free else MAX_MISSING) if limit is None else limit,
            record=study_record(adata, study),
        )

    def fit_to_all(self) -> tuple[Fitted, Scored, pd.DataFrame]:
        """The model, what it makes of its own samples, and how its markers differ among them."""
        rows = self.experiment.everyone
        fitted, reads, _ = self._fit(Split(rows, rows[:0]))
        for message in fitted.warnings:
            warn(message)
        own, markers = self._score(fitted, reads, rows), fitted.panel.markers
        sizes, where = self.experiment.outcome.differences(reads.betas[:, : len(markers)], fitted.target)
        directions = np.char.add(np.where(sizes > 0, "higher ", "lower "), where)
        differences = pd.DataFrame({"direction": directions, "delta_beta": sizes}, markers)
        reference = replace(fitted.reference, fingerprints=own.examined.fingerprints)
        return fitted._replace(reference=reference), own, differences

    def judge(self, splits: list[Split], doing: str, degradations: Degradations = ()) -> list[Judged]:
        return map_folds(
            partial(self._judge, degradations), self.experiment, {"": self.markers}, splits, doing
        )

    def _judge(self, degradations: Degradations, split: Split) -> Judged:
        fitted, reads, alternatives = self._fit(split)
        lacking = np.isnan(reads.betas[split.test, : len(fitted.panel.markers)]).mean(axis=1)
        reads, rng = self.experiment.samples.comparable(reads), np.random.default_rng(split.test[0])
        some = rng.permutation(split.test)[: max(_DEGRADED_CELLS // reads.betas.shape[1], _FEWEST_DEGRADED)]
        return Judged(
            self._score(fitted, reads.take(split.test), split.test),
            [
                self._score(fitted, degraded(reads.take(some), share, one_read, rng), some)
                for share, one_read in degradations
            ],
            lacking,
            {size: scores for size, scores in alternatives.items() if isinstance(size, int)},
        )

    def _fit(self, split: Split) -> tuple[Fitted, Reads, dict[Any, Array]]:
        """Also gives all samples' reads at the panel and its context, and the scores of the alternatives."""
        samples, rows = self.experiment.samples, split.train
        result = result_or_raise(run_fold(self.experiment, {"": self.markers}, split)[""])
        (learner,), panel, reads, target = (
            result.classifiers.values(),
            result.panel,
            result.reads,
            result.target,
        )
        assert reads is not None
        if isinstance(learner, Blend):
            columns = learner.narrow()
            panel, reads = panel.take(columns), reads.take(slice(None), columns)
        ranked = result.panel.markers if self.markers is self.screen else None
        others = self.screen.context(rows, target, ranked) if self.screen else pd.Index([])
        context = Panel(markers=list(others[~others.isin(panel.markers)]), means=[])
        reads = reads.beside(samples.values.reads(context.markers)) if context.markers else reads
        training, n_markers = samples.comparable(reads).take(rows), len(panel.markers)
        reference, scale = Reference.of(training, target, samples.strata.max() + 1, n_markers), None
        if isinstance(learner, Classifier):
            inputs = panel.inputs(training.betas[:, :n_markers], samples.sheet.iloc[rows])
            scale = LogitScale.of(learner.logits(inputs), target.strata, target.weights)
        warnings = list(dict.fromkeys(message for each in result.rankings for message in each.warnings))
        return Fitted(panel, context, learner, reference, scale, target, warnings), reads, result.alternatives

    def _score(self, fitted: Fitted, reads: Reads, rows: Index) -> Scored:
        examined = fitted.reference.examine(reads)
        scores = fitted.learner.scores(
            fitted.panel.inputs(examined.betas, self.experiment.samples.sheet.iloc[rows])
        )
        scores = fitted.scale.standardise(scores) if fitted.scale else scores
        return Scored(rows, scores, examined._replace(betas=np.empty((len(rows), 0))))


def _learner(given: dict[str, Any], outcome: Outcome, blend: Blend) -> dict[str, Learner]:
    """Of a model whose panel or classifier the user has fixed."""
    classifier = given["classifier"]
    if not outcome.labels:
        if classifier is not None:
            raise InputError("classifier= is for classes. Numbers and survival are fitted by regression.")
        return {BLEND: blend.set_params(most_sites=10**9) if given["top_k"] is None else blend}
    if isinstance(classifier, str | None):
        classifier = make_classifier(classifier or "mlp", seed=given["seed"])
    if (name := CLASSIFIERS.name_of(type(classifier))) is None:
        raise InputError(
            "A model takes only the classifiers of mb.classify, which it can save without pickle."
        )
    return {name: classifier}


def _require_no_leak(adata: AnnData, study: Study, features: list[str]) -> None:
    sheet, told = adata.obs.iloc[study.rows], study.description
    if study.design.compares_classes:
        require_unseen_labels(adata, study, "the cohort")
        refuse_labels_as_features(sheet, features, study.design)
    elif users := label_users(adata, study):
        raise NoHeldOutError(
            f"No sample can be held out, since {' and '.join(users)} has used the outcome of all."
        )
    else:
        outcome = told.sheet.drop(columns=list(study.design.table))
        for values in (named_covariate(sheet, name, "features") for name in features):
            if outcome.corrwith(values.rank(), method="spearman").abs().max() > 0.99:
                raise InputError(
                    f"The feature {listing([values.name])} gives the outcome away. Leave it out."
                )
