"""The testable sites in genome order, and which of them are neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge.cohort.sites import positions, tracks
from methbridge.study.study import Study


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The `columns` that have a neighbour, in genome order. `joined` says whether it is the one before."""

    columns: Index
    joined: NDArray[np.bool_]
    n_columns: int
    max_gap: float

    @classmethod
    def of(cls, study: Study, max_gap: float) -> Self:
        position = positions(study.sites)
        columns = np.flatnonzero(study.testable & ~np.isnan(position))
        track = study.sites["chrom"].cat.codes.to_numpy(dtype=np.intp)[columns]
        if (track < 0).any():  # Without a chromosome, only positions within one gene can be compared.
            track = np.where(track < 0, track.max() + 1 + tracks(study.sites)[0][columns], track)
        position = position[columns] - position[columns].min(initial=0)
        key = track * (position.max(initial=0) + max_gap + 1) + position

        order = np.argsort(key)
        same = np.diff(key[order]) == 0
        if same.any():
            # Ties go by id. An order that followed the values would line up similar effects into false runs.
            tied = np.append(same, False) | np.append(False, same)
            by_id = order[tied][study.sites.index[columns[order[tied]]].argsort()]
            order[tied] = by_id[np.argsort(key[by_id], kind="stable")]
        joined = np.diff(key[order], prepend=-np.inf) <= max_gap
        has_neighbour = joined | np.roll(joined, -1)
        return cls(columns[order][has_neighbour], joined[has_neighbour], len(study.sites), max_gap)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def room(self) -> Index:
        """The most sites that a window can have which starts here."""
        stretch = np.cumsum(~self.joined)
        return np.cumsum(np.bincount(stretch))[stretch] - np.arange(len(self))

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
