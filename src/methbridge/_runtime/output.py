"""Results as CSV and JSON."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from methbridge._runtime.spreadsheets import escape_formulas

_CSV_ROWS, _PARQUET_ROWS = 2**17, 2**19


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
        column = pl.Series(["False", "True", None]).gather(
            values.astype("Int8").to_numpy(np.int8, na_value=2)
        )
    elif pd.api.types.is_numeric_dtype(values):
        column = pl.Series(values.to_numpy(dtype=float, na_value=float("nan")), nan_to_null=True)
        column = column.cast(pl.Int64) if pd.api.types.is_integer_dtype(values) else column
    elif isinstance(values.dtype, pd.CategoricalDtype) and len(values.cat.categories) < len(values):
        levels = escape_formulas(pl.Series([None, *map(str, values.cat.categories)], dtype=pl.String))
        column = levels.gather(values.cat.codes.to_numpy(dtype=np.int64) + 1)
    else:
        is_text = values.dtype == object and pd.api.types.infer_dtype(values, skipna=False) == "string"
        texts = values if is_text else values.astype("string").to_numpy(na_value=None)
        column = escape_formulas(pl.Series(texts.tolist(), dtype=pl.String))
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


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """As `write_csv`, for tables that are too long for text. Numbers keep seven digits, at any size."""
    import pyarrow
    from pyarrow import parquet

    def batch(first: int) -> Any:
        rows = table.iloc[first : first + _PARQUET_ROWS].reset_index()
        rows.attrs = {}
        for name in rows.select_dtypes(np.float64):
            digits, exponents = np.frexp(rows[name].to_numpy())
            rows[name] = np.ldexp(digits.astype(np.float32).astype(np.float64), exponents)
        return pyarrow.Table.from_pandas(rows, preserve_index=False, nthreads=1)

    schema = batch(0).schema
    encodings = {field.name: "BYTE_STREAM_SPLIT" for field in schema if pyarrow.types.is_floating(field.type)}
    encodings |= {
        field.name: "DELTA_BINARY_PACKED" for field in schema if pyarrow.types.is_integer(field.type)
    }
    categories = [field.name for field in schema if pyarrow.types.is_dictionary(field.type)]
    options = {"compression": "zstd", "use_dictionary": categories, "column_encoding": encodings}
    with parquet.ParquetWriter(path, schema, write_statistics=False, **options) as writer:
        for first in range(0, len(table), _PARQUET_ROWS):
            writer.write_table(batch(first))
