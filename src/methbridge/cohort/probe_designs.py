"""The two designs of Infinium probes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Of each design, BMIQ cannot do with fewer probes than the first number, and is rough below the second.
FEWEST_PROBES, ENOUGH_PROBES = 50, 2000


def probe_designs(sites: pd.DataFrame) -> NDArray[np.int8]:
    """1 or 2 for each site, and 0 where its design is unknown."""
    if "design" not in sites:
        return np.zeros(len(sites), np.int8)
    return (sites["design"].isin(["I", 1]) + 2 * sites["design"].isin(["II", 2])).to_numpy(np.int8)
