"""The kinds of arrays that all layers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
# Positions of samples, or of sites.
Index = NDArray[np.signedinteger[Any]]
