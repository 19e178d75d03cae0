"""`mb.tl.train` and `mb.tl.robustness`."""

import inspect
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import __version__
from methbridge.classify import Classifier
from methbridge.classify._registry import to_arrays
from methbridge.core.arrays import Array, Index
from methbridge.core.contract import check_cohort, steps
from methbridge.core.errors import InputError, listing, warn
from methbridge.core.names import choice
from methbridge.core.splits import deal_folds, fewest_subjects, subsample
from methbridge.core.study import as_text, require_column
from methbridge.select import DEFAULT_METHOD
from methbridge.tl._compare.methods import method_of
from methbridge.tl._model.calibration import Calibration
from methbridge.tl._model.evaluation import evaluate
from methbridge.tl._model.model import Model, prediction_table
from methbridge.tl._model.recipe import Recipe

Splits = list[tuple[Index, Index]]


def train(
    adata: AnnData,
    *,
    case: object = None,
    control: object = None,
    classes: str | Sequence[object] | None = None,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    method: Any = DEFAULT_METHOD,
    top_k: int | None = None,
    sites: str | Path | Collection[str] | None = None,
    features: str | Sequence[str] = (),
    classifier: str | Classifier = "mlp",
    specificity: float | None = None,
    tissue: str | None = None,
    hold_out: str = "folds",
    folds: int = 5,
    seed: int = 0,
) -> Model:
    """Choose a panel, fit a classifier to it, and judge the whole procedure by cross-validation.

    The model that is returned has learnt from every sample. Its probabilities are calibrated on the held-out
    predictions, and hold for the training cohort's share of cases.

    Parameters
    ----------
    case, control, classes
        Two labels in `obs[condition]`. Or as `classes` more, or `"all"`, as for the tissue of origin.
    method, top_k
        A selector as `mb.tl.compare` takes them, and how many of its best sites to read, for each class. By
        default a method that chooses a panel keeps that, and the others give 25.
    sites
        A fixed panel in place of a selection: ids, a file of ids, or a name in `mb.datasets.MARKER_LISTS`. If
        it was chosen on these samples, the figures are too good.
    covariates, features
        Columns of `obs` that the selection adjusts for, and columns, such as age, that the classifier reads.
    classifier
        `"mlp"`, `"mlp_search"`, `"logistic"`, `"svm"`, `"random_forest"`, or an estimator of `mb.classify`.
    specificity
        Set the threshold so that new controls are expected to reach this. By default it is 0.5.
    tissue, hold_out
        A column by which the figures are also given. `hold_out="tissue"` leaves out one tissue at a time.
    """
    recipe = Recipe.of(
        adata,
        labels=_labels(adata, case, control, classes, condition),
        condition=condition,
        subject=subject,
        covariates=covariates,
        features=features,
        sites=sites,
        method=method,
        top_k=top_k,
        classifier=classifier,
        seed=seed,
    )
    level = _specificity_level(recipe, specificity)
    obs = adata.obs.iloc[recipe.rows]
    tissues = None if tissue is None else as_text(obs[require_column(obs, tissue, "tissue")])
    by_tissue = choice(hold_out, ("folds", "tissue"), "hold_out") == "tissue"
    splits = _tissue_splits(recipe, tissues) if by_tissue else _fold_splits(recipe, folds, seed)
    panel, fitted = recipe.fit(np.arange(len(obs)))
    logits = np.empty((len(obs), len(recipe.labels)))
    for (_, held), part in zip(splits, recipe.held_out_logits(splits, "Cross-validating"), strict=True):
        logits[held] = part
    held_out = _cross_calibrated(recipe, logits, splits, level)
    evaluation = evaluate(
        held_out, truth=held_out["truth"], by=tissues, subjects=pd.Series(recipe.subjects, obs.index)
    )
    if sites is not None:
        warn("The panel was given, so the figures are held out only if it was not chosen on these samples.")
    study = recipe.contrasts[0][0]
    run = {
        "condition": condition,
        "covariates": list(study.design.covariate_names),
        "samples": dict(zip(recipe.labels, np.bincount(recipe.classes).tolist(), strict=True)),
        "method": None if recipe.selector is None else method_of(recipe.selector) or "the user's own",
        "classifier": to_arrays(fitted)[0]["name"],
        "settings": getattr(fitted, "best_params_", None) or fitted.get_params(),
        "specificity": specificity,
        "design": "one tissue left out at a time" if by_tissue else f"{len(splits)}-fold cross-validation",
        "seed": seed,
        "preprocessing": [
            step["step"] + (f" ({step['method']})" if "method" in step else "") for step in steps(adata)
        ],
        "version": __version__,
    }
    return Model(
        labels=recipe.labels,
        panel=panel,
        classifier=fitted,
        calibration=Calibration.learn(logits, recipe.classes, level),
        evaluation=evaluation,
        held_out=held_out if tissues is None else held_out.assign(tissue=tissues),
        run=run,
    )


def robustness(adata: AnnData, *, draws: int = 100, share: float = 0.44, **training: Any) -> pd.DataFrame:
    """The pan-cancer paper's check: train and test anew within random parts of the cohort.

    Parameters
    ----------
    draws, share
        The number of parts, and their share of the subjects. The paper's 6,000 of 13,526 are 44%, at which
        two parts overlap by a Jaccard index of 28%. Each part is split 80/20.
    **training
        What `mb.tl.train` takes to choose a panel and a classifier.

    Returns
    -------
    One row a draw, with the figures of `mb.tl.evaluate` and its mean `overlap` with the other draws.
    """
    if unused := {"specificity", "tissue", "hold_out", "folds"} & set(training):
        raise InputError(f"robustness has no use for {listing(unused)}: it splits once, and cuts at 0.5.")
    given = inspect.signature(train).bind(adata, **training)
    given.apply_defaults()
    arguments = {
        name: given.arguments[name] for name in inspect.signature(Recipe.of).parameters if name != "labels"
    }
    recipe = Recipe.of(
        **arguments,
        labels=_labels(
            *map(given.arguments.__getitem__, ("adata", "case", "control", "classes", "condition"))
        ),
    )
    if not (draws >= 1 and 0 < share <= 1 and share * fewest_subjects(recipe.classes, recipe.subjects) >= 5):
        raise InputError("Each part needs five subjects of every class; raise share, which is at most 1.")
    splits, member = [], np.zeros((draws, len(recipe.rows)))
    for number, rng in enumerate(np.random.default_rng(arguments["seed"]).spawn(draws)):
        part = subsample(recipe.classes, recipe.subjects, share, rng)
        held = deal_folds(recipe.classes[part], recipe.subjects[part], 5, rng) == 0
        splits.append((part[~held], part[held]))
        member[number, part] = 1
    rows, plain = [], Calibration(1, [0] * len(recipe.labels))
    for (_, test), logits in zip(splits, recipe.held_out_logits(splits, "Resampling"), strict=True):
        table = _predictions(recipe, test, plain, logits)
        rows.append(evaluate(table, truth=table["truth"]).iloc[0])
    shared = member @ member.T
    jaccard = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)
    table = pd.DataFrame(rows).set_axis(pd.RangeIndex(draws, name="draw"))
    return table.assign(overlap=(jaccard.sum(axis=1) - 1) / max(draws - 1, 1))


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


def _specificity_level(recipe: Recipe, specificity: float | None) -> float | None:
    """The least k / (n + 1) that reaches it, so that the folds and the final model aim at the same."""
    if specificity is None:
        return None
    if len(recipe.labels) > 2 or not 0 < specificity < 1:
        raise InputError("specificity lies between 0 and 1, and is for a case and a control.")
    needed = int(np.ceil(specificity / (1 - specificity) - 1e-9))
    if (controls := len(set(recipe.subjects[recipe.classes == 0]))) < needed:
        raise InputError(
            f"A threshold for {specificity:.1%} specificity needs {needed} controls, and there are "
            f"{controls}."
        )
    return float(np.ceil(specificity * (controls + 1) - 1e-9) / (controls + 1))


def _fold_splits(recipe: Recipe, folds: int, seed: int) -> Splits:
    if (fewest := fewest_subjects(recipe.classes, recipe.subjects)) < 3 or folds < 2:
        raise InputError(
            f"Training needs two folds and three subjects of each class, and one class has {fewest}."
        )
    fold = deal_folds(recipe.classes, recipe.subjects, min(folds, fewest), np.random.default_rng(seed))
    return [(np.flatnonzero(fold != held), np.flatnonzero(fold == held)) for held in np.unique(fold)]


def _tissue_splits(recipe: Recipe, tissues: pd.Series | None) -> Splits:
    if tissues is None or tissues.nunique() < 2:
        raise InputError("hold_out='tissue' needs tissue=, a column with two tissues or more.")
    if tissues.isna().any():
        raise InputError(f"The tissue is missing for {listing(tissues.index[tissues.isna()])}.")
    held = tissues.groupby(tissues.str.casefold()).indices.values()
    return [(np.flatnonzero(~pd.Index(recipe.subjects).isin(recipe.subjects[rows])), rows) for rows in held]


def _cross_calibrated(
    recipe: Recipe, logits: Array, splits: Splits, specificity: float | None
) -> pd.DataFrame:
    """Each fold's calibration and threshold come from the other folds, so that these are held out too."""
    parts = [
        _predictions(
            recipe, held, Calibration.learn(logits[seen], recipe.classes[seen], specificity), logits[held]
        ).assign(fold=number)
        for number, (seen, held) in enumerate(splits, 1)
    ]
    return pd.concat(parts).loc[recipe.adata.obs_names[recipe.rows]].rename_axis("sample")


def _predictions(recipe: Recipe, part: Index, calibration: Calibration, logits: Array) -> pd.DataFrame:
    probabilities, samples = calibration.probabilities(logits), recipe.adata.obs_names[recipe.rows[part]]
    table = prediction_table(recipe.labels, probabilities, calibration.calls(probabilities), samples)
    return table.assign(truth=pd.Categorical.from_codes(recipe.classes[part], recipe.labels))
