"""Which samples each fit may see, and which it is then judged on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import pp
from methbridge.core.contract import IMPUTED, KEY, check_betas, steps
from methbridge.core.design import SUBJECT, Design
from methbridge.core.errors import InputError, count, listing, quiet, warn
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.platforms import UNKNOWN, agreed
from methbridge.core.sites import loci
from methbridge.core.splits import deal_folds, fewest_subjects
from methbridge.core.study import Study, resolve_study
from methbridge.pp._impute import filled_anew
from methbridge.select import Problem

Rows = NDArray[np.intp]
_FEWEST_SUBJECTS = 3


class NoHeldOutError(InputError):
    """The cohort cannot give an honest held-out figure."""


class Split(NamedTuple):
    """Selection and classifiers see `train`. Each of `tests` is rows of the plan's `held_out` matrix."""

    train: Rows
    tests: list[Rows]


@dataclass(frozen=True, eq=False)
class Plan:
    """`overlap` is the ratio of test to training samples, by which splits' results resemble each other."""

    splits: list[Split]
    held_out: MatrixView
    design: Design
    overlap: float
    description: str


def measured(adata: AnnData, study: Study, sites: pd.Index) -> MatrixView:
    """The study's values without those that were imputed, which have learnt from every sample."""
    matrix = MatrixView.of(adata, measured=True).take_rows(study.rows)
    return matrix if len(sites) == adata.n_vars else matrix.at_sites(adata.var_names.get_indexer(sites))


def training_part(adata: AnnData, study: Study, problem: Problem, rows: Rows) -> Problem:
    """The problem of some samples. If the cohort was imputed, they are imputed anew among themselves."""
    if len(rows) == len(study.rows):
        return problem
    if IMPUTED not in adata.layers:
        return problem.take_rows(rows)
    matrix = measured(adata, study, problem.sites.index).take_rows(rows)
    if methods := [step["method"] for step in steps(adata) if step["step"] == "impute"]:
        with quiet():
            matrix = filled_anew(matrix, methods[-1])
    return replace(problem.take_rows(rows), matrix=matrix)


def subject_names(study: Study) -> NDArray[Any]:
    """Names and not codes, so that the order of the samples has no say in the folds."""
    own = "\0" + study.table.index.to_series()
    return (
        study.table[SUBJECT].where(study.table[SUBJECT].notna(), own) if SUBJECT in study.table else own
    ).to_numpy()


def require_unseen_labels(adata: AnnData, which: str) -> None:
    if peeked := dict.fromkeys(step["step"] for step in steps(adata) if step.get("uses_labels")):
        raise NoHeldOutError(
            f"No sample of {which} can be held out, since {' and '.join(peeked)} has used the labels of all. "
            "Leave that step out: prefilter= screens sites within each fold, and a batch can be a covariate."
        )
    if shared := dict.fromkeys(step.get("method") for step in steps(adata) if step.get("cohort_wide")):
        warn(f"{listing(shared)} worked on all samples of {which} at once, though without their labels.")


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
    if ":" in adata.var_names[0]:
        cohorts = {"the cohort": adata, "the test cohort": test}
        agreed(
            "genome build",
            {name: each.uns.get(KEY, {}).get("genome", UNKNOWN) for name, each in cohorts.items()},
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
