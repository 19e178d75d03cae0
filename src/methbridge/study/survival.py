"""Times to an event, from the sample sheet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing
from methbridge.study.columns import as_levels, as_text, require_column
from methbridge.study.levels import as_factor, find_level

_EVENTS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}
_FEWEST_EVENTS = 5


def survival_outcome(obs: pd.DataFrame, survival: Sequence[Any]) -> pd.DataFrame:
    """The time, and 1 for an event or 0 for censoring. A third entry of `survival` labels the event."""
    if isinstance(survival, str) or len(survival) not in (2, 3):
        raise InputError("survival= takes the column of times and that of events: ('time', 'event').")
    time, event = (require_column(obs, name, "survival") for name in survival[:2])
    texts = as_text(obs[time])
    times = pd.to_numeric(texts, errors="coerce")
    if len(invalid := texts[texts.notna() & ~times.between(0, np.inf, "left")]):
        raise InputError(f"Column {time!r} must hold times from 0 up, and has {listing(invalid.unique())}.")
    status = as_factor(obs[event])
    if len(survival) == 3:
        events = (status == find_level(status, survival[2])).astype(float).mask(status.isna())
    elif (events := as_levels(obs[event]).map(_EVENTS)).isna().sum() > status.isna().sum():
        raise InputError(
            f"Column {event!r} holds {listing(status.cat.categories)}. Name the one that is the event "
            f"third, as in survival=({time!r}, {event!r}, {status.cat.categories[-1]!r})."
        )
    return pd.DataFrame({time: times, event: events}, dtype=np.float64)


def log_rank_scores(outcome: Array) -> Array:
    """Each sample's event, less the Nelson-Aalen hazard that it has lived through."""
    times, events = outcome.T
    if events.sum() < _FEWEST_EVENTS:
        raise InputError(
            f"There are {events.sum():.0f} events, and a Cox model needs at least {_FEWEST_EVENTS}."
        )
    step = np.unique(times, return_inverse=True)[1]
    at_risk = np.cumsum(np.bincount(step)[::-1])[::-1]
    return events - np.cumsum(np.bincount(step, events) / at_risk)[step]
