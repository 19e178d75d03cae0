"""A column of the sheet as a factor."""

import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.study.columns import as_levels, as_text, label_text


def as_factor(column: pd.Series) -> pd.Series:
    """Levels in the column's own order or else sorted, each in the spelling that comes first."""
    keys = as_levels(column)
    names = as_text(column).groupby(keys).first()
    numbers = pd.to_numeric(names, errors="coerce")
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = names[column.cat.codes.groupby(keys).min().sort_values().index]
    elif numbers.notna().all():
        names = names[numbers.sort_values().index]
    return keys.map(names).astype(pd.CategoricalDtype(list(names)))


def find_level(factor: pd.Series, label: object) -> str:
    levels = {level.casefold(): level for level in factor.cat.categories}
    if (level := levels.get(label_text(label).casefold())) is None:
        raise InputError(
            f"No sample has the level {label_text(label)!r}; column {factor.name!r} holds "
            f"{listing(levels.values(), 10)}."
        )
    return level
