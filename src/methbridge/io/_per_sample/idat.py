"""Illumina's IDAT files, version 3: a table of field offsets, then little-endian arrays."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge.io.files import open_bytes

_COUNT, _ADDRESSES, _MEANS, _BEADS = 1000, 102, 104, 107
_MAX_BYTES = 2**28


class Idat(NamedTuple):
    addresses: NDArray[np.int32]
    means: NDArray[np.uint16]
    beads: NDArray[np.uint8]


def read_idat(path: Path) -> Idat:
    with _opened(path) as (stream, offsets, size):
        start = stream.tell()
        content = stream.read(min(max(offsets.values()) + 4 * size, _MAX_BYTES))
        if max(offsets.values()) > start + len(content):
            raise ValueError
        fields = ((_ADDRESSES, "<i4"), (_MEANS, "<u2"), (_BEADS, "u1"))
        return Idat(*(np.frombuffer(content, dtype, size, offsets[field] - start) for field, dtype in fields))


def count_beads(path: Path) -> int:
    """The number of bead types, which tells the array."""
    with _opened(path) as (_, _, size):
        return size


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, dict[int, int], int]]:
    """The stream just past the table of fields, that table, and the number of bead types."""
    with open_bytes(path) as stream:
        if stream.read(4) != b"IDAT":
            raise InputError(f"{path} is not an IDAT file.")
        try:
            version, n_fields = struct.unpack("<i4xi", stream.read(12))
            if version != 3:
                raise InputError(
                    f"{path} is an encrypted IDAT (version {version}), so not of a methylation array."
                )
            offsets = dict(struct.iter_unpack("<Hq", stream.read(10 * min(max(n_fields, 0), 1000))))
            start = stream.tell()
            stream.seek(offsets[_COUNT])
            (size,) = struct.unpack("<I", stream.read(4))
            stream.seek(start)
            yield stream, offsets, size
        except InputError:
            raise
        except (struct.error, KeyError, ValueError, OverflowError):
            raise InputError(f"{path} is truncated or damaged: it lacks some of its data.") from None
