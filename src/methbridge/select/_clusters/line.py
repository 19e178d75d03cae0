"""The testable sites in genome order, and the gaps between them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge.cohort.sites import positions, tracks
from methbridge.study.study import Study

BINS_PER_DOUBLING = 2
# Regions and blocks span only the gaps that a run survives with more than this chance.
LEAST_LINK = 0.25


@dataclass(frozen=True, eq=False)
class Line:
    """`columns` in genome order. `gaps` are to the site before, and infinite where that is no neighbour."""

    columns: NDArray[np.intp]
    gaps: Array
    bins: NDArray[np.intp]
    bin_gaps: Array

    @classmethod
    def of(cls, study: Study, max_gap: float) -> Self:
        columns = np.flatnonzero(study.testable)
        position = positions(study.sites)[columns]
        track = study.sites["chrom"].cat.codes.to_numpy(dtype=np.intp)[columns]
        if (track < 0).any():  # Without a chromosome, only positions within one gene can be compared.
            track = np.where(track < 0, track.max() + 1 + tracks(study.sites)[0][columns], track)
        placed = ~np.isnan(position)
        position = np.where(placed, position - np.fmin.reduce(position, initial=0), 0)
        key = np.where(placed, track * (position.max() + max_gap + 1) + position, -1)

        order = np.argsort(key)
        same = np.diff(key[order]) == 0
        tied = np.append(same, False) | np.append(False, same)
        # Ties go by the data, so that the order of the columns has no say.
        ties, summary = order[tied], study.summary
        weights = np.pi ** np.arange(len(summary.group_means))[::-1]
        means = (weights @ np.nan_to_num(summary.group_means[:, columns[ties]])).round(11)
        order[tied] = ties[np.lexsort((means, key[ties]))]

        gaps = np.diff(key[order], prepend=-np.inf)
        gaps[(gaps > max_gap) | ~np.roll(placed[order], 1)] = np.inf
        return cls.from_gaps(columns[order], gaps, max_gap)

    @classmethod
    def from_gaps(cls, columns: NDArray[np.intp], gaps: Array, max_gap: float) -> Self:
        """Gaps are binned on a log scale, and the last bin holds the infinite ones."""
        far = int(BINS_PER_DOUBLING * np.log2(max(max_gap, 1))) + 1
        bins = np.minimum(BINS_PER_DOUBLING * np.log2(np.maximum(gaps, 1)), far).astype(np.intp)
        return cls(columns, gaps, bins, np.append(2 ** ((np.arange(far) + 0.5) / BINS_PER_DOUBLING), np.inf))

    def __len__(self) -> int:
        return len(self.columns)

    def pieces(self, size: int) -> NDArray[np.intp]:
        """Rows of start and stop, about `size` apart. Cuts fall on the widest gaps, to spare runs."""
        windows = self.gaps[: len(self) // size * size].reshape(-1, size)[1:]
        cuts = size * np.arange(1, len(windows) + 1) + windows.argmax(axis=1)
        return np.column_stack([np.append(0, cuts), np.append(cuts, len(self))])
