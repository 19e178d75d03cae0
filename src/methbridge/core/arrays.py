"""The kinds of arrays that all layers pass around."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
# Positions of samples, or of sites.
Index = NDArray[np.intp]


def column_basis(columns: Array) -> Array:
    """Orthonormal columns that span these, whose entries are of the order of one."""
    basis, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, strengths > 1e-8 * strengths.max(initial=1)]
