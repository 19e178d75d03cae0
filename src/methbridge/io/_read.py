"""`mb.read`: from a file, a sheet and an annotation to a cohort."""

from pathlib import Path
from typing import Literal

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from methbridge.core.contract import check_betas, check_cohort, new_cohort, record_step
from methbridge.core.errors import InputError
from methbridge.core.names import require_unique
from methbridge.core.scale import betas_from_m
from methbridge.io._annotation import annotate, read_annotation, sites_from_ids
from methbridge.io._beta_table import read_beta_table
from methbridge.io._files import reading
from methbridge.io._sheet import join_sheet, read_sheet, sheet_values

Values = Literal["beta", "m", "percent"]


def read(
    path: str | Path,
    *,
    samples: str | Path | pd.DataFrame | None = None,
    annotation: str | Path | pd.DataFrame | None = None,
    values: Values = "beta",
) -> AnnData:
    """Read a cohort.

    Parameters
    ----------
    path
        A delimited table, plain or compressed, or an `.h5ad` file.
    samples
        A sample sheet, joined by id into `obs`.
    annotation
        A table of site ids with `chrom`, `pos`, `gene` and `design`, joined by id into `var`.
    values
        What the file holds. M-values and percentages are converted to betas, and never guessed.
    """
    if values not in ("beta", "m", "percent"):
        raise InputError(f"values must be 'beta', 'm' or 'percent', not {values!r}.")
    path = Path(path).expanduser()
    sheet = None
    if samples is not None:
        sheet = read_sheet(samples if isinstance(samples, pd.DataFrame) else Path(samples).expanduser())
    adata = _read_h5ad(path) if path.suffix.lower() == ".h5ad" else _read_table(path, sheet)
    check_cohort(adata, str(path))
    _convert_to_betas(adata, values, str(path))

    if sheet is not None:
        joined = join_sheet(sheet, adata.obs_names, _name(samples, "The sample sheet"))
        adata.obs = adata.obs.drop(columns=joined.columns, errors="ignore").join(joined)
    implied = sites_from_ids(adata.var_names)
    adata.var = adata.var.join(implied.drop(columns=adata.var.columns, errors="ignore"))
    if annotation is not None:
        adata.var = annotate(adata.var, read_annotation(annotation), _name(annotation, "The annotation"))
    record_step(adata, "read", file=path.name, values=values, samples=adata.n_obs, sites=adata.n_vars)
    return adata


def _name(source: object, otherwise: str) -> str:
    return otherwise if isinstance(source, pd.DataFrame) else Path(str(source)).name


def _read_table(path: Path, sheet: pd.DataFrame | None) -> AnnData:
    table = read_beta_table(path, () if sheet is None else sheet_values(sheet))
    require_unique(table.index, "sample", str(path))
    require_unique(table.columns, "site", str(path))
    return new_cohort(table.to_numpy(), pd.DataFrame(index=table.index), pd.DataFrame(index=table.columns))


def _read_h5ad(path: Path) -> AnnData:
    with reading(path):
        try:
            return anndata.read_h5ad(path)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not an AnnData file: {error}") from None


def _convert_to_betas(adata: AnnData, values: Values, where: str) -> None:
    matrix = np.asarray(adata.X.toarray() if sparse.issparse(adata.X) else adata.X, dtype=np.float32)
    lowest, highest = np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)
    if values != "beta" and lowest >= 0 and highest <= 1:
        raise InputError(f"The values in {where} lie between 0 and 1, so they are betas and not {values!r}.")
    if values == "m":
        if max(-lowest, highest) > 50 and np.isfinite([lowest, highest]).all():
            raise InputError(f"The values in {where} reach {highest:.4g}, so they are not M-values.")
        matrix = betas_from_m(matrix)
    else:
        unit = 100 if values == "percent" else 1
        check_betas(lowest / unit, highest / unit, where)
        matrix = matrix / np.float32(unit) if unit > 1 else matrix
    adata.X = matrix
