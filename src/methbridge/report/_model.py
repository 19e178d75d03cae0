"""The result folders of training and of prediction."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import pl, tl
from methbridge._runtime.errors import InputError, quiet
from methbridge._runtime.output import write_csv
from methbridge._runtime.results import written_folder
from methbridge.cohort.contract import KEY
from methbridge.cohort.names import find_column
from methbridge.pp.cleaning import for_prediction
from methbridge.report._html import picture, write_page
from methbridge.report._provenance import Inputs, provenance
from methbridge.report._sample_checks import as_analysed
from methbridge.tl import MODEL_FILE

TRAINING_FILES = (MODEL_FILE, "evaluation.csv", "held_out.csv", "panel.csv", "run.json", "report.html")
PREDICTION_FILES = ("predictions.csv", "evaluation.csv", "run.json", "report.html")
_SIZE, _SHOWN_SAMPLES = (4.6, 3.8), 200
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
    """Write the model that `mb.tl.train` made of `adata`, its held-out figures and a report, all or none."""
    folder = Path(folder).expanduser()
    if model.held_out is None:
        raise InputError("A loaded model has no held-out predictions to report; train it again.")
    adata = as_analysed(adata, model.run)
    record, plots = (
        {**model.run, **provenance(adata, inputs, notes)},
        _plots(model.held_out, model.held_out.get("tissue")),
    )
    panel = pd.DataFrame({"training_mean": model.panel.means}, pd.Index(model.panel.markers, name="marker"))
    if len(model.panel.input_names) <= _EXPLAINED_INPUTS:
        shown = np.random.default_rng(0).permutation(model.held_out.index)[:_EXPLAINED_SAMPLES]
        with quiet():
            values = tl.explain(adata[adata.obs_names.isin(shown)], model=model, n_orders=20)
        panel["mean_abs_shap"], plots["shap"] = values.abs().mean(), picture(pl.shap, values, size=_SIZE)
    with written_folder(folder, TRAINING_FILES, record, force=force) as stage:
        model.save(stage / MODEL_FILE)
        for name, table in (("evaluation", model.evaluation), ("held_out", model.held_out), ("panel", panel)):
            write_csv(table, stage / f"{name}.csv")
        write_page(
            "model.html",
            stage / "report.html",
            run=record,
            model=model,
            evaluation=model.evaluation,
            plots=plots,
            predictions=None,
        )
    return folder / "report.html"


def write_predictions(
    adata: AnnData,
    model: tl.Model,
    predictions: pd.DataFrame,
    folder: str | Path,
    *,
    truth: pd.Series | None = None,
    by: pd.Series | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write what `mb.tl.predict` returned and a report. With `truth`, also how well it did."""
    folder = Path(folder).expanduser()
    if (folder / MODEL_FILE).exists():
        raise InputError(f"{folder} holds a model and its report; write the predictions elsewhere.")
    with quiet():
        adata = for_prediction(adata, clean=predictions.attrs.get(KEY, {}).get("clean", False))
    record = {"model": model.run, **provenance(adata, inputs, notes)}
    evaluation = (
        None
        if truth is None
        else tl.evaluate(
            predictions, truth=truth, by=by, subjects=adata.obs.get(find_column(adata.obs, "subject"))
        )
    )
    plots = {} if truth is None else _plots(predictions, by, truth)
    plots["probabilities"] = picture(
        pl.probabilities, predictions, threshold=model.calibration.threshold, size=_SIZE
    )
    with written_folder(folder, PREDICTION_FILES, record, force=force) as stage:
        write_csv(predictions, stage / "predictions.csv")
        if evaluation is not None:
            write_csv(evaluation, stage / "evaluation.csv")
        shown = {"predictions": predictions, "shown": _SHOWN_SAMPLES}
        write_page(
            "model.html",
            stage / "report.html",
            run=record,
            model=model,
            evaluation=evaluation,
            plots=plots,
            **shown,
        )
    return folder / "report.html"


def _plots(predictions: pd.DataFrame, by: pd.Series | None, truth: pd.Series | None = None) -> dict[str, Any]:
    plots = {
        plot.__name__: picture(plot, predictions, truth=truth, size=_SIZE)
        for plot in (pl.calibration, pl.confusion)
    }
    return plots | {"roc": picture(pl.roc, predictions, truth=truth, by=by, size=_SIZE)}
