"""The option `key_added`."""

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import KEY
from methbridge.cohort.names import storable, storable_names


def check_key(key: str | None) -> None:
    if key is not None and (not isinstance(key, str) or storable_names([key]) != [key] or key == KEY):
        raise InputError(
            f"key_added must be a name other than {KEY!r}, without a slash or a leading dot, not {key!r}."
        )


def kept_in(adata: AnnData, key: str | None, table: pd.DataFrame) -> pd.DataFrame:
    """`table`, of which `adata.uns[key]` now holds a copy that HDF5 and Zarr can store."""
    if key is not None:
        adata.uns[key] = storable(table.copy())
    return table
