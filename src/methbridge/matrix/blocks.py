"""The one way to walk a whole matrix, whether it lies in memory, in HDF5 or in Zarr."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from anndata import AnnData
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.batching import batched
from methbridge._runtime.memory import release_freed_memory
from methbridge._runtime.parallel import parallel_map, parallel_stream
from methbridge.matrix.algebra import column_means
from methbridge.matrix.disk import STRIP_CELLS, DiskMatrix, chunk_shape, is_large, readable
from methbridge.matrix.disk import spans as spans
from methbridge.matrix.layers import IMPUTED

Result = TypeVar("Result")
Joinable = TypeVar("Joinable", bound=NDArray[Any] | tuple[NDArray[Any], ...])
# A block is read at once and is one parallel task. A tile is the part of it that fits the CPU's cache.
BLOCK_CELLS = 2**22
TILE_CELLS = 2**18
_ALL = slice(None)


def tiles(n_columns: int, n_rows: int) -> list[slice]:
    """In narrower ones than 128 columns, NumPy's loops over rows would cost more than the cache saves."""
    return spans(n_columns, max(TILE_CELLS // n_rows, TILE_CELLS // 2048))


def evenly_spaced(items: NDArray[Any], most: int) -> NDArray[Any]:
    """Up to `most` of `items`, from the first to the last."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(np.intp)]


def sites_that_fit(most: int, n_samples: int) -> int:
    """`most`, or fewer where so many sites of a large cohort would take too much memory."""
    return min(most, 4 * BLOCK_CELLS // n_samples + 100)


@dataclass(frozen=True, eq=False)
class MatrixView:
    """Some rows of a samples by sites store, read only when a block of them is asked for.

    Where the store `hidden` is true, values read as missing. A block may share memory with the store, so it
    must not be written to. `check` sees all values as they are read.
    """

    store: Any
    rows: Index | None = None
    hidden: Any = None
    check: Callable[[NDArray[Any]], None] | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            store=readable(self.store), hidden=None if self.hidden is None else readable(self.hidden)
        )

    @classmethod
    def of(cls, adata: AnnData, layer: str | None = None, *, measured: bool = False) -> Self:
        """With `measured`, the values that a step has imputed read as missing again."""
        hidden = adata.layers.get(IMPUTED) if measured else None
        # AnnData copies a view's matrix on every access, so it is fetched once.
        return cls(adata.X if layer in (None, "X") else adata.layers[layer], hidden=hidden)

    @property
    def shape(self) -> tuple[int, int]:
        return self.store.shape[0] if self.rows is None else len(self.rows), self.store.shape[1]

    @property
    def on_disk(self) -> bool:
        return isinstance(self.store, DiskMatrix) and not sparse.issparse(self.store.source)

    @property
    def is_bulky(self) -> bool:
        """Whether two fits at once would need much more memory than one."""
        return self.on_disk or is_large(self.shape) or self.shape[1] > 2**20

    def take_rows(self, rows: Index) -> Self:
        if np.array_equal(rows, np.arange(self.shape[0])):
            return self
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def at_sites(self, columns: Index) -> "MatrixView":
        """Some columns, in memory if they are few."""
        if not (self.on_disk and is_large((self.shape[0], len(columns)))):
            return MatrixView(self.take_sites(columns))
        hidden = None if self.hidden is None else narrowed(self.hidden, _ALL, columns)
        return MatrixView(self.store.take(_ALL, columns), self.rows, hidden, self.check)

    def _read(self, samples: slice, sites: slice | Index) -> NDArray[Any]:
        rows = samples if self.rows is None else self.rows[samples]

        def part(store: Any) -> NDArray[Any]:
            if isinstance(store, DiskMatrix):
                return store[rows, sites]
            return np.asarray(store)[:, sites][rows] if samples == _ALL else np.asarray(store)[rows][:, sites]

        values = part(self.store)
        if self.check is not None and values.size:
            self.check(values)
        return values if self.hidden is None else np.where(part(self.hidden), np.float32(np.nan), values)

    def read_sites(self, sites: slice) -> NDArray[Any]:
        return self._read(_ALL, sites)

    def read_samples(self, samples: slice, columns: slice | Index = _ALL) -> NDArray[Any]:
        return self._read(samples, columns)

    def take_sites(self, columns: Index) -> NDArray[Any]:
        """A copy of scattered columns, in the order given."""
        if not self.on_disk or not 0 < len(columns) * self.shape[0] <= STRIP_CELLS:
            return self._read(_ALL, columns)
        return batched(_take_together, self._source, (self, columns))

    @property
    def _source(self) -> tuple[int, ...]:
        """What views have in common that differ only in their rows."""
        return id(self.store), id(self.hidden), id(self.check)

    def site_spans(self) -> list[slice]:
        if isinstance(self.store, DiskMatrix):
            return self.store.cuts(BLOCK_CELLS)
        return spans(self.shape[1], BLOCK_CELLS // self.store.shape[0])

    def site_blocks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        for block in self.site_spans():
            yield block, self.read_sites(block)

    def map_blocks(self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """`function` of each block's columns, in order. It reads them itself, wherever it runs."""
        doing = "Reading the store" if self.on_disk else None
        yield from parallel_stream(function, self.site_spans(), doing, remote=self.on_disk)
        if self.is_bulky:
            release_freed_memory()

    def stream_sites(
        self, function: Callable[..., Result], *beside: "MatrixView"
    ) -> Iterator[tuple[slice, Result]]:
        """Each tile's columns with `function(values, columns)`, which also gets the same tile of `beside`."""

        def map_block(block: slice) -> list[tuple[slice, Result]]:
            results, width = [], block.stop - block.start
            # From memory, each tile is gathered only when it is needed, and so stays in the cache.
            views = self, *beside
            blocks = [
                view.read_sites(block) if isinstance(view.store, DiskMatrix) else None for view in views
            ]
            for tile in tiles(width, self.shape[0]):
                sites = slice(block.start + tile.start, block.start + tile.stop)
                values, *others = (
                    view.read_sites(sites) if whole is None else whole[:, tile]
                    for view, whole in zip(views, blocks, strict=True)
                )
                results.append((sites, function(values, sites, *others)))
            return results

        for results in self.map_blocks(map_block):
            yield from results

    def map_sites(
        self,
        function: Callable[..., Joinable],
        *beside: "MatrixView",
        convert: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    ) -> Joinable:
        """The results of `stream_sites`, joined. Each is an array or a tuple of such, with sites last.

        `convert` is applied to the values first. It must treat each value by itself, since folds that share a
        pass convert their samples together.
        """
        views = self, *beside
        key = tuple(view._source for view in views), convert
        return batched(_map_together, key, _Pass(views, function, convert), is_costly=convert is not None)

    def map_samples(self, function: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
        """Join `function(rows)` over all samples. It reads them itself, and gives one row a sample."""
        strips = spans(self.shape[0], chunk_shape(self.shape)[0])
        return np.concatenate(parallel_map(function, strips, remote=self.on_disk))

    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value, or NaN if all are missing."""

        def of_block(sites: slice) -> list[float]:
            values = self.read_sites(sites)
            return [np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)]

        lowest, highest = np.array(list(self.map_blocks(of_block)), dtype=np.float64).T
        return np.fmin.reduce(lowest), np.fmax.reduce(highest)

    def count(self, test: Callable[[NDArray[Any]], NDArray[np.bool_]]) -> tuple[Index, Index]:
        """How many values pass `test`: in each sample, and at each site."""

        def of_block(sites: slice) -> tuple[Index, Index]:
            passed = test(self.read_sites(sites))
            return passed.sum(axis=1, dtype=np.int32), passed.sum(axis=0, dtype=np.int32)

        by_sample, by_site = zip(*self.map_blocks(of_block), strict=True)
        return np.sum(by_sample, axis=0, dtype=np.intp), np.concatenate(by_site, dtype=np.intp)

    def site_means(self) -> NDArray[np.float64]:
        """NaN where a site has no value."""
        return self.map_sites(lambda values, _: column_means(values))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.read_sites(_ALL), dtype=dtype, copy=copy or None)


class _Pass(NamedTuple):
    views: tuple[MatrixView, ...]
    function: Callable[..., Any]
    convert: Callable[[NDArray[Any]], NDArray[Any]] | None


def _union(views: Sequence[MatrixView]) -> tuple[MatrixView, list[Index | slice]]:
    """One view with the rows of all these views of a store, and where each one's rows lie in it."""
    if len(views) == 1:
        return views[0], [_ALL]
    rows = [np.arange(view.shape[0]) if view.rows is None else view.rows for view in views]
    united = np.unique(np.concatenate(rows))
    return replace(views[0], rows=None).take_rows(united), [np.searchsorted(united, each) for each in rows]


def _map_together(passes: list[_Pass]) -> list[Any]:
    """Each block is read and converted once. A function is handed only the rows of its own views."""
    views, places = zip(*map(_union, zip(*(each.views for each in passes), strict=True)), strict=True)
    functions, convert = [each.function for each in passes], passes[0].convert

    def of_tile(values: NDArray[Any], sites: slice, *others: NDArray[Any]) -> list[Any]:
        parts, results = [values if convert is None else convert(values), *others], []
        if len(functions) == 1:
            return [functions[0](parts[0], sites, *others)]
        # Rows are taken several times as fast from a tile that lies in one piece.
        parts = list(map(np.ascontiguousarray, parts))
        for function, *rows in zip(functions, *places, strict=True):
            own, *beside = (part.take(at, axis=0) for part, at in zip(parts, rows, strict=True))
            results.append(function(own, sites, *beside))
        return results

    for sites, results in views[0].stream_sites(of_tile, *views[1:]):
        parts = [each if isinstance(each, tuple) else (each,) for each in results]
        if sites.start == 0:
            joined = [
                tuple(np.empty_like(part, shape=(*part.shape[:-1], views[0].shape[1])) for part in own)
                for own in parts
            ]
        for whole, part in zip(chain(*joined), chain(*parts), strict=True):
            whole[..., sites] = part
    return [own if isinstance(each, tuple) else own[0] for own, each in zip(joined, results, strict=True)]


def _take_together(requests: list[tuple[MatrixView, Index]]) -> list[NDArray[Any]]:
    """Each view's columns. Scattered ones take a pass over the store, which is made once."""
    union, places = _union([view for view, _ in requests])
    wanted = [np.arange(union.shape[1])[columns] for _, columns in requests]
    united = np.unique(np.concatenate(wanted))
    edges = np.searchsorted(united, [block.start for block in union.site_spans()])
    parts = [part for part in np.split(united, edges) if len(part)]
    taken: list[NDArray[Any]] = []
    for values, part in zip(parallel_stream(partial(union.read_samples, _ALL), parts), parts, strict=True):
        taken = taken or [np.empty((view.shape[0], len(columns)), values.dtype) for view, columns in requests]
        for whole, rows, columns in zip(taken, places, wanted, strict=True):
            inside = np.flatnonzero((columns >= part[0]) & (columns <= part[-1]))
            whole[:, inside] = values[rows].take(np.searchsorted(part, columns[inside]), axis=1)
    return taken


def narrowed(array: Any, rows: slice | Index, columns: slice | Index) -> Any:
    """Part of an array for an AnnData to hold, where the array lies. Nothing is read from disk."""
    matrix = readable(array)
    if isinstance(matrix, DiskMatrix) and not sparse.issparse(array):
        return matrix.take(rows, columns).lazy()
    return array[rows][:, columns]


def by_parts(function: Callable[..., NDArray[Any]], *arrays: NDArray[Any]) -> NDArray[Any]:
    """An elementwise `function` of long arrays, on all cores and without long temporaries."""
    if len(parts := spans(len(arrays[0]), TILE_CELLS // 4)) < 2:
        return function(*arrays)
    results = parallel_stream(lambda part: function(*(each[part] for each in arrays)), parts)
    for part, result in zip(parts, results, strict=True):
        if not part.start:
            joined = np.empty(len(arrays[0]), result.dtype)
        joined[part] = result
    return joined
