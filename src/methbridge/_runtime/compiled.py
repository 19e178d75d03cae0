"""Compilation of the loops that NumPy cannot vectorise."""

from collections.abc import Callable
from typing import Any

import numba

from methbridge._runtime.compat import with_self_repairing_cache

# Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return with_self_repairing_cache(numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder can be written to, so each process compiles for itself.
        return numba.njit(**_OPTIONS)(function)
