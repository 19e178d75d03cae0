"""Compilation of the loops that NumPy cannot vectorise."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder can be written to, so each process compiles for itself.
        return numba.njit(**_OPTIONS)(function)


@compiled
def quick_exp(x: float) -> float:
    """exp(x) as the 256th power of a short series, which vectorises. Good to 1e-6 from -40 to 40."""
    x *= 1 / 256
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(8):
        y *= y
    return y
