"""Per-sample files of calls, merged by position."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from numpy.typing import NDArray

from methbridge.core.contract import new_cohort
from methbridge.core.errors import InputError, listing, warn
from methbridge.core.parallel import parallel_map, parallel_stream
from methbridge.core.sites import chromosome_order, position_keys
from methbridge.io._calls import BED_GRAPH, CallFormat, read_calls
from methbridge.io._facts import chromosome_names
from methbridge.io._sample_files import SampleFiles

Keys = NDArray[np.int64]


class _Sample(NamedTuple):
    """`keys` are positions on `chromosomes`. `is_minus` is None where the format has no strands."""

    chromosomes: list[str]
    keys: Keys
    is_minus: NDArray[np.bool_] | None
    meth: NDArray[np.float32]
    depth: NDArray[np.float32]


def read_sequencing(
    samples: list[SampleFiles], formats: list[CallFormat], *, min_depth: int, merge_strands: bool
) -> AnnData:
    """Every position at which some sample reaches `min_depth`. Shallower values are missing."""
    uncounted = [sample.name for sample, kind in zip(samples, formats, strict=True) if kind is BED_GRAPH]
    if uncounted and min_depth > 1:
        raise InputError(
            f"min_depth needs read counts, and the bedGraph files of {listing(uncounted)} have none."
        )
    if 0 < len(uncounted) < len(samples):
        warn(f"The cohort gets no coverage, since the bedGraph files of {listing(uncounted)} have none.")
    loaded = parallel_map(
        lambda each: _load(*each), list(zip(samples, formats, strict=True)), "Reading calls"
    )
    chromosomes = sorted({name for sample in loaded for name in sample.chromosomes}, key=chromosome_order)
    for sample in loaded:
        codes = pd.Index(chromosomes).get_indexer(sample.chromosomes)
        sample.keys[:] = position_keys(codes[sample.keys >> 32], sample.keys & 0xFFFFFFFF)
    if merge_strands:
        _move_to_plus_strand(loaded)
    for number, sample in enumerate(loaded):
        loaded[number] = _summed(sample, min_depth)

    keys = _union([sample.keys for sample in loaded])
    if not len(keys):
        raise InputError(f"No site of any sample reaches a depth of {min_depth}.")
    betas, coverage = (
        np.empty((len(loaded), len(keys)), np.float32),
        np.zeros((len(loaded), len(keys)), np.float32),
    )
    # Each sample is freed once it has its row.
    emptied = (loaded.pop(0) for _ in samples)
    for row, (at, sample) in enumerate(
        parallel_stream(lambda each: (np.searchsorted(keys, each.keys), each), emptied)
    ):
        betas[row] = np.nan
        betas[row, at], coverage[row, at] = sample.meth / sample.depth, sample.depth
    _warn_of_strangers(coverage, samples)

    chrom, pos = pd.Categorical.from_codes(keys >> 32, chromosomes), keys & 0xFFFFFFFF
    ids = pl.select(pl.format("{}:{}", pl.Series(chromosomes).gather(keys >> 32), pl.Series(pos))).to_series()
    var = pd.DataFrame({"chrom": chrom, "pos": pd.array(pos, "Int64")}, pd.Index(ids.to_list(), dtype=object))
    adata = new_cohort(betas, pd.DataFrame(index=[sample.name for sample in samples]), var)
    if not uncounted:
        adata.layers["coverage"] = coverage
    return adata


def _load(sample: SampleFiles, kind: CallFormat) -> _Sample:
    calls = read_calls(sample.paths[0], kind)
    runs = calls["chrom"].rle().struct.unnest()
    names = runs.select(
        chromosome_names(pl.col("value").cast(pl.String)).fill_null(pl.col("value").cast(pl.String))
    )
    codes, chromosomes = pd.factorize(names.to_series().to_numpy())
    keys = position_keys(np.repeat(codes, runs["len"].to_numpy()), calls["pos"].to_numpy())
    is_minus = None if calls["is_minus"].has_nulls() else calls["is_minus"].to_numpy()
    return _Sample(list(chromosomes), keys, is_minus, calls["meth"].to_numpy(), calls["depth"].to_numpy())


def _move_to_plus_strand(samples: list[_Sample]) -> None:
    """The C of a CpG's minus strand lies one base on. Files with strands tell this for those without."""
    stranded = [sample.keys[sample.is_minus] for sample in samples if sample.is_minus is not None]
    known = _union(stranded) if 0 < len(stranded) < len(samples) else np.empty(0, np.int64)
    for sample in samples:
        if sample.is_minus is not None or len(known):
            sample.keys[np.isin(sample.keys, known) if sample.is_minus is None else sample.is_minus] -= 1


def _summed(sample: _Sample, min_depth: int) -> _Sample:
    """Sorted, with one entry a position."""
    keys, meth, depth = sample.keys, sample.meth, sample.depth
    if not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys, meth, depth = (
            keys[order][starts],
            np.add.reduceat(meth[order], starts),
            np.add.reduceat(depth[order], starts),
        )
    deep = depth >= max(min_depth, 1)
    return _Sample([], keys[deep], None, meth[deep], depth[deep])


def _union(parts: list[Keys]) -> Keys:
    keys = np.empty(0, np.int64)
    for part in parts:
        # Both are sorted or nearly so, which a stable sort merges in one pass.
        keys = np.sort(np.concatenate([keys, part]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys


def _warn_of_strangers(coverage: NDArray[np.float32], samples: list[SampleFiles]) -> None:
    covered = coverage[:, :: max(coverage.shape[1] // 100_000, 1)] > 0
    shared = (covered & (covered.sum(axis=0) > 1)).sum(axis=1) / covered.sum(axis=1).clip(1)
    if len(samples) > 1 and (
        apart := [each.name for each, share in zip(samples, shared, strict=True) if share < 0.05]
    ):
        warn(f"Hardly a position of {listing(apart)} is in another sample: the genome builds may differ.")
