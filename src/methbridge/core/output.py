"""Write results whole or not at all, and keep users' text from becoming formulas."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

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
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` on success. Other files there are kept."""
    folder = folder.resolve()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    scratch = Path(tempfile.mkdtemp(prefix=".methbridge-", dir=nearest))
    try:
        stage = scratch / "stage"
        stage.mkdir()
        yield stage
        if folder.exists():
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
