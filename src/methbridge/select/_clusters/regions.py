"""Stretches of neighbouring markers that differ in one direction."""

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge.select._clusters.line import LEAST_LINK


def number_regions(member: NDArray[np.bool_], rising: NDArray[np.bool_], link: Array) -> NDArray[np.intp]:
    """A number from 0 up for each stretch of at least two members along the line, and -1 elsewhere."""
    joined = member & np.roll(member, 1) & (rising == np.roll(rising, 1)) & (link > LEAST_LINK)
    inside = joined | np.append(joined[1:], False)
    return np.where(inside, np.cumsum(inside & ~joined) - 1, -1)
