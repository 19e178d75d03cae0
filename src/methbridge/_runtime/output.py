"""Write results whole or not at all, and keep users' text from becoming formulas."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from methbridge._runtime.errors import InputError
from methbridge._runtime.scratch import Scratch, nearest_existing

_FORMULA = r"^[=+\-@\t\r]"
_CSV_ROWS = 2**17


def check_writable(folder: Path, names: Iterable[str], *, force: bool) -> None:
    """Refuse, before any work is done, a place that cannot take the results."""
    existing = nearest_existing(folder)
    if not existing.is_dir():
        raise InputError(f"Cannot write into {folder}: {existing} is a file.")
    for name in names:
        if (folder / name).exists() and not force:
            raise InputError(f"{folder / name} exists; choose another place, or replace it with --force.")


@contextmanager
def staged(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` on success. Others there stay, unless `outdated`."""
    folder = folder.resolve()
    scratch = Scratch(nearest_existing(folder))
    try:
        stage = scratch.path / "stage"
        stage.mkdir()
        yield stage
        if folder.exists():
            gone = [name for name in outdated if (folder / name).exists() and not (stage / name).exists()]
            for path in list(stage.iterdir()):
                _replace(folder / path.name, path, scratch.path)
            for name in gone:
                (folder / name).rename(scratch.path / f"earlier {name}")
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(folder)
    finally:
        scratch.discard()


def _replace(old: Path, new: Path, trash: Path) -> None:
    """A folder cannot replace another in one step. A kill between the two leaves the old one beside it."""
    if not (new.is_dir() and old.exists()):
        new.replace(old)
        return
    aside = old.with_name(f"earlier-{os.getpid()}-{old.name}")
    try:
        old.rename(aside)
        new.rename(old)
    finally:
        if aside.exists():
            aside.rename(trash / aside.name if old.exists() else old)


def escape_formulas(texts: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    return texts.str.replace(_FORMULA, "'$0") if texts.str.contains(_FORMULA).any() else texts


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the index, then the columns. Rows go in batches, since the text takes more memory than they."""
    with path.open("wb") as file:
        for first in range(0, max(len(table), 1), _CSV_ROWS):
            batch = table.iloc[first : first + _CSV_ROWS].reset_index()
            pl.DataFrame([_csv_column(*each) for each in batch.items()]).write_csv(
                file, include_header=not first
            )


def _csv_column(name: object, values: pd.Series) -> pl.Series:
    if pd.api.types.is_bool_dtype(values):
        column = pl.Series(values.to_numpy(dtype=bool)).cast(pl.String).str.to_titlecase()
    elif pd.api.types.is_numeric_dtype(values):
        column = pl.Series(values.to_numpy(dtype=float, na_value=float("nan")), nan_to_null=True)
        column = column.cast(pl.Int64) if pd.api.types.is_integer_dtype(values) else column
    elif isinstance(values.dtype, pd.CategoricalDtype) and len(values.cat.categories) < len(values):
        levels = escape_formulas(pl.Series([None, *map(str, values.cat.categories)], dtype=pl.String))
        column = levels.gather(values.cat.codes.to_numpy(dtype=np.int64) + 1)
    else:
        column = escape_formulas(
            pl.Series(values.astype("string").to_numpy(na_value=None).tolist(), dtype=pl.String)
        )
    return column.alias(escape_formulas(pl.Series([str(name)]))[0])


def write_json(record: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(plain_json(record), indent=2, default=str) + "\n", encoding="utf-8")


def plain_json(value: Any) -> Any:
    """JSON has no infinity, and knows nothing of NumPy."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
