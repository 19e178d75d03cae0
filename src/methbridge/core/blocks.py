"""The one way to walk a whole matrix, whether it lies in memory, in HDF5 or in Zarr."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from methbridge.core.contract import IMPUTED
from methbridge.core.parallel import parallel_map

# A block is read at once and is one parallel task. A tile is the part of it that fits the CPU's cache.
BLOCK_CELLS = 2**22
TILE_CELLS = 2**18


def spans(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def tiles(n_columns: int, n_rows: int) -> list[slice]:
    return spans(n_columns, TILE_CELLS // n_rows)


@dataclass(frozen=True, eq=False)
class MatrixView:
    """Some rows of a samples by sites store, read only when a block of them is asked for.

    Where the store `hidden` is true, values read as missing.
    """

    store: Any
    site_ids: pd.Index
    rows: NDArray[np.intp] | None = None
    hidden: Any = None

    @classmethod
    def of(cls, adata: AnnData, layer: str | None = None, *, measured: bool = False) -> Self:
        """With `measured`, the values that a step has imputed read as missing again."""
        hidden = adata.layers.get(IMPUTED) if measured else None
        # AnnData copies a view's matrix on every access, so it is fetched once.
        return cls(adata.X if layer is None else adata.layers[layer], adata.var_names, hidden=hidden)

    @property
    def shape(self) -> tuple[int, int]:
        return self.store.shape[0] if self.rows is None else len(self.rows), self.store.shape[1]

    def take_rows(self, rows: NDArray[np.intp]) -> Self:
        if np.array_equal(rows, np.arange(self.shape[0])):
            return self
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def _read(self, rows: slice, sites: slice) -> NDArray[Any]:
        values = self.store[rows, sites]
        values = values.toarray() if sparse.issparse(values) else np.asarray(values)
        return (
            values if self.hidden is None else np.where(self.hidden[rows, sites], np.float32(np.nan), values)
        )

    def read_sites(self, sites: slice) -> NDArray[Any]:
        """A run of columns. It may share memory with the store, so it must not be written to."""
        values = self._read(slice(None), sites)
        return values if self.rows is None else values[self.rows]

    def take_sites(self, columns: NDArray[np.intp]) -> NDArray[Any]:
        """A copy of scattered columns, in the order given."""
        if isinstance(self.store, np.ndarray):
            values = np.asarray(self.store)[:, columns]
            if self.hidden is not None:
                values[np.asarray(self.hidden[:, columns], dtype=bool)] = np.nan
            return values if self.rows is None else values[self.rows]
        values = np.empty((self.shape[0], len(columns)), dtype=self.store.dtype)
        for block in self.site_spans():
            inside = (columns >= block.start) & (columns < block.stop)
            if inside.any():
                values[:, inside] = self.read_sites(block)[:, columns[inside] - block.start]
        return values

    def site_spans(self) -> list[slice]:
        return spans(self.shape[1], BLOCK_CELLS // self.store.shape[0])

    def site_blocks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        for block in self.site_spans():
            yield block, self.read_sites(block)

    def sample_blocks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        rows = np.arange(self.shape[0]) if self.rows is None else self.rows
        for block in spans(self.shape[0], BLOCK_CELLS // self.shape[1]):
            yield block, np.vstack([self._read(slice(row, row + 1), slice(None)) for row in rows[block]])

    def gene_blocks(self, genes: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """Columns and their values, in blocks that never split a gene. `genes` has one code a column."""
        order = np.argsort(genes, kind="stable")
        first_of_gene = np.searchsorted(genes[order], genes[order])
        block_of_site = first_of_gene // max(BLOCK_CELLS // self.shape[0], 1)
        for columns in np.split(order, np.flatnonzero(np.diff(block_of_site)) + 1):
            yield columns, self.take_sites(columns)

    def map_sites(self, function: Callable[[NDArray[Any], slice], NDArray[Any]]) -> NDArray[Any]:
        """Join `function(values, columns)` over all columns. The last axis of its result runs over sites."""

        def map_block(block: slice) -> NDArray[Any]:
            values = self.read_sites(block)
            parts = [
                function(values[:, tile], slice(block.start + tile.start, block.start + tile.stop))
                for tile in tiles(values.shape[1], len(values))
            ]
            return np.concatenate(parts, axis=-1)

        return np.concatenate(parallel_map(map_block, self.site_spans()), axis=-1)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.read_sites(slice(None)), dtype=dtype, copy=copy or None)
