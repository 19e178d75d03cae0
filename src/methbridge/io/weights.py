"""A published table of weights, such as a clock's."""

from pathlib import Path

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.names import find_column, require_unique
from methbridge.cohort.sites import loci
from methbridge.io._samples.sheet import read_sheet


def read_weights(path: Path) -> tuple[pd.DataFrame, float]:
    """By site, its `weight` and the `mean` that stands in for a missing value, and the intercept."""
    table = read_sheet(path).table
    # A file without a header has a weight where a heading should be.
    if table.shape[1] == 2 and _numbers(pd.Series(table.columns)).notna().any():
        table = pd.DataFrame([list(table.columns), *table.to_numpy()], columns=["site", "weight"])
    numbers = table.apply(_numbers)
    is_numeric = numbers.count() > table.count() / 2
    weight = find_column(table.columns, "weight", "coefficient", "coef", "CoefficientTraining")
    mean = find_column(table.columns, "mean")
    candidates = [weight] if weight else [name for name in table.columns[is_numeric] if name != mean]
    if len(candidates) != 1 or is_numeric.all():
        raise InputError(
            f"{path} is no methbridge model, nor a table of sites and weights. Such a table has the sites in "
            "its first column of text, and one column of numbers or one named 'weight'. "
            f"This one has {listing(table, 8)}."
        )
    ids = table[table.columns[~is_numeric][0]].fillna("").astype(str)
    weights = pd.DataFrame({"weight": numbers[candidates[0]], "mean": numbers[mean] if mean else np.nan})
    if len(odd := ids[~np.isfinite(weights["weight"]) | (ids == "")]):
        raise InputError(
            f"Each row of {path} needs a site and a weight, and those of {listing(odd)} lack one."
        )
    is_intercept = ids.str.casefold().str.strip("()") == "intercept"
    require_unique(pd.Index(ids.mask(is_intercept, "intercept")), "site", str(path))
    if is_intercept.all():
        raise InputError(f"{path} has no weight of a site.")
    sites = weights[~is_intercept].set_axis(loci(pd.Index(ids[~is_intercept], dtype=object)))
    by_locus = sites.groupby(level=0, sort=False).agg({"weight": "sum", "mean": "mean"})
    return by_locus, float(weights["weight"][is_intercept].sum())


def _numbers(column: pd.Series) -> pd.Series:
    """Typeset tables have a true minus sign, and some a decimal comma."""
    return pd.to_numeric(column.astype(str).str.replace("−", "-").str.replace(",", "."), errors="coerce")
