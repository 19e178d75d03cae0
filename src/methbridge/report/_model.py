"""The result folders of training and of prediction."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import pl, tl
from methbridge._runtime.errors import InputError, count, quiet
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import MODEL_FILE, PREDICTION_FILES, TRAINING_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.contract import KEY
from methbridge.cohort.names import find_column
from methbridge.cohort.sites import marked
from methbridge.pp.cleaning import for_prediction
from methbridge.report._html import write_page
from methbridge.report._methods import training_paragraph
from methbridge.report._model_tables import (
    headline_tiles,
    marker_rows,
    mistake_rows,
    panel_table,
    prediction_rows,
)
from methbridge.report._provenance import Inputs, provenance
from methbridge.report.prediction_summary import prediction_summary
from methbridge.tl.result_tables import as_predictions

# The report's SHAP values rest on so many samples, and are left out for larger panels.
_EXPLAINED_SAMPLES, _EXPLAINED_INPUTS = 100, 150


def write_training(
    adata: AnnData,
    model: tl.Model,
    folder: str | Path,
    *,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write a model, its held-out predictions and figures, its panel and `report.html`, all or none.

    Parameters
    ----------
    adata
        The cohort that the model was trained on.
    model
        What `mb.tl.train` returned. A model that was loaded from a file has no held-out predictions.
    folder
        The folder to write into. It is made if it does not exist.
    inputs
        The files that were read, by role. They are never replaced, and their checksums are recorded.
    notes
        Remarks to show above the results, such as the run's warnings.
    force
        Replace an earlier result in `folder`.

    Returns
    -------
    The path of the report, which is one HTML file that works offline.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> mb.report.write_training(adata, model, "model").name
    'report.html'
    """
    folder = Path(folder).expanduser()
    if model.held_out is None:
        raise InputError("A loaded model has no held-out predictions to report; train it again.")
    record = provenance(adata, inputs, notes, {**(model.record or {}), **model.run})
    plots, panel = _plots(model, model.held_out, model.held_out.get("tissue")), panel_table(adata, model)
    if model.panel_sizes is not None:
        plots["panel_size"] = pl.panel_size.chart(model)
    if len(model.panel.input_names) <= _EXPLAINED_INPUTS:
        shown = np.random.default_rng(0).permutation(model.held_out.index)[:_EXPLAINED_SAMPLES]
        with quiet():
            values = tl.explain(adata[adata.obs_names.isin(shown)], model=model, n_orders=20)
        panel["mean_abs_shap"], plots["shap"] = values.abs().mean(), pl.shap.chart(values)
    tables = {"evaluation": model.evaluation, "held_out": model.held_out, "panel": panel}
    tiles = [(f"{number:,}", label) for label, number in model.run["samples"].items()]
    tiles += [(f"{len(panel):,}", "markers"), *headline_tiles(model, model.evaluation.iloc[0], "held out")]
    with written_folder(folder, TRAINING_FILES, record, force=force) as stage:
        model.save(stage / MODEL_FILE)
        for name, table in (tables | {"panel_sizes": model.panel_sizes}).items():
            if table is not None:
                write_csv(table, stage / f"{name}.csv")
        write_page(
            "model.html",
            stage / "report.html",
            run=record,
            model=model,
            answer=f"The model reads {count(len(panel), 'marker')}. {model.verdict}",
            tiles=tiles,
            evaluation=model.evaluation,
            plots=plots,
            tables=[*mistake_rows(adata, model, model.held_out, "held_out.csv"), marker_rows(panel)],
            predictions=None,
            methods=training_paragraph(record, len(panel)),
        )
    return folder / "report.html"


def write_predictions(
    adata: AnnData,
    model: tl.Model,
    predictions: pd.DataFrame | str | Path,
    folder: str | Path,
    *,
    truth: pd.Series | pd.DataFrame | None = None,
    by: pd.Series | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `predictions.csv`, `run.json` and `report.html`, all or none. `truth` adds `evaluation.csv`.

    Parameters
    ----------
    adata
        The cohort whose samples were predicted.
    model
        The model that made the predictions.
    predictions
        What `mb.tl.predict` returned, or its CSV file.
    folder
        The folder to write into. It is made if it does not exist.
    truth
        Each sample's true outcome, as `mb.tl.evaluate` takes it.
    by
        Each sample's group, such as its tissue. Every group then gets its own figures.
    inputs
        The files that were read, by role. They are never replaced, and their checksums are recorded.
    notes
        Remarks to show above the results, such as the run's warnings.
    force
        Replace an earlier result in `folder`.

    Returns
    -------
    The path of the report, which is one HTML file that works offline.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> options = {"method": "moderated_t", "top_k": 5, "classifier": "logistic"}
    >>> model = mb.tl.train(adata, case="case", control="control", **options)
    >>> predictions = mb.tl.predict(adata, model=model)
    >>> mb.report.write_predictions(adata, model, predictions, "predictions").name
    'report.html'
    """
    folder = Path(folder).expanduser()
    if (folder / MODEL_FILE).exists():
        raise InputError(f"{folder} holds a model and its report; write the predictions elsewhere.")
    if model.labels:
        predictions = as_predictions(predictions)
    elif not isinstance(predictions, pd.DataFrame):
        predictions = pd.read_csv(Path(predictions).expanduser(), index_col=0, converters={0: str})
    with quiet():
        adata = for_prediction(adata, clean=predictions.attrs.get(KEY, {}).get("clean", model.cleans(True)))
    record = {"model": model.run, **provenance(adata, inputs, notes)}
    calls = predictions["prediction"]
    counts = calls.value_counts(sort=False) if model.labels else pd.Series({"": calls.count()})
    tiles = [(f"{number:,}", f"called {label}" if label else "predicted") for label, number in counts.items()]
    tiles.append((f"{calls.isna().sum():,}", "without a prediction"))
    evaluation, plots, tables = None, {}, [prediction_rows(adata, model, predictions)]
    judged = (
        None
        if truth is None
        else model.outcome.with_truth(predictions, truth).dropna(subset=["prediction", "truth"])
    )
    if truth is not None and judged is not None and len(judged):
        subjects = adata.obs.get(find_column(adata.obs, "subject"))
        evaluation = tl.evaluate(predictions, truth=truth, by=by, subjects=subjects)
        if len(new := judged[~marked(judged, "in_training")]):
            tiles += headline_tiles(model, evaluation.iloc[0], "against the sheet")
            plots, tables = (
                _plots(model, new, by),
                [*mistake_rows(adata, model, new, "predictions.csv"), *tables],
            )
    if model.labels:
        plots["probabilities"] = pl.probabilities.chart(predictions, threshold=model.calibration.threshold)
    with written_folder(folder, PREDICTION_FILES, record, force=force) as stage:
        write_csv(predictions, stage / "predictions.csv")
        if evaluation is not None:
            write_csv(evaluation, stage / "evaluation.csv")
        write_page(
            "model.html",
            stage / "report.html",
            run=record,
            model=model,
            answer=prediction_summary(model, predictions, evaluation),
            tiles=tiles,
            evaluation=evaluation,
            plots=plots,
            tables=tables,
            predictions=predictions,
        )
    return folder / "report.html"


def _plots(model: tl.Model, judged: pd.DataFrame, by: pd.Series | None) -> dict[str, Any]:
    """`judged` has the column `truth`."""
    plots: dict[str, dict[Any, dict[str, Any]]] = {
        "classes": {pl.roc: {"by": by}, pl.calibration: {}, pl.confusion: {}},
        "number": {pl.predicted: {"name": model.outcome.name}},
        "survival": {pl.kaplan_meier: {}},
    }
    own = plots[model.outcome.kind].items()
    return {plot.__name__: plot.chart(judged, **options) for plot, options in own}
