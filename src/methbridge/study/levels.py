"""A column of the sheet as a factor, whose first level is the reference."""

import re
import statistics
from collections.abc import Iterable, Sequence

import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.names import casefold
from methbridge.study.columns import as_levels, as_text, label_text, names_subjects, subject_ids

# These name the reference also within a label, as in "Solid Tissue Normal". Earlier words outrank later ones.
_REFERENCE_WORDS = (
    *("control", "controls", "ctrl", "ctl", "healthy", "normal", "normals", "placebo", "vehicle", "sham"),
    *("mock", "untreated", "unexposed", "unaffected", "wildtype", "wt", "never", "baseline"),
)
# These do so only as the whole label, since "triple negative" is no reference.
_REFERENCE_LABELS = (
    *_REFERENCE_WORDS,
    *("reference", "ref", "dmso", "benign", "nonsmoker", "no", "none", "false", "negative", "neg", "absent"),
    *("pre", "pretreatment", "before", "hc"),
)
_NEGATIONS = ("non", "not", "no", "un")


def as_factor(column: pd.Series) -> pd.Series:
    """Each level in its commonest spelling. Without an order of the user's, the reference leads."""
    keys = subject_ids(column) if names_subjects(column.name) else as_levels(column)
    names = as_text(column).groupby(keys).agg(statistics.mode)
    if _has_chosen_order(column):
        levels = list(names[column.cat.codes.groupby(keys).min().sort_values().index])
    else:
        levels = _sorted_levels(names)
        reference = reference_level(levels)
        levels.sort(key=lambda level: level != reference)
    return keys.map(names).astype(pd.CategoricalDtype(levels))


def reference_level(levels: Sequence[str]) -> str | None:
    """The level that plainly names the reference, such as `control`, or `non-tumor` beside `tumor`."""
    labels = {casefold(level): level for level in levels}
    words = {level: re.findall(r"[^\W\d_]+", level.casefold()) for level in levels}
    candidates = (
        *(labels.get(label) for label in _REFERENCE_LABELS),
        *(labels.get(negation + label) for label in labels if label for negation in _NEGATIONS),
        *(level for word in _REFERENCE_WORDS for level in levels if word in words[level]),
    )
    return next(filter(None, candidates), None)


def find_level(factor: pd.Series, label: object) -> str:
    levels, text = list(factor.cat.categories), label_text(label)
    alike = [text] if text in levels else [level for level in levels if level.casefold() == text.casefold()]
    if len(alike) != 1:
        raise InputError(
            f"No sample has the level {text!r}; column {factor.name!r} holds {listing(levels, 10)}."
        )
    return str(alike[0])


def _has_chosen_order(column: pd.Series) -> bool:
    """Reading and saving make categoricals too, and sort their levels in one way or another."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    texts = list(map(label_text, column.cat.categories))
    is_sorted = column.cat.categories.is_monotonic_increasing or texts in (
        sorted(texts, key=str.casefold),
        sorted(texts, key=_natural_key),
        _sorted_levels(texts),
    )
    return bool(column.cat.ordered) or not is_sorted


def _sorted_levels(names: Iterable[str]) -> list[str]:
    try:
        return sorted(names, key=float)
    except ValueError:
        return sorted(names, key=lambda name: (_natural_key(name.casefold()), name))


def _natural_key(text: str) -> list[str | int]:
    """Puts batch2 before batch10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", text))]
