"""The fold function: choose sites and fit classifiers on some samples, and score others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.batching import interleaved_map
from methbridge._runtime.cluster import active_client
from methbridge._runtime.errors import quiet, warn
from methbridge._runtime.memory import available_memory
from methbridge._runtime.parallel import parallel_map
from methbridge.classify.learner import Learner
from methbridge.classify.target import Target
from methbridge.cohort.names import find_column
from methbridge.cohort.sites import loci
from methbridge.cohort.state import state_of
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import MatrixView, spans
from methbridge.matrix.layers import IMPUTED
from methbridge.pp.imputation import imputed
from methbridge.select import Selector
from methbridge.study.columns import encode_all
from methbridge.study.design import Design
from methbridge.study.splits import SubjectSplitter
from methbridge.study.study import Study
from methbridge.tl._fit import Fit
from methbridge.tl._held_out.checkpoint import Checkpoints
from methbridge.tl._held_out.samples import LabelledSamples
from methbridge.tl._outcomes.classes import Classes
from methbridge.tl._outcomes.outcome import Outcome
from methbridge.tl._panel import Panel, Reads

Result = TypeVar("Result")
DEFAULT_PANEL_SIZE = 25
# What gives a fold its markers: a selector, a list that is fixed beforehand, or a search for other markers.
MarkerSource: TypeAlias = "Selector | pd.Index | MarkerSearch"
# A classifier's name, and the size of its panel. A size of None is the selector's own.
Candidate: TypeAlias = tuple[str, int | None]
# What a fit holds for each site, and how many sites all folds that share their passes may have together.
_BYTES_A_SITE, _INTERLEAVED_SITES = 500, 2**22


class MarkerSearch(Protocol):
    """Finds markers without a selector. If they are not single sites, it reads them itself."""

    def choose(self, rows: Index, size: int | None, target: Target) -> tuple[Panel, Reads | None, Target]:
        """The panel that these of the study's samples choose, all its samples' reads, and the target."""


class Split(NamedTuple):
    train: Index
    test: Index


class FoldResult(NamedTuple):
    """What one method has made of one split.

    `rankings` has one entry for two classes, and otherwise one a class. `logits` are of the test samples, and
    so are the scores of a blend's `alternatives`. If the experiment keeps its fits, there are also the
    `classifiers`, and all samples' `reads` at the panel.
    """

    rankings: list[Fit]
    panel: Panel
    logits: dict[Candidate, Array]
    alternatives: dict[Any, Array]
    classifiers: dict[Candidate, Learner]
    target: Target
    reads: Reads | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """All that folds have in common. They train on rows of `samples`, and test rows of `test_samples`."""

    study: Study
    samples: LabelledSamples
    test_samples: LabelledSamples
    outcome: Outcome
    classifiers: Mapping[str, Learner]
    sizes: Sequence[int | None]
    checkpoints: Checkpoints
    features: dict[str, list[str] | None] = field(default_factory=dict)
    keeps_fits: bool = False
    # Whether the fit to all samples is to give tables, and not just a panel.
    gives_tables: bool = False
    # Whether a panel stops at the sites that the method has selected. An empty one classifies by chance.
    selected_only: bool = False
    # For a cohort that was imputed: its values as they were measured, and how they were filled in.
    measured: MatrixView | None = None
    imputation: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        adata: AnnData,
        study: Study,
        *,
        outcome: Outcome | None = None,
        checkpoint: Any = None,
        **given: Any,
    ) -> Self:
        outcome = outcome or Classes.of(study)
        samples, measured = LabelledSamples.of(adata, study, outcome.strata(study.design)), None
        if IMPUTED in adata.layers:
            measured = MatrixView.of(adata, measured=True).take_rows(study.rows)
            if len(study.sites) < adata.n_vars:
                measured = measured.at_sites(adata.var_names.get_indexer(study.sites.index))
        imputation = state_of(adata).imputation
        return cls(
            **{"test_samples": samples, **given},
            study=study,
            outcome=outcome,
            samples=samples,
            checkpoints=Checkpoints(checkpoint, study, imputation),
            measured=measured,
            imputation=imputation,
        )

    @property
    def everyone(self) -> Index:
        return np.arange(len(self.study.rows))

    def splits(self, splitter: SubjectSplitter) -> list[Split]:
        return list(map(Split._make, splitter.split(None, self.samples.strata, self.study.design.subjects)))

    def target(self, training: Design, rows: Index) -> Target:
        """It keeps a model from learning the covariates through the markers, except those that it reads."""
        hidden = [name for name in training.table if not find_column(self.features, name)]
        return self.outcome.target(training, self.samples.strata[rows], encode_all(training.table[hidden]))

    def training_study(self, rows: Index) -> Study:
        """If the cohort was imputed, these samples are imputed anew among themselves."""
        if len(rows) == len(self.study.rows):
            return self.study
        study = self.study.take_rows(rows)
        if self.measured is None:
            return study
        matrix = self.measured.take_rows(rows)
        with quiet():
            return replace(study, matrix=imputed(matrix, **self.imputation) if self.imputation else matrix)


def run_folds(
    experiment: Experiment, methods: Mapping[str, MarkerSource], splits: list[Split], doing: str
) -> list[dict[str, FoldResult | Exception]]:
    return map_folds(partial(run_fold, experiment, methods), experiment, methods, splits, doing)


def map_folds(
    task: Callable[[Split], Result],
    experiment: Experiment,
    methods: Mapping[str, MarkerSource],
    splits: list[Split],
    doing: str,
) -> list[Result]:
    """For a `task` that calls `run_fold` with these methods."""
    most = _folds_that_fit(experiment, methods)
    # Each fold of an imputed cohort has a matrix of its own.
    is_shared = experiment.measured is None
    return map_splits(task, experiment.study.matrix, splits, doing, most_at_once=most, is_shared=is_shared)


def map_splits(
    task: Callable[[Split], Result],
    matrix: MatrixView,
    splits: list[Split],
    doing: str,
    *,
    most_at_once: int,
    is_shared: bool = True,
) -> list[Result]:
    """Side by side, as far as memory allows. Those of a bulky matrix take turns, and share their passes."""
    if not matrix.is_bulky or active_client():
        return parallel_map(
            task, splits, doing, remote=True, bulky=most_at_once == 1, most_at_once=most_at_once
        )
    size = min(most_at_once, _INTERLEAVED_SITES // matrix.shape[1]) if is_shared else 1
    groups = [splits[part] for part in spans(len(splits), size)]
    return list(chain(*parallel_map(partial(interleaved_map, task), groups, doing, bulky=True)))


def _folds_that_fit(experiment: Experiment, methods: Mapping[str, MarkerSource]) -> int:
    """At least one, since a method that does not fit even alone says so itself."""
    copies = max(
        (each.record.memory_copies for each in methods.values() if isinstance(each, Selector)), default=0
    )
    (n_samples, n_sites), is_imputed = experiment.study.matrix.shape, experiment.measured is not None
    needed = n_sites * (8 * n_samples * (copies + is_imputed) + _BYTES_A_SITE)
    return max(int(available_memory() // needed), 1)


def run_fold(
    experiment: Experiment, methods: Mapping[str, MarkerSource], split: Split
) -> dict[str, FoldResult | Exception]:
    """By method, its result or else why it failed. Nothing in a result has learnt from a test sample."""
    try:
        training = experiment.training_study(split.train)
        studies = training.two_group_studies() if training.design.compares_classes else [training]
        target = experiment.target(training.design, split.train)
    except Exception as error:
        return dict.fromkeys(methods, error)
    outcomes = dict[str, FoldResult | Exception]()
    for name, source in methods.items():
        try:
            if isinstance(source, Selector | pd.Index):
                rankings, markers = _choose_markers(experiment, studies, source, split.train)
                panel, reads, own = Panel(markers=list(markers), means=[]), None, target
            else:
                rankings, (panel, reads, own) = [], source.choose(split.train, experiment.sizes[-1], target)
            outcomes[name] = _fit_and_score(
                experiment, FoldResult(rankings, panel, {}, {}, {}, own), reads, split
            )
        except Exception as error:
            outcomes[name] = error
    return outcomes


def result_or_raise(outcome: FoldResult | Exception) -> FoldResult:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _choose_markers(
    experiment: Experiment, studies: list[Study], source: "Selector | pd.Index", rows: Index
) -> tuple[list[Fit], pd.Index]:
    """The loci of the largest panel, best first."""
    if not isinstance(source, Selector):
        return [], source
    is_whole, size = len(rows) == len(experiment.study.rows), experiment.sizes[-1]
    kept = None if is_whole and experiment.gives_tables else size or DEFAULT_PANEL_SIZE
    rankings = [experiment.checkpoints.fit(source, study, rows, kept) for study in studies]
    best = []
    for study, ranking in zip(studies, rankings, strict=True):
        order = ranking.order[: ranking.n_selected] if experiment.selected_only else ranking.order
        own = ranking.n_selected if source.record.chooses_panel else 0
        if is_whole and size is None and source.record.chooses_panel and not own:
            warn(f"As nothing is selected, the model reads the {DEFAULT_PANEL_SIZE} best sites.")
        best.append(order[study.testable[order]][: size or own or DEFAULT_PANEL_SIZE])
    return rankings, loci(experiment.study.sites.index[np.concatenate(best)]).unique()


def _fit_and_score(
    experiment: Experiment, result: FoldResult, reads: Reads | None, split: Split
) -> FoldResult:
    known, new, panel = experiment.samples, experiment.test_samples, result.panel
    if not (len(split.test) or experiment.keeps_fits):
        return result
    if not panel.markers:
        candidates = product(experiment.classifiers, experiment.sizes)
        return result._replace(logits=dict.fromkeys(candidates, np.zeros((len(split.test), 2))))
    reads = reads or known.values.reads(panel.markers)
    betas = known.comparable(reads).betas
    seen = betas[split.train]
    unseen = (betas if new is known else new.comparable(new.values.reads(panel.markers)).betas)[split.test]
    means = np.nan_to_num(column_means(seen), nan=0.5)
    panel = replace(panel, means=means.tolist(), features=experiment.features)
    for size in experiment.sizes:
        # The largest panel is the whole list, which for several classes has `size` markers of each.
        used = None if size == experiment.sizes[-1] else size
        inputs = panel.first(used).inputs(seen[:, :used], known.sheet.iloc[split.train])
        test_inputs = panel.first(used).inputs(unseen[:, :used], new.sheet.iloc[split.test])
        for name, classifier in experiment.classifiers.items():
            fitted = clone(classifier).learn(inputs, result.target)
            if len(split.test):
                result.logits[name, size] = fitted.scores(test_inputs)
                result.alternatives.update(fitted.alternatives(test_inputs))
            if experiment.keeps_fits:
                result.classifiers[name, size] = fitted
    return result._replace(panel=panel, reads=reads if experiment.keeps_fits else None)
