"""The testable sites in genome order, and which of them are neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge.cohort.site_ids import order_by
from methbridge.cohort.sites import tracks
from methbridge.study.study import Study

_TRACK_LENGTH = 2**40


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The `columns` that have a neighbour, in genome order. `joined` says whether it is the one before."""

    columns: Index
    joined: NDArray[np.bool_]
    n_columns: int
    max_gap: float

    @classmethod
    def of(cls, study: Study, max_gap: float) -> Self:
        pos, chromosomes = study.sites["pos"].array, study.sites["chrom"].cat.codes.to_numpy()
        columns = np.flatnonzero(study.testable & ~pos.isna()).astype(np.int32)
        key = chromosomes[columns].astype(np.int64)
        if (key < 0).any():  # Without a chromosome, only positions within one gene can be compared.
            key = np.where(key < 0, key.max() + 1 + tracks(study.sites)[0][columns], key)
        key *= _TRACK_LENGTH
        key += pos.to_numpy(np.int64, na_value=0)[columns]
        if not (key[1:] > key[:-1]).all():
            # An order of ties that followed the values would line up similar effects into false runs.
            order = order_by(key, study.sites.index, columns)
            columns, key = columns[order], key[order]
        joined = np.append(False, np.diff(key) <= max_gap)[: len(key)]
        has_neighbour = joined | np.roll(joined, -1)
        return cls(columns[has_neighbour], joined[has_neighbour], len(study.sites), max_gap)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def room(self) -> Index:
        """The most sites that a window can have which starts here."""
        starts = np.flatnonzero(~self.joined)
        room = np.repeat(np.append(starts, len(self))[1:].astype(np.int32), np.diff(starts, append=len(self)))
        room -= np.arange(len(self), dtype=np.int32)
        return room

    def pieces(self, size: int) -> list[slice]:
        """Parts of about `size` sites, which are cut between stretches of neighbours where they can be."""
        wanted = np.arange(size, len(self), size)
        reach = self.room[wanted]
        cuts = np.unique([0, *(wanted + np.where(reach < size, reach, 0)), len(self)]).tolist()
        return list(map(slice, cuts[:-1], cuts[1:]))

    def scatter(self, values: NDArray[Any], fill: Any) -> NDArray[Any]:
        """From a value for each of the neighbours to one for each column of the study."""
        result = np.full(self.n_columns, fill, values.dtype)
        result[self.columns] = values
        return result
