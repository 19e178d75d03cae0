"""Per-sample files of calls, merged by position."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.memory import release_freed_memory
from methbridge._runtime.parallel import parallel_map, parallel_stream
from methbridge.cohort.contract import new_cohort
from methbridge.cohort.cytosines import CPG, Cytosines
from methbridge.cohort.site_ids import ids_of_positions
from methbridge.cohort.sites import chromosome_order, position_keys
from methbridge.io._per_sample.call_formats import CallLayout
from methbridge.io._per_sample.call_kinds import has_context, stated_context
from methbridge.io._per_sample.calls import Rows, Tally, chunks_of_calls, read_calls
from methbridge.io._samples.files import SampleFiles
from methbridge.io._sites.facts import chromosome_names
from methbridge.io._spool import Spool
from methbridge.io._summary import leave_out
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.disk import stays_on_disk

Keys = NDArray[np.int64]
# Small chromosomes are merged together, in blocks of about this many rows a sample.
_BLOCK_ROWS = 2**18
# Beyond two files, so many bytes of them are parsed at once.
_BYTES_AT_ONCE = 2**29


class _Sample(NamedTuple):
    """`numbers` are those of its `Rows` in the spool, and `sizes` counts the rows of each chromosome."""

    numbers: list[int]
    sizes: dict[str, int]
    has_strands: bool
    tally: Tally


class _Calls:
    """The samples' calls in blocks of whole chromosomes, and on the plus strand if that is wanted."""

    def __init__(self, spool: Spool, samples: list[_Sample], min_depth: int, merge_strands: bool) -> None:
        self._spool, self._samples = spool, samples
        self._min_depth, self._merge_strands = max(min_depth, 1), merge_strands
        self.chromosomes = sorted({name for each in samples for name in each.sizes}, key=chromosome_order)
        sizes = [[0, *(each.sizes.get(name, 0) for name in self.chromosomes)] for each in samples]
        self._starts = np.cumsum(sizes, axis=1)
        edges = np.unique(self._starts.max(axis=0)[:-1] // _BLOCK_ROWS, return_index=True)[1]
        self.blocks = [range(*pair) for pair in pairwise([*edges.tolist(), len(self.chromosomes)])]
        stranded = [number for number, sample in enumerate(samples) if sample.has_strands]
        # Files with strands tell those without where the minus strand is.
        told = stranded if merge_strands and len(stranded) < len(samples) else []
        self._minus = {
            block: _union(keys[rows.is_minus] for keys, rows in (self._rows(each, block) for each in told))
            for block in self.blocks
        }

    def _rows(self, number: int, block: range) -> tuple[Keys, Rows]:
        starts = self._starts[number, block.start : block.stop + 1]
        rows = Rows(
            *(self._spool.part(each, starts[0], starts[-1]) for each in self._samples[number].numbers)
        )
        return np.repeat(position_keys(np.array(block), np.zeros(1)), np.diff(starts)) + rows.pos, rows

    def of(self, number: int, block: range) -> tuple[Keys, NDArray[Any], NDArray[Any]]:
        """A sample's keys in order and each once, with the methylated and all reads, if those are enough."""
        keys, (_, meth, depth, is_minus) = self._rows(number, block)
        has_strands, minus = self._samples[number].has_strands, self._minus[block]
        if self._merge_strands and (has_strands or len(minus)):
            # The C of a CpG's minus strand lies one base on.
            keys -= is_minus if has_strands else np.isin(keys, minus)
        if not (keys[1:] > keys[:-1]).all():
            order = np.argsort(keys, kind="stable")
            starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
            keys = keys[order[starts]]
            meth, depth = (np.add.reduceat(reads[order], starts, dtype=np.float32) for reads in (meth, depth))
        deep = depth >= self._min_depth
        return (keys, meth, depth) if deep.all() else (keys[deep], meth[deep], depth[deep])


def read_sequencing(
    samples: list[SampleFiles],
    layouts: dict[Path, CallLayout],
    wanted: Cytosines,
    *,
    is_percent: bool,
    min_depth: int,
    merge_strands: bool,
    on_disk: bool | None,
) -> AnnData:
    """Every position at which some sample reaches `min_depth`. Shallower values are missing."""
    uncounted = [sample.name for sample in samples if not layouts[sample.paths[0]].has_counts]
    if uncounted and min_depth > 1:
        raise InputError(
            f"min_depth needs read counts, and the bedGraph files of {listing(uncounted)} have none."
        )
    if 0 < len(uncounted) < len(samples):
        warn(f"The cohort gets no coverage, since the bedGraph files of {listing(uncounted)} have none.")
    files = [
        [{path.absolute(): layouts[path] for path in paths} for paths in (sample.paths, sample.spare)]
        for sample in samples
    ]
    largest = max(sum(path.stat().st_size for path in sample.paths) for sample in samples)
    spool = Spool(on_disk)
    loaded = [
        sample._replace(numbers=list(map(spool.append, rows)))
        for rows, sample in parallel_stream(
            lambda each: _load(each[0], each[1], wanted, is_percent),
            files,
            "Reading calls",
            remote=True,
            most_at_once=max(_BYTES_AT_ONCE // largest, 2),
        )
    ]
    release_freed_memory()
    _tell_of_other_kinds([sample.tally for sample in loaded], wanted)
    calls = _Calls(spool, loaded, min_depth, merge_strands)
    arrays, keys = _merged(calls, len(loaded), ["X"] if uncounted else ["X", "coverage"], on_disk)
    if not sum(map(len, keys)):
        raise InputError(f"No site of any sample reaches a depth of {min_depth}.")
    _warn_of_strangers(arrays.pop("covered"), samples)
    obs = pd.DataFrame(index=[sample.name for sample in samples])
    meth, depth = np.array([(each.tally.non_cpg_meth, each.tally.non_cpg_depth) for each in loaded]).T
    if wanted.context == CPG and depth.any():
        obs["qc_conversion"] = 1 - meth / np.where(depth > 0, depth, np.nan)
    chromosomes = calls.chromosomes
    del calls, spool
    adata = new_cohort(arrays.pop("X"), obs, _sites(keys, chromosomes))
    adata.layers.update(arrays)
    return adata


def _load(
    files: dict[Path, CallLayout], spare: dict[Path, CallLayout], wanted: Cytosines, is_percent: bool
) -> tuple[Rows, _Sample]:
    """A sample may have a file for each chromosome. `spare` ones may tell the conversion."""
    tally, pieces, owners = Tally(), defaultdict[str, list[Rows]](list), dict[object, Path]()
    for path, layout in files.items():
        found, context = (
            read_calls(path, layout, wanted, tally, is_percent=is_percent),
            stated_context(path, layout),
        )
        spelled = pl.DataFrame({"name": list(found)})
        usual = spelled.select(chromosome_names(pl.col("name")).fill_null(pl.col("name"))).to_series()
        for name, own in zip(usual, found.values(), strict=True):
            if owners.setdefault((name, context if wanted.context == "CH" else None), path) != path:
                twins = ", ".join(map(str, files))
                raise InputError(f"These files are for one sample; rename or move all but one: {twins}.")
            pieces[name] += own
    for path, layout in spare.items() if wanted.context == CPG and not tally.non_cpg_depth else ():
        if layout.has_counts and not has_context(path, layout, CPG):
            # The first rows are hundreds of thousands, of a file that may have a billion.
            tally.add_non_cpg(next(chunks_of_calls(path, layout)), layout, path)
    names = sorted(pieces, key=chromosome_order)
    rows = Rows(*map(np.concatenate, zip(*(each for name in names for each in pieces[name]), strict=True)))
    sizes = {name: sum(len(each.pos) for each in pieces[name]) for name in names}
    return rows, _Sample([], sizes, all(layout.has_strands for layout in files.values()), tally)


def _tell_of_other_kinds(tallies: list[Tally], wanted: Cytosines) -> None:
    if others := sum((tally.passed_over for tally in tallies), Counter[str]()):
        kinds = ", ".join(f"{n_rows:,} of {kind}" for kind, n_rows in sorted(others.items()))
        leave_out(
            f"Only calls of {wanted} were read. Passed over {others.total():,} of the files' "
            f"{sum(tally.n_rows for tally in tallies):,} rows: {kinds}. To read those, use context= or "
            "modification= (--context, --modification)."
        )


def _merged(
    calls: _Calls, n_samples: int, names: list[str], on_disk: bool | None
) -> tuple[dict[str, Any], list[Keys]]:
    """The matrices, with `covered` for some of their columns, and the keys of each block's sites."""
    keys = parallel_map(lambda block: _union(calls.of(n, block)[0] for n in range(n_samples)), calls.blocks)
    starts = np.cumsum([0, *map(len, keys)]).tolist()
    if not (n_sites := starts[-1]):
        return {}, keys

    def placed(samples: slice) -> Arrays:
        numbers = range(n_samples)[samples]
        betas = np.full((len(numbers), n_sites), np.nan, np.float32)
        coverage = np.zeros(betas.shape, np.float32)
        for row, number in enumerate(numbers):
            for block, united, start in zip(calls.blocks, keys, starts, strict=False):
                own, meth, depth = calls.of(number, block)
                # polars is four times as fast here as NumPy.
                at = pl.Series(united).search_sorted(pl.Series(own)).to_numpy().astype(np.intp)
                betas[row, start:][at] = np.divide(meth, depth, dtype=np.float32)
                coverage[row, start:][at] = depth
        made = {"X": betas, "coverage": coverage, "covered": coverage[:, :: max(n_sites // 100_000, 1)] > 0}
        return {name: made[name] for name in (*names, "covered")}

    stays = stays_on_disk((n_samples, n_sites), on_disk)
    doing = "Merging the samples" if stays else None
    return assemble(placed, (n_samples, n_sites), names, by="samples", on_disk=stays, doing=doing), keys


def _union(parts: Iterable[Keys]) -> Keys:
    keys = np.empty(0, np.int64)
    for part in parts:
        if len(part) and not np.array_equal(keys, part):
            # Both are sorted or nearly so, which a stable sort merges in one pass.
            keys = np.concatenate([keys, part])
            keys.sort(kind="stable")
            keys = keys.compress(np.append(True, keys[1:] != keys[:-1]))
    return keys


def _sites(blocks: list[Keys], chromosomes: list[str]) -> pd.DataFrame:
    """`blocks` is emptied, to free its memory."""
    code_type = np.min_scalar_type(-len(chromosomes))
    chrom = pd.Categorical.from_codes(
        np.concatenate([(keys >> 32).astype(code_type) for keys in blocks]), chromosomes
    )
    pos = np.concatenate(blocks)
    pos &= 0xFFFFFFFF
    blocks.clear()
    release_freed_memory()
    columns = {"chrom": chrom, "pos": pd.arrays.IntegerArray(pos, np.zeros(len(pos), bool))}
    return pd.DataFrame(columns, ids_of_positions(chrom, pos), copy=False)


def _warn_of_strangers(covered: NDArray[np.bool_], samples: list[SampleFiles]) -> None:
    shared = (covered & (covered.sum(axis=0) > 1)).sum(axis=1) / covered.sum(axis=1).clip(1)
    if len(samples) > 1 and (
        apart := [each.name for each, share in zip(samples, shared, strict=True) if share < 0.05]
    ):
        warn(f"Hardly a position of {listing(apart)} is in another sample: the genome builds may differ.")
