"""What site ids say by themselves. With few samples, a pass over them costs as much as the test."""

import weakref
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index

Fact = TypeVar("Fact")
# More than all arrays have together. So many ids are kept in Arrow, where they take a third of the room.
GENOME_WIDE = 2**21
_BATCH = 2**18


def once_per_index(function: Callable[[pd.Index], Fact]) -> Callable[[pd.Index], Fact]:
    """Keep the result while the ids live. An index never changes, and copies of a table share its array."""
    known = dict[int, Fact]()

    @wraps(function)
    def remembered(ids: pd.Index) -> Fact:
        array = ids.array
        if id(array) not in known:
            known[id(array)] = function(ids)
            weakref.finalize(array, known.pop, id(array), None)
        return known[id(array)]

    return remembered


def is_genome_wide(ids: pd.Index) -> bool:
    """Whether the ids are so many positions that they are no array's, and hold no probes."""
    return len(ids) > GENOME_WIDE and ":" in str(ids[0]) and ":" in str(ids[-1])


def id_batches(ids: pd.Index) -> Iterator[pl.Series]:
    """The ids for polars, without making Python strings of those that Arrow holds."""
    for start in range(0, len(ids), _BATCH):
        part = ids[start : start + _BATCH]
        is_arrow = isinstance(part.array, pd.arrays.ArrowExtensionArray)
        yield pl.Series(part) if is_arrow else pl.Series(part.tolist(), dtype=pl.String, strict=False)


def joined_ids(batches: Iterator[pl.Series], n_ids: int) -> pd.Index:
    if n_ids <= GENOME_WIDE:
        return pd.Index(np.concatenate([each.to_numpy() for each in batches]), copy=False)
    # Arrow would join the batches anew each time that some ids are taken.
    texts = pyarrow.concat_arrays([each.to_arrow() for each in batches])
    return pd.Index(pd.array(texts, pd.StringDtype("pyarrow", np.nan)), copy=False)


def ids_of_positions(chromosomes: pd.Categorical, positions: NDArray[Any]) -> pd.Index:
    prefixes = pl.Series([f"{name}:" for name in chromosomes.categories])
    batches = (
        prefixes.gather(chromosomes.codes[at : at + _BATCH])
        + pl.Series(positions[at : at + _BATCH]).cast(pl.String)
        for at in range(0, len(positions), _BATCH)
    )
    return joined_ids(batches, len(positions))


def order_by(keys: NDArray[Any], ids: pd.Index, columns: Index | None = None) -> Index:
    """`argsort` with ties by id, so that the columns' order has no say. `keys` may be of some `columns`."""
    order = np.argsort(keys)
    same_as_next = np.diff(keys[order]) == 0
    tied = (np.append(same_as_next, False) | np.append(False, same_as_next))[: len(keys)]
    by_id = order[tied][ids[order[tied] if columns is None else columns[order[tied]]].argsort()]
    order[tied] = by_id[np.argsort(keys[by_id], kind="stable")]
    return order


@once_per_index
def are_unique(ids: pd.Index) -> bool:
    """For a genome's ids, pandas' hash table would take gigabytes, and is needed only if hashes collide."""
    if len(ids) > GENOME_WIDE:
        hashes = np.empty(len(ids), np.uint64)
        for start, batch in zip(range(0, len(ids), _BATCH), id_batches(ids), strict=True):
            hashes[start : start + _BATCH] = batch.hash().to_numpy()
        hashes.sort()
        if (hashes[1:] != hashes[:-1]).all():
            return True
    return ids.is_unique


@once_per_index
def _maybe_no_cpgs(ids: pd.Index) -> Index:
    if is_genome_wide(ids):
        return np.empty(0, np.intp)
    kinds = ids.to_numpy().astype("U2")
    return np.flatnonzero((kinds == "rs") | (kinds == "nv") | (kinds == "ct"))


def _matching(ids: pd.Index, pattern: str) -> Index:
    candidates = _maybe_no_cpgs(ids)
    return candidates[ids[candidates].astype(str).str.match(pattern)] if len(candidates) else candidates


def snp_probes(ids: pd.Index) -> Index:
    """The positions of the ids such as `rs123`."""
    return _matching(ids, r"rs\d")


def variant_probes(ids: pd.Index) -> Index:
    """Those of the probes that read a genotype or a mutation."""
    return _matching(ids, r"rs\d|nv[-_]")


def control_probes(ids: pd.Index) -> Index:
    """Those of the probes that read the lab work."""
    return _matching(ids, "ctl[-_]")
