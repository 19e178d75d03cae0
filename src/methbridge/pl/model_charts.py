"""A model's predictions of numbers and of survival, and what the size of its panel costs."""

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.pl._style import CASE, CONTROL, INK
from methbridge.pl.chart import Axis, Chart, Layer
from methbridge.tl import Model


def _judged(predictions: pd.DataFrame, *columns: str) -> pd.DataFrame:
    if not isinstance(predictions, pd.DataFrame) or not {"prediction", "truth", *columns} <= set(predictions):
        raise InputError(
            f"This plot takes a model's held_out, or predictions with the columns truth and {columns[-1]}."
        )
    return predictions.dropna(subset=["prediction", "truth"])


def predicted_chart(predictions: pd.DataFrame, name: str) -> Chart:
    table = _judged(predictions, "low", "high")
    truth, predicted = table["truth"].to_numpy(float), table["prediction"].to_numpy(float)
    is_outside = ((truth < table["low"]) | (truth > table["high"])).to_numpy()
    ends = np.array([np.min(truth, initial=np.inf), np.max(truth, initial=-np.inf)])
    layers = [
        Layer("points", truth[~is_outside], predicted[~is_outside], CONTROL),
        Layer("line", ends, ends, INK, dashed=True),
    ]
    if is_outside.any():
        layers.append(
            Layer("points", truth[is_outside], predicted[is_outside], CASE, "outside its 95% interval")
        )
    return Chart(Axis(f"True {name}"), Axis(f"Predicted {name}"), layers)


def kaplan_meier_chart(predictions: pd.DataFrame) -> Chart:
    """With Greenwood's 95% band, on the scale of the log cumulative hazard."""
    table, layers = _judged(predictions, "risk_group", "event"), []
    for group, colour in (("low", CONTROL), ("high", CASE)):
        if (part := table[table["risk_group"] == group]).empty:
            continue
        steps = part.groupby("truth")["event"].agg(["sum", "size"])
        events, at_risk = steps["sum"].to_numpy(), steps["size"].to_numpy()[::-1].cumsum()[::-1]
        surviving = np.cumprod(1 - events / at_risk)
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events)))) / -np.log(surviving)
        low, high = (surviving ** np.exp(sign * 1.96 * np.nan_to_num(errors)) for sign in (1, -1))
        times = np.append(0, np.repeat(steps.index, 2))
        curve, low, high = (np.repeat(np.append(1, each), 2)[:-1] for each in (surviving, low, high))
        label = f"{group} risk ({len(part):,} samples, {events.sum():,.0f} events)"
        layers += [Layer("band", times, low, colour, y_high=high), Layer("line", times, curve, colour, label)]
    return Chart(Axis("Time"), Axis("Share without the event", (0, 1.02)), layers)


def model_size_chart(model: Model) -> Chart:
    if (table := model.panel_sizes) is None:
        raise InputError("This model has not tried several sizes, as the default one does.")
    name, sizes = model.outcome.headline, table.index.to_numpy()
    low, high = (table[f"{name}_{end}"].to_numpy() for end in ("low", "high"))
    ticks = [(size, f"{size:,}") for size in sizes if size == sizes[-1] or 3 * size < sizes[-1]]
    return Chart(
        Axis("Sites in the model", ticks=ticks, is_log=True),
        Axis(f"{model.outcome.titles[name]}, held out"),
        [
            Layer("band", sizes, low, CONTROL, y_high=high),
            Layer("curve", sizes, table[name].to_numpy(), CONTROL),
        ],
    )
