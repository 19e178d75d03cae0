"""How far a study's test statistics stray from their null distribution."""

import numpy as np
import pandas as pd
from scipy import special

from methbridge._runtime.arrays import Array

# bacon's priors for a null component and one on each side: pseudo-counts of the shares and of the means, the
# means, and the inverse gamma of the variances.
_SHARE_COUNTS, _MEAN_COUNTS = np.array([90, 5, 5]), np.array([1000, 100, 100])
_MEANS, _SHAPE, _SCALE = np.array([0.0, -3.0, 3.0]), 1.28, 0.36
_BINS, _TRIMMED, _MOST_STEPS = 300, 0.001, 2000
FEWEST_SITES = 200


def genomic_inflation(p_values: Array) -> float:
    """λ: the median χ² of the p-values over that of chance."""
    return float(special.chdtri(1, max(np.nanmedian(p_values), 1e-300)) / special.chdtri(1, 0.5))


def z_scores(effects: Array, p_values: Array) -> Array:
    """Those that give these p-values, whatever test they came from."""
    return np.copysign(special.ndtri(np.maximum(p_values, 1e-300) / 2), effects)


def empirical_null(effects: Array, p_values: Array) -> tuple[float, float]:
    """The bias and the inflation of the z-scores: the mean and standard deviation of those without an effect.

    It is the mixture of van Iterson et al. (2017), whose posterior mode is found by EM.
    """
    z = z_scores(effects, p_values)
    z = z[~np.isnan(z)]
    counts, edges = np.histogram(z, _BINS, tuple(np.quantile(z, [_TRIMMED, 1 - _TRIMMED])))
    z_mid, median = (edges[1:] + edges[:-1]) / 2, np.median(z)
    spread = max(1.4826 * np.median(np.abs(z - median)), 1e-3)
    shares, means, variances = _SHARE_COUNTS / 100, median + spread * _MEANS, np.full(3, spread**2)
    for _ in range(_MOST_STEPS):
        logs = np.log(shares / np.sqrt(variances)) - np.subtract.outer(z_mid, means) ** 2 / (2 * variances)
        members = special.softmax(logs, axis=1) * counts[:, None]
        sizes, before = members.sum(axis=0), variances
        shares = (sizes + _SHARE_COUNTS) / (sizes + _SHARE_COUNTS).sum()
        means = (z_mid @ members + _MEAN_COUNTS * _MEANS) / (sizes + _MEAN_COUNTS)
        squares = (members * np.subtract.outer(z_mid, means) ** 2).sum(axis=0)
        variances = (2 * _SCALE + squares + _MEAN_COUNTS * (means - _MEANS) ** 2) / (2 * _SHAPE + sizes + 1)
        if np.abs(variances / before - 1).max() < 1e-5:
            break
    return float(means[0]), float(np.sqrt(variances[0]))


def inflation_figures(tests: pd.DataFrame) -> dict[str, float | None]:
    """λ, and where there is one effect and enough sites, the bias and inflation of the empirical null."""
    p_values = tests["p_value"].to_numpy(np.float64)
    is_signed = "effect" in tests and tests["p_value"].count() >= FEWEST_SITES
    bias, inflation = empirical_null(tests["effect"].to_numpy(), p_values) if is_signed else (None, None)
    return {"lambda": genomic_inflation(p_values), "bias": bias, "inflation": inflation}
