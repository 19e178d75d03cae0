"""Betas and M-values."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from methbridge._runtime.errors import InputError

Scale = Literal["m", "beta"]
BETA_CLIP = 1e-3
SCALE_NAMES = {"m": "M-value", "beta": "beta"}


def m_values(betas: NDArray[Any]) -> NDArray[np.float64]:
    """log2(b / (1 - b)), with b kept `BETA_CLIP` away from 0 and 1 so that the result is finite."""
    values = betas.astype(np.float64)
    np.clip(values, BETA_CLIP, 1 - BETA_CLIP, out=values)
    values /= 1 - values
    return np.log2(values, out=values)


def betas_from_m(values: NDArray[Any]) -> NDArray[Any]:
    return expit(values * values.dtype.type(np.log(2)))


def on_scale(betas: NDArray[Any], scale: Scale) -> NDArray[np.float64]:
    """A float64 copy of `betas` on the scale that a test runs on."""
    if scale not in ("m", "beta"):
        raise InputError(f"scale must be 'm' or 'beta', not {scale!r}.")
    return m_values(betas) if scale == "m" else betas.astype(np.float64)
