"""M-values in one compiled pass. NumPy's logarithm of doubles uses vector instructions only with AVX-512."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.compiled import compiled
from methbridge.cohort.scale import BETA_CLIP

# The bits of √½, from which a double's mantissa is counted so that it lies around 1.
_ROOT_HALF = 0x3FE6A09E667F3BCD
_SERIES = tuple(2 / np.log(2) / odd for odd in range(17, 0, -2))


def compiled_m_values(betas: NDArray[Any]) -> Array:
    """`m_values`, to 1e-14."""
    values = betas.astype(np.float64, order="C")
    _to_m_values(values.ravel())
    return values


@compiled
def _to_m_values(values: Array) -> None:
    """The odds are 2^k (1 + s) / (1 - s) with a small s, whose logarithm is k and a short series in s."""
    for i in range(len(values)):
        beta = values[i]
        beta = BETA_CLIP if beta < BETA_CLIP else 1 - BETA_CLIP if beta > 1 - BETA_CLIP else beta
        bits = np.float64(beta / (1 - beta)).view(np.int64) - _ROOT_HALF
        mantissa = np.int64((bits & (2**52 - 1)) + _ROOT_HALF).view(np.float64)
        s, series = (mantissa - 1) / (mantissa + 1), 0.0
        for coefficient in _SERIES:
            series = series * s * s + coefficient
        values[i] = np.int32(bits >> 52) + s * series if beta == beta else beta
