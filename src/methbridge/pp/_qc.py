"""`mb.pp.qc`: the numbers behind the quality plots."""

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from methbridge._runtime.errors import listing, warn
from methbridge.cohort.contract import KEY, metadata, record_step
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.quality import SampleFinding, full_names
from methbridge.cohort.sites import on_sex_chromosomes
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.pp._findings import check_identities, sample_problems
from methbridge.pp._sex import predict_sex
from methbridge.pp._step import betas_of, editable
from methbridge.pp.sample_quality import mark_failures

_PCA_SITES, _COMPONENTS = 20_000, 6


def qc(adata: AnnData, *, subject: str | None = "subject", copy: bool = False) -> AnnData | None:
    """Run every quality check that the cohort allows, for the plots in `mb.pl`. Nothing is removed.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    subject
        The column of `obs` that names each sample's subject, for the genotype check, or None if the samples
        are unrelated.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. The measures are written to the columns `qc_*` of `obs`.
    `qc_problems` has all that was found, and `qc_failed` has the cause for each sample that filters remove
    and analyses leave out. `obsm["X_pca"]` gets the principal components of the autosomal betas.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> adata.X[0, :2000] = float("nan")
    >>> mb.pp.qc(adata)
    >>> list(adata.obs["qc_failed"].dropna().index)
    ['sample0000']
    """
    adata = editable(adata, copy)
    measured = betas_of(adata).count(np.isnan)[1] < adata.n_obs
    adata.var = with_published_flags(adata.var)
    mark_failures(adata)
    if on_sex_chromosomes(adata.var).any():
        predict_sex(adata)
    genotyped = check_identities(adata, subject)
    adata.obs["qc_problems"] = sample_problems(adata.obs)
    adata.obsm["X_pca"], explained = _components(adata, measured)
    adata.uns[KEY] = {**metadata(adata), "pca_explained": explained}
    suspect = adata.obs["qc_problems"].dropna()
    if len(suspect):
        names = listing(full_names(adata.obs)[suspect.index], 10)
        warn(SampleFinding(f"Quality checks flag {names}. The samples' column qc_problems says why."))
    record_step(adata, "qc", subject=subject, genotypes=genotyped, problems=suspect.to_dict())
    return adata if copy else None


def _components(
    adata: AnnData, measured: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    autosomal = measured & ~on_sex_chromosomes(adata.var)
    sites = np.flatnonzero(autosomal if autosomal.any() else measured)
    betas = MatrixView.of(adata).take_sites(evenly_spaced(sites, sites_that_fit(_PCA_SITES, adata.n_obs)))
    centred = np.nan_to_num(betas - np.nanmean(betas, axis=0))
    number = max(min(_COMPONENTS, len(centred) - 1, centred.shape[1]), 1)
    scores, strengths, _ = randomized_svd(centred, number, random_state=0)
    return scores * strengths, strengths**2 / max(np.square(centred).sum(), 1e-30)
