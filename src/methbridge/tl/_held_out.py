"""What keeps held-out samples unseen, in comparing and in training alike."""

from dataclasses import replace
from typing import Any

import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge.core.arrays import Index
from methbridge.core.contract import IMPUTED, steps, steps_that_used_labels
from methbridge.core.design import SUBJECT
from methbridge.core.errors import InputError, listing, quiet, warn
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.study import Study
from methbridge.pp._impute import filled_anew
from methbridge.select import Problem


class NoHeldOutError(InputError):
    """The cohort cannot give an honest held-out figure."""


def measured(adata: AnnData, study: Study, sites: pd.Index) -> MatrixView:
    """The study's values without those that were imputed, which have learnt from every sample."""
    matrix = MatrixView.of(adata, measured=True).take_rows(study.rows)
    return matrix if len(sites) == adata.n_vars else matrix.at_sites(adata.var_names.get_indexer(sites))


def training_part(adata: AnnData, study: Study, problem: Problem, rows: Index) -> Problem:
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
    if peeked := steps_that_used_labels(adata):
        raise NoHeldOutError(
            f"No sample of {which} can be held out, since {' and '.join(peeked)} has used the labels of all. "
            "Leave that step out: prefilter= screens sites within each fold, and a batch can be a covariate."
        )
    if shared := dict.fromkeys(step.get("method") for step in steps(adata) if step.get("cohort_wide")):
        warn(f"{listing(shared)} worked on all samples of {which} at once, though without their labels.")
