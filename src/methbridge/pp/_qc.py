"""`mb.pp.qc`: the numbers behind the quality plots."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from methbridge._runtime.errors import listing, warn
from methbridge.cohort.contract import KEY, MOST_MISSING, metadata, record_step
from methbridge.cohort.genotypes import FEWEST_SNP_PROBES, snp_probes
from methbridge.cohort.sites import SEX_CHROMOSOMES, on_chromosomes
from methbridge.illumina.signals import MOST_UNDETECTED, undetected_shares
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.pp._genotype import check_genotypes
from methbridge.pp._sex import predict_sex
from methbridge.pp._step import editable, missing_shares
from methbridge.study.sex import sex_mismatches

_PCA_SITES, _COMPONENTS = 20_000, 6


def qc(adata: AnnData, *, subject: str | None = "subject", copy: bool = False) -> AnnData | None:
    """Run every check that the cohort allows, for the plots in `mb.pl`. Nothing is removed.

    It writes `qc_missing`, `qc_undetected`, `qc_coverage`, `predicted_sex` and `qc_problems` to `obs`, and
    the principal components of autosomal betas to `obsm["X_pca"]`.
    """
    adata = editable(adata, copy)
    missing, measured = missing_shares(adata)
    columns = {"qc_missing": missing}
    problems = {"many missing values": columns["qc_missing"] > MOST_MISSING}
    if "detection_p" in adata.layers:
        columns["qc_undetected"] = undetected_shares(adata)
        problems["many undetected probes"] = columns["qc_undetected"] > MOST_UNDETECTED
    if "coverage" in adata.layers:
        depths = MatrixView.of(adata, "coverage")
        columns["qc_coverage"] = depths.map_samples(
            lambda rows: np.nan_to_num(depths.read_samples(rows)).mean(axis=1, dtype=np.float64)
        )
    if genotyped := len(snp_probes(adata.var_names)) >= FEWEST_SNP_PROBES:
        for problem, pairs in check_genotypes(adata, subject=subject).groupby("problem", observed=True):
            problems[str(problem)] = adata.obs_names.isin([*pairs["first"], *pairs["second"]])
    if on_chromosomes(adata.var, *SEX_CHROMOSOMES).any():
        predict_sex(adata)
        problems["sex differs from the sheet"] = sex_mismatches(adata.obs)

    found = ["; ".join(name for name, has in problems.items() if has[row]) for row in range(adata.n_obs)]
    adata.obs = adata.obs.assign(**columns, qc_problems=pd.Categorical([each or None for each in found]))
    adata.obsm["X_pca"], explained = _components(adata, measured)
    adata.uns[KEY] = {**metadata(adata), "pca_explained": explained}
    suspect = adata.obs["qc_problems"].dropna()
    if len(suspect):
        warn(f"Quality checks flag {listing(suspect.index, 10)}; obs['qc_problems'] says why.")
    record_step(adata, "qc", subject=subject, genotypes=genotyped, problems=suspect.to_dict())
    return adata if copy else None


def _components(
    adata: AnnData, measured: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    autosomal = measured & ~on_chromosomes(adata.var, *SEX_CHROMOSOMES)
    sites = np.flatnonzero(autosomal if autosomal.any() else measured)
    betas = MatrixView.of(adata).take_sites(evenly_spaced(sites, sites_that_fit(_PCA_SITES, adata.n_obs)))
    centred = np.nan_to_num(betas - np.nanmean(betas, axis=0))
    number = max(min(_COMPONENTS, len(centred) - 1, centred.shape[1]), 1)
    scores, strengths, _ = randomized_svd(centred, number, random_state=0)
    return scores * strengths, strengths**2 / max(np.square(centred).sum(), 1e-30)
