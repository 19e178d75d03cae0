"""The Zarr store: AnnData's own layout, in chunks that suit reading by samples and by sites alike."""

import json
import math
import os
import shutil
from pathlib import Path
from typing import Any

import anndata
import zarr
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.matrix.assembly import copy_into, new_array
from methbridge.matrix.disk import ArrayFile, DiskMatrix, readable

# The attribute of an array that has a file for every chunk. Zarr itself reads an absent one as blank.
_EVERY_CHUNK = "methbridge_every_chunk"


def write_store(shell: AnnData, betas: Any, layers: dict[str, Any], raw: AnnData | None, path: Path) -> None:
    """`shell` has all but the matrices. The table of contents comes last, and marks the store as whole."""
    matrices = {**{f"layers/{name}": values for name, values in layers.items()}, "X": betas}
    with zarr.config.set({"array.write_empty_chunks": True}):
        group = zarr.open_group(path, mode="w-", zarr_format=2)
        anndata.io.write_elem(group, "/", shell)
        if raw is not None:
            anndata.io.write_elem(group, "raw", {"var": raw.var, "varm": dict(raw.varm)})
            group["raw"].attrs["encoding-type"], matrices["raw/X"] = "raw", raw.X
    group.attrs[_EVERY_CHUNK] = True
    for _, member in group.members(max_depth=None):
        if isinstance(member, zarr.Array) and member.nchunks_initialized:
            member.attrs[_EVERY_CHUNK] = True
    for key in matrices:
        unfinished = path.parent / key.rpartition("/")[2]
        _write_matrix(readable(matrices[key]), unfinished)
        attributes: dict[str, Any] = {
            "encoding-type": "array",
            "encoding-version": "0.2.0",
            _EVERY_CHUNK: True,
        }
        zarr.open_array(unfinished, mode="r+").attrs.update(attributes)
        unfinished.rename(path / key)
    zarr.consolidate_metadata(path)


def _write_matrix(matrix: Any, path: Path) -> None:
    file: Any = (
        matrix.source if isinstance(matrix, DiskMatrix) and matrix.rows is matrix.columns is None else None
    )
    # Only `assemble` names a scratch array as the store would.
    is_made_here = isinstance(file, ArrayFile) and file.scratch is not None and file.path.name == path.name
    if is_made_here and file.path.stat().st_dev == path.parent.stat().st_dev:
        shutil.copytree(file.path, path, copy_function=_share)
    else:
        copy_into(new_array(path, matrix.shape, matrix.dtype), matrix, f"Writing {path.name}")


def _share(source: str, target: str) -> None:
    """A scratch file's chunks never change, so the first store to need them takes no second copy."""
    if Path(source).name.startswith(".") or Path(source).stat().st_nlink > 1:
        shutil.copyfile(source, target)
        return
    try:
        os.link(source, target)
    except OSError:  # The file system has no links, as on most USB drives.
        shutil.copyfile(source, target)


def _require_whole_chunks(path: Path) -> None:
    """Blosc would read on past the end of a chunk that is cut short. Its header states the true size."""
    for description in path.rglob(".zarray"):
        if (json.loads(description.read_bytes())["compressor"] or {}).get("id") == "blosc":
            for chunk in filter(Path.is_file, description.parent.rglob("[0-9]*")):
                with chunk.open("rb") as stream:
                    stated = int.from_bytes(stream.read(16)[12:], "little")
                if not 16 <= stated == chunk.stat().st_size:
                    raise InputError(f"{path} is damaged: its chunk {chunk.relative_to(path)} is truncated.")


def require_whole(group: zarr.Group, path: Path) -> None:
    _require_whole_chunks(path)
    listed = zarr.open_group(path, mode="r").metadata.consolidated_metadata
    if listed is None and group.attrs.get(_EVERY_CHUNK):
        raise InputError(f"{path} is incomplete: it lacks its table of contents, which is written last.")
    betas: Any = group.get("X")
    # Other programs leave out a chunk of zeros, but hundreds of betas side by side are never all zero.
    is_foreign = isinstance(betas, zarr.Array) and not betas.attrs.get(_EVERY_CHUNK)
    if (
        is_foreign
        and betas.fill_value in (0, None)
        and math.prod(betas.chunks) > 200
        and betas.nchunks_initialized < betas.nchunks
    ):
        raise InputError(f"{path} is incomplete: X lacks chunks, which would read as betas of zero.")
    for key in [] if listed is None else listed.flattened_metadata:
        if (member := group.get(key)) is None:
            raise InputError(f"{path} is incomplete: it lacks {key}. A copy may have been interrupted.")
        if isinstance(member, zarr.Array) and member.attrs.get(_EVERY_CHUNK) and member.size:
            found = sum(not name.startswith(".") for *_, names in os.walk(path / key) for name in names)
            if found < member.nchunks:
                raise InputError(
                    f"{path} is incomplete: {key} has {found:,} of its {member.nchunks:,} chunks. A copy "
                    "of it may have been interrupted."
                )
