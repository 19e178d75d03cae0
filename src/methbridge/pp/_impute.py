"""`mb.pp.impute`."""

from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import r
from methbridge._runtime.options import choice
from methbridge.cohort.contract import record_step
from methbridge.cohort.state import set_state, state_of
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.layers import IMPUTED
from methbridge.pp._step import betas_of, editable, remove, whole_betas
from methbridge.pp.imputation import IMPUTERS, Fill, filler
from methbridge.r.client import r_provenance, run_r


def impute(adata: AnnData, method: str = "em", *, copy: bool = False, **options: Any) -> AnnData | None:
    """Fill the missing values of `X`. The labels play no part.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    method
        `"em"` is `EMImputer`, and `"mean"` each site's mean. `"r.knn"` is `impute.knn`. `"r.champ"` is
        `champ.impute`, which first removes sites and samples with many missing values.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of the R function. `champ.impute`'s own `method` is spelt `champ_method`.

    Returns
    -------
    None, or the changed cohort if `copy` is true. If any values were filled, `layers["imputed"]` marks them.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(20)
    >>> adata.X[0, :5] = float("nan")
    >>> mb.pp.impute(adata)
    >>> int(adata.layers["imputed"].sum())
    5
    """
    method = choice(method, IMPUTERS)
    adata = editable(adata, copy)
    if method == "r.champ":
        extra = {name.removeprefix("champ_"): value for name, value in options.items()}
        betas = whole_betas(adata, method, IMPUTERS[method].memory_copies)
        kept = run_r("champ/impute", r.Matrix(betas.T, adata.var_names, adata.obs_names), extra)
        sites = {"too often missing": ~adata.var_names.isin(kept.index)}
        samples = {"too many missing values": ~adata.obs_names.isin(kept.columns)}
        remove(adata, "champ.impute", sites=sites, samples=samples)
        number = replace_betas(adata, kept.loc[adata.var_names, adata.obs_names].to_numpy().T, options)
    else:
        number = _fill(adata, filler(betas_of(adata), method, options), method, options)
    versions = r_provenance({"r.champ": ["ChAMP"], "r.knn": ["impute"]}.get(method, []))
    record_step(adata, "impute", method=method, options=options, imputed_values=number, **versions)
    return adata if copy else None


def replace_betas(adata: AnnData, betas: NDArray[Any], options: dict[str, Any]) -> int:
    """Set `X` to what ChAMP has returned, and mark and count the values that were missing before."""
    return _fill(adata, lambda _, sites: betas[:, sites], "r.champ", options)


def _fill(adata: AnnData, fill: Fill, method: str, options: dict[str, Any]) -> int:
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
        set_state(adata, replace(state_of(adata), imputation={"method": method, "options": options}))
    return number
