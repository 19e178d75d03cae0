"""What a reader has parsed while the size of the whole is still unknown."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.scratch import Scratch
from methbridge.matrix import disk


class Spool:
    """A list of arrays that moves to a scratch file once it is large. `on_disk` overrules that either way."""

    def __init__(self, on_disk: bool | None) -> None:
        self._room = {None: 4 * disk.LARGE_CELLS, True: 0, False: np.inf}[on_disk]
        self._held: list[NDArray[Any]] = []
        self._places: list[tuple[int, np.dtype[Any], tuple[int, ...]]] = []
        self._scratch: Scratch | None = None

    @property
    def spilled(self) -> bool:
        return self._scratch is not None

    def append(self, array: NDArray[Any]) -> int:
        """Returns the array's number."""
        self._held.append(array)
        self._room -= array.nbytes
        if self._room < 0:
            self._scratch = self._scratch or Scratch()
            with (self._scratch.path / "spool").open("ab") as file:
                for each in self._held:
                    self._places.append((file.tell(), each.dtype, each.shape))
                    np.ascontiguousarray(each).tofile(file)
            self._held.clear()
        return len(self._held) + len(self._places) - 1

    def __getitem__(self, number: int) -> NDArray[Any]:
        return (
            self._held[number] if self._scratch is None else self.part(number, 0, self._places[number][2][0])
        )

    def part(self, number: int, start: int, stop: int) -> NDArray[Any]:
        """Some rows of one array."""
        if self._scratch is None:
            return self._held[number][start:stop]
        offset, dtype, (_, *others) = self._places[number]
        width, path = math.prod(others), self._scratch.path / "spool"
        values = np.fromfile(
            path, dtype, (stop - start) * width, offset=offset + start * width * dtype.itemsize
        )
        return values.reshape(stop - start, *others)

    def drain(self) -> NDArray[Any]:
        """The arrays in memory, end to end. Each is freed once it is copied, so that none is held twice."""
        last = sum(map(len, self._held))
        joined = np.empty((last, *self._held[0].shape[1:]), self._held[0].dtype)
        while self._held:
            block = self._held.pop()
            joined[last - len(block) : last] = block
            last -= len(block)
        return joined
