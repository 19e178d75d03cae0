"""Which sites a locus plot shows."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.sites import locations, position_keys, positions
from methbridge.pl.marker_charts import is_placed

WINDOW = 5000
_LAST_POSITION = 2**32 - 1
_REGION = re.compile(r"\s*(.+):\s*([\d,]+)\s*(?:-|–|\.\.)\s*([\d,]+)(?:\.\d+)?\s*")


class Locus(NamedTuple):
    """Rows of `Loci.sites`: those shown, in genomic order, and the one in focus. `total` counts all there."""

    shown: Index
    focus: int
    total: int


class Loci:
    """The sites that a cohort has values for, to be looked up by id, gene or position.

    `sites` has the marker table's rows first, and then those that a slice of the table lacks, without a rank.
    `columns` has their places in the cohort.
    """

    def __init__(self, adata: AnnData, markers: pd.DataFrame) -> None:
        columns = adata.var_names.get_indexer(markers.index)
        if (columns < 0).all():
            raise InputError(
                f"The cohort has none of the table's sites, such as {listing(markers.index[:3], 3)}. The "
                "table needs the sites' ids as its index, or in a column 'site'."
            )
        sites = markers
        if len(markers) != adata.n_vars or (columns < 0).any() or not is_placed(markers).any():
            others = np.setdiff1d(np.arange(adata.n_vars), columns)
            columns = np.append(columns[columns >= 0], others)
            places = locations(adata.var).iloc[columns]
            sites = markers.reindex(places.index)
            sites = sites.assign(**{name: each for name, each in places.items() if each.notna().any()})
        self.sites, self.columns, self._pos = sites, columns, positions(sites)
        self._chromosomes = sites["chrom"].cat.codes.to_numpy()
        placed = np.flatnonzero(is_placed(sites))
        keys = position_keys(self._chromosomes[placed], self._pos[placed])
        order = np.argsort(keys)
        self._keys, self._rows = keys[order], placed[order]
        self._codes = {_bare(name): code for code, name in enumerate(sites["chrom"].cat.categories)}

    def of_site(self, site: str, window: int, most: int) -> Locus:
        if site not in self.sites.index:
            raise InputError(
                f"The cohort has no site {site!r}. For a gene or a region, use gene= or region=."
            )
        return self.around(self.sites.index.get_loc(site), window, most)

    def around(self, row: int, window: int, most: int) -> Locus:
        pos, code = self._pos[row], self._chromosomes[row]
        if np.isnan(pos) or code < 0:
            return Locus(np.array([row]), row, 1)
        return self._nearest(self._between(code, pos - window, pos + window), row, most)

    def of_gene(self, gene: str, most: int) -> Locus:
        genes, wanted = self.sites["gene"], gene.strip().casefold()
        names = [
            text for text in genes.cat.categories if wanted in re.split(r"\s*;\s*", str(text).casefold())
        ]
        if not len(rows := np.flatnonzero(genes.isin(names))):
            raise InputError(f"No site of the cohort is annotated to the gene {gene!r}.")
        return self._nearest(rows[self._chromosomes[rows] == self._chromosomes[rows[0]]], rows[0], most)

    def of_region(self, chrom: object, start: float, end: float, most: int) -> Locus | None:
        """None if it has no site."""
        if (code := self._codes.get(_bare(chrom))) is None or np.isnan(start + end):
            return None
        rows = self._between(code, start, end)
        return self._nearest(rows, rows.min(), most) if len(rows) else None

    def _between(self, code: int, start: float, end: float) -> Index:
        low, high = ((int(code) << 32) + int(min(max(each, 0), _LAST_POSITION)) for each in (start, end))
        return self._rows[self._keys.searchsorted(low) : self._keys.searchsorted(high, "right")]

    def _nearest(self, rows: Index, focus: int, most: int) -> Locus:
        distance = np.where(rows == focus, -1, np.abs(self._pos[rows] - self._pos[focus]))
        kept = rows[np.lexsort((rows, distance))[:most]]
        return Locus(kept[np.lexsort((kept, self._pos[kept]))], int(focus), len(rows))


def region_bounds(region: Any) -> tuple[str, float, float]:
    """Of text like `chr1:100-900`, of a row of a region table, or of a tuple of the three."""
    try:
        if isinstance(region, str):
            chrom, start, end = _REGION.fullmatch(region).groups()  # type: ignore[union-attr]
            return chrom, float(start.replace(",", "")), float(end.replace(",", ""))
        chrom, start, end = region[["chrom", "start", "end"]] if isinstance(region, pd.Series) else region
        return str(chrom), float(start), float(end)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"Give the region as text like 'chr1:100-900', or as a row of a region table, not as {region!r}."
        ) from None


def _bare(chrom: object) -> str:
    return str(chrom).casefold().removeprefix("chr").removesuffix(".0")
