"""`mb.pp.impute`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import r
from methbridge.core.contract import IMPUTED, record_step
from methbridge.core.errors import count, warn
from methbridge.core.matrix.assembly import Arrays, assemble
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.matrix.memory import require_memory
from methbridge.core.names import choice
from methbridge.pp._em import Completion
from methbridge.pp._step import betas_of, editable, refuse_options, remove, whole_betas

METHODS = ("em", "mean", "r.knn", "r.champ")
_R_COPIES = 8
Fill = Callable[[NDArray[Any], slice], NDArray[Any]]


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
    if method == "r.champ":
        extra = {name.removeprefix("champ_"): value for name, value in options.items()}
        betas = whole_betas(adata, method, _R_COPIES)
        kept = r.run("champ/impute", r.Matrix(betas.T, adata.var_names, adata.obs_names), extra)
        sites = {"too often missing": ~adata.var_names.isin(kept.index)}
        samples = {"too many missing values": ~adata.obs_names.isin(kept.columns)}
        remove(adata, "champ.impute", sites=sites, samples=samples)
        number = replace_betas(adata, kept.loc[adata.var_names, adata.obs_names].to_numpy().T)
    else:
        number = _fill(adata, filler(betas_of(adata), method, options))
    record_step(adata, "impute", method=method, options=options, imputed_values=number)
    return adata if copy else None


def filler(betas: MatrixView, method: str, options: dict[str, Any]) -> Fill:
    """Learn from `betas` how to fill a block of them."""
    means = betas.site_means()
    measured = ~np.isnan(means)
    if not measured.all():
        warn(f"Left missing: {count(int((~measured).sum()), 'site')} without a value in any sample.")
    if method == "r.knn":
        require_memory(method, betas.shape, _R_COPIES)
        filled = np.array(betas)
        filled[:, measured] = r.run("impute/knn", filled[:, measured].T, options).T
        return lambda _, sites: filled[:, sites]
    refuse_options(method, options)
    if method == "em":
        return Completion(betas, means).fill
    return lambda values, sites: np.where(np.isnan(values), means[sites].astype(np.float32), values)


def filled_anew(betas: MatrixView, method: str) -> MatrixView:
    """For the training part of a cohort that was imputed by `method`."""
    fill = filler(betas, method.replace("champ", "knn"), {})
    arrays = assemble(
        lambda sites: {"X": fill(betas.read_sites(sites), sites)},
        betas.shape,
        ["X"],
        by="sites",
        on_disk=betas.on_disk,
    )
    return MatrixView(arrays["X"])


def replace_betas(adata: AnnData, betas: NDArray[Any]) -> int:
    """Set `X`, and mark and count the values that were missing before."""
    return _fill(adata, lambda _, sites: betas[:, sites])


def _fill(adata: AnnData, fill: Fill) -> int:
    betas = MatrixView.of(adata)
    earlier = MatrixView.of(adata, IMPUTED) if IMPUTED in adata.layers else None

    def block(sites: slice) -> Arrays:
        values = betas.read_sites(sites)
        filled = fill(values, sites)
        new = np.isnan(values) & ~np.isnan(filled)
        marks = new if earlier is None else np.logical_or(new, earlier.read_sites(sites))
        return {"X": filled, IMPUTED: marks, "count": np.array([np.count_nonzero(new)])}

    arrays = assemble(block, adata.shape, ["X", IMPUTED], by="sites", on_disk=betas.on_disk, doing="Imputing")
    adata.X = arrays["X"]
    if number := int(arrays["count"].sum()):
        adata.layers[IMPUTED] = arrays[IMPUTED]
    return number
