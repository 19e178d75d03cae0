"""The sites that are worth reading for a blend, from one pass over the matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge.classify.target import SiteRanker, Target, best_sites
from methbridge.cohort.sites import genomic_order, loci, position_keys, positions
from methbridge.matrix.blocks import MatrixView, evenly_spaced
from methbridge.tl._held_out.fold import Experiment
from methbridge.tl._panel import Panel

# A fit holds at most about so many values, of at most and at least so many sites.
_MOST_CELLS, _MOST_SITES, _FEWEST_SITES = 2**23, 30_000, 2000
# The sites that a model reads beside its panel.
_MOST_CONTEXT = 10_000
# A site's neighbours are so many on each side, within so many bases. So many sites are ranked with theirs.
_NEIGHBOURS, _REACH, _REGIONAL_SITES = 5, 1000, 100
SCREENING = "correlation with the outcome"


def most_sites(n_samples: int) -> int:
    return int(np.clip(_MOST_CELLS // n_samples, _FEWEST_SITES, _MOST_SITES))


@dataclass(frozen=True, eq=False)
class Screen:
    """A search for the `size` sites that correlate best with the outcome, among `columns`.

    These are in genomic order, and `windows` has the start and the end among them of each one's neighbours.
    """

    matrix: MatrixView
    ids: pd.Index
    columns: Index
    windows: Index
    size: int
    context_size: int
    seed: int

    @classmethod
    def of(cls, experiment: Experiment, size: int, seed: int) -> Self:
        study = experiment.study
        if not study.testable.any():
            raise InputError("No site is left that varies between the samples and may be a marker.")
        matrix, order = experiment.measured or study.matrix, genomic_order(study.sites)
        columns, context_size = order[study.testable[order]], min(most_sites(len(study.rows)), _MOST_CONTEXT)
        windows = _windows(study.sites[["chrom", "pos"]].iloc[columns])
        return cls(matrix, loci(study.sites.index), columns, windows, size, context_size, seed)

    def choose(self, rows: Index, size: int | None, target: Target) -> tuple[Panel, None, Target]:
        """With the best sites of each inner fold too, so that a blend's inner folds can choose their own."""
        parts = [np.arange(len(rows)), *(train for train, _ in target.inner_splits(self.seed))]
        relevance, most = self._relevance(rows, target, parts), _REGIONAL_SITES * target.responses.shape[1]
        alone, regional = [best_sites(each, self.size) for each in relevance], []
        if (self.windows[1] - self.windows[0] > 1).any():
            regional = [best_sites(self._with_neighbours(each), most) for each in relevance]
        markers = self._named(np.concatenate(alone + regional))
        by_region = tuple(markers.get_indexer(self._named(each)) for each in regional)
        return Panel(markers=markers.tolist(), means=[]), None, target._replace(by_region=by_region)

    def context(self, rows: Index, target: Target, ranked: list[str] | None) -> pd.Index:
        """Half are the best sites, to stand in for missing markers. The others show what tissue it is."""
        half, everywhere = self.context_size // 2, np.arange(len(self.columns))
        if len(self.columns) <= 2 * half:
            return self._named(everywhere)
        if ranked is None or self.size < half:
            relevance = self._relevance(rows, target, [np.arange(len(rows))])[0]
            ranked = self._named(best_sites(relevance, half)).tolist()
        return self._named(evenly_spaced(everywhere, half)).append(pd.Index(ranked[:half])).unique()

    def _relevance(self, rows: Index, target: Target, parts: list[Index]) -> NDArray[Any]:
        relevance = self.matrix.take_rows(rows).map_sites(SiteRanker(target, parts).relevance)
        return relevance.take(self.columns, axis=-1)

    def _with_neighbours(self, relevance: NDArray[Any]) -> NDArray[Any]:
        """A site's own relevance, plus that of its window by Stouffer's method."""
        totals, (start, end) = np.pad(relevance, ((0, 0), (1, 0))).cumsum(1, np.float64), self.windows
        return relevance + (totals[:, end] - totals[:, start]) / np.sqrt(end - start)

    def _named(self, places: Index) -> pd.Index:
        return pd.Index(self.ids[self.columns[pd.unique(places)]].unique(), dtype=object)


def _windows(sites: pd.DataFrame) -> Index:
    """Of sites in genomic order. One without a position is alone."""
    own, places = np.arange(len(sites)), positions(sites)
    chromosomes = pd.factorize(sites["chrom"].where(~np.isnan(places)))[0]
    keys = position_keys(np.where(chromosomes < 0, len(own) + own, chromosomes), np.nan_to_num(places))
    start, end = keys.searchsorted(keys - _REACH), keys.searchsorted(keys + _REACH, "right")
    return np.array([np.maximum(start, own - _NEIGHBOURS), np.minimum(end, own + _NEIGHBOURS + 1)])
