"""Trimming, as consortia ask for it: betas beyond Tukey's fences count as missing."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.blocks import MatrixView
from methbridge.study.study import Study


@dataclass(frozen=True, eq=False, kw_only=True)
class TrimmedView(MatrixView):
    """`fences` has each site's lowest and highest value that is kept, so no second matrix is needed."""

    fences: Array

    def _read(self, samples: slice, sites: slice | Index) -> NDArray[Any]:
        values, (low, high) = super()._read(samples, sites), self.fences[:, sites]
        return np.where((values < low) | (values > high), np.float32(np.nan), values)

    @property
    def _source(self) -> tuple[int, ...]:
        return *super()._source, id(self.fences)

    def at_sites(self, columns: Index) -> MatrixView:
        return _fenced(super().at_sites(columns), self.fences[:, columns])


def trimmed(study: Study) -> Study:
    """Without the values that lie over `trim` interquartile ranges outside their site's quartiles."""
    if not (reach := study.specification.trim):
        return study

    def fences(betas: NDArray[Any], _: slice) -> Array:
        low, high = quartiles(betas)
        # Where most samples have one value, as reads give, every other value would go.
        margin = np.where(high > low, reach * (high - low), np.inf)
        return np.vstack([low - margin, high + margin])

    return replace(study, matrix=_fenced(study.matrix, study.matrix.map_sites(fences)))


def quartiles(values: NDArray[Any]) -> Array:
    """Those of R's `quantile` for each column. NumPy's `nanquantile` would loop over the columns."""
    ordered = np.sort(values, axis=0).astype(np.float64)
    places = np.outer([0.25, 0.75], (np.count_nonzero(~np.isnan(ordered), axis=0) - 1).clip(0))
    below, above = (np.take_along_axis(ordered, at(places).astype(np.intp), 0) for at in (np.floor, np.ceil))
    return below + places % 1 * (above - below)


def _fenced(view: MatrixView, fences: Array) -> TrimmedView:
    return TrimmedView(**{each.name: getattr(view, each.name) for each in fields(MatrixView)}, fences=fences)
