"""Write results whole or not at all, and keep users' text from becoming formulas."""

import json
import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from methbridge.core.errors import InputError


def check_writable(folder: Path, names: Iterable[str], *, force: bool) -> None:
    """Refuse, before any work is done, a place that cannot take the results."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write into {folder}: {existing} is a file.")
    for name in names:
        if (folder / name).exists() and not force:
            raise InputError(f"{folder / name} exists; choose another place, or replace it with --force.")


@contextmanager
def staged(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` on success. Others there stay, unless `outdated`."""
    folder = folder.resolve()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    scratch = Path(tempfile.mkdtemp(prefix=".methbridge-", dir=nearest))
    try:
        stage = scratch / "stage"
        stage.mkdir()
        yield stage
        if folder.exists():
            for name in outdated:
                if (folder / name).exists() and not (stage / name).exists():
                    (folder / name).rename(scratch / f"earlier {name}")
            for path in stage.iterdir():
                # A folder, such as a Zarr store, cannot replace another in one step.
                if path.is_dir() and (folder / path.name).exists():
                    (folder / path.name).rename(scratch / f"earlier {path.name}")
                path.replace(folder / path.name)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def inert(texts: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    return texts.str.replace(r"^([=+\-@\t\r])", "'$1")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the index, then the columns."""
    columns = []
    for name, values in table.reset_index().items():
        if pd.api.types.is_bool_dtype(values):
            column = pl.Series(values.to_numpy(dtype=bool)).cast(pl.String).str.to_titlecase()
        elif pd.api.types.is_numeric_dtype(values):
            column = pl.Series(values.to_numpy(dtype=float, na_value=float("nan")), nan_to_null=True)
            column = column.cast(pl.Int64) if pd.api.types.is_integer_dtype(values) else column
        else:
            column = inert(
                pl.Series(values.astype("string").to_numpy(na_value=None).tolist(), dtype=pl.String)
            )
        columns.append(column.alias(inert(pl.Series([str(name)]))[0]))
    pl.DataFrame(columns).write_csv(path)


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
