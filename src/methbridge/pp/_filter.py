"""Removing sites and samples."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.quality import SampleFinding, failure_causes, full_names
from methbridge.cohort.sites import (
    FLAGS,
    SEX_CHROMOSOMES,
    gene_groups,
    locations,
    loci,
    marked,
    on_chromosomes,
)
from methbridge.cohort.state import update_state
from methbridge.io import read_site_list
from methbridge.pp._step import betas_of, check_share, editable, remove
from methbridge.pp.sample_quality import mark_failures, measures
from methbridge.stats.p_values import two_sided_p
from methbridge.stats.ttest import t_tests
from methbridge.study.study import Study


def filter_sites(
    adata: AnnData,
    *,
    sex_chromosomes: bool = False,
    non_cpg: bool = False,
    flagged: bool = False,
    mask: str | Path | Collection[str] | None = None,
    chromosomes: str | Collection[str] | None = None,
    max_missing: float | None = None,
    min_gene_size: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Remove the sites that the arguments name.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    sex_chromosomes
        Remove sites on X and Y.
    non_cpg
        Remove `ch`, `rs`, `nv` and control probes.
    flagged
        Remove sites that the annotation or a published mask marks as SNP-affected, cross-reactive or masked.
    mask
        Ids to remove, or a file that lists them. They match by locus.
    chromosomes
        Keep only these.
    max_missing
        The largest share of samples in which a site may be missing.
    min_gene_size
        Keep only sites of one single gene that has at least so many, after the other filters.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `mb.pp.removed` lists the removed sites, each with its
    reason.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> mb.pp.filter_sites(adata, chromosomes="chr1", max_missing=0.1)
    >>> adata.n_vars
    3000
    """
    check_share("max_missing", max_missing)
    adata = editable(adata, copy)
    sites, reasons = adata.var, {}
    for column, wanted in (("chrom", sex_chromosomes or chromosomes), ("gene", min_gene_size)):
        if wanted and locations(sites)[column].isna().all():
            raise InputError(f"This filter needs each site's {column}; read the cohort with an annotation.")
    if non_cpg:
        reasons["not a CpG"] = np.asarray(sites.index.str.match(r"ch\.|rs\d|nv[-_]|ctl_", case=False))
    if sex_chromosomes:
        reasons["sex chromosome"] = on_chromosomes(sites, *SEX_CHROMOSOMES)
    if chromosomes is not None:
        listed = [chromosomes] if isinstance(chromosomes, str | int) else chromosomes
        bare = [str(name).removeprefix("chr") for name in listed]
        reasons["other chromosome"] = ~on_chromosomes(sites, *bare, *(f"chr{name}" for name in bare))
    if flagged:
        sites = with_published_flags(sites)
        if not (told := [name for name in FLAGS if name in sites]):
            raise InputError("No annotation or mask marks a site as SNP-affected, cross-reactive or masked.")
        reasons |= {FLAGS[name]: marked(sites, name) for name in told}
    if mask is not None:
        reasons["in the mask list"] = _listed(sites, mask)
    if max_missing is not None:
        reasons["too often missing"] = betas_of(adata).count(np.isnan)[1] / adata.n_obs > max_missing
    if min_gene_size is not None:
        reasons |= _outside_large_genes(sites, ~np.any([*reasons.values()], axis=0), min_gene_size)
    if not reasons:
        raise InputError("filter_sites removes only what an argument names, such as sex_chromosomes=True.")
    remove(adata, "filter_sites", reasons, {}, max_missing=max_missing, min_gene_size=min_gene_size)
    return adata if copy else None


def _listed(sites: pd.DataFrame, mask: str | Path | Collection[str]) -> NDArray[np.bool_]:
    ids = read_site_list(mask) if isinstance(mask, str | Path) else pd.Index(list(mask))
    listed = sites.index.isin(ids) | loci(sites.index).isin(ids)
    if not listed.any():
        warn(f"No site of the cohort is in the mask list, which has {listing(ids[:3], 3) or 'no ids'}.")
    return listed


def _outside_large_genes(
    sites: pd.DataFrame, remaining: NDArray[np.bool_], size: int
) -> dict[str, NDArray[np.bool_]]:
    sites = locations(sites)
    single = (sites["gene"].notna() & ~sites["gene"].astype(str).str.contains(";", regex=False)).to_numpy()
    genes = gene_groups(sites)
    return {"no single gene": ~single, "small gene": np.bincount(genes, single & remaining)[genes] < size}


def filter_samples(adata: AnnData, *, max_missing: float | None = None, copy: bool = False) -> AnnData | None:
    """Remove the samples that fail the checks of `mb.pp.qc`, or that could not be normalised.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    max_missing
        The largest share of the usual sites that a sample may miss. By default it follows the cohort.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `mb.pp.removed` lists the removed samples, each with its
    reason.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> adata.X[0, :2000] = float("nan")
    >>> mb.pp.filter_samples(adata)
    >>> adata.n_obs
    9
    """
    check_share("max_missing", max_missing)
    adata = editable(adata, copy)
    betas_of(adata)
    mark_failures(adata, max_missing=max_missing)
    remove_failed_samples(adata, max_missing=measures(adata, max_missing)["qc_missing"].limit)
    return adata if copy else None


def remove_failed_samples(adata: AnnData, **details: Any) -> None:
    causes, names = failure_causes(adata.obs), full_names(adata.obs)
    reasons = {cause: (causes == cause).to_numpy() for cause in causes.dropna().unique()}
    remove(adata, "filter_samples", {}, reasons, **details)
    for cause, rows in reasons.items():
        warn(SampleFinding(f"Removed {listing(names[rows], 10)}, for {cause}."))


def filter_by_test(
    adata: AnnData,
    *,
    case: object,
    control: object,
    condition: str = "condition",
    max_p: float = 0.05,
    copy: bool = False,
) -> AnnData | None:
    """Keep the sites whose Welch t-test on betas passes, as the CDReg paper does.

    This uses the labels. Later p-values are too small, and no later evaluation on these samples is held out.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    case, control
        Two labels in `obs[condition]`. Samples with another label stay, and take no part in the test.
    condition
        The column of `obs` that holds the labels.
    max_p
        The largest p-value of a site that is kept. It is not adjusted for multiple testing.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. The cohort records that its labels were used.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> kept = mb.pp.filter_by_test(adata, case="case", control="control", max_p=0.005, copy=True)
    >>> kept.n_vars < adata.n_vars
    True
    """
    check_share("max_p", max_p)
    adata = editable(adata, copy)
    study = Study.from_anndata(
        adata, labels=(control, case), condition=condition, subject=None, join_replicates=False
    )
    p_values = two_sided_p(*t_tests(study, "beta")[1:])
    control, case = study.specification.labels
    details = {"case": case, "control": control, "max_p": max_p, "uses_labels": True}
    remove(adata, "filter_by_test", {"t-test": ~(p_values <= max_p)}, {}, **details)
    update_state(adata, labels_used_by=["filter_by_test"])
    return adata if copy else None
