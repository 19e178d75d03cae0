"""Whether the condition follows from the sum of many runs, as a disease of additive risk does.

The chain takes the opposite view: each run follows from the condition, whatever the others do. The data can
tell. If risk adds up, a case that is low at one run tends to be high at the others, so within each group
distant markers run against each other. Cell composition, purity and batch make them run with each other.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit

from methbridge.core.scale import m_values
from methbridge.select._clusters.strata import Strata
from methbridge.select._linear_model import Array

PRIOR_LOG_ODDS = -1.0
# Fewer subjects could not tell several runs apart in one regression.
MIN_DF = 50


@dataclass(frozen=True, eq=False)
class Regression:
    """The condition and some sites, free of covariates and with unit variance in each stratum.

    `sites` has one row a site and a column a subject. The first `n_within` subjects are paired.
    """

    sites: NDArray[np.float32]
    condition: Array
    n_within: int
    df: int

    @classmethod
    def of(cls, strata: Strata, betas: NDArray[Any]) -> Self:
        cells = strata.cell_means(m_values(betas))
        cells = np.nan_to_num(cells - np.nanmean(cells, axis=0))
        parts, n_within, df = [np.empty((0, 1 + cells.shape[1]))], 0, 0
        for stratum in strata.parts:
            values = np.column_stack([stratum.condition, stratum.combine @ cells])
            # The mean of a pair is neither case nor control, and is left out.
            differences, unpaired = stratum.combine.sum(axis=1) == 0, np.diff(stratum.combine.indptr) == 1
            for rows in filter(np.any, (differences, unpaired)):
                nuisance = linalg.orth(stratum.design.covariates[rows], 1e-8)
                part = values[rows] - nuisance @ (nuisance.T @ values[rows])
                lengths, left = np.linalg.norm(part, axis=0), len(part) - nuisance.shape[1]
                if lengths[0] > 1e-6:
                    parts.append(part * np.sqrt(left) / np.maximum(lengths, 1e-6))
                    n_within, df = n_within + len(part) * (rows is differences), df + left
        both = np.vstack(parts)
        return cls(np.ascontiguousarray(both[:, 1:].T, dtype=np.float32), both[:, 0], n_within, int(df))


def chance_of_additive_risk(data: Regression, directions: Array, starts: NDArray[np.intp]) -> float:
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
