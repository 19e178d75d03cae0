"""The tables that ship with the package. `tables/README.md` has their sources and licences."""

from importlib.resources import files

import polars as pl


def shipped_table(name: str) -> pl.DataFrame:
    return pl.read_parquet((files("methbridge") / "tables" / f"{name}.parquet").read_bytes())
