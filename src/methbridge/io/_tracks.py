"""Group means as bigWig tracks, for a genome browser."""

import re
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pandas as pd
import pybigtools
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.results import written_files
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.names import require_unique
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.sites import locations
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import MatrixView, spans
from methbridge.study.columns import as_levels, as_text, require_column

_BATCH = 2**16


def write_tracks(
    adata: AnnData, folder: str | Path, *, by: str | None = "condition", force: bool = False
) -> list[Path]:
    """Write each group's mean methylation as a bigWig file, which genome browsers open.

    With read counts, a group's value is its methylated reads over all its reads, and otherwise the mean of
    its betas. Imputed values and samples that are marked as failed do not count. A cohort on disk is read
    in blocks.

    Parameters
    ----------
    adata
        The cohort. Its sites need positions.
    folder
        Where the files go. Each is named after its group, as in `tumor.bw`.
    by
        The column of `obs` that names the groups, or None for a file for each sample.
    force
        Replace earlier files. Without it, an existing file is an error.

    Returns
    -------
    list of pathlib.Path
        The files that were written.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_sites=3000)
    >>> [path.name for path in mb.io.write_tracks(adata, "tracks", by="condition")]
    ['case.bw', 'control.bw']
    """
    check_cohort(adata)
    folder, groups, places = Path(folder).expanduser(), _groups(adata.obs, by), _Places(adata.var)
    with written_files(folder, list(groups), force=force) as stage:
        for name, rows in groups.items():
            means = _means(adata, rows)
            if np.isnan(means).all():
                raise InputError(f"The samples of {name} have no values.")
            pybigtools.open(str(stage / name), "w").write(
                places.sizes, chain.from_iterable(places.rows(means))
            )
    return [folder / name for name in groups]


def _groups(obs: pd.DataFrame, by: str | None) -> dict[str, Index]:
    """The rows behind each file."""
    column = obs.index.to_series() if by is None else obs[require_column(obs, by, "by")]
    levels = (column if by is None else as_levels(column)).where(failure_causes(obs).isna())
    if levels.isna().all():
        raise InputError(f"No sample that has passed the quality checks has a value of {by!r}.")
    if levels.isna().any():
        warn(f"The tracks lack {listing(obs.index[levels.isna()])}, which have failed or have no group.")
    texts, groups = as_text(column), levels.groupby(levels.to_numpy()).indices.values()
    names = [re.sub(r"[^\w.+-]|^[.-]", "_", texts.iloc[rows[0]])[:100] + ".bw" for rows in groups]
    require_unique(pd.Index(names).str.casefold(), "file", "the tracks, which are named after their groups")
    return dict(zip(names, groups, strict=True))


def _means(adata: AnnData, rows: Index) -> NDArray[np.float32]:
    depths = [MatrixView.of(adata, "coverage").take_rows(rows)] if "coverage" in adata.layers else []
    betas = MatrixView.of(adata, measured=True).take_rows(rows)
    return betas.map_sites(lambda values, _, *reads: column_means(values, *reads).astype(np.float32), *depths)


class _Places:
    """The sites of each chromosome, in order."""

    def __init__(self, sites: pd.DataFrame) -> None:
        places = locations(sites)
        ends = sites["end"].fillna(places["pos"]) if "end" in sites else places["pos"]
        self._first, self._last = (each.to_numpy(np.uint32, na_value=0) for each in (places["pos"], ends))
        codes = np.where(self._first > 0, places["chrom"].array.codes, -1)
        if (n_unplaced := int((codes < 0).sum())) == len(codes):
            raise InputError("Tracks need the sites' positions; read the cohort with an annotation.")
        if n_unplaced:
            warn(f"The tracks lack {count(n_unplaced, 'site')} without a position.")
        _, *parts = np.split(
            np.argsort(codes, kind="stable").astype(np.uint32),
            np.cumsum(np.bincount(codes.astype(np.int32) + 1))[:-1],
        )
        self._columns = {
            str(name): at[np.argsort(self._first[at], kind="stable")]
            for name, at in zip(places["chrom"].cat.categories, parts, strict=False)
            if len(at)
        }
        self.sizes = {name: int(self._last[at].max()) for name, at in self._columns.items()}

    def rows(self, values: NDArray[np.float32]) -> Iterator[Iterator[tuple[str, int, int, float]]]:
        """Batches of intervals from 0. They may not overlap, so each ends where the next begins."""
        for name in sorted(self._columns):
            at = self._columns[name][~np.isnan(values[self._columns[name]])]
            if not len(at):
                continue
            # Replicate probes share a position, and get their mean.
            runs = np.flatnonzero(np.diff(self._first[at], prepend=0))
            means = np.add.reduceat(values[at], runs) / np.diff(runs, append=len(at))
            starts, ends = self._first[at[runs]] - 1, np.maximum.reduceat(self._last[at], runs)
            ends[:-1] = np.minimum(ends[:-1], starts[1:])
            for part in spans(len(runs), _BATCH):
                yield zip(
                    repeat(name), *(each[part].tolist() for each in (starts, ends, means)), strict=False
                )
