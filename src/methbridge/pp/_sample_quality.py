"""What is measured of each sample, and the limits past which it has failed. QC and filters share both."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import warn
from methbridge.cohort.contract import IN_ALL_COHORTS, MOST_MISSING
from methbridge.cohort.genotypes import FEWEST_SNP_PROBES, MIXED, contamination, snp_probes
from methbridge.cohort.quality import QC_FAILED
from methbridge.cohort.sites import is_position, marked
from methbridge.illumina.controls import CONVERSION, RATIOS
from methbridge.illumina.signals import MOST_UNDETECTED, undetected_shares
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._detection import Undetected, add_array_measures
from methbridge.pp._step import first_reason

UNDETECTED, UNCONVERTED = "many undetected probes", "poor bisulfite conversion"
MISSING, MIXTURE = "too many missing values", "a mixture of two people's DNA"
# The limits that are usual for wateRmelon's bscon and for minfi's getQC.
LEAST_CONVERSION, LEAST_INTENSITY = 0.8, 10.5
MOST_WITH_FEW_BEADS, MOST_MISSING_SEQUENCED = 0.05, 0.5
# For each cause of failure, its measure and how to tell it.
MEASURES = {
    UNDETECTED: ("qc_undetected", "{:.0%} of them"),
    UNCONVERTED: (CONVERSION, "{:.0%} converted"),
    MISSING: ("qc_missing", "{:.0%} missing or undetected"),
    MIXTURE: ("qc_contamination", "contamination of about {:.0%}"),
}


def most_missing(adata: AnnData) -> float:
    is_sequenced = "coverage" in adata.layers or is_position(adata.var_names[0])
    return MOST_MISSING_SEQUENCED if is_sequenced else MOST_MISSING


def mark_failures(adata: AnnData, max_missing: float | None) -> None:
    """Write each sample's measures to `obs`, and the cause if it fails.

    Missing values are judged against the other samples, and not at all with a `max_missing` of None.
    """
    add_array_measures(adata)
    obs, undetected = adata.obs.copy(), Undetected(adata)
    if "detection_p" in adata.layers:
        obs["qc_undetected"] = undetected_shares(adata)
    if max_missing is not None:
        obs["qc_missing"] = _missing_shares(adata, undetected)
    failures = {
        UNDETECTED: _measure(obs, "qc_undetected") > MOST_UNDETECTED,
        UNCONVERTED: _measure(obs, CONVERSION) < LEAST_CONVERSION,
        MISSING: _measure(obs, "qc_missing") > (np.inf if max_missing is None else max_missing),
    }
    if len(probes := snp_probes(adata.var_names)) >= FEWEST_SNP_PROBES:
        betas = np.where(
            undetected.at(probes), np.nan, MatrixView.of(adata, measured=True).take_sites(probes)
        )
        # Noise pulls a failed array's genotypes to the middle, as a second person would.
        betas[failures[UNDETECTED] | failures[MISSING]] = np.nan
        obs["qc_contamination"] = _credible(contamination(betas))
    failures[MIXTURE] = _measure(obs, "qc_contamination") > MIXED
    obs[QC_FAILED] = first_reason(failures, obs.index).cat.remove_unused_categories()
    adata.obs = obs


def array_doubts(obs: pd.DataFrame) -> dict[str, NDArray[np.bool_]]:
    """What speaks against an array without failing it, since its values may still be sound."""
    intensity = (_measure(obs, "qc_log2_meth") + _measure(obs, "qc_log2_unmeth")) / 2
    return {
        "low intensity": intensity < LEAST_INTENSITY,
        "many probes with few beads": _measure(obs, "qc_few_beads") > MOST_WITH_FEW_BEADS,
        **{
            f"weak control ({ratio.label})": _measure(obs, column) < ratio.limit
            for column, ratio in RATIOS.items()
        },
    }


def _measure(obs: pd.DataFrame, column: str) -> NDArray[np.float64]:
    if column not in obs:
        return np.full(len(obs), np.nan)
    return pd.to_numeric(obs[column].astype(object), errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _missing_shares(adata: AnnData, undetected: Undetected) -> NDArray[np.float64]:
    """Among the sites that at least half of the samples have, or failing those among all."""
    betas = MatrixView.of(adata, measured=True)
    shared = marked(adata.var, IN_ALL_COHORTS) if IN_ALL_COHORTS in adata.var else np.ones(adata.n_vars, bool)

    def of_block(sites: slice) -> NDArray[np.intp]:
        missing = np.isnan(betas.read_sites(sites))
        if undetected.views:
            missing |= undetected.at(sites)
        if not missing.any():
            return np.array(
                [[0] * adata.n_obs + [shared[sites].sum()], [0] * adata.n_obs + [missing.shape[1]]]
            )
        usual = shared[sites] & (2 * missing.sum(axis=0, dtype=np.int32) <= adata.n_obs)
        return np.array(
            [
                [*(missing & usual).sum(axis=1, dtype=np.int32), usual.sum()],
                [*missing.sum(axis=1, dtype=np.int32), len(usual)],
            ]
        )

    usual, everywhere = np.sum(list(betas.map_blocks(of_block)), axis=0)
    counts = usual if usual[-1] else everywhere
    return counts[:-1] / counts[-1]


def _credible(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Betas that were not corrected for background, or were smoothed, make every sample look mixed."""
    if 2 * np.count_nonzero(shares > 0.7 * MIXED) <= np.count_nonzero(~np.isnan(shares)):
        return shares
    warn(
        "In most samples the rs probes show no clear genotypes, so mixtures cannot be told from noise, and "
        "none is left out as one."
    )
    return np.full(len(shares), np.nan)
