"""ChAMP's filter, through the R worker."""

from typing import Any

import numpy as np
from anndata import AnnData

from methbridge import r
from methbridge.cohort.contract import metadata
from methbridge.pp._impute import replace_betas
from methbridge.pp._step import editable, remove, whole_betas


def champ_filter(adata: AnnData, *, copy: bool = False, **options: Any) -> AnnData | None:
    """`champ.filter`: by detection p-value, bead count, probe kind, SNPs, multiple hits and sex chromosomes.

    Chromosomes and the SNP mask come from `var` where it has them, and otherwise from ChAMPdata.

    Parameters
    ----------
    **options
        Further arguments of `champ.filter`, such as `filterXY=False`.
    """
    adata = editable(adata, copy)
    arrays = [whole_betas(adata, "champ.filter", copies=12), *map(adata.layers.get, ("detection_p", "beads"))]
    matrices = [
        None if each is None else r.Matrix(np.asarray(each).T, adata.var_names, adata.obs_names)
        for each in arrays
    ]
    sites = adata.var[adata.var.columns.intersection(["chrom", "masked"])]
    kept = r.run("champ/filter", *matrices, sites, metadata(adata)["platform"], options)
    gone_sites = {"champ.filter": ~adata.var_names.isin(kept.index)}
    gone_samples = {"champ.filter": ~adata.obs_names.isin(kept.columns)}
    remove(adata, "champ_filter", sites=gone_sites, samples=gone_samples, options=options)
    replace_betas(adata, kept.loc[adata.var_names, adata.obs_names].to_numpy().T, {})
    return adata if copy else None
