"""Sample sheets in the files of Stata, SPSS and SAS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.cohort.missing_words import is_missing_word
from methbridge.io.files import reading
from methbridge.study.columns import label_text

# Each suffix with the name of its reader in pyreadstat.
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical(path: Path, most_rows: int) -> pd.DataFrame:
    """Up to `most_rows`. What the file declares as missing is missing, and codes become their labels."""
    import pyreadstat

    read = getattr(pyreadstat, READERS[path.suffix.lower()])
    # SAS keeps its labels in a file of their own.
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    with reading(path):
        try:
            table, facts = read(path, row_limit=most_rows)
            labels = facts.variable_value_labels
            if path.suffix.lower() in (".sas7bdat", ".xpt") and (
                catalog := next(filter(Path.exists, catalogs), None)
            ):
                formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
                labels = {name: formats.get(own, {}) for name, own in facts.variable_to_label.items()}
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise InputError(f"Cannot read {path}: {error}.") from None
    return pd.DataFrame({name: _labelled(values, labels.get(name, {})) for name, values in table.items()})


def _labelled(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Categories in the order of their codes. A quantity with labels for a few values stays as it is."""
    names = pd.Series(labels, dtype=object)
    codes = codes.mask(codes.isin(names.index[is_missing_word(names)])).infer_objects()
    used = sorted(codes.dropna().unique())
    if used and all(code in labels for code in used):
        texts = {code: label_text(labels[code]) for code in used}
        return codes.map(texts).astype(pd.CategoricalDtype(list(dict.fromkeys(texts.values()))))
    # These programs store whole numbers, ids among them, as doubles.
    is_whole = codes.dtype.kind == "f" and (codes % 1 == 0).all() and codes.abs().max() < 2**53
    return codes.astype("int64") if is_whole else codes
