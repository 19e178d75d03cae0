"""Everything that is learnt from training samples, as one procedure that any set of them can go through."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.base import clone

from methbridge.classify import CLASSIFIERS, Classifier, make_classifier
from methbridge.core.arrays import Array, Index
from methbridge.core.contract import check_cohort
from methbridge.core.errors import InputError, listing, quiet, warn
from methbridge.core.parallel import parallel_map
from methbridge.core.sites import loci
from methbridge.core.study import Study, as_levels, as_text, require_column
from methbridge.datasets import MARKER_LISTS
from methbridge.io import read_site_list
from methbridge.select import Problem, Selector
from methbridge.tl._compare.methods import named_selectors
from methbridge.tl._held_out import require_unseen_labels, subject_names, training_part
from methbridge.tl._model.panel import Panel

_PANEL_SIZE = 25


@dataclass(kw_only=True, eq=False)
class Recipe:
    """`rows` are the samples of `adata` that take part. Methods take positions among those.

    Each of `contrasts` is one class against the others, or for two classes the only contrast.
    """

    adata: AnnData
    labels: list[str]
    rows: Index
    classes: NDArray[np.intp]
    subjects: NDArray[Any]
    contrasts: list[tuple[Study, Problem]]
    selector: Selector | None
    sites: pd.Index | None
    top_k: int | None
    features: list[str]
    classifier: Classifier

    @classmethod
    def of(
        cls,
        adata: AnnData,
        *,
        labels: Sequence[object],
        condition: str,
        subject: str | None,
        covariates: str | Sequence[str],
        features: str | Sequence[str],
        sites: str | Path | Collection[str] | None,
        method: Any,
        top_k: int | None,
        classifier: str | Classifier,
        seed: int,
    ) -> Self:
        require_unseen_labels(adata, "the cohort")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        classifier = make_classifier(classifier, seed=seed) if isinstance(classifier, str) else classifier
        if type(classifier) not in CLASSIFIERS.values():
            raise InputError(
                "A model takes only the classifiers of mb.classify, which it can save without pickle."
            )
        names, contrasts = _contrasts(
            adata, labels, condition=condition, subject=subject, covariates=covariates
        )
        study, is_case = contrasts[0][0], np.array([each.design.is_case for each, _ in contrasts])
        return cls(
            adata=adata,
            labels=names,
            rows=study.rows,
            classes=is_case[0].astype(np.intp) if len(names) == 2 else is_case.argmax(axis=0),
            subjects=subject_names(study),
            contrasts=contrasts,
            selector=None
            if sites is not None
            else next(iter(named_selectors([_named(method)], seed, None).values())),
            sites=None if sites is None else listed_sites(adata, sites),
            top_k=top_k,
            features=[features] if isinstance(features, str) else list(features),
            classifier=classifier,
        )

    def fit(self, part: Index) -> tuple[Panel, Classifier]:
        panel = Panel.learn(self.adata, self.rows[part], self._chosen(part), self.features)
        return panel, clone(self.classifier).fit(
            self.inputs(panel, part), self.classes[part], self.subjects[part]
        )

    def inputs(self, panel: Panel, part: Index) -> Array:
        rows = self.rows[part]
        return panel.inputs(panel.betas(self.adata)[rows], self.adata.obs.iloc[rows])

    def held_out_logits(self, splits: list[tuple[Index, Index]], doing: str) -> list[Array]:
        return parallel_map(
            self._logits, splits, doing, remote=True, bulky=self.contrasts[0][1].matrix.is_bulky
        )

    def _logits(self, split: tuple[Index, Index]) -> Array:
        with quiet():
            panel, classifier = self.fit(split[0])
        if len(classifier.classes_) < len(self.labels):
            raise InputError("A training part lacks one of the classes altogether.")
        return classifier.logits(self.inputs(panel, split[1]))

    def _chosen(self, part: Index) -> pd.Index:
        if self.selector is None:
            return self.sites
        lists = []
        for study, problem in self.contrasts:
            train = training_part(self.adata, study, problem, part)
            fitted = clone(self.selector).fit_problem(train)
            order, selected = (
                fitted.order_[train.testable[fitted.order_]],
                int(fitted.table_["selected"].sum()),
            )
            if self.top_k is None and fitted.chooses_panel and not selected:
                warn(f"As nothing is selected, the model reads the {_PANEL_SIZE} best sites.")
            size = self.top_k or (selected if fitted.chooses_panel and selected else _PANEL_SIZE)
            lists.append(order[:size])
        return self.adata.var_names[pd.unique(np.concatenate(lists))]


def _named(method: Any) -> Any:
    return ("method", method) if isinstance(method, dict) else method


def listed_sites(adata: AnnData, sites: str | Path | Collection[str]) -> pd.Index:
    """The loci of a named marker list, a file or a collection that the cohort has."""
    if isinstance(sites, str | Path):
        sites = MARKER_LISTS.get(str(sites).lower()) or read_site_list(sites)
    wanted = loci(pd.Index(list(sites), dtype=object)).unique()
    present = wanted.isin(loci(adata.var_names))
    if not present.any():
        raise InputError(f"The cohort has none of the listed markers, such as {listing(wanted[:3], 3)}.")
    if not present.all():
        warn(
            f"Left out: {(~present).sum():,} of the {len(wanted):,} listed markers, which the cohort lacks: "
            f"{listing(wanted[~present])}."
        )
    return wanted[present]


def _contrasts(
    adata: AnnData, labels: Sequence[object], **contrast: Any
) -> tuple[list[str], list[tuple[Study, Problem]]]:
    check_cohort(adata)
    if len(labels) == 2:
        study, problem = Problem.pose(adata, control=labels[0], case=labels[1], **contrast)
        return [study.control, study.case], [(study, problem)]
    column = require_column(adata.obs, contrast["condition"], "condition")
    names, given = as_text(pd.Series(labels)).tolist(), as_levels(adata.obs[column])
    if absent := [name for name in names if not given.eq(name.casefold()).any()]:
        raise InputError(
            f"No sample has the label {listing(absent)}; {column!r} holds "
            f"{listing(given.dropna().unique(), 10)}."
        )
    if len({name.casefold() for name in names}) < max(len(names), 3):
        raise InputError("A model needs two classes or more, each named once.")
    contrasts, used = [], given.isin([name.casefold() for name in names])
    for name in names:
        sides = pd.Series(np.where(given == name.casefold(), name, "the others"), given.index).where(
            used, given
        )
        with quiet() as notes:
            contrasts.append(
                Problem.pose(
                    adata,
                    obs=adata.obs.assign(**{column: sides}),
                    case=name,
                    control="the others",
                    **contrast,
                )
            )
    for note in notes:
        warn(note)
    return names, contrasts
