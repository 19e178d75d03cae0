"""`mb.pp.qc`: the numbers behind the quality plots."""

from anndata import AnnData

from methbridge._runtime.errors import listing, warn
from methbridge.cohort.contract import record_step
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.quality import SampleFinding, full_names
from methbridge.cohort.sites import on_sex_chromosomes
from methbridge.pp._findings import check_identities, sample_problems
from methbridge.pp._sex import predict_sex
from methbridge.pp._step import betas_of, editable
from methbridge.pp.components import overview_components
from methbridge.pp.sample_quality import mark_failures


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
    betas_of(adata)  # which refuses other values
    adata.var = with_published_flags(adata.var)
    mark_failures(adata)
    if on_sex_chromosomes(adata.var).any():
        predict_sex(adata)
    genotyped = check_identities(adata, subject)
    adata.obs["qc_problems"] = sample_problems(adata.obs)
    adata.obsm["X_pca"] = overview_components(adata).scores
    suspect = adata.obs["qc_problems"].dropna()
    if len(suspect):
        names = listing(full_names(adata.obs)[suspect.index], 10)
        warn(SampleFinding(f"Quality checks flag {names}. The samples' column qc_problems says why."))
    record_step(adata, "qc", subject=subject, genotypes=genotyped, problems=suspect.to_dict())
    return adata if copy else None
