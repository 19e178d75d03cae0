"""`mb.tl.compare` and `mb.tl.discover`."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, warn
from methbridge._runtime.options import choice
from methbridge.classify import SVM, RandomForest
from methbridge.cohort.contract import check_cohort
from methbridge.pp.cleaning import for_study
from methbridge.select import COMPARED_BY_DEFAULT, DEFAULT_METHOD
from methbridge.study.study import Study
from methbridge.tl._compare.judging import on_test_cohort, resampled
from methbridge.tl._compare.result import Comparison
from methbridge.tl._compare.run import OK, ComparisonRun
from methbridge.tl._held_out.fold import Experiment
from methbridge.tl._held_out.independent import independent_samples, shared_loci
from methbridge.tl._held_out.leaks import NoHeldOutError, require_unseen_labels
from methbridge.tl._methods import Methods, named_selector, named_selectors

_SIZES = (1, 2, 3, 5, 10, 15, 25, 50)


def compare(
    adata: AnnData,
    *,
    methods: Methods = COMPARED_BY_DEFAULT,
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    join_replicates: bool = True,
    clean: bool = True,
    top_k: int = 25,
    design: str = "cv",
    folds: int = 5,
    repeats: int | None = None,
    test: AnnData | None = None,
    prefilter: int | None = None,
    panel_sizes: Sequence[int] | None = None,
    truth: str | None = "truth",
    checkpoint: str | Path | None = None,
    seed: int = 0,
) -> Comparison:
    """Judge selectors by how well their top sites classify samples that they never saw.

    The contrast is given as to `mb.tl.select`. Imputation, screening, selection and scaling are learnt anew
    in each training part. A method that fails is shown as such, and the others finish.

    With covariates, every figure is the skill beyond them: cases are set against controls with the same
    covariates. `covariates_auroc` says what the covariates reach alone.

    Parameters
    ----------
    methods
        Names, estimators and functions (see `mb.select.Foreign`). A dict names them, and a value in it may
        also be a dict of options: `{"no pairs": {"method": "cdreg", "lambda_c": 0}}`.
    top_k, panel_sizes
        The panel that the summary and the tests are about, and the others for the curves.
    design
        `"cv"` for `folds`-fold cross-validation, or `"split"` for 80/20 splits.
    repeats
        By default as many as give about ten test sets.
    test
        An independent cohort with the same labels. The methods are then judged on random halves of it.
    prefilter
        Give methods that state no false discovery rate only so many sites, the best by moderated t.
    truth
        A column of `var` that marks the true markers, if there is one.
    checkpoint
        A folder for finished fits. The same call then goes on where it was interrupted.
    """
    design = choice(design, ("cv", "split"), "design")
    sizes = None if panel_sizes is None else list(panel_sizes)
    _check_counts(
        top_k=(top_k, 1),
        folds=(folds, 2),
        repeats=(repeats, 1),
        prefilter=(prefilter, 1),
        panel_sizes=(min(sizes or [1]), 1),
    )
    selectors = named_selectors(methods, seed, prefilter)
    contrast: dict[str, Any] = {
        "labels": (control, case),
        "condition": condition,
        "subject": subject,
        "covariates": covariates,
        "join_replicates": join_replicates,
    }
    adata = for_study(adata, clean=clean, subject=subject)
    study, tested = Study.from_anndata(adata, **contrast), {}
    if test is None:
        require_unseen_labels(adata, study, "the cohort")
    else:
        check_cohort(test, "the test cohort")
        test = for_study(test, clean=clean, subject=subject)
        if not (shared := shared_loci(adata, test)).all():
            study = study.take_sites(np.flatnonzero(shared))
        tested["test_samples"] = independent_samples(adata, study, test, contrast)
    top_k, sizes = _panel_sizes(study, top_k, sizes)
    classifiers = {"svm": SVM(balanced=True), "random_forest": RandomForest(100, random_state=seed)}
    experiment = Experiment.of(
        adata, study, classifiers=classifiers, sizes=sizes, checkpoint=checkpoint, **tested
    )
    if test is None:
        plan = resampled(experiment, design=design, folds=folds, repeats=repeats, seed=seed)
    else:
        plan = on_test_cohort(experiment, repeats=repeats, seed=seed)
    run = ComparisonRun(adata=adata, experiment=experiment, plan=plan, top_k=top_k, seed=seed)
    result = run.run(selectors, truth=_truth(adata, truth), prefilter=prefilter)
    for name, status in result.summary["status"].items():
        if status != OK:
            warn(f"{name} is left out of the comparison: {status}")
    return result


def discover(
    adata: AnnData,
    *,
    method: str = DEFAULT_METHOD,
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    join_replicates: bool = True,
    clean: bool = True,
    top_k: int = 25,
    folds: int = 5,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """`mb.tl.select`, and one round of cross-validation for the SVM on its top sites.

    Where the cohort allows no honest held-out figure, or with `folds=0`, it only ranks. The marker table is
    `result.markers[method]`.
    """
    _check_counts(top_k=(top_k, 1), folds=(folds or None, 2))
    name, selector = method.lower(), named_selector(method, seed=seed, **options)
    adata = for_study(adata, clean=clean, subject=subject)
    study = Study.from_anndata(
        adata,
        labels=(control, case),
        condition=condition,
        subject=subject,
        covariates=covariates,
        join_replicates=join_replicates,
    )
    top_k, sizes = _panel_sizes(study, top_k, None)
    experiment, plan = Experiment.of(adata, study, classifiers={"svm": SVM(balanced=True)}, sizes=sizes), None
    try:
        if folds:
            require_unseen_labels(adata, study, "the cohort")
            plan = resampled(experiment, design="cv", folds=folds, repeats=1, seed=seed)
    except NoHeldOutError as error:
        warn(f"There is no held-out figure. {error}")
    run = ComparisonRun(adata=adata, experiment=experiment, plan=plan, top_k=top_k, seed=seed)
    result = run.run({name: selector}, truth=_truth(adata, "truth"))
    if name not in run.wholes:
        raise run.failures[name]
    if run.failures:
        warn(f"There is no held-out figure, since a fit to part of the samples failed: {run.failures[name]}")
    return result


def _panel_sizes(study: Study, top_k: int, sizes: list[int] | None) -> tuple[int, list[int]]:
    """Those that the cohort has enough sites for."""
    most = max(int(study.testable.sum()), 1)
    top_k = min(top_k, most)
    return top_k, sorted({top_k, *(size for size in (_SIZES if sizes is None else sizes) if size <= most)})


def _check_counts(**given: tuple[Any, int]) -> None:
    for name, (value, least) in given.items():
        if value is not None and not (isinstance(value, Integral) and least <= int(value) <= 100_000):
            raise InputError(f"{name} must be a whole number from {least} to 100,000, not {value!r}.")


def _truth(adata: AnnData, column: str | None) -> str | None:
    if column in adata.var and (
        pd.api.types.is_bool_dtype(adata.var[column]) or adata.var[column].isin([0, 1]).all()
    ):
        return column
    if column not in (None, "truth"):
        raise InputError(f"var has no column {column!r} of true and false.")
    return None
