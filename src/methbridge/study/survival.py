"""Times to an event, from the sample sheet."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.names import casefold
from methbridge.study.columns import NUMBER, as_levels, require_column
from methbridge.study.doubtful_values import MISSING_CODE, refuse_missing_codes
from methbridge.study.levels import as_factor, find_level

# The labels of one line mean the same. cBioPortal puts the code first, as in "1:DECEASED".
_DEAD = ("dead", "deceased", "died", "death", "expired")
_HAPPENED = ("1", "true", "yes", "event")
_RECURRED = ("recurred", "recurrence", "relapse", "relapsed")
_PROGRESSED = ("progressed", "progression")
_EVENTS = (_DEAD, _HAPPENED, _RECURRED, _PROGRESSED)
_ALIVE = ("alive", "living")
_CENSORED = (*_ALIVE, "0", "false", "no", "noevent", "censored", "diseasefree", "losttofollowup")
_WITHOUT_EVENT = re.compile(r"cens|cnsr|alive|living|survived|survivor|free$")
_FEWEST_EVENTS = 5


def survival_outcome(obs: pd.DataFrame, survival: Sequence[Any]) -> pd.DataFrame:
    """The time, and 1 for an event or 0 for censoring.

    `survival` has the column of times or two of them, the column of events, and optionally the labels of the
    event and of censoring.
    """
    if isinstance(survival, str) or len(survival) not in (2, 3, 4) or len(_listed(survival[0])) not in (1, 2):
        raise InputError(
            "survival= takes the column of times and that of events, as in ('time', 'event') or "
            "(('days_to_death', 'days_to_last_follow_up'), 'vital_status')."
        )
    columns = [_times(obs, name) for name in _listed(survival[0])]
    events = _events(obs[require_column(obs, survival[1], "survival")], *survival[2:])
    # Of two columns, that of the events is the one that the censored samples lack.
    columns.sort(key=lambda times: times[events == 0].count())
    times = columns[0].where(events == 1, columns[-1].fillna(columns[0]))
    name = " or ".join(str(each.name) for each in columns)
    if name == events.name:
        raise InputError(f"survival= names {name!r} for both the times and the events.")
    return pd.DataFrame({name: times, events.name: events}, dtype=np.float64)


def require_both_outcomes(outcome: pd.DataFrame, is_complete: pd.Series) -> None:
    """Refuse a study in which the missing values have taken away the censored samples, or the events."""
    (time, event), (times, events) = outcome.columns, outcome.to_numpy().T
    is_used = is_complete.to_numpy()
    if not (events == 0).any():
        if n_open := np.count_nonzero(np.isnan(events) & ~np.isnan(times)):
            raise InputError(
                f"Column {event!r} marks only events, and is missing for {n_open:,} samples that have a "
                "time. If those are censored, mark them so."
            )
        return
    for code, kind in enumerate(("censored samples", "samples with an event")):
        own, other = is_used[events == code], is_used[events == 1 - code]
        if len(own) and len(other) and own.mean() < other.mean() / 2:
            lacks_time = np.isnan(times[events == code][~own]).mean() > 0.5
            raise InputError(
                f"{np.count_nonzero(~own):,} of the {len(own):,} {kind} have no "
                f"{repr(time) if lacks_time else 'value for a covariate'}, and a model of the rest would be "
                "biased. "
                + (
                    "If their times stand in another column, name both, as in survival=(('days_to_death', "
                    f"'days_to_last_follow_up'), {event!r}), or --survival "
                    f"days_to_death+days_to_last_follow_up,{event}."
                    if lacks_time
                    else "Take that covariate out of the formula."
                )
            )


def _listed(entry: Any) -> list[Any]:
    return list(entry) if pd.api.types.is_list_like(entry) else [entry]


def _times(obs: pd.DataFrame, name: str) -> pd.Series:
    plain = name if name in obs else str(name).removesuffix(f":{NUMBER}")
    texts = as_levels(obs[require_column(obs, plain, "survival")])
    times = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    if len(invalid := texts[texts.notna() & ~times.between(0, np.inf, "left")]):
        raise InputError(
            f"Column {texts.name!r} must hold times from 0 up, and has {listing(invalid.unique())}. If "
            "these stand for missing values, name them in missing_values= (--missing-values)."
        )
    if plain == name:
        refuse_missing_codes(times, f"If it is a real time, name the column as '{name}:{NUMBER}'.")
    return times


def _events(column: pd.Series, event: Any = (), censored: Any = ()) -> pd.Series:
    status, name = as_factor(column), column.name
    meanings = {
        level: re.sub(r"^[01]:|(?<=[a-z])[ _-]", "", level.casefold()) for level in status.cat.categories
    }
    named, censoring = ([find_level(status, each) for each in _listed(side)] for side in (event, censored))
    if set(named) & set(censoring):
        raise InputError(f"{listing(set(named) & set(censoring))} cannot mark both an event and censoring.")
    if not censoring and any(meanings[level] in _ALIVE for level in named):
        raise InputError(
            f"{listing(named)} marks censored samples. The third entry of survival= is the event."
        )
    codes = dict.fromkeys(named, 1.0) | dict.fromkeys(censoring, 0.0)
    # Under a heading such as "censored", 1 may mean either.
    is_plain = bool(named) or not _WITHOUT_EVENT.search(casefold(name))
    marks = [meanings[level] for level in named or meanings]
    kinds = [kind for kind in _EVENTS if set(kind) & set(marks)]
    spellings = sum(kinds, ()) if named or len(kinds) == 1 else ()
    for level, meaning in meanings.items():
        if meaning in _HAPPENED and not is_plain:
            continue
        if meaning in spellings or (level.startswith("1:") and not named):
            codes.setdefault(level, 1.0)
        elif meaning in _CENSORED or level.startswith("0:"):
            codes.setdefault(level, 0.0)
    unclear = [level for level in meanings if level not in codes]
    # The only other label means censoring, unless it may be a missing code or "dead of disease".
    if named and len(unclear) == 1 and 0.0 not in codes.values():
        other = meanings[unclear[0]]
        if not (MISSING_CODE.fullmatch(other) or other.startswith(spellings)):
            codes[unclear.pop()] = 0.0
    if unclear:
        others = ", and the labels of censoring fourth" * (len(meanings) > 2)
        raise InputError(
            f"Column {name!r} holds {listing(meanings, 8)}, and {listing(unclear)} may mark an event or "
            f"censoring. Name the one that is the event third in survival= (--survival){others}. Several "
            "labels go in a list, which the command joins with +. A missing code goes in "
            "missing_values= (--missing-values)."
        )
    return status.astype(object).map(codes).astype(np.float64)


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
