"""Several cohorts at the sites that they share, whether each holds probes, CpGs or regions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import check_betas, genome_of
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.sites import is_position, locations, loci, position_keys, positions, unreliable
from methbridge.matrix.algebra import membership
from methbridge.matrix.blocks import MatrixView

# A CpG may be listed at its C or, for the other strand, at its G.
STRAND_OFFSET = 1
# Across builds, under a tenth of the sites within 50 bp of another cohort's coincide with one, by chance.
_NEAR, _FEWEST_NEAR, _LEAST_COINCIDENT = 50, 20, 0.25


class Readings(NamedTuple):
    """Samples by sites. The depth is infinite for an array's beta. Both are 0 where nothing was measured."""

    betas: NDArray[Any]
    depths: NDArray[Any]

    def take(self, rows: Any, sites: Any = slice(None)) -> "Readings":
        return Readings(self.betas[rows][..., sites], self.depths[rows][..., sites])

    def with_gaps(self) -> NDArray[Any]:
        """The betas, NaN where nothing was measured."""
        return np.where(self.depths > 0, self.betas, np.nan)


@dataclass(frozen=True, eq=False)
class CohortValues:
    """Some samples' measured values. Imputed ones count as not measured."""

    matrix: MatrixView
    coverage: MatrixView | None
    name: str = "the cohort"

    @classmethod
    def of(cls, adata: AnnData, name: str = "the cohort") -> Self:
        coverage = MatrixView.of(adata, "coverage") if "coverage" in adata.layers else None
        return cls(MatrixView.of(adata, measured=True), coverage, name)

    def take_rows(self, rows: Index) -> Self:
        coverage = self.coverage and self.coverage.take_rows(rows)
        return replace(self, matrix=self.matrix.take_rows(rows), coverage=coverage)

    def pooled(self, members: sparse.csr_array, hidden: Callable[[Index], Any] | None = None) -> Readings:
        """For each row of `members`, the mean of its measured columns, or for sequencing of their reads.

        `hidden` tells for some columns which further values of the whole cohort are to count as not measured.
        """
        columns = np.unique(members.indices)
        members, values = members[:, columns], self.matrix.take_sites(columns).T.astype(np.float32, order="C")
        observed, rows = ~np.isnan(values), slice(None) if self.matrix.rows is None else self.matrix.rows
        if hidden and np.ndim(unmeasured := hidden(columns)):
            observed &= ~unmeasured[rows].T
        if observed.any():
            check_betas(float(np.nanmin(values)), float(np.nanmax(values)), self.name)
        depths = 1 if self.coverage is None else np.fmax(self.coverage.take_sites(columns).T, 0)
        weights = (observed * depths).astype(np.float32)
        totals = members @ weights
        betas = members @ (np.nan_to_num(values, copy=False) * weights) / np.where(totals > 0, totals, 1)
        if self.coverage is None:
            totals[totals > 0] = np.inf
        return Readings(betas.T.clip(0, 1), totals.T)


def shared_sites(
    cohorts: Mapping[str, AnnData], *, reliable: bool
) -> tuple[pd.DataFrame, list[sparse.csr_array]]:
    """The sites that all cohorts measure, and for each cohort a matrix of those sites by its columns.

    They are the regions of the first cohort that has some, and otherwise the first cohort's sites. Ids are
    matched first, and positions where no id matches. With `reliable`, no flagged probe is read.
    """
    name = next((name for name, each in cohorts.items() if "end" in each.var), next(iter(cohorts)))
    sites = cohorts[name].var.set_axis(loci(cohorts[name].var_names))
    sites, members = sites[~sites.index.duplicated()], []
    for other, adata in cohorts.items():
        builds = {name: genome_of(cohorts[name]), other: genome_of(adata)}
        places = sites.index.get_indexer(loci(adata.var_names))
        if is_position(sites.index[0]) or places.max() < 0:
            agreed("genome build", builds)
        if places.max() >= 0:
            found = membership(places + 1, len(sites) + 1)[1:]
        else:
            found = _by_position(sites, adata.var, check_build=UNKNOWN in builds.values())
        if not found.nnz:
            raise InputError(
                f"No site of {name}, such as {sites.index[0]!r}, is found by id or by position in {other}, "
                f"with sites such as {adata.var_names[0]!r}. For another platform, both need positions on "
                "the same genome build, which an annotation gives."
            )
        if reliable:
            found.data[unreliable(adata.var)[found.indices]] = 0
            found.eliminate_zeros()
        members.append(found)
    shared = np.flatnonzero(np.all([np.diff(each.indptr) > 0 for each in members], axis=0))
    return sites.iloc[shared], [each[shared] for each in members]


def _by_position(sites: pd.DataFrame, others: pd.DataFrame, *, check_build: bool) -> sparse.csr_array:
    """`sites` by the `others` whose middle lies in them."""
    places, other_places = locations(sites), locations(others)
    chromosomes = bare_names(places["chrom"].cat.categories).unique()
    keys, line = line_keys(places, chromosomes), line_keys(other_places, chromosomes)
    columns = np.flatnonzero(line >= 0)
    line = (line + _lengths(others) // 2)[columns]
    line, columns = np.sort(line), columns[np.argsort(line)]
    if check_build and "end" not in sites:
        require_same_build(line, np.sort(keys[keys >= 0]))
    firsts = np.searchsorted(line, keys - STRAND_OFFSET)
    stops = np.searchsorted(line, keys + _lengths(sites) + STRAND_OFFSET, side="right")
    found = range_matrix(firsts, np.where(keys < 0, firsts, stops), len(line))
    return sparse.csr_array((found.data, columns[found.indices], found.indptr), (len(sites), len(others)))


def range_matrix(firsts: Index, stops: Index, n_columns: int) -> sparse.csr_array:
    """Row k has ones from column `firsts[k]` to before `stops[k]`."""
    bounds = np.append(0, np.cumsum(sizes := stops - firsts))
    columns = np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], sizes)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, bounds), (len(firsts), n_columns))


def _lengths(sites: pd.DataFrame) -> NDArray[np.int64]:
    """The base pairs from each site's start to its end."""
    ends = sites["end"].to_numpy(np.float64, na_value=np.nan) if "end" in sites else np.nan
    return np.nan_to_num(ends - positions(locations(sites))).astype(np.int64)


def require_same_build(own: NDArray[np.int64], other: NDArray[np.int64]) -> None:
    """Where a build is not named, the sorted keys of two whole cohorts show whether it is the same."""
    near, same = (
        min(_n_within(own, other, reach), _n_within(other, own, reach)) for reach in (_NEAR, STRAND_OFFSET)
    )
    if near >= _FEWEST_NEAR and same < _LEAST_COINCIDENT * near:
        raise InputError(
            f"The two cohorts seem to be on different genome builds: of {near:,} sites that lie close "
            f"together, only {same:,} coincide. If the build is the same, name it for both with genome=."
        )


def _n_within(keys: NDArray[np.int64], line: NDArray[np.int64], reach: int) -> int:
    return int((np.searchsorted(line, keys - reach) < np.searchsorted(line, keys + reach, "right")).sum())


def bare_names(chromosomes: pd.Index) -> pd.Index:
    return chromosomes.astype(str).str.removeprefix("chr")


def line_keys(sites: pd.DataFrame, chromosomes: pd.Index) -> NDArray[np.int64]:
    """Each site's place along `chromosomes`, or -1 if it has none."""
    codes = np.append(chromosomes.get_indexer(bare_names(sites["chrom"].cat.categories)), -1)
    codes = codes[sites["chrom"].cat.codes]
    places: Array = positions(sites)
    return np.where((codes < 0) | np.isnan(places), -1, position_keys(codes, np.nan_to_num(places)))
