"""Which sites lie in which intervals of the genome."""

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.sites import locations, position_keys


class SiteOrder:
    """A cohort's sites along the genome. One that is a region lies at its middle.

    Intervals are tables with `chrom`, `start` and `end`, counted from 1 and inclusive. `source` names them.
    """

    def __init__(self, sites: pd.DataFrame, source: str) -> None:
        places, self._source = locations(sites), source
        # Arrays, since NumPy's look at a Series makes pandas hash all its ids.
        chromosomes, pos = places["chrom"].array, places["pos"].array
        if pos.isna().all():
            raise InputError(f"{source} needs the sites' positions; read the cohort with an annotation.")
        if "end" in sites and pd.api.types.is_integer_dtype(sites["end"]):
            pos = pos + ((sites["end"].array - pos) // 2).fillna(0)
        self._chromosomes = chromosomes.categories
        keys = position_keys(np.where(pos.isna(), -1, chromosomes.codes), pos.to_numpy(np.int64, na_value=0))
        self._order = None if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
        self._keys = keys if self._order is None else keys[self._order]

    def _bounds(self, intervals: pl.DataFrame) -> tuple[Index, Index]:
        """The ranks of each interval's first site, and of the one after its last."""
        codes = self._chromosomes.get_indexer(intervals["chrom"].to_list())
        if len(codes) and (codes < 0).all():
            raise InputError(
                f"{self._source} shares no chromosome with the data: it has "
                f"{listing(intervals['chrom'].unique(maintain_order=True), 3)}, and the data have "
                f"{listing(self._chromosomes, 3)}."
            )
        edges = intervals["start"], intervals["end"] + 1
        first, last = (
            np.searchsorted(self._keys, position_keys(codes, each.clip(0, 2**32 - 1).to_numpy()))
            for each in edges
        )
        return first, np.where(codes < 0, first, last.clip(first))

    def members(self, intervals: pl.DataFrame) -> sparse.csr_array:
        """Intervals by sites, with a one for each site inside."""
        first, last = self._bounds(intervals)
        starts = np.append(0, np.cumsum(last - first))
        ranks = np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)
        columns = ranks if self._order is None else self._order[ranks]
        return sparse.csr_array(
            (np.ones(len(ranks), np.float32), columns, starts), (len(first), len(self._keys))
        )

    def labels(self, intervals: pl.DataFrame, label: pl.Expr) -> pd.Categorical:
        """For each site, the text to which `label` reduces the intervals that hold it."""
        first, last = self._bounds(intervals)
        # Between two edges all sites lie in the same intervals, so each such run is labelled once.
        edges = np.unique(np.concatenate([[0, len(self._keys)], first, last]))
        runs = pl.int_ranges(*(pl.Series(np.searchsorted(edges, each)) for each in (first, last)))
        pairs = intervals.with_columns(run=runs).filter(last > first).explode("run")
        labelled = pairs.group_by("run").agg(label.alias("label"))
        named = pd.Categorical(np.array(labelled["label"].to_list(), dtype=object))
        of_runs: NDArray[np.integer] = np.full(len(edges) - 1, -1, named.codes.dtype)
        of_runs[labelled["run"].to_numpy()] = named.codes
        codes = np.repeat(of_runs, np.diff(edges))
        if self._order is not None:
            codes[self._order] = codes.copy()
        return pd.Categorical.from_codes(codes, dtype=named.dtype)
