"""Several cohorts at the sites that they share, whether each holds probes, CpGs or regions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import check_betas, genome_of
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.intervals import SiteOrder
from methbridge.cohort.sites import is_position, loci, unreliable
from methbridge.matrix.algebra import membership
from methbridge.matrix.blocks import MatrixView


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
            order = SiteOrder(adata.var)
            if UNKNOWN in builds.values() and "end" not in sites:
                order.require_same_build(sites)
            found = order.between(*order.ranks_at(sites))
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
