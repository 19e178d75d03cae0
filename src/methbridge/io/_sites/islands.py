"""CpG islands from a BED file, and where sites lie in relation to them."""

from pathlib import Path

import polars as pl
from anndata import AnnData

from methbridge.cohort.contract import metadata
from methbridge.cohort.genome import agreed, genome_named
from methbridge.cohort.intervals import SiteOrder
from methbridge.io._sites.regions import BED_HEADERS, bed_fields, header_of_regions, read_intervals
from methbridge.io._summary import MATCHED, note
from methbridge.io._tables.dialect import read_head
from methbridge.io._tables.vocabulary import SITE_ID
from methbridge.io.files import is_r_file

# As in Illumina's manifests, a shore is the 2 kb beside an island, and a shelf the next 2 kb.
_SHORE = 2000
# No definition of an island allows fewer than 200 bases, and a probe has 50.
_NARROWEST = 100


def holds_islands(source: object) -> bool:
    """Whether an annotation is a BED file of wide intervals, and no table that has ids to join by."""
    if (
        not isinstance(source, str | Path)
        or not (path := Path(source).expanduser()).is_file()
        or is_r_file(path)
    ):
        return False
    head = read_head(path)
    cells = head.cells(head.typical[0])
    if not (fields := bed_fields(cells)) or any(map(SITE_ID.fullmatch, cells)):
        return False
    start, end = (float(cells[fields[name]].replace(",", "")) for name in ("start", "end"))
    names = {"".join(head.cells(number)[fields["name"] :][:1])[:3] for number in head.typical}
    rows = [head.cells(number) for number in head.content if not head.lines[number].startswith(BED_HEADERS)]
    has_header = any(sum(map(bool, row)) > 2 and not bed_fields(row) for row in rows[:5])
    # Below a header, names other than UCSC's "CpG: 116" are the ids of a cohort's regions.
    return end - start >= _NARROWEST and (
        not has_header or (header_of_regions(head)[0] > 0 and names <= {"", "CpG"})
    )


def add_islands(adata: AnnData, path: Path) -> None:
    islands, info = read_intervals(path), metadata(adata)
    info["genome"] = agreed(
        "genome build", {"the cohort": info["genome"], path.name: genome_named(path.name)}
    )
    start, end = pl.col("start"), pl.col("end")
    nearest_first = {
        "Island": (start, end),
        "N_Shore": (start - _SHORE, start - 1),
        "S_Shore": (end + 1, end + _SHORE),
        "N_Shelf": (start - 2 * _SHORE, start - _SHORE - 1),
        "S_Shelf": (end + _SHORE + 1, end + 2 * _SHORE),
        "OpenSea": (pl.lit(0, pl.Int64), pl.lit(2**32, pl.Int64)),
    }
    zones = pl.concat(
        islands.select("chrom", start=first, end=last, zone=pl.lit(name)).unique()
        for name, (first, last) in nearest_first.items()
    )
    adata.var["island"] = SiteOrder(adata.var).labels(zones, path.name, pl.col("zone").first())
    note(MATCHED, f"{path.name} was read as {len(islands):,} CpG islands.")
