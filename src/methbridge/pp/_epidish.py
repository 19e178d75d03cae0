"""EpiDISH's cell fractions, through the R worker."""

from typing import Any

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge.r.client import run_r


def epidish(profiles: Array, betas: Array, **options: Any) -> Array:
    """One sample's fractions. The option `epidish_method` is R's `method`, a name that is taken here."""
    extra = {"method" if name == "epidish_method" else name: value for name, value in options.items()}
    # Where no cell type gets a positive weight, EpiDISH divides by zero.
    return np.nan_to_num(np.asarray(run_r("epidish/fractions", betas, profiles, extra)))
