"""What is measured of each sample, and the limits past which it has failed. QC and filters share both."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import warn
from methbridge.cohort.contract import MOST_MISSING
from methbridge.cohort.genotypes import FEWEST_SNP_PROBES, contamination
from methbridge.cohort.probe_designs import probe_designs
from methbridge.cohort.quality import QC_FAILED
from methbridge.cohort.site_ids import snp_probes
from methbridge.cohort.sites import is_position
from methbridge.cohort.state import state_of
from methbridge.illumina.controls import CONVERSION, RATIOS, median
from methbridge.illumina.signals import MOST_UNDETECTED, undetected_shares
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._depth import DEPTH, measure_depth
from methbridge.pp._detection import Undetected, add_array_measures
from methbridge.pp._profiles import (
    agreement,
    missing_shares_and_betas,
    resembles_no_other,
    without_shared_gaps,
)
from methbridge.pp._step import first_reason

UNLIKE = "values that resemble no other sample's, as noise or shuffled values do"
# Of the reads outside CpGs, the share that may be methylated without a doubt, and without failing.
_SUSPECT_UNCONVERTED, _MOST_UNCONVERTED = 0.02, 0.05
# The contamination from which a sample is named. Without noob a dim array's estimate runs high.
_SUSPECT_CONTAMINATION, _MOST_CONTAMINATION_WITHOUT_NOOB = 0.15, 0.3


class Measure(NamedTuple):
    """A column of `obs`, and the `problem` of a sample that is over its `limit`, or under a floor."""

    label: str
    problem: str
    limit: float
    is_floor: bool = False
    is_share: bool = True

    def is_past(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return values < self.limit if self.is_floor else values > self.limit

    def shown(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else f"{value:.1f}"


# The limits of conversion and intensity are those usual for wateRmelon's bscon and for minfi's getQC.
FAILING = {
    "qc_undetected": Measure("Undetected probes", "many undetected probes", MOST_UNDETECTED),
    CONVERSION: Measure("Bisulfite conversion", "poor bisulfite conversion", 0.8, is_floor=True),
    "qc_missing": Measure("Missing or masked values", "too many missing values", MOST_MISSING),
    "qc_contamination": Measure("Contamination", "a mixture of two people's DNA", 0.2),
}
# These speak against an array without failing it, since its values may still be sound.
DOUBTFUL = {
    "qc_intensity": Measure("Median log2 intensity", "low intensity", 10.5, is_floor=True, is_share=False),
    "qc_few_beads": Measure("Probes with under 3 beads", "many probes with few beads", 0.05),
}


def measures(adata: AnnData, max_missing: float | None = None) -> dict[str, Measure]:
    """By column, with the limits that hold for this cohort's `obs`."""
    undetected, missing = _measure(adata.obs, "qc_undetected"), _measure(adata.obs, "qc_missing")
    limits = {
        "qc_undetected": _limit(undetected, MOST_UNDETECTED, MOST_MISSING),
        # On a small panel, chance alone moves a share, so the limit gains its standard error.
        "qc_missing": _limit(missing, MOST_MISSING + round(0.5 / max(adata.n_vars, 100) ** 0.5, 2), 0.75),
    }
    if "coverage" in adata.layers or is_position(adata.var_names[0]):
        # Few reads make few values, but no wrong ones.
        limits["qc_missing"] = 1 - (1 - _median(missing)) / 10
        # Neurons, stem cells and plants have real methylation outside CpGs.
        unconverted = 1 - _measure(adata.obs, CONVERSION)
        most = 2 * max(_MOST_UNCONVERTED, _median(unconverted))
        limits[CONVERSION] = 1 - _limit(unconverted, _MOST_UNCONVERTED, most)
    if max_missing is not None:
        limits["qc_missing"] = max_missing
    if "noob" not in state_of(adata).normalization:
        limits["qc_contamination"] = _MOST_CONTAMINATION_WITHOUT_NOOB
    return {
        name: each._replace(limit=limits.get(name, each.limit)) for name, each in (FAILING | DOUBTFUL).items()
    }


def _limit(shares: NDArray[np.float64], least: float, most: float) -> float:
    """What a tenth of the samples reach, and at least three, is usual for the material, such as FFPE."""
    worst_first = -np.sort(-shares[~np.isnan(shares)])
    place = max(3, len(worst_first) // 10) - 1
    return float(np.clip(1.5 * worst_first[place], least, most)) if place < len(worst_first) else least


def _median(values: NDArray[np.float64]) -> float:
    return float(np.nan_to_num(median(values)))


def mark_failures(adata: AnnData, *, against_others: bool = True, max_missing: float | None = None) -> None:
    """Write each sample's measures to `obs`, and the cause if it fails.

    Missing values and the pattern of the values are judged `against_others`, or not at all.
    """
    add_array_measures(adata)
    measure_depth(adata)
    obs, undetected, is_unlike = adata.obs.copy(), Undetected(adata), np.zeros(adata.n_obs, dtype=bool)
    if "detection_p" in adata.layers:
        obs["qc_undetected"] = undetected_shares(adata)
    if against_others:
        shares, betas = missing_shares_and_betas(adata, undetected)
        obs["qc_missing"] = without_shared_gaps(shares, betas)
        obs["qc_agreement"] = agreements = agreement(betas)
        is_unlike = resembles_no_other(betas, agreements, _measure(obs, DEPTH), n_sites=adata.n_vars)
    adata.obs = obs
    limits = measures(adata, max_missing if against_others else np.inf)

    def fails(column: str) -> NDArray[np.bool_]:
        return limits[column].is_past(_measure(obs, column))

    if len(probes := snp_probes(adata.var_names)) >= FEWEST_SNP_PROBES:
        betas = np.where(
            undetected.at(probes), np.nan, MatrixView.of(adata, measured=True).take_sites(probes)
        )
        # Noise pulls a failed array's genotypes to the middle, as a second person would.
        betas[(_measure(obs, "qc_undetected") > MOST_UNDETECTED) | fails("qc_missing") | is_unlike] = np.nan
        obs["qc_contamination"] = _credible(contamination(betas, probe_designs(adata.var.iloc[probes])))
    failures = {measure.problem: fails(column) for column, measure in FAILING.items()} | {UNLIKE: is_unlike}
    obs[QC_FAILED] = first_reason(failures, obs.index).cat.remove_unused_categories()
    adata.obs = obs


def doubts(obs: pd.DataFrame) -> dict[str, NDArray[np.bool_]]:
    depth, unconverted = _measure(obs, DEPTH), 1 - _measure(obs, CONVERSION)
    return {
        "many undetected probes": _measure(obs, "qc_undetected") > MOST_UNDETECTED,
        "under a tenth of the median depth": depth < _median(depth) / 10,
        "over 2% methylation outside CpGs": (unconverted > _SUSPECT_UNCONVERTED) & (DEPTH in obs),
        "perhaps a mixture": _measure(obs, "qc_contamination") > _SUSPECT_CONTAMINATION,
        **{each.problem: each.is_past(_measure(obs, column)) for column, each in DOUBTFUL.items()},
        **{
            f"weak control ({ratio.label})": _measure(obs, column) < ratio.limit
            for column, ratio in RATIOS.items()
        },
    }


def _measure(obs: pd.DataFrame, column: str) -> NDArray[np.float64]:
    if column not in obs:
        return np.full(len(obs), np.nan)
    return pd.to_numeric(obs[column].astype(object), errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _credible(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Betas that were not corrected for background, or were smoothed, make every sample look mixed."""
    if 2 * np.count_nonzero(shares > _SUSPECT_CONTAMINATION) <= np.count_nonzero(~np.isnan(shares)):
        return shares
    warn(
        "In most samples the rs probes show no clear genotypes, so mixtures cannot be told from noise, and "
        "none is left out as one."
    )
    return np.full(len(shares), np.nan)
