"""Windows of neighbouring sites, and their methylation in a cohort of any platform."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.contract import genome_of
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.intervals import SiteOrder
from methbridge.cohort.marker_lists import stated
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.record import record_of
from methbridge.cohort.shared_sites import CohortValues, Readings
from methbridge.cohort.sites import is_position, locations, loci, outdone_replicates, unreliable
from methbridge.cohort.state import state_of
from methbridge.matrix.algebra import membership, range_matrix
from methbridge.pp.studies import Undetected

# With fewer reads in a window, one read moves its beta by over 0.2.
FEWEST_READS = 5


@dataclass(frozen=True, eq=False)
class Windows:
    """`sites` has `chrom` and `pos` by locus, and window k has its rows `bounds[k] : bounds[k + 1]`."""

    sites: pd.DataFrame
    bounds: Index
    genome: str = UNKNOWN

    @classmethod
    def from_records(cls, records: Mapping[str, Mapping[str, Any]], genome: str) -> Self:
        """The inverse of `records`."""
        rows = [
            (site, window["chrom"], position)
            for window in records.values()
            for site, position in zip(window["sites"], window["positions"], strict=True)
        ]
        sites = pd.DataFrame(rows, columns=["site", "chrom", "pos"]).set_index("site")
        sizes = [len(window["sites"]) for window in records.values()]
        return cls(locations(sites), np.cumsum([0, *sizes]), genome)

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """From rows of what `mb.tl.assay_markers` returned, also once they have been through a file."""
        if lacking := [name for name in ("chrom", "sites", "positions") if name not in table]:
            raise InputError(
                f"The table lacks {listing(lacking)}, which mb.tl.assay_markers gives each window."
            )
        if table.empty:
            raise InputError("The table has no windows.")
        records = {}
        for number, (chrom, ids, places) in enumerate(table[["chrom", "sites", "positions"]].to_numpy()):
            sites = str(ids).split(";")
            places = [None] * len(sites) if pd.isna(places) else str(places).split(";")
            records[str(number)] = {"chrom": chrom, "sites": sites, "positions": places}
        return cls.from_records(records, stated(table, "genome") or record_of(table).get("genome", UNKNOWN))

    def records(self) -> dict[str, dict[str, Any]]:
        """By name, each window's `chrom`, `sites` and `positions`. A single site is named by its id."""
        ids = self.sites.index.tolist()
        chromosomes, places = (self.sites[name].to_numpy(object, na_value=None) for name in ("chrom", "pos"))
        records = {}
        for first, stop in zip(self.bounds[:-1], self.bounds[1:], strict=True):
            own = dict(zip(ids[first:stop], places[first:stop], strict=True))
            name = ids[first] if len(own) == 1 else f"{chromosomes[first]}:{places[first]}-{places[stop - 1]}"
            records[name] = {"chrom": chromosomes[first], "sites": list(own), "positions": list(own.values())}
        return records

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def take(self, chosen: Index) -> Self:
        members = range_matrix(self.bounds[chosen], self.bounds[chosen + 1], len(self.sites))
        return type(self)(self.sites.iloc[members.indices], members.indptr.astype(np.intp), self.genome)


def enough_reads(readings: Readings) -> NDArray[np.float32]:
    """Windows' betas, NaN where a window has too few reads."""
    return np.where(readings.depths >= FEWEST_READS, readings.betas, np.float32(np.nan))


class WindowReader:
    """Reads windows that were chosen in another cohort. Imputed values count as not measured.

    With `clean`, it passes over undetected values and flagged probes also if the cohort has not been cleaned.
    """

    def __init__(self, adata: AnnData, rows: Index | None = None, *, clean: bool = False) -> None:
        rows = np.arange(adata.n_obs) if rows is None else rows
        self.values, self._genome = CohortValues.of(adata).take_rows(rows), genome_of(adata)
        self.coverage = self.values.coverage
        self._sites = with_published_flags(adata.var) if clean else adata.var
        self._is_cleaned = clean or state_of(adata).cleaned
        self._undetected = Undetected(adata).at if clean else None

    def readings(self, windows: Windows) -> Readings:
        return self.values.pooled(self.members(windows), self._undetected)

    def betas(self, windows: Windows) -> NDArray[np.float32]:
        """Samples by windows, NaN where a window was not measured."""
        return enough_reads(self.readings(windows))

    def members(self, windows: Windows) -> sparse.csr_array:
        """Windows by this cohort's sites: the same probes where it has some, and else the same stretch."""
        by_id = self._by_id(windows)
        is_found = np.diff(by_id.indptr) > 0
        builds = {"the windows": windows.genome, "this cohort": self._genome}
        if not is_found.any():
            agreed("genome build", builds)
        if is_found.all() or len(set(builds.values()) - {UNKNOWN}) > 1:
            return by_id
        return by_id + self._by_position(windows, ~is_found)

    def require_same_build(self, all_sites: Windows) -> None:
        """Where a build is not named, the sites of two whole cohorts show whether it is the same."""
        if UNKNOWN in (all_sites.genome, self._genome) and not self._by_id(all_sites).nnz:
            self._order.require_same_build(all_sites.sites)

    @cached_property
    def _probes(self) -> tuple[pd.Index, sparse.csr_array]:
        """The loci, and the columns that measure each."""
        codes, names = loci(self._sites.index).factorize()
        columns = membership(codes, len(names))
        if self._is_cleaned and len(names) < len(codes):
            columns = columns @ sparse.diags_array(~outdone_replicates(self._sites), dtype=np.float32)
        return names, columns.tocsr()

    def _by_id(self, windows: Windows) -> sparse.csr_array:
        # An id such as chr7:1234 means another site in another build.
        if is_position(windows.sites.index[0]):
            return sparse.csr_array((len(windows), len(self._sites)), dtype=np.float32)
        names, columns = self._probes
        found = names.get_indexer(windows.sites.index)
        members = range_matrix(windows.bounds[:-1], windows.bounds[1:], len(found))[:, found >= 0]
        return (members @ columns[found[found >= 0]]).sign()

    @cached_property
    def _order(self) -> SiteOrder:
        """Of the reliable sites. A window names a region by its start, so ends are left out."""
        return SiteOrder(locations(self._sites), ~(self._is_cleaned & unreliable(self._sites)))

    def _by_position(self, windows: Windows, wanted: NDArray[np.bool_]) -> sparse.csr_array:
        (lefts, rights), firsts = self._order.ranks_at(locations(windows.sites)), windows.bounds[:-1]
        wanted = wanted & np.logical_and.reduceat(windows.sites["pos"].notna().to_numpy(), firsts)
        if UNKNOWN in (windows.genome, self._genome):
            # On another build the same stretch has other CpGs, which seldom lie just where these do.
            wanted &= np.logical_or.reduceat(rights > lefts, firsts)
        stops = np.where(wanted, rights[windows.bounds[1:] - 1], lefts[firsts])
        return self._order.between(lefts[firsts], stops)
