"""Which sites lie in which intervals of the genome."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.sites import locations, position_keys
from methbridge.matrix.algebra import range_matrix

# A CpG may be listed at its C or, for the other strand, at its G.
STRAND_OFFSET = 1
# Across builds, under a tenth of the sites within 50 bp of another cohort's coincide with one, by chance.
_NEAR, _FEWEST_NEAR, _LEAST_COINCIDENT = 50, 20, 0.25
_LAST_POSITION = 2**32 - 1


class SiteOrder:
    """The sites that are `usable` and have a position, along the genome. A region lies at its middle.

    Intervals are tables with `chrom`, `start` and `end`, counted from 1 and inclusive. `source` names them.
    """

    def __init__(self, sites: pd.DataFrame, usable: NDArray[np.bool_] | None = None) -> None:
        places = locations(sites)
        self._chromosomes = places["chrom"].cat.categories
        # Arrays, since NumPy's look at a Series makes pandas hash all its ids.
        keys = self._keys_of(places["chrom"].array, places["pos"].array + _lengths(sites) // 2)
        if usable is not None:
            keys[~usable] = -1
        self._order = None if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
        self._keys = keys if self._order is None else keys[self._order]

    def _keys_of(self, chromosomes: Any, positions: Any) -> NDArray[np.int64]:
        """-1 for a place that is unknown, or on another chromosome. `chr1` and `1` are the same."""
        chromosomes, positions = pd.Categorical(chromosomes), pd.array(positions, "Int64", copy=False)
        own, given = (
            each.astype(str).str.removeprefix("chr") for each in (self._chromosomes, chromosomes.categories)
        )
        codes = np.append(own.unique().get_indexer(given), -1).astype(np.int32)[chromosomes.codes]
        keys = position_keys(codes, positions.to_numpy(np.int64, na_value=0).clip(0, _LAST_POSITION))
        keys[(codes < 0) | positions.isna()] = -1
        return keys

    def ranks(self, chromosomes: Any, starts: Any, ends: Any) -> tuple[Index, Index]:
        """The rank of each interval's first site, and of the one after its last."""
        lows, highs = (self._keys_of(chromosomes, each) for each in (starts, ends))
        first, stop = self._keys.searchsorted(lows.clip(0)), self._keys.searchsorted(highs, "right")
        return first, np.where(lows < 0, first, stop.clip(first))

    def ranks_at(self, sites: pd.DataFrame) -> tuple[Index, Index]:
        """Those at another cohort's sites or regions, on either strand."""
        chromosomes, pos = (locations(sites)[name].array for name in ("chrom", "pos"))
        return self.ranks(chromosomes, pos - STRAND_OFFSET, pos + _lengths(sites) + STRAND_OFFSET)

    def between(self, first: Index, stop: Index) -> sparse.csr_array:
        """Ranges of ranks by sites, with a one for each site inside."""
        found = range_matrix(first, stop, len(self._keys))
        columns = found.indices if self._order is None else self._order[found.indices]
        return sparse.csr_array((found.data, columns, found.indptr), found.shape)

    def members(self, intervals: pl.DataFrame, source: str) -> sparse.csr_array:
        return self.between(*self._checked_ranks(intervals, source))

    def labels(self, intervals: pl.DataFrame, source: str, label: pl.Expr) -> pd.Categorical:
        """For each site, the text to which `label` reduces the intervals that hold it."""
        first, last = self._checked_ranks(intervals, source)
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

    def _checked_ranks(self, intervals: pl.DataFrame, source: str) -> tuple[Index, Index]:
        if not (self._keys[-1:] >= 0).any():
            raise InputError(f"{source} needs the sites' positions; read the cohort with an annotation.")
        chromosomes, starts, ends = (intervals[name].to_numpy() for name in ("chrom", "start", "end"))
        if len(chromosomes) and (self._keys_of(chromosomes, starts) < 0).all():
            raise InputError(
                f"{source} shares no chromosome with the data: it has {listing(pd.unique(chromosomes), 3)}, "
                f"and the data have {listing(self._chromosomes, 3)}."
            )
        return self.ranks(chromosomes, starts, ends)

    def require_same_build(self, sites: pd.DataFrame) -> None:
        """Where a build is not named, the sites of two whole cohorts show whether it is the same."""
        keys = np.sort(self._keys_of(*(locations(sites)[name].array for name in ("chrom", "pos"))))
        own, other = (each[each >= 0] for each in (self._keys, keys))
        near, same = (
            min(_n_within(own, other, reach), _n_within(other, own, reach))
            for reach in (_NEAR, STRAND_OFFSET)
        )
        if near >= _FEWEST_NEAR and same < _LEAST_COINCIDENT * near:
            raise InputError(
                f"The two cohorts seem to be on different genome builds: of {near:,} sites that lie close "
                f"together, only {same:,} coincide. If the build is the same, name it for both with genome=."
            )


def _lengths(sites: pd.DataFrame) -> Any:
    """The base pairs from each region's start to its end, and 0 for single sites."""
    if "end" not in sites or not pd.api.types.is_numeric_dtype(sites["end"]):
        return 0
    return (sites["end"].round().astype("Int64").array - locations(sites)["pos"].array).fillna(0)


def _n_within(keys: NDArray[np.int64], line: NDArray[np.int64], reach: int) -> int:
    return int((np.searchsorted(line, keys - reach) < np.searchsorted(line, keys + reach, "right")).sum())
