"""Principal components in scanpy's slots."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from methbridge._runtime.errors import InputError
from methbridge._runtime.memory import require_memory
from methbridge.cohort.contract import record_step
from methbridge.cohort.sites import marked
from methbridge.pp.cleaning import for_study
from methbridge.pp.components import editable, principal_components
from methbridge.pp.variability import VARIABLE_SITES, most_variable

# More sites than any array has. Their loadings, nearly all zero, would take gigabytes.
_MOST_DENSE_SITES = 2**20


def pca(
    adata: AnnData, *, n_comps: int = 50, clean: bool = True, seed: int = 0, copy: bool = False
) -> AnnData | None:
    """Compute the samples' principal components, on which scanpy's clustering and UMAP then work.

    The sites are those of `var["highly_variable"]`, or without that column those that `mb.pp.variable_sites`
    would mark. Their betas are centred and not scaled, and a missing value counts as the site's mean.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true. It may lie on disk.
    n_comps
        How many components to compute at most.
    clean
        Take undetected values for missing, and let no failed sample shape the components. Such a sample
        still gets scores, so remove it with `mb.pp.filter_samples` before you cluster.
    seed
        The seed of the randomised singular value decomposition.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `obsm["X_pca"]` has the scores, and `varm["PCs"]` the
    loadings, as a sparse matrix if there are over a million sites. `uns["pca"]` has each component's
    `variance` and `variance_ratio`.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(20)
    >>> mb.tl.pca(adata, n_comps=5)
    >>> adata.obsm["X_pca"].shape
    (20, 5)
    """
    if n_comps < 1:
        raise InputError(f"n_comps must be at least 1, and {n_comps} is not.")
    adata = editable(adata, copy)
    cleaned, is_marked = for_study(adata, clean=clean), "highly_variable" in adata.var
    if not is_marked:
        columns = np.sort(most_variable(cleaned, VARIABLE_SITES, only_reliable=clean))
    elif not len(columns := np.flatnonzero(marked(adata.var, "highly_variable"))):
        raise InputError("var['highly_variable'] marks no site. Run mb.pp.variable_sites again.")
    require_memory("The PCA", (adata.n_obs, len(columns)), 2)
    found = principal_components(cleaned, columns, n_comps, seed)
    part = sparse.coo_array(found.loadings)
    loadings = sparse.csr_matrix((part.data, (columns[part.row], part.col)), (adata.n_vars, part.shape[1]))
    adata.obsm["X_pca"] = found.scores
    adata.varm["PCs"] = loadings.toarray() if adata.n_vars <= _MOST_DENSE_SITES else loadings
    adata.uns["pca"] = {
        "params": {"zero_center": True, "use_highly_variable": is_marked},
        "variance": found.variance,
        "variance_ratio": found.variance_ratio,
    }
    left_out = adata.obs_names[~found.is_fitted].tolist()
    record_step(adata, "pca", sites=len(columns), components=part.shape[1], left_out=left_out)
    return adata if copy else None
