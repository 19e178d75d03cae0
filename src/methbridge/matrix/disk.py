"""Matrices that stay on disk. An AnnData holds one as a Dask array, beneath which we read directly."""

import os
import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import dask.array
import h5py
import numpy as np
import zarr
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.compat import wrapped_by_dask
from methbridge._runtime.errors import InputError
from methbridge._runtime.scratch import Scratch

# A matrix of more values, 512 MB of float32, stays on disk unless the user says otherwise.
LARGE_CELLS = 2**27
# All samples of one chunk's sites are read at once, and so are all sites of one chunk's samples.
STRIP_CELLS, CHUNK_CELLS = 2**25, 2**18


def is_large(shape: tuple[int, ...]) -> bool:
    return shape[0] * shape[1] > LARGE_CELLS


def stays_on_disk(shape: tuple[int, ...], wish: bool | None) -> bool:
    return is_large(shape) if wish is None else wish


def chunk_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Per-sample work is dealt out by rows of chunks, so there are at least 16 where the samples allow."""
    height = max(min(STRIP_CELLS // 2 // shape[1], shape[0] // 16, 256), 1)
    return height, max(min(STRIP_CELLS // shape[0], CHUNK_CELLS // height, shape[1]), 1)


@dataclass(frozen=True, eq=False)
class ArrayFile:
    """A Zarr array, or the dataset `key` of an HDF5 file. It crosses to workers as its path."""

    path: Path
    key: str | None
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    chunks: tuple[int, int] | None
    written: list[int]
    scratch: Scratch | None = None

    @classmethod
    def of(cls, array: zarr.Array | h5py.Dataset, path: Path, scratch: Scratch | None = None) -> Self:
        key, path = array.name if isinstance(array, h5py.Dataset) else None, path.resolve()
        facts: Any = array.shape, array.dtype, array.chunks
        file = cls(path, key, facts[0], facts[1], facts[2], _written(path, key), scratch)
        if key:
            vars(file)["opened"] = array
        return file

    @cached_property
    def opened(self) -> zarr.Array | h5py.Dataset:
        """While an HDF5 file is open, HDF5 refuses to write over it."""
        return zarr.open_array(self.path, mode="r") if self.key is None else h5py.File(self.path)[self.key]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "opened"}

    def __getitem__(self, where: tuple[slice, slice | Index]) -> Any:
        """Columns may be positions that rise, if it `has_raw_chunks`."""
        try:
            return self._from_chunks(*where) if self.has_raw_chunks else self.opened[where]
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{self.path} is damaged: {error}") from None
        finally:
            # Zarr reads an absent chunk as blank, and another cohort's chunks as this one's.
            if _written(self.path, self.key) != self.written:
                raise InputError(
                    f"{self.path} holds this cohort's values, and has been replaced or is out of reach. Read "
                    "the cohort again. Workers of a cluster must see it under the same path."
                )

    @property
    def has_raw_chunks(self) -> bool:
        """Whether each chunk's file is just its values, row after row, as in the stores that we write."""
        array: Any = self.opened
        is_format_2 = self.key is None and array.metadata.zarr_format == 2
        return is_format_2 and array.order == "C" and not (array.compressors or array.filters)

    def _from_chunks(self, rows: slice, columns: slice | Index) -> NDArray[Any]:
        """In a quarter of the time that Zarr takes."""
        array: Any = self.opened
        (height, width), (top, bottom, _) = array.chunks, rows.indices(self.shape[0])
        wanted = np.arange(*columns.indices(self.shape[1])) if isinstance(columns, slice) else columns
        values = np.empty((bottom - top, len(wanted)), self.dtype)
        buffer = np.empty((min(height, len(values)), width), self.dtype)
        for run in _runs(wanted // width) if values.size else ():
            across, places = wanted[run.start] // width, wanted[run] % width
            within = slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
            for y in range(top - top % height, bottom, height):
                first, last = max(y, top), min(y + height, bottom)
                part = buffer[: last - first]
                self._read_chunk(y // height, across, first - y, part)
                values[first - top : last - top, run] = part[:, within]
        return values

    def _read_chunk(self, down: int, across: int, first_row: int, into: NDArray[Any]) -> None:
        array: Any = self.opened
        name = f"{down}{array.metadata.dimension_separator}{across}"
        try:
            with (self.path / name).open("rb") as file:
                if os.fstat(file.fileno()).st_size != array.chunks[0] * into[0].nbytes:
                    raise ValueError(f"its chunk {name} has the wrong size")
                file.seek(first_row * into[0].nbytes)
                file.readinto(into.view(np.uint8).data)
        except FileNotFoundError:  # Other programs leave out a blank chunk.
            into[:] = array.fill_value or 0


def _written(path: Path, key: str | None) -> list[int]:
    files = [path] if key else [path / ".zarray", path / "zarr.json"]
    return [file.stat().st_mtime_ns for file in files if file.exists()]


@dataclass(frozen=True, eq=False)
class DiskMatrix:
    """Some rows and columns of a `source` that is read by rectangles. None stands for all."""

    source: Any
    rows: Index | None = None
    columns: Index | None = None
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.source.shape
        return (
            height if self.rows is None else len(self.rows),
            width if self.columns is None else len(self.columns),
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    @property
    def chunks(self) -> tuple[int, int]:
        own = getattr(self.source, "chunksize", None) or getattr(self.source, "chunks", None)
        return own or chunk_shape(self.source.shape)

    def take(self, rows: slice | Index, columns: slice | Index) -> Self:
        def within(chosen: Index | None, wanted: slice | Index, length: int) -> Index | None:
            if chosen is not None:
                return chosen[wanted]
            if not isinstance(wanted, slice):
                return wanted
            return None if wanted == slice(None) else np.arange(*wanted.indices(length))

        height, width = self.source.shape
        return replace(
            self, rows=within(self.rows, rows, height), columns=within(self.columns, columns, width)
        )

    def cuts(self, cells: int) -> list[slice]:
        """Runs of columns that each take about `cells` values to read, and end where chunks do."""
        width = self._width(self.source.shape[0], cells)
        return spans(self.shape[1], width) if self.columns is None else _runs(self.columns // width)

    def _width(self, height: int, cells: int) -> int:
        chunk = self.chunks[1]
        return min(max(cells // height // chunk, 1) * chunk, max(2 * STRIP_CELLS // height, 1))

    def __getitem__(self, where: tuple[Any, Any]) -> NDArray[Any]:
        """Rows by columns, each a slice or positions."""
        kept = tuple(0 if isinstance(each, int | np.integer) else slice(None) for each in where)
        part = self.take(
            *(np.atleast_1d(each) if at == 0 else each for each, at in zip(where, kept, strict=True))
        )
        return part._read()[kept]

    def _read(self) -> NDArray[Any]:
        rows, columns = (
            np.arange(length) if chosen is None else chosen
            for chosen, length in zip((self.rows, self.columns), self.shape, strict=True)
        )
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        order = np.argsort(columns, kind="stable")
        runs = _runs(columns[order] // self._width(int(np.ptp(rows)) + 1, STRIP_CELLS // 2))
        first, last = columns[order[[0, -1]]]
        if len(runs) == 1 or (np.ptp(rows) + 1) * (last - first + 1) <= 2 * len(rows) * len(columns):
            return self._rectangle(rows, columns)
        values = np.empty(self.shape, self.dtype)
        for run in runs:
            values[:, order[run]] = self._rectangle(rows, columns[order[run]])
        return values

    def _rectangle(self, rows: Index, columns: Index) -> NDArray[Any]:
        top, left = int(rows.min()), int(columns.min())
        if isinstance(self.source, ArrayFile) and self.source.has_raw_chunks:
            read: Any
            read, columns = np.unique(columns, return_inverse=True)
        else:
            read, columns = slice(left, int(columns.max()) + 1), columns - left
        values = self.source[top : int(rows.max()) + 1, read]
        if isinstance(values, dask.array.Array):
            values = values.compute(scheduler="synchronous")
        values = values.toarray() if sparse.issparse(values) else values
        for axis, wanted in ((1, columns), (0, rows - top)):
            if not np.array_equal(wanted, np.arange(values.shape[axis])):
                values = values.take(wanted, axis)
        return values

    def lazy(self) -> dask.array.Array:
        height, width = self.chunks
        return dask.array.from_array(
            self,
            (height * max(16 * CHUNK_CELLS // (height * width), 1), width),
            name=f"matrix-{uuid.uuid4().hex}",
            meta=np.empty((0, 0), self.dtype),
            fancy=False,
        )


def spans(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def _runs(codes: Index) -> list[slice]:
    edges = [0, *(np.flatnonzero(np.diff(codes)) + 1).tolist(), len(codes)]
    return [slice(*pair) for pair in pairwise(edges)]


def readable(array: Any) -> NDArray[Any] | DiskMatrix:
    """Whatever an AnnData can hold. Dask's graph costs more than the reading, so it is skipped."""
    if isinstance(array, np.ndarray | DiskMatrix):
        return array
    if isinstance(array, h5py.Dataset):
        return DiskMatrix(ArrayFile.of(array, Path(array.file.filename)))
    if isinstance(array, dask.array.Array) and isinstance(beneath := wrapped_by_dask(array), DiskMatrix):
        return beneath
    return DiskMatrix(array)
