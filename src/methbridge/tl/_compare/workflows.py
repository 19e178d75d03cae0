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
from methbridge.pp.studies import build_study
from methbridge.select.registry import COMPARED_BY_DEFAULT, DEFAULT_METHOD
from methbridge.study.specification import Specification
from methbridge.study.splits import fewest_subjects
from methbridge.study.study import Study
from methbridge.tl._compare.baselines import baseline_figures
from methbridge.tl._compare.judging import on_test_cohort, resampled
from methbridge.tl._compare.planted import longest_run, planted_recovery
from methbridge.tl._compare.result import Comparison
from methbridge.tl._compare.run import OK, ComparisonRun
from methbridge.tl._held_out.fold import Experiment
from methbridge.tl._held_out.independent import independent_samples, shared_loci
from methbridge.tl._held_out.leaks import NoHeldOutError, require_unseen_labels
from methbridge.tl._keep import check_key, kept_in
from methbridge.tl._methods import Methods, named_selector, named_selectors

_SIZES = (1, 2, 3, 5, 10, 15, 25, 50)
# With fewer subjects in a group, even a perfect figure of `discover` could hardly be told from chance.
_FEWEST_TO_JUDGE = 5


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
    plant: int = 0,
    baselines: bool = True,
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
    adata, case, control, condition, subject, covariates, join_replicates, clean, seed
        As in `mb.tl.select`.
    methods
        Names, estimators and functions (see `mb.select.Foreign`). A dict names them, and a value in it may
        also be a dict of options: `{"no pairs": {"method": "cdreg", "lambda_c": 0}}`.
    top_k, panel_sizes
        The panel that the summary and the tests are about, and the others for the curves.
    design, folds
        `"cv"` for `folds`-fold cross-validation, or `"split"` for 80/20 splits.
    repeats
        By default as many as give about ten test sets.
    test
        An independent cohort with the same labels. The methods are then judged on random halves of it.
    prefilter
        Give methods that state no false discovery rate only so many sites, the best by moderated t.
    truth
        A column of `var` that marks the true markers, if there is one.
    plant
        So many times, give the cohort random labels and plant 20 regions that all cases carry, and as often
        20 that only 40% carry. `result.planted` then has each method's power and false finds.
    baselines
        Also judge a ridge regression, an elastic net and the default model of `mb.tl.train` on the same
        splits. `result.baselines` then shows what a short list of markers costs.
    checkpoint
        A folder for finished fits. The same call then goes on where it was interrupted.

    Returns
    -------
    A `Comparison`, whose `summary` has one row a method.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=1)
    >>> methods = ["clusters", "moderated_t"]
    >>> result = mb.tl.compare(cohort, methods=methods, case="case", control="control", folds=2, repeats=1)
    >>> auroc = result.summary["auroc"]
    """
    design = choice(design, ("cv", "split"), "design")
    sizes = None if panel_sizes is None else list(panel_sizes)
    _check_counts(
        top_k=(top_k, 1),
        folds=(folds, 2),
        plant=(plant, 0),
        repeats=(repeats, 1),
        prefilter=(prefilter, 1),
        panel_sizes=(min(sizes or [1]), 1),
    )
    selectors = named_selectors(methods, seed, prefilter)
    specification = Specification(
        labels=(control, case),
        condition=condition,
        covariates=covariates,
        subject=subject,
        join_replicates=join_replicates,
        clean=clean,
    )
    (adata, study), tested = build_study(adata, specification), dict[str, Any]()
    if test is None:
        require_unseen_labels(adata, study, "the cohort")
    else:
        check_cohort(test, "the test cohort")
        test = for_study(test, clean=clean, subject=subject)
        if not (shared := shared_loci(adata, test)).all():
            study = study.take_sites(np.flatnonzero(shared))
        tested["test_samples"] = independent_samples(adata, study, test)
    if plant:
        longest_run(study)  # A cohort without room is refused before the long part.
    top_k, sizes = _panel_sizes(study, top_k, sizes)
    classifiers = {"svm": SVM(balanced=True), "random_forest": RandomForest(100, random_state=seed)}
    experiment = Experiment.of(
        adata, study, classifiers=classifiers, sizes=sizes, gives_tables=True, checkpoint=checkpoint, **tested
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
    working = {name: each for name, each in selectors.items() if name not in run.failures}
    if baselines and not result.curves.empty:
        result.baselines = baseline_figures(experiment, plan, seed)
    if plant and working:
        result.planted = planted_recovery(adata, study, working, repeats=plant, seed=seed)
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
    key_added: str | None = None,
    **options: Any,
) -> Comparison:
    """`mb.tl.select`, and one round of cross-validation for an SVM on the sites that it hands over.

    For a method that states an error rate, each fold judges the sites that it has selected itself. A fold
    that selects none counts as chance, and if the whole cohort selects none, there is no held-out figure.
    Other methods are judged by their top sites.

    Parameters
    ----------
    adata, method, case, control, condition, subject, covariates, join_replicates, clean, seed, **options
        As in `mb.tl.select`.
    top_k
        The most sites that the held-out figures of the summary rest on.
    folds
        With 0, with fewer than five subjects in a group, or where the cohort allows no honest held-out
        figure, it only ranks.
    key_added
        Also keep the marker table in `adata.uns` under this name.

    Returns
    -------
    A `Comparison` of one method. The marker table is `result.markers[method]`. The fit to all samples runs
    beside those of the folds, so `seconds` in the summary includes some of their time.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=1)
    >>> result = mb.tl.discover(cohort, case="case", control="control", folds=2)
    >>> markers, auroc = result.markers["clusters"], result.summary["auroc"]
    """
    check_key(key_added)
    _check_counts(top_k=(top_k, 1), folds=(folds or None, 2))
    name, selector = method.lower(), named_selector(method, seed=seed, **options)
    specification = Specification(
        labels=(control, case),
        condition=condition,
        covariates=covariates,
        subject=subject,
        join_replicates=join_replicates,
        clean=clean,
    )
    given, (adata, study) = adata, build_study(adata, specification)
    top_k, sizes = _panel_sizes(study, top_k, None)
    classifiers, plan = {"svm": SVM(balanced=True)}, None
    experiment = Experiment.of(
        adata,
        study,
        classifiers=classifiers,
        sizes=sizes,
        gives_tables=True,
        selected_only=selector.record.states_error_rate,
    )
    is_small = fewest_subjects(study.design.classes, study.design.subjects) < _FEWEST_TO_JUDGE
    try:
        if folds and not is_small:
            require_unseen_labels(adata, study, "the cohort")
            plan = resampled(experiment, design="cv", folds=folds, repeats=1, seed=seed)
    except NoHeldOutError as error:
        warn(f"There is no held-out figure. {error}")
    run = ComparisonRun(
        adata=adata, experiment=experiment, plan=plan, top_k=top_k, seed=seed, times_methods=False
    )
    result = run.run({name: selector}, truth=_truth(adata, "truth"))
    if name not in run.wholes:
        raise run.failures[name]
    if run.failures:
        warn(f"There is no held-out figure, since a fit to part of the samples failed: {run.failures[name]}")
    if folds and (is_small or (plan and not run.plan)):
        cause = f"a group has fewer than {_FEWEST_TO_JUDGE} subjects" if is_small else "no site is selected"
        result.run["not_judged"] = f"There is no held-out figure, since {cause}."
    kept_in(given, key_added, result.markers[name])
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
