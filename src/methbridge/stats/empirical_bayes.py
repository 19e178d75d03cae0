"""The prior that sites' variances are moderated towards (Smyth 2004)."""

import numpy as np
from scipy import optimize, special

from methbridge._runtime.arrays import Array


def variance_prior(residual_squares: Array, df: Array) -> tuple[float, float]:
    """Degrees of freedom and scale of the prior, by matching the moments of the log variances."""
    variances = residual_squares / df
    if len(variances) == 1:
        return 0.0, float(variances[0])
    variances = np.maximum(variances, 1e-5 * (np.median(variances) or 1))
    # Sites share a few values of df, and the polygamma functions are slow.
    which = df.astype(np.intp) - 1
    halves = np.arange(1, which.max() + 2) / 2
    centred = np.log(variances) - (special.digamma(halves) - np.log(halves))[which]
    excess = centred.var(ddof=1) - special.polygamma(1, halves)[which].mean()
    if excess <= 0:
        return np.inf, float(variances.mean())
    # The trigamma function lies between 1/x and 1/x + 1/x², which brackets its inverse.
    half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 0.5 / excess, 1 + 2 / excess)
    return 2 * half, float(np.exp(centred.mean() + special.digamma(half) - np.log(half)))
