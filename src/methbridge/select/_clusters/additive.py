"""Whether the condition follows from the sum of many runs, as a disease of additive risk does.

The chain takes the opposite view: each run follows from the condition, whatever the others do. The data can
tell. If risk adds up, a case that is low at one run tends to be high at the others, so within each group
distant markers run against each other. Cell composition, purity and batch make them run with each other.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.special import expit

from methbridge._runtime.arrays import Array
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.scale import m_values
from methbridge.matrix.blocks import tiles
from methbridge.select._clusters.strata import Strata

PRIOR_LOG_ODDS = -1.0
# Fewer subjects could not tell several runs apart in one regression.
MIN_DF = 50


@dataclass(frozen=True, eq=False)
class StandardisedData:
    """The condition and some sites, free of covariates and with unit variance in each stratum.

    `sites` has one row a site and a column a subject. The first `n_within` subjects are paired.
    """

    sites: NDArray[np.float32]
    condition: Array
    n_within: int
    df: int

    @classmethod
    def of(cls, strata: Strata, betas: NDArray[Any]) -> Self:
        groups, n_within = list[tuple[sparse.csr_array, Array, Array]](), 0
        for stratum in strata.parts:
            # The mean of a pair is neither case nor control, and is left out.
            differences = np.abs(stratum.combine.sum(axis=1)) < 1e-9
            unpaired = np.diff(stratum.combine.indptr) == 1
            for rows in filter(np.any, (differences, unpaired)):
                nuisance = linalg.orth(stratum.design.covariates[rows], 1e-8)
                condition = stratum.condition[rows]
                if np.linalg.norm(condition - nuisance @ (nuisance.T @ condition)) > 1e-6:
                    groups.append((stratum.combine[rows], nuisance, _standardised(condition, nuisance)))
                    n_within += len(condition) * (rows is differences)

        def of_tile(tile: slice) -> NDArray[np.float32]:
            cells = strata.cell_means(m_values(betas[:, tile]))
            if np.isnan(means := cells.mean(axis=0)).any():
                means = np.nanmean(cells, axis=0)
                cells = np.where(np.isnan(cells), means, cells)
            parts = [_standardised(combine @ (cells - means), nuisance) for combine, nuisance, _ in groups]
            return np.ascontiguousarray(np.vstack([cells[:0], *parts]).T, dtype=np.float32)

        return cls(
            np.vstack(parallel_map(of_tile, tiles(betas.shape[1], len(betas)))),
            np.concatenate([[], *(condition for *_, condition in groups)]),
            n_within,
            sum(len(nuisance) - nuisance.shape[1] for _, nuisance, _ in groups),
        )


def _standardised(values: Array, nuisance: Array) -> Array:
    left = values - nuisance @ (nuisance.T @ values)
    return left * (np.sqrt(len(left) - nuisance.shape[1]) / np.maximum(np.linalg.norm(left, axis=0), 1e-6))


def chance_of_additive_risk(data: StandardisedData, directions: Array, starts: NDArray[np.intp]) -> float:
    """`directions` is each site's chance of rising, less that of falling. `starts` cut them into pieces."""
    if data.df < MIN_DF:
        return 0.0
    sums = np.add.reduceat(data.sites * directions[:, None], starts)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-300)
    condition = data.condition / np.sqrt(data.df)
    seen = sums @ condition
    residuals = sums - np.outer(seen, condition)
    confidence = np.add.reduceat(directions**2, starts) / np.add.reduceat(np.abs(directions), starts).clip(
        1e-300
    )
    # Under additive risk, two pieces' residuals correlate by minus the product of their correlations with
    # the condition, and otherwise not at all. Adjoining pieces are skipped, since they can share their noise.
    distant = np.triu_indices(len(starts), 2)
    found = (residuals @ residuals.T)[distant]
    expected = -np.outer(seen * confidence, seen * confidence)[distant]
    variance = max(found @ found / max(len(found), 1), 1 / data.df)
    return float(expit(PRIOR_LOG_ODDS + (found - expected / 2) @ expected / variance))
