"""Cell fractions by constrained projection on a reference (Houseman et al. 2012)."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.optimize import nnls

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.contract import check_betas, record_step, steps
from methbridge.cohort.sites import loci
from methbridge.io.sources import read_cohort
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._merge import by_locus
from methbridge.pp._step import editable

PREFIX = "fraction_"
_SITES_A_TYPE = 5
_POOR_FIT = 0.15


def cell_fractions(
    adata: AnnData, *, reference: str | Path | pd.DataFrame, copy: bool = False
) -> AnnData | None:
    """Write each sample's share of each cell type to `obs["fraction_<type>"]`. They sum to one.

    Adjust for them with `covariates="fraction_*"`. `obs["cell_fit_error"]` is the root mean square by which
    the mixture misses the sample's betas.

    Parameters
    ----------
    reference
        The betas of pure cell types at sites that tell them apart: sites by cell types, matched by locus.
    """
    adata = editable(adata, copy)
    table = reference if isinstance(reference, pd.DataFrame) else read_cohort(reference).to_df().T
    table = table.astype(np.float64).groupby(loci(table.index.astype(str))).mean().dropna()
    check_betas(table.min(axis=None), table.max(axis=None), "the reference")
    table = table[table.index.isin(loci(adata.var_names))]
    needed = _SITES_A_TYPE * table.shape[1]
    if len(table) < needed:
        raise InputError(
            f"The cohort has {len(table)} of the reference's sites, and {table.shape[1]} cell types need at "
            f"least {needed}. Estimate cell fractions before filtering sites."
        )
    profiles = table.to_numpy()
    if np.linalg.matrix_rank(profiles) < table.shape[1]:
        raise InputError("Some cell types of the reference are the same, or mixtures of the others.")
    samples = np.asarray(MatrixView.of(by_locus(adata, sites=table.index)))
    estimates = np.array([_project(profiles, betas, needed) for betas in samples])
    columns = [f"{PREFIX}{name}".replace("/", "_") for name in table.columns]
    earlier = [f"{PREFIX}{name}" for step in steps(adata) for name in step.get("cell_types", [])]
    adata.obs = adata.obs.drop(columns=earlier, errors="ignore")
    adata.obs[[*columns, "cell_fit_error"]] = estimates
    if len(poor := adata.obs_names[~(estimates[:, -1] <= _POOR_FIT)]):
        warn(
            f"The reference fits {listing(poor)} poorly: it may be for another tissue, or sites are missing."
        )
    record_step(adata, "cell_fractions", cell_types=list(table.columns), sites=len(table))
    return adata if copy else None


def _project(profiles: NDArray[np.float64], betas: NDArray[np.float32], needed: int) -> NDArray[np.float64]:
    seen = ~np.isnan(betas)
    if seen.sum() < needed:
        return np.full(profiles.shape[1] + 1, np.nan)
    # With fractions that sum to one, the misfit is (profiles - betas) @ fractions. The row of ones only sets
    # their scale, so dividing by the sum gives the exact constrained optimum.
    misfits = profiles[seen] - betas[seen, None]
    weights = nnls(np.vstack([misfits, np.ones(profiles.shape[1])]), np.append(np.zeros(seen.sum()), 1))[0]
    fractions = weights / weights.sum()
    return np.append(fractions, np.sqrt(np.mean(np.square(misfits @ fractions))))
