"""Match column names and ids as people type them."""

import re
from collections.abc import Iterable

import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.site_ids import are_unique


def casefold(name: object) -> str:
    """Reduce a column name to what survives retyping: `Sample ID` and `sample_id` are one name."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """The column that goes by the first of `names` to match, exactly or else after folding."""
    columns = list(columns)
    for name in names:
        if name in columns:
            return name
        alike = [column for column in columns if casefold(column) == casefold(name)]
        if len(alike) > 1:
            raise InputError(f"Columns {listing(alike)} could each be {name!r}; rename all but one.")
        if alike:
            return alike[0]
    return None


def require_unique(ids: pd.Index, kind: str, where: str) -> None:
    if not are_unique(ids):
        raise InputError(f"Duplicate {kind} ids in {where}: {listing(ids[ids.duplicated()].unique())}.")


def storable_names(columns: Iterable[object]) -> list[str]:
    """HDF5 and Zarr would read a slash in a name as a folder, and keep `_index` for the ids."""
    given, names = list(map(str, columns)), list[str]()
    for original in given:
        name = re.sub(r"[/\\\0]|^\.|^(?=_index$|$)", "_", original)
        while name != original and name in (*given, *names):
            name += "_"
        names.append(name)
    return names


def dates_as_text(values: pd.Series) -> pd.Series:
    """Dates, times and periods, which no format of AnnData holds, in the form of ISO 8601."""
    kind = values.cat.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    is_time = kind.kind in "mM" or isinstance(kind, pd.PeriodDtype | pd.IntervalDtype)
    return values.astype(str).where(values.notna()).astype(object) if is_time else values


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text ids, and in place of mixed or incomplete columns of objects, types that HDF5 and Zarr can hold."""
    table = table.set_axis(table.index.astype(str)).set_axis(storable_names(table.columns), axis=1)
    # AnnData refuses an index that has the name of a column with other values.
    if table.index.name in table and table.index.tolist() != table[table.index.name].tolist():
        table = table.rename_axis(None)
    for name, values in table.items():
        if (text := dates_as_text(values)) is not values:
            table[name] = text
    for name, values in table.loc[:, [pd.api.types.is_string_dtype(each) for each in table.dtypes]].items():
        if (kind := pd.api.types.infer_dtype(values)) == "boolean":
            table[name] = values.astype("boolean")
        elif kind != "string" or values.isna().any():
            table[name] = values.map(str, na_action="ignore").astype(object).astype("category")
    return table
