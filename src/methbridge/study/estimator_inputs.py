"""The arguments of an estimator's `fit`, joined by id wherever they have ids."""

from typing import Any

import dask.array
import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.utils import check_array, column_or_1d

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.names import require_unique
from methbridge.cohort.quality import failure_causes
from methbridge.matrix.blocks import MatrixView
from methbridge.study.columns import SUBJECT, label_text, subject_column
from methbridge.study.design import Design
from methbridge.study.samples import Samples, Specification, design_table


def values_and_sites(X: Any, sites: pd.DataFrame | None) -> tuple[MatrixView, pd.DataFrame]:
    if isinstance(X, AnnData):
        check_cohort(X)
        return MatrixView.of(X), X.var if sites is None else _join_sites(sites, X.var_names)
    is_lazy = isinstance(X, dask.array.Array)
    values = X if is_lazy else check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
    ids = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(values.shape[1])
    require_unique(ids, "site", "X")
    return MatrixView(values), _join_sites(sites, ids)


def fitted_samples(X: Any, n_samples: int, y: Any, design: pd.DataFrame | None) -> Samples:
    """A cohort brings its own subjects, unless `design` is given, and leaves out its failed samples."""
    is_cohort = isinstance(X, AnnData)
    ids = X.obs_names if is_cohort else X.index if isinstance(X, pd.DataFrame) else None
    if ids is not None and isinstance(y, pd.Series) and y.index.is_unique and ids.isin(y.index).all():
        y = y.loc[ids]
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_samples:
        raise InputError(f"There are {len(labels)} labels for {n_samples} samples.")
    if pd.isna(labels).any():
        raise InputError("Some labels are missing.")
    names, classes = np.unique(labels, return_inverse=True)
    if len(names) != 2:
        held = "one class" if len(names) == 1 else f"{len(names)} classes"
        raise InputError(
            f"Only binary classification is supported. A selector compares two classes, and y has {held}: "
            f"{listing(names)}."
        )
    if design is not None:
        sheet = design if ids is None or design.index.equals(ids) else _join_rows(design, ids)
        subject = SUBJECT if SUBJECT in sheet else None
        table = design_table(
            sheet.rename(columns=str), subject, [str(name) for name in sheet if name != SUBJECT]
        )
    elif is_cohort:
        subject = subject_column(X.obs, SUBJECT, "Pass it in design=, as the column 'subject'.")
        table = design_table(X.obs, subject, [])
    else:
        subject, table = None, pd.DataFrame(index=range(n_samples) if ids is None else ids)
    if len(table) != n_samples:
        raise InputError(f"The design has {len(table)} rows for {n_samples} samples.")
    rows = np.flatnonzero(failure_causes(X.obs).isna()) if is_cohort else np.arange(n_samples)
    specification = Specification(labels=tuple(map(label_text, names)), subject=subject)
    return Samples(rows, Design.build(classes[rows], table.iloc[rows]), specification)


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
