"""Cohorts that AnnData or R has saved."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import anndata
import h5py
import zarr
from anndata import AnnData

from methbridge import r
from methbridge.core.cluster import active_client
from methbridge.core.errors import InputError
from methbridge.core.matrix import disk
from methbridge.core.matrix.assembly import assemble
from methbridge.core.matrix.disk import ArrayFile, DiskMatrix
from methbridge.core.platforms import Annotation
from methbridge.io._files import reading
from methbridge.io._store import require_whole

_SMALL_SLOTS = ("obs", "var", "uns", "obsm", "varm", "obsp", "varp")


def read_anndata(path: Path, on_disk: bool | None) -> AnnData:
    with reading(path):
        try:
            opened: Any = (
                nullcontext(zarr.open_group(path, mode="r", use_consolidated=False))
                if path.is_dir()
                else h5py.File(path)
            )
            with opened as group:
                if path.is_dir():
                    require_whole(group, path)
                    # The workers of a cluster read a store themselves.
                    on_disk = True if on_disk is None and active_client() else on_disk
                if _is_dense(group.get("X")) and disk.stays_on_disk(group["X"].shape, on_disk):
                    return _left_on_disk(group, path)
            return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not an AnnData file, or is damaged: {error}") from None


def _is_dense(element: Any) -> bool:
    return isinstance(element, zarr.Array | h5py.Dataset)


def _left_on_disk(group: Any, path: Path) -> AnnData:
    def matrix(key: str) -> Any:
        if not _is_dense(array := group[key]):
            return anndata.io.read_elem(array)
        stored = DiskMatrix(ArrayFile.of(array, path / key if path.is_dir() else path))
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

    slots = {name: anndata.io.read_elem(group[name]) for name in _SMALL_SLOTS if name in group}
    layers = {name: matrix(f"layers/{name}") for name in group.get("layers", ())}
    return AnnData(matrix("X"), layers=layers, **slots)


def read_rds(path: Path, annotations: list[Annotation]) -> AnnData:
    with reading(path):
        parts = r.run("interchange/read_rds", path.absolute())
    manifest = next((each for each in annotations if "address_a" in each.sites), None)
    if manifest is not None and manifest.controls is None:
        controls = next((each.controls for each in annotations if each.controls is not None), None)
        manifest = Annotation(manifest.sites, controls, manifest.platform, manifest.genome, manifest.source)
    return r.cohort_from(parts, manifest)
