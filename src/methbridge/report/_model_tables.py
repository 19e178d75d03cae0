"""The tables and tiles of a model's pages."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.cohort.quality import full_names
from methbridge.cohort.sites import locations, loci
from methbridge.tl import Model

Tile = tuple[str, str]


class Table(NamedTuple):
    """`file` has all rows, of which a page shows the first `most`."""

    id: str
    title: str
    hint: str
    rows: pd.DataFrame
    file: str
    most: int


def headline_tiles(model: Model, figures: Mapping[str, float], kind: str) -> list[Tile]:
    name = model.outcome.headline
    value, low, high = (figures.get(name + end, np.nan) for end in ("", "_low", "_high"))
    title = f"{model.outcome.titles[name]}, {kind} (95% interval {low:.2f} to {high:.2f})"
    return [] if np.isnan(low) else [(f"{value:.3f}", title)]


def panel_table(adata: AnnData, model: Model) -> pd.DataFrame:
    """By marker: where it lies, and how it differs in the training samples."""
    markers = pd.Index(model.panel.markers, name="marker")
    is_marker = loci(adata.var_names).isin(markers)
    sites = locations(adata.var[is_marker]).set_axis(loci(adata.var_names[is_marker]))
    table = sites[~sites.index.duplicated()].reindex(markers)
    return (
        pd.concat([table, model.differences], axis=1)
        .assign(training_mean=model.panel.means)
        .rename_axis("marker")
    )


def marker_rows(panel: pd.DataFrame) -> Table:
    titles = {
        "marker": "Marker",
        "gene": "Gene",
        "direction": "Methylation",
        "delta_beta": "Difference in beta",
    }
    rows = panel.reset_index().filter(titles).dropna(axis=1, how="all").rename(columns=titles)
    return Table("markers", "The markers", "The best come first.", rows, "panel.csv", 500)


def _sample_rows(adata: AnnData, model: Model, predictions: pd.DataFrame) -> pd.DataFrame:
    names = full_names(adata.obs).reindex(predictions.index)
    columns = {"Sample": names.fillna(predictions.index.to_series()), "Prediction": predictions["prediction"]}
    if len(model.labels) == 2:
        title = f"Probability of {model.labels[1]} (threshold {model.calibration.threshold:.3f})"
        columns[title] = predictions[f"p_{model.labels[1]}"]
    elif model.labels:
        columns["Probability of the call"] = predictions[[f"p_{label}" for label in model.labels]].max(axis=1)
    titles = {
        "low": "From",
        "high": "To",
        "risk_group": "Risk group",
        "truth": "The sheet says",
        "missing_markers": "Missing markers",
        "distance": "Distance",
    }
    columns |= {title: predictions[name] for name, title in titles.items() if name in predictions}
    if "reason" in predictions:
        is_known = predictions.get("in_training", pd.Series(False, predictions.index))
        columns["Remark"] = (
            predictions["reason"]
            .astype(object)
            .mask(predictions["reason"].isna() & is_known, "training sample")
        )
    table = pd.DataFrame(columns)
    return table.drop(columns=[name for name in table.columns[2:] if table[name].isna().all()])


def prediction_rows(adata: AnnData, model: Model, predictions: pd.DataFrame) -> Table:
    hint = "A remark says why a sample has no prediction."
    if "distance" in predictions:
        hint += " The distance is from the nearest group of training samples, where 1 is typical."
    return Table(
        "predictions", "Samples", hint, _sample_rows(adata, model, predictions), "predictions.csv", 10_000
    )


def mistake_rows(adata: AnnData, model: Model, judged: pd.DataFrame, file: str) -> list[Table]:
    """`judged` has the truth. A risk score makes no mistake that could be named."""
    if (mistakes := model.outcome.mistakes(judged.dropna(subset=["prediction", "truth"]))) is None:
        return []
    hint = (
        "The worst come first. Check these samples' labels and quality."
        if len(mistakes)
        else "There are none."
    )
    rows = _sample_rows(adata, model, mistakes.drop(columns=["reason", "missing_markers"], errors="ignore"))
    title = "Mistakes" if model.labels else "Samples outside their interval"
    return [Table("mistakes", title, hint, rows, file, 1000)]
