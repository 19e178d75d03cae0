"""Cohorts that AnnData has saved."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import anndata
import h5py
import zarr
from anndata import AnnData

from methbridge._runtime.cluster import active_client
from methbridge._runtime.errors import InputError
from methbridge._runtime.scratch import Scratch
from methbridge.io._store import require_whole
from methbridge.io.files import reading
from methbridge.matrix import disk
from methbridge.matrix.assembly import assemble
from methbridge.matrix.disk import ArrayFile, DiskMatrix

_OPTIONAL_SLOTS = ("uns", "obsm", "varm", "obsp", "varp")


def read_anndata(path: Path, on_disk: bool | None) -> AnnData:
    with reading(path):
        try:
            if path.is_dir():
                group: Any = zarr.open_group(path, mode="r", use_consolidated=False)
                require_whole(group, path)
                # The workers of a cluster read a store themselves.
                on_disk = True if on_disk is None and active_client() else on_disk
            else:
                group = h5py.File(path)
            if _is_dense(group.get("X")) and disk.stays_on_disk(group["X"].shape, on_disk):
                return _left_on_disk(group, path)
            del group
            return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, RuntimeError, IndexError) as error:
            raise InputError(f"{path} is not an AnnData file, or is damaged: {error}") from None


def _is_dense(element: Any) -> bool:
    return isinstance(element, zarr.Array | h5py.Dataset)


def _left_on_disk(group: Any, path: Path) -> AnnData:
    def matrix(key: str) -> Any:
        if not _is_dense(array := group[key]):
            return anndata.io.read_elem(array)
        stored = DiskMatrix(
            _linked(array, path / key, path.parent) if path.is_dir() else ArrayFile.of(array, path)
        )
        if stored.shape[0] * stored.chunks[1] <= 4 * disk.STRIP_CELLS:
            return stored.lazy()
        # Another program's chunks span so many sites that each block would read much of the store.
        name = key.rpartition("/")[2]
        return assemble(
            lambda rows: {name: stored[rows, :]},
            stored.shape,
            [name],
            by="samples",
            on_disk=True,
            doing="Rechunking",
        )[name]

    def read(*keys: str) -> dict[str, Any]:
        return {key.rpartition("/")[2]: anndata.io.read_elem(group[key]) for key in keys}

    slots = read("obs", "var", *(name for name in _OPTIONAL_SLOTS if name in group))
    if isinstance(group.get("raw"), zarr.Group | h5py.Group):
        slots["raw"] = {
            "X": matrix("raw/X"),
            **read(*(f"raw/{name}" for name in group["raw"] if name != "X")),
        }
    return AnnData(
        matrix("X"), layers={name: matrix(f"layers/{name}") for name in group.get("layers", ())}, **slots
    )


def _linked(array: zarr.Array, path: Path, beside: Path) -> ArrayFile:
    """Second names for the chunks, which take no space. AnnData deletes a store before it writes over it."""
    with suppress(OSError):  # The folder is read-only, or its file system has no links.
        scratch = Scratch(beside)
        for folder, _, names in os.walk(path):
            (copy := scratch.path / "linked chunks" / Path(folder).relative_to(path)).mkdir()
            for name in names:
                os.link(f"{folder}/{name}", f"{copy}/{name}")
        return ArrayFile.of(array, scratch.path / "linked chunks", scratch)
    return ArrayFile.of(array, path)
