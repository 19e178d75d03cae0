"""The arguments of an estimator's `fit`, joined by id wherever they have ids."""

from typing import Any

import dask.array
import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.utils import check_array, column_or_1d

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.names import require_unique
from methbridge.matrix.blocks import MatrixView
from methbridge.study.columns import SUBJECT, label_text, subject_column
from methbridge.study.levels import as_factor
from methbridge.study.specification import Specification


def values_and_sites(X: Any, sites: pd.DataFrame | None) -> tuple[MatrixView, pd.DataFrame]:
    if isinstance(X, AnnData):
        check_cohort(X)
        return MatrixView.of(X), X.var if sites is None else _join_sites(sites, X.var_names)
    is_lazy = isinstance(X, dask.array.Array)
    values = X if is_lazy else check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
    ids = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(values.shape[1])
    require_unique(ids, "site", "X")
    return MatrixView(values), _join_sites(sites, ids)


def sheet_and_specification(
    X: Any, n_samples: int, y: Any, design: pd.DataFrame | None, **options: Any
) -> tuple[pd.DataFrame, Specification]:
    """The sample sheet and the question that `mb.tl.select` would be given.

    A cohort brings its own sheet, and so its subjects unless `design` names others.
    """
    is_cohort = isinstance(X, AnnData)
    ids = X.obs_names if is_cohort else X.index if isinstance(X, pd.DataFrame) else None
    if ids is not None and isinstance(y, pd.Series) and y.index.is_unique and ids.isin(y.index).all():
        y = y.loc[ids]
    classes, labels = _two_classes(y, n_samples)
    if design is None:
        design = pd.DataFrame(index=range(n_samples))
    elif ids is not None and not design.index.equals(ids):
        design = _join_rows(design, ids)
    if len(design) != n_samples:
        raise InputError(f"The design has {len(design)} rows for {n_samples} samples.")
    ids = ids if ids is not None else design.index
    sheet = (
        X.obs.copy(deep=False) if is_cohort else pd.DataFrame(index=ids if ids.is_unique else range(len(ids)))
    )
    for name, values in design.items():
        sheet[str(name)] = values.array
    subject = SUBJECT if SUBJECT in sheet else None
    if is_cohort:
        subject = subject_column(sheet, SUBJECT, "Pass it in design=, as the column 'subject'.")
    covariates = [str(name) for name in design if name != SUBJECT]
    condition = str(getattr(y, "name", None) or "y")
    while condition in (*covariates, subject):
        condition += "_"
    sheet[condition] = np.array(labels, dtype=object)[classes]
    return sheet, Specification(
        labels=labels, condition=condition, covariates=covariates, subject=subject, **options
    )


def _two_classes(y: Any, n_samples: int) -> tuple[Index, list[str]]:
    """Each sample's class, and their labels with the reference first."""
    given = column_or_1d(y, warn=True)
    if len(given) != n_samples:
        raise InputError(f"There are {len(given)} labels for {n_samples} samples.")
    if pd.isna(given).any():
        raise InputError("Some labels are missing.")
    names, classes = np.unique(given, return_inverse=True)
    if len(names) != 2:
        held = "one class" if len(names) == 1 else f"{len(names)} classes"
        raise InputError(
            f"Only binary classification is supported. A selector compares two classes, and y has {held}: "
            f"{listing(names)}."
        )
    labels = list(map(label_text, names))
    is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    levels = list(as_factor(pd.Series(y if is_categorical else given)).cat.categories)
    return (1 - classes, levels) if levels == labels[::-1] else (classes, labels)


def _join_rows(design: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    if isinstance(design.index, pd.RangeIndex) and not samples.isin(design.index).any():
        return design
    require_unique(design.index, "sample", "the design")
    if len(absent := samples.difference(design.index)):
        raise InputError(f"The design has no row for {listing(absent)}.")
    return design.loc[samples]


def _join_sites(sites: pd.DataFrame | None, ids: pd.Index) -> pd.DataFrame:
    if sites is None:
        return pd.DataFrame(index=ids)
    if isinstance(ids, pd.RangeIndex):
        if len(sites) != len(ids):
            raise InputError(f"X has no site ids and {len(ids)} columns, but sites has {len(sites)} rows.")
        return sites
    if sites.index.equals(ids):
        return sites
    require_unique(sites.index, "site", "sites")
    if not ids.isin(sites.index).any():
        raise InputError(f"sites shares no ids with the columns of X, such as {listing(ids[:3])}.")
    return sites.reindex(ids)
