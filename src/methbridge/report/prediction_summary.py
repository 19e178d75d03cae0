"""What a table of predictions comes to, for the command and for the page."""

import pandas as pd

from methbridge._runtime.errors import count
from methbridge.cohort.sites import marked
from methbridge.tl import Model
from methbridge.tl.result_tables import OVERALL


def prediction_summary(model: Model, predictions: pd.DataFrame, evaluation: pd.DataFrame | None) -> str:
    calls = predictions["prediction"].dropna()
    if calls.empty:
        sentences = ["No sample has a prediction."]
    elif model.labels:
        counts = (f"{number:,} {label}" for label, number in calls.value_counts().items() if number)
        sentences = [f"Called {', '.join(counts)}."]
    else:
        sentences = [f"Predicted {count(len(calls), 'sample')}, from {calls.min():.3g} to {calls.max():.3g}."]
    for reason, number in predictions.get("reason", pd.Series()).value_counts().items():
        sentences.append(f"No prediction for {count(number, 'sample')}: {reason}.")
    if known := marked(predictions, "in_training").sum():
        sentences.append(f"The model was trained on {known:,} of the samples, so those are no validation.")
    if evaluation is not None and OVERALL in evaluation.index:
        sentences.append(f"Against the sheet, {model.outcome.verdict(evaluation.loc[OVERALL])}")
    return " ".join(sentences)
