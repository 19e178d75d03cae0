"""The kinds of outcome, and which one a call or a table is about."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.tl._outcomes.classes import Classes
from methbridge.tl._outcomes.number import Number
from methbridge.tl._outcomes.outcome import Outcome
from methbridge.tl._outcomes.survival import Survival

# By the argument of `train` that asks for it.
_ASKED_BY: dict[str, type[Outcome]] = {
    "case": Classes,
    "control": Classes,
    "classes": Classes,
    "target": Number,
    "survival": Survival,
}
KINDS = {each.kind: each for each in _ASKED_BY.values()}


def asked_for(given: Mapping[str, Any]) -> type[Outcome]:
    kinds = {kind for argument, kind in _ASKED_BY.items() if given[argument] is not None}
    if len(kinds) != 1:
        raise InputError(
            "Give case and control, or else one of classes, target and survival: direction is never guessed."
        )
    return kinds.pop()


def outcome_of(predictions: pd.DataFrame) -> Outcome:
    for kind in KINDS.values():
        if "prediction" in predictions and (outcome := kind.of_table(predictions)):
            return outcome
    raise InputError("This is no table that mb.tl.predict has returned, nor a model's held_out.")
