"""`mb.pp.impute`."""

from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import r
from methbridge.core.contract import IMPUTED, record_step
from methbridge.core.errors import count, warn
from methbridge.core.names import choice
from methbridge.pp._imputers import EMImputer
from methbridge.pp._step import betas_of, editable, refuse_options, remove

METHODS = ("em", "mean", "r.knn", "r.champ")


def impute(adata: AnnData, method: str = "em", *, copy: bool = False, **options: Any) -> AnnData | None:
    """Fill the missing values of `X`, and mark them in `layers["imputed"]`. The labels play no part.

    Parameters
    ----------
    method
        `"em"` is `EMImputer`, and `"mean"` each site's mean. `"r.knn"` is `impute.knn`. `"r.champ"` is
        `champ.impute`, which first removes sites and samples with many missing values.
    **options
        Further arguments of the R function. `champ.impute`'s own `method` is spelt `champ_method`.
    """
    method = choice(method, METHODS)
    adata = editable(adata, copy)
    betas = betas_of(adata)
    if method == "r.champ":
        extra = {name.removeprefix("champ_"): value for name, value in options.items()}
        kept = r.run("champ/impute", r.Matrix(betas.T, adata.var_names, adata.obs_names), extra)
        sites = {"too often missing": ~adata.var_names.isin(kept.index)}
        samples = {"too many missing values": ~adata.obs_names.isin(kept.columns)}
        remove(adata, "champ.impute", sites=sites, samples=samples)
        filled = kept.loc[adata.var_names, adata.obs_names].to_numpy().T
    else:
        filled = filled_by(betas, method, options)
    record_step(adata, "impute", method=method, options=options, imputed_values=replace_betas(adata, filled))
    return adata if copy else None


def filled_by(betas: NDArray[np.float32], method: str, options: dict[str, Any]) -> NDArray[Any]:
    missing = np.isnan(betas)
    measured = ~missing.all(axis=0)
    if not measured.all():
        warn(f"Left missing: {count(int((~measured).sum()), 'site')} without a value in any sample.")
    if method == "r.knn":
        filled = betas.copy()
        filled[:, measured] = r.run("impute/knn", betas[:, measured].T, options).T
        return filled
    refuse_options(method, options)
    if method == "em":
        return EMImputer().fit_transform(betas)
    means = np.nansum(betas, axis=0) / np.maximum(len(betas) - missing.sum(axis=0), 1)
    return np.where(missing & measured, means.astype(np.float32), betas)


def replace_betas(adata: AnnData, betas: NDArray[Any]) -> int:
    """Set `X`, and mark and count the values that were missing before."""
    new = np.isnan(betas_of(adata)) & ~np.isnan(betas)
    adata.X = betas.astype(np.float32, copy=False)
    if new.any():
        adata.layers[IMPUTED] = new | adata.layers.get(IMPUTED, False)
    return int(new.sum())
