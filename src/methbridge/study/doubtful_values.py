"""Cells that would be fitted as they stand, though they are probably a missing code or a slip of the hand."""

import re
from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, count, listing

MISSING_CODE = re.compile(r"-[1789]|9|-?(9+[6-9]|77+|88+|666+|9+\.9+)")
_FAR, _MANY_VALUES = 1.5, 12
# Short answers that people type in either case.
_SHORT_WORDS = ("m", "f", "y", "n", "t", "no", "wt", "ko")
_MARKUP = re.compile(r"<[^>]*>|\x1b\[[\d;]*m|[*`\s]")
_ROMAN_STAGE = re.compile(r"[ivx]+[abc]?")


def missing_codes(numbers: pd.Series) -> list[float]:
    """The values such as -9 or 999 that lie far from all others."""
    values = np.unique(numbers.dropna())
    is_code = np.array([bool(MISSING_CODE.fullmatch(f"{value:.12g}")) for value in values], bool)
    # The UK Biobank has -1 and -3. The negative values of a change run up to 0 without a gap.
    negative = values[values < 0]
    if 0 < len(negative) <= 3 and len(values) > _MANY_VALUES and negative[0] < -len(negative):
        is_code |= np.isin(values, range(-6, 0)) & ~(negative % 1).any()
    if len(others := values[~is_code]) < 2:
        return []
    low, high = others[0], others[-1]

    def is_far(code: float) -> bool:
        if code == 9:  # It follows answers such as 1, 2 and 3, but is no code after doses of 1 and 3.
            return bool(high <= 5 and (np.diff(others) == 1).all())
        if code == -1:  # -1, 0 and 1 are a usual coding.
            return bool(low >= 0 and high > 1)
        if -9 <= code < low < 0 and not (others % 1).any():  # a change in points
            return False
        return bool(code > _FAR * max(high, 0) if code > 0 else code < _FAR * min(low, 0))

    return [code for code in values[is_code].tolist() if is_far(code)]


def refuse_missing_codes(numbers: pd.Series, if_real: str) -> None:
    if codes := missing_codes(numbers):
        is_code, typed = numbers.isin(codes), [f"{code:.12g}" for code in codes]
        raise InputError(
            f"Column {numbers.name!r} has {' and '.join(typed)} for {count(int(is_code.sum()), 'sample')}, "
            f"while its other values run from {numbers[~is_code].min():g} to {numbers[~is_code].max():g}. "
            f"If that stands for a missing value, read the sheet with missing_values={{{numbers.name!r}: "
            f"[{', '.join(typed)}]}} (--missing-values '{numbers.name}={','.join(typed)}'). {if_real}"
        )


def refuse_doubtful_levels(spellings: pd.Series, levels: pd.Series) -> None:
    """`spellings` are the cells as typed, and `levels` what they were read as."""
    name, sizes = levels.name, levels.value_counts()
    settle = f"Correct the sheet, or name the column as '{name}:category', which in a formula is C({name})"
    shared = spellings[levels.notna() & spellings.duplicated(keep=False)].drop_duplicates()
    folded = shared.map(str.casefold)
    for level in sorted(folded[folded.duplicated()].unique()):
        alike = shared[(folded == level).to_numpy()]
        is_code = sum(map(str.isalpha, level)) <= 2 and level not in _SHORT_WORDS
        if is_code and len(alike) > levels[spellings.isin(alike)].nunique():
            raise InputError(
                f"Column {name!r} has {listing(alike)}, which may be one level or several. {settle}, to "
                "take them as one."
            )
    initials = sorted(level for level in sizes.index if len(level) == 1)
    if len(initials) > 1 and initials == sorted(level[0] for level in sizes.index if level[1:].isalpha()):
        raise InputError(
            f"Column {name!r} has {listing(spellings[levels.notna()].unique())}, which look like words and "
            f"their initials. {settle}, to keep them apart."
        )
    common = [level for level in sizes.index[sizes > 2] if _is_word(level)]
    for stray in sizes.index[sizes == 1]:
        if meant := [level for level in common if _is_misspelling(stray, level)]:
            raise InputError(
                f"Only sample {levels.index[levels == stray][0]!r} has {stray!r} in column {name!r}, which "
                f"looks like a slip for {meant[0]!r}. {settle}, to keep it as a level."
            )


def _is_word(level: str) -> bool:
    return level.isalpha() and not _ROMAN_STAGE.fullmatch(level)


def _is_misspelling(stray: str, level: str) -> bool:
    """Neither is female a slip for male, nor plateB for plateA."""
    if _MARKUP.sub("", stray) == level:
        return True
    if not _is_word(stray) or stray[0] != level[0] or stray[:-1] == level[:-1]:
        return False
    is_initial = min(len(stray), len(level)) == 1 and max(len(stray), len(level)) > 2
    return is_initial or sorted(stray) == sorted(level) or SequenceMatcher(None, stray, level).ratio() > 0.8
