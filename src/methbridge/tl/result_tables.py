"""Result tables as users hold them: joined, sliced, or read back from CSV or h5ad."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.options import choice
from methbridge._runtime.spreadsheets import unescape_formula
from methbridge.cohort.marker_lists import SET_ASIDE, eligible
from methbridge.cohort.record import record_of
from methbridge.cohort.sites import locations, marked
from methbridge.study.columns import as_text

# A table, the path of its CSV file, or the result of `discover`, `compare` or `association`.
Found: TypeAlias = pd.DataFrame | str | Path | Any
SIGNIFICANT = 0.05
# The row of an evaluation that has all new samples.
OVERALL = "all samples"


def as_markers(found: Found, method: str | None = None) -> pd.DataFrame:
    """A marker table by site and best first, with its standard columns in their usual types.

    It shares the values of `found`, which is not changed. Of a comparison it is the table of `method`, and by
    default that of the best method.
    """
    table = _indexed(_table_of(found, method), "site")
    if "rank" not in table and "p_value" not in table:
        raise InputError(
            f"A marker table needs a column 'p_value' or 'rank', and this one has {listing(table, 12)}."
        )
    for name in ("p_value", "q_value"):
        if name not in table or table[name].dtype != np.float64:
            table[name] = _numbers(table, name)
    for name in (SET_ASIDE, "selected"):
        if name in table:
            table[name] = _truth_values(table, name)
    if "selected" not in table:
        table["selected"] = eligible(table, "q_value") <= SIGNIFICANT
    for name, values in locations(table).items():
        if name not in table or table[name].dtype != values.dtype:
            table[name] = values.array
    if "rank" not in table:
        table["rank"] = eligible(table, "p_value").rank(method="first", na_option="bottom")
    ranks = table["rank"].to_numpy() if table["rank"].dtype.kind == "i" else _numbers(table, "rank")
    if not ((ranks[1:] > ranks[:-1]).all() and (ranks[:1] > 0).all()):
        table = _in_rank_order(table, _numbers(table, "rank"))
    if table.empty:
        raise InputError("The marker table has no rows.")
    if table["rank"].dtype.kind != "i":
        table["rank"] = table["rank"].astype(np.int64)
    return table


def as_regions(found: pd.DataFrame | str | Path) -> pd.DataFrame:
    """A region table by name, in the order given."""
    table = _indexed(_table_of(found, None), "region")
    if not holds_regions(table):
        raise InputError(
            f"A region table needs the columns 'chrom', 'start' and 'end', and this one has "
            f"{listing(table, 12)}."
        )
    return table


def as_predictions(found: pd.DataFrame | str | Path) -> pd.DataFrame:
    """A table of `mb.tl.predict` by sample, with `prediction` and `truth` as the model's classes."""
    table = _indexed(_table_of(found, None), "sample")
    labels = [str(name).removeprefix("p_") for name in table if str(name).startswith("p_")]
    if "prediction" not in table or len(labels) < 2:
        raise InputError(
            "A table of predictions needs 'prediction', and a column 'p_<label>' for each class."
        )
    # A join may have brought other columns that begin alike. A sample's probabilities add up to 1.
    totals = table[[f"p_{label}" for label in labels]].apply(pd.to_numeric, errors="coerce").cumsum(axis=1)
    if len(complete := np.flatnonzero(((totals - 1).abs() < 1e-4).sum() >= totals.iloc[:, 0].count())):
        labels = labels[: complete[-1] + 1]
    for name in {"prediction", "truth"} & set(table):
        texts = as_text(table[name])
        table[name] = pd.Categorical(texts.where(texts.isin(labels)), labels)
    return table


def as_table(found: Found) -> pd.DataFrame:
    """The regions or the markers, whichever `found` holds."""
    table = _table_of(found, None)
    return as_regions(table) if holds_regions(table) else as_markers(table)


def holds_regions(table: pd.DataFrame) -> bool:
    return {"chrom", "start", "end"} <= set(table) and "pos" not in table


def is_partial(markers: pd.DataFrame) -> bool:
    """Whether the table is known to lack some of the sites that were tested."""
    if total := record_of(markers).get("sites", {}).get("total"):
        return bool(total > len(markers))
    # Among all tests, the largest p-value is its own q-value.
    return bool(
        markers["rank"].max() > len(markers) or markers["q_value"].max() > 1.05 * markers["p_value"].max()
    )


def _read_table(path: str | Path) -> pd.DataFrame:
    """A table of a result folder. Its first column stays text, and only an empty cell is missing."""
    try:
        if Path(path).suffix == ".parquet":
            return pd.read_parquet(Path(path).expanduser())
        return pd.read_csv(
            Path(path).expanduser(),
            converters={0: str},
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from None


def _table_of(found: Found, method: str | None) -> pd.DataFrame:
    if isinstance(found, str | Path):
        return _read_table(found)
    tables = found if isinstance(found, pd.DataFrame) else getattr(found, "markers", None)
    if isinstance(tables, Mapping):
        only = next(iter(tables)) if len(tables) == 1 else None
        return tables[choice(method, tables, "method") if method else only or found.best]
    if not isinstance(tables, pd.DataFrame):
        raise InputError(
            "Expected a result table, its CSV file, or what mb.tl.discover returns, and got "
            f"{type(found).__name__}."
        )
    return tables


def _indexed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A shallow copy, whose index has the ids even if a file has made a column of them."""
    # pandas calls a first column without a heading "Unnamed: 0".
    column = next((each for each in (name, "Unnamed: 0", "index") if each in table), None)
    if column is not None and pd.api.types.is_integer_dtype(table.index):
        table = table.set_index(column)
    table = table.copy(deep=False)
    if not record_of(table):
        table.index = pd.Index([unescape_formula(str(each)) for each in table.index])
        if "gene" in table:
            genes = table["gene"].astype("category")
            table["gene"] = genes.map(lambda text: unescape_formula(str(text)) or None, na_action="ignore")
    table.index = table.index.rename(name)
    return table


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    if name not in table:
        return np.full(len(table), np.nan)
    try:
        return table[name].astype(np.float64).to_numpy()
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} must hold numbers: {error}.") from None


def _truth_values(table: pd.DataFrame, name: str) -> np.ndarray:
    """A join or a spreadsheet may have made text of them."""
    if pd.api.types.is_numeric_dtype(table[name]):
        return marked(table, name)
    return table[name].astype(str).str.casefold().isin(["true", "1", "1.0"]).to_numpy()


def _in_rank_order(table: pd.DataFrame, ranks: np.ndarray) -> pd.DataFrame:
    """Without the rows that a join has added or repeated."""
    table = table.iloc[np.argsort(ranks, kind="stable")[: np.count_nonzero(~np.isnan(ranks))]]
    table = table[
        ~pd.DataFrame({"site": table.index, "p": table["p_value"].to_numpy()}).duplicated().to_numpy()
    ]
    if len(twice := table.index[table.index.duplicated()]):
        raise InputError(
            f"The table has several results for {listing(twice.unique())}; pass one study's rows."
        )
    return table.copy(deep=False)
