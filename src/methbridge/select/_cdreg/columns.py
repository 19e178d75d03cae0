"""The matrix as the regression sees it, without a standardised copy of all of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge.study.study import Study


class StandardColumns:
    """Columns that are centred, zero where missing, of unit length, and then freed of the covariates.

    An untestable column is zero throughout.
    """

    def __init__(self, study: Study) -> None:
        self._matrix, self._design = study.matrix, study.design
        self._complete = study.is_complete
        self.labels = self._design.adjust(self._design.is_case.astype(np.float64))

        def describe(values: NDArray[Any], sites: slice) -> NDArray[np.float64]:
            total = self._centre(values, 0.0, sites).sum(axis=0)
            mean = total / np.maximum(study.summary.n_observed[sites], 1)
            centred = self._centre(values, mean, sites)
            return np.array([mean, np.einsum("is,is->s", centred, centred), self.labels @ centred])

        self._mean, squares, products = self._matrix.map_sites(describe)
        self._scale = study.testable / np.sqrt(np.where(study.testable, squares, 1))
        self.label_products = products * self._scale

    def _centre(
        self, values: NDArray[Any], mean: Any, sites: slice | NDArray[np.intp]
    ) -> NDArray[np.float64]:
        centred = np.subtract(values, mean, dtype=np.float64)
        if not self._complete[sites].all():
            np.copyto(centred, 0, where=np.isnan(centred))
        return centred

    def take(self, sites: NDArray[np.intp]) -> NDArray[np.float64]:
        centred = self._centre(self._matrix.take_sites(sites), self._mean[sites], sites)
        return self._design.adjust(centred * self._scale[sites])

    def products(self, vector: NDArray[np.float64]) -> NDArray[np.float64]:
        """Xᵀ times `vector`, in one pass over the matrix."""
        vector = self._design.adjust(vector)

        def multiply(values: NDArray[Any], sites: slice) -> NDArray[np.float64]:
            return vector @ self._centre(values, self._mean[sites], sites)

        return self._matrix.map_sites(multiply) * self._scale
