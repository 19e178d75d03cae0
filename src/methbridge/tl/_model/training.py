"""`mb.tl.train` and `mb.tl.robustness`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import __version__
from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.options import choice
from methbridge.classify import Classifier
from methbridge.cohort.contract import steps
from methbridge.r.client import r_provenance
from methbridge.select import Selector
from methbridge.study.columns import as_text, declared, encode_all, require_column
from methbridge.study.group_samples import covariate_table
from methbridge.study.splits import SubjectSplitter, fewest_subjects
from methbridge.tl._held_out.fold import Experiment
from methbridge.tl._model.evaluation import evaluate
from methbridge.tl._model.held_out import HeldOut, require_controls
from methbridge.tl._model.limits import DEGRADATIONS
from methbridge.tl._model.model import Model
from methbridge.tl._model.procedure import Procedure
from methbridge.tl._model.screening import SCREENING, Screen
from methbridge.tl._model.window_features import WindowSource
from methbridge.tl.result_tables import OVERALL


def train(
    adata: AnnData,
    *,
    case: object = None,
    control: object = None,
    classes: str | Sequence[object] | None = None,
    target: str | None = None,
    survival: Sequence[Any] | None = None,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    join_replicates: bool = True,
    clean: bool = True,
    method: Any = None,
    background: AnnData | None = None,
    top_k: int | None = None,
    sites: str | Path | Collection[str] | None = None,
    features: str | Sequence[str] = (),
    classifier: str | Classifier | None = None,
    specificity: float | None = None,
    max_missing: float | None = None,
    tissue: str | None = None,
    hold_out: str = "folds",
    folds: int = 5,
    seed: int = 0,
) -> Model:
    """Fit a model of classes, of a number or of survival, and judge the whole procedure by cross-validation.

    By default the model is a blend of regressions, which reads as few sites as do as well as all. If you give
    `method`, `top_k`, `sites` or `classifier`, it reads a fixed panel instead.

    The model that is returned has learnt from every sample. The held-out scores give its probabilities, its
    threshold and its intervals. The probabilities hold for the training cohort's share of cases.

    Parameters
    ----------
    adata
        The training cohort, which is not changed.
    case, control
        Two labels in `obs[condition]`. Samples with another label are left out.
    classes
        In place of `case` and `control`, three or more labels, or `"all"`, as for the tissue of origin.
    target
        In place of classes, a column of `obs` with the number to predict, such as age.
    survival
        In place of classes, the columns of times and of events, as `mb.tl.ewas` takes them.
    condition
        The column of `obs` that holds the labels.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated. A
        subject's samples are held out together.
    covariates
        Columns of `obs` to adjust for. The figures then show what the markers add to them.
    join_replicates
        Count samples whose values show them to be replicates as one subject.
    clean
        Clean the cohort as `mb.tl.select` does.
    method
        What chooses the markers: a selector as `mb.tl.compare` takes them, or `"assay"` for the windows of
        `mb.tl.assay_markers`. A dict gives options, as in `{"method": "assay", "direction": "hypo"}`.
        A fixed panel for classes comes from `"clusters"` by default, and one for a number or survival has the
        sites that correlate best.
    background
        For `"assay"`, a cohort in which the windows must be quiet too.
    top_k
        How many markers to read, for each class. By default a method that chooses a panel keeps that,
        `"assay"` gives up to 10 windows, and the others give 25 sites.
    sites
        A fixed panel in place of a selection: ids, a file of ids, or a name in `mb.datasets.MARKER_LISTS`. If
        it was chosen on these samples, the figures are too good.
    features
        Columns of `obs`, such as age, that the classifier reads beside the markers.
    classifier
        `"mlp"`, `"mlp_search"`, `"logistic"`, `"svm"`, `"random_forest"`, or an estimator of `mb.classify`.
        For a fixed panel it is `"mlp"` by default. Numbers and survival take none.
    specificity
        Set the threshold so that at least this share of new controls is expected to test negative. Otherwise
        the threshold is a probability of 0.5.
    max_missing
        A sample that lacks a larger share of the markers gets no call, here and in `mb.tl.predict`. By
        default it is 0.2 for a fixed panel, and the blend goes by how much of a sample it needs.
    tissue
        A column of `obs` by which the figures are also given.
    hold_out
        `"folds"` for cross-validation, or `"tissue"` to leave out one tissue at a time.
    folds
        The number of folds.
    seed
        Seeds the folds, the selector and the classifier.

    Returns
    -------
    The model, with its held-out figures in `model.evaluation`.

    See Also
    --------
    predict : Apply the model to new samples.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> bool(model.evaluation.loc["all samples", "auroc"] > 0.9)
    True
    """
    procedure = Procedure.of(**locals())
    experiment, outcome = procedure.experiment, procedure.experiment.outcome
    samples, design = experiment.samples, experiment.study.design
    if specificity is not None:
        if len(outcome.labels) != 2 or not 0 < specificity < 1:
            raise InputError("specificity lies between 0 and 1, and is for a case and a control.")
        require_controls(samples.effective_subjects(0), specificity)
    tissues = (
        None if tissue is None else as_text(samples.sheet[require_column(samples.sheet, tissue, "tissue")])
    )
    by_tissue = choice(hold_out, ("folds", "tissue"), "hold_out") == "tissue"
    check_constraints({"folds": [interval(2, None, whole=True)]}, {"folds": folds}, "train")
    splits = experiment.splits(
        SubjectSplitter(folds, leave_out=_levels(tissues) if by_tissue else None, random_state=seed)
    )

    final, own, differences = procedure.fit_to_all()
    pooled = HeldOut(procedure, procedure.judge(splits, "Cross-validating", DEGRADATIONS))
    if specificity is not None:
        pooled.set_specificity(specificity, own)
    held_out = pooled.table().loc[samples.sheet.index].rename_axis("sample")
    evaluation = _evaluation(experiment, held_out, tissues, seed)
    if sites is not None:
        warn("The panel was given, so the figures are held out only if it was not chosen on these samples.")
    calibration, limits = pooled.calibration, pooled.limits()
    if final.scale is not None:
        calibration = calibration.for_logits_on(final.scale)
        limits = replace(
            limits, calibrations=[each.for_logits_on(final.scale) for each in limits.calibrations]
        )
    source = procedure.markers
    run = {
        "condition": outcome.name,
        "covariates": list(design.covariate_names),
        "covariates_read_as": {name: procedure.record["read_as"][name] for name in design.covariate_names},
        "covariates_auroc": evaluation.iloc[0].get("covariates_auroc"),
        "samples": dict(
            zip(outcome.labels or ["samples"], np.bincount(design.classes).tolist(), strict=True)
        ),
        **{name: procedure.record[name] for name in ("replicates", "subject", "cleaning")},
        **_method_record(source),
        "r_versions": r_provenance(source.record.r_packages if isinstance(source, Selector) else ()).get(
            "versions", {}
        ),
        "classifier": next(iter(experiment.classifiers)),
        "settings": final.learner.settings(),
        "specificity": specificity,
        "max_missing": procedure.max_missing,
        "design": "one tissue left out at a time" if by_tissue else f"{len(splits)}-fold cross-validation",
        "seed": seed,
        "preprocessing": [
            step["step"] + (f" ({step['method']})" if "method" in step else "") for step in steps(adata)
        ],
        "version": __version__,
    }
    model = Model(
        outcome=outcome,
        panel=final.panel.trained_on(adata),
        classifier=final.learner,
        calibration=calibration,
        context=final.context.trained_on(adata),
        reference=final.reference,
        limits=limits,
        evaluation=evaluation,
        run=run,
        panel_sizes=pooled.panel_sizes(),
        held_out=held_out if tissues is None else held_out.assign(tissue=tissues),
        differences=differences,
        record=procedure.record,
    )
    if not model.beats_chance:
        warn("On held-out samples, the model is not shown to do better than chance.")
    return model


def _evaluation(
    experiment: Experiment, held_out: pd.DataFrame, tissues: pd.Series | None, seed: int
) -> pd.DataFrame:
    """The first row also has what the sheet's columns reach alone."""
    samples, outcome, design = experiment.samples, experiment.outcome, experiment.study.design
    subjects = pd.Series(design.subjects, samples.sheet.index)
    evaluation = evaluate(held_out, truth=outcome.known(design), by=tissues, subjects=subjects)
    named = [declared(name, is_number=levels is None) for name, levels in experiment.features.items()]
    columns = np.hstack([design.covariates, encode_all(covariate_table(samples.sheet, named))])
    if not columns.shape[1]:
        return evaluation
    called = held_out["prediction"].notna().to_numpy()
    beside = outcome.beside(held_out.assign(subject=subjects)[called], columns[called], seed)
    return evaluation.join(pd.DataFrame(beside, [OVERALL]))


def robustness(adata: AnnData, *, draws: int = 100, share: float = 0.44, **training: Any) -> pd.DataFrame:
    """The pan-cancer paper's check: train and test anew within random parts of the cohort.

    Parameters
    ----------
    adata
        The cohort.
    draws
        The number of parts. Each is split 80/20 into training and test samples.
    share
        Each part's share of the subjects. The paper's 6,000 of 13,526 are 44%, at which two parts overlap by
        a Jaccard index of 28%.
    **training
        What `mb.tl.train` takes to choose a panel and a classifier.

    Returns
    -------
    One row a draw, with the figures of `mb.tl.evaluate` and its mean `overlap` with the other draws.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=30, n_unpaired=0, effect=2)
    >>> options = {"case": "case", "control": "control", "method": "ttest", "classifier": "logistic"}
    >>> len(mb.tl.robustness(adata, draws=3, **options))
    3
    """
    if unused := {"specificity", "tissue", "hold_out", "folds"} & set(training):
        raise InputError(f"robustness has no use for {listing(unused)}: it splits once, and cuts at 0.5.")
    procedure = Procedure.of(
        adata, **(train.__kwdefaults__ or {}) | signature(train).bind(adata, **training).kwargs
    )
    experiment, design = procedure.experiment, procedure.experiment.study.design
    fewest = fewest_subjects(experiment.samples.strata, design.subjects)
    if not (draws >= 1 and 0 < share <= 1 and share * fewest >= 5):
        raise InputError("Each part needs five subjects of every class; raise share, which is at most 1.")
    splitter = SubjectSplitter(
        n_rounds=draws, one_fold_a_round=True, share=share, random_state=training.get("seed", 0)
    )
    splits = experiment.splits(splitter)
    held_out = HeldOut(procedure, procedure.judge(splits, "Resampling")).table()
    subjects, truth = pd.Series(design.subjects, design.table.index), experiment.outcome.known(design)
    rows = {
        draw - 1: evaluate(part, truth=truth, subjects=subjects).iloc[0]
        for draw, part in held_out.groupby("fold")
        if part["prediction"].notna().any()
    }
    member = np.array([np.isin(experiment.everyone, np.concatenate(split)) for split in splits], float)
    shared = member @ member.T
    jaccard = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)
    table = pd.DataFrame.from_dict(rows, "index").reindex(pd.RangeIndex(draws, name="draw"))
    return table.assign(overlap=(jaccard.sum(axis=1) - 1) / max(draws - 1, 1))


def _method_record(source: object) -> dict[str, Any]:
    if isinstance(source, WindowSource):
        return source.search.describe()
    if isinstance(source, Screen):
        return {"method": SCREENING}
    return {"method": source.method_name or "the user's own" if isinstance(source, Selector) else None}


def _levels(tissues: pd.Series | None) -> pd.Series:
    if tissues is None or tissues.nunique() < 2:
        raise InputError("hold_out='tissue' needs tissue=, a column with two tissues or more.")
    if tissues.isna().any():
        raise InputError(f"The tissue is missing for {listing(tissues.index[tissues.isna()])}.")
    return tissues.str.casefold()
