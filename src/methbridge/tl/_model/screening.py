"""The sites that are worth reading for a blend, from one pass over the matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge.classify.target import SiteRanker, Target, best_sites
from methbridge.cohort.sites import loci
from methbridge.matrix.blocks import MatrixView, evenly_spaced
from methbridge.tl._held_out.fold import Experiment
from methbridge.tl._panel import Panel

# A fit holds at most about so many values, of at most and at least so many sites.
_MOST_CELLS, _MOST_SITES, _FEWEST_SITES = 2**23, 30_000, 2000
# The sites that a model reads beside its panel.
_MOST_CONTEXT = 10_000
SCREENING = "correlation with the outcome"


def most_sites(n_samples: int) -> int:
    return int(np.clip(_MOST_CELLS // n_samples, _FEWEST_SITES, _MOST_SITES))


@dataclass(frozen=True, eq=False)
class Screen:
    """A search for the `size` sites that correlate best with the outcome, among `columns`."""

    matrix: MatrixView
    ids: pd.Index
    columns: Index
    size: int
    context_size: int
    seed: int

    @classmethod
    def of(cls, experiment: Experiment, size: int, seed: int) -> Self:
        study = experiment.study
        if not study.testable.any():
            raise InputError("No site is left that varies between the samples and may be a marker.")
        matrix, columns = experiment.measured or study.matrix, np.flatnonzero(study.testable)
        context_size = min(most_sites(len(study.rows)), _MOST_CONTEXT)
        return cls(matrix, loci(study.sites.index), columns, size, context_size, seed)

    def choose(self, rows: Index, size: int | None, target: Target) -> tuple[Panel, None]:
        """With the best sites of each inner fold too, so that a blend's inner folds can choose their own."""
        parts = [np.arange(len(rows)), *(train for train, _ in target.inner_splits(self.seed))]
        return Panel(markers=self._named(self._best(rows, target, parts, self.size)), means=[]), None

    def context(self, rows: Index, target: Target) -> list[str]:
        """Half are the best sites, to stand in for missing markers. The others show what tissue it is."""
        half = self.context_size // 2
        best = self._best(rows, target, [np.arange(len(rows))], half, 2 * half)
        return self._named(np.append(best, evenly_spaced(self.columns, half)))

    def _best(self, rows: Index, target: Target, parts: list[Index], size: int, all_up_to: int = 0) -> Index:
        if len(self.columns) <= max(size, all_up_to):
            return self.columns
        relevance = self.matrix.take_rows(rows).map_sites(SiteRanker(target, parts).relevance)
        return self.columns[np.concatenate([best_sites(each[:, self.columns], size) for each in relevance])]

    def _named(self, columns: Index) -> list[str]:
        return self.ids[pd.unique(columns)].unique().tolist()
