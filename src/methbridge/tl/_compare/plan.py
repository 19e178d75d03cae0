"""Which samples each fit may see, and which it is then judged on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import pp
from methbridge.core.arrays import Index
from methbridge.core.contract import check_betas, genome_of
from methbridge.core.design import Design
from methbridge.core.errors import InputError, count, listing, quiet, warn
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.platforms import agreed
from methbridge.core.sites import is_position, loci
from methbridge.core.splits import deal_folds, fewest_subjects
from methbridge.core.study import Study, resolve_study
from methbridge.select import Problem
from methbridge.tl._held_out import NoHeldOutError, measured, require_unseen_labels, subject_names

_FEWEST_SUBJECTS = 3


class Split(NamedTuple):
    """Selection and classifiers see `train`. Each of `tests` is rows of the plan's `held_out` matrix."""

    train: Index
    tests: list[Index]


@dataclass(frozen=True, eq=False)
class Plan:
    """`overlap` is the ratio of test to training samples, by which splits' results resemble each other."""

    splits: list[Split]
    held_out: MatrixView
    design: Design
    overlap: float
    description: str


def resampled(
    adata: AnnData, study: Study, *, design: str, folds: int, repeats: int | None, seed: int
) -> Plan:
    is_case, subjects = study.design.is_case, subject_names(study)
    if (fewest := fewest_subjects(is_case, subjects)) < _FEWEST_SUBJECTS:
        raise NoHeldOutError(f"To hold samples out each group needs three subjects, and one has {fewest}.")
    folds, rng = min(folds if design == "cv" else 5, fewest), np.random.default_rng(seed)
    repeats = repeats or (max(10 // folds, 1) if design == "cv" else 10)
    splits = []
    for _ in range(repeats):
        fold = deal_folds(is_case, subjects, folds, rng)
        for held in range(folds if design == "cv" else 1):
            splits.append(Split(np.flatnonzero(fold != held), [np.flatnonzero(fold == held)]))
    share = round(100 / folds)
    kind = f"{folds}-fold cross-validation" if design == "cv" else f"{100 - share}/{share} split"
    description = f"{count(repeats, 'round')} of {kind}, with each subject's samples kept together"
    return Plan(splits, measured(adata, study, adata.var_names), study.design, 1 / (folds - 1), description)


def shared_loci(adata: AnnData, test: AnnData) -> NDArray[np.bool_]:
    """The sites that the test cohort has measured, since no other could be a marker there."""
    if is_position(adata.var_names[0]):
        cohorts = {"the cohort": adata, "the test cohort": test}
        agreed(
            "genome build",
            {name: genome_of(each) for name, each in cohorts.items()},
        )
    has_values = MatrixView.of(test).map_sites(lambda values, _: ~np.isnan(values).all(axis=0))
    shared = loci(adata.var_names).isin(loci(test.var_names)[has_values])
    if not shared.any():
        raise InputError(f"The test cohort has none of the sites, such as {listing(adata.var_names[:3], 3)}.")
    if not shared.all():
        warn(f"Only the {shared.sum():,} of {len(shared):,} sites that the test cohort has are ranked.")
    return shared


def independent(
    adata: AnnData,
    study: Study,
    problem: Problem,
    test: AnnData,
    contrast: dict[str, Any],
    *,
    repeats: int | None,
    seed: int,
) -> Plan:
    """The CDReg paper's design: one fit to the whole cohort, judged on random halves of another."""
    require_unseen_labels(test, "the test cohort")
    contrast = {**contrast, "covariates": ()}
    with quiet():
        whole = resolve_study(test.obs, **contrast)
    seen = pd.Index(subject_names(whole)).isin(subject_names(study)) | whole.table.index.isin(
        study.table.index
    )
    if seen.all():
        raise InputError(
            "Every sample or subject of the test cohort has an id that the training cohort has too. If they "
            "are different people, rename them."
        )
    if seen.any():
        warn(
            "Left out of the test cohort, as training saw their subjects: "
            f"{listing(whole.table.index[seen])}."
        )
    kept = np.flatnonzero(~test.obs_names.isin(whole.table.index[seen]))
    unseen, wanted = resolve_study(test.obs.iloc[kept], **contrast), loci(problem.sites.index)
    with quiet():
        panel = pp.by_locus(test, sites=wanted)
    held_out = MatrixView.of(panel, measured=True).take_rows(kept[unseen.rows])
    held_out = held_out.at_sites(panel.var_names.get_indexer(wanted))
    check_betas(*held_out.extremes(), "the test cohort")
    rng, subjects = np.random.default_rng(seed), subject_names(unseen)
    halves = [
        np.flatnonzero(deal_folds(unseen.design.is_case, subjects, 2, rng)) for _ in range(repeats or 10)
    ]
    everyone = np.arange(len(study.rows))
    # The fits to four fifths are judged on nothing. They show how stable the list is.
    try:
        partial = resampled(adata, study, design="split", folds=5, repeats=5, seed=seed).splits
    except NoHeldOutError:
        partial = []
    splits = [Split(everyone, halves), *(Split(split.train, []) for split in partial)]
    description = (
        f"{len(halves)} random halves of an independent cohort of {count(held_out.shape[0], 'sample')}"
    )
    return Plan(splits, held_out, unseen.design, 1.0, description)
