"""From the regions that an R package has found to the one table of regions, and to the sites' scores."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.sites import genomic_order, positions
from methbridge.select._base import Columns
from methbridge.select._regions import region_table
from methbridge.study.study import Study


def placed_sites(study: Study, method: str, *, with_constant: bool = False) -> Index:
    """The testable columns that have a position, in genomic order. R's packages assume it, and few check.

    Models of read counts learn from the sites that do not vary too, in their priors and in smoothing.
    """
    among = study.testable | (with_constant & ~study.informative)
    is_placed = study.sites[["chrom", "pos"]].notna().all(axis=1).to_numpy() & among
    if not is_placed.any():
        raise InputError(f"{method} needs the sites' positions; read the cohort with an annotation.")
    order = genomic_order(study.sites)
    return order[is_placed[order]]


def coordinates(study: Study, columns: Index) -> dict[str, Any]:
    sites = study.sites.iloc[columns]
    return {"chrom": sites["chrom"].astype(str).to_numpy(), "pos": sites["pos"].to_numpy(np.int64)}


def locate(bounds: pd.DataFrame, study: Study, columns: Index) -> Index:
    """Each site's row in `bounds`, or -1. Its first columns are the chromosome, the start and the end."""
    bounds = bounds.iloc[:, :3].set_axis(["chrom", "start", "end"], axis="columns").reset_index(drop=True)
    bounds = bounds.astype({"chrom": str, "start": np.int64, "end": np.int64})
    region, position = np.full(len(study.sites), -1), positions(study.sites)
    by_chromosome = pd.Series(columns).groupby(coordinates(study, columns)["chrom"])
    for chrom, here in bounds.sort_values(["start", "end"]).groupby("chrom"):
        members = by_chromosome.get_group(chrom).to_numpy()
        before = np.searchsorted(here["start"], position[members], side="right") - 1
        inside = (before >= 0) & (position[members] <= here["end"].to_numpy()[before])
        region[members[inside]] = here.index[before[inside]]
    return region


def region_scores(region: Index, weakness: pd.Series, own: Array) -> Array:
    """Each region has a band of scores above one half, least `weakness` first. Its sites spread by `own`."""
    place = np.append(weakness.rank(method="first").to_numpy(), np.nan)[region]
    own, n_regions = 0.999 * own, len(weakness)
    return np.where(region >= 0, 1 + (n_regions - place + own) / max(n_regions, 1), own) / 2


def found_regions(
    study: Study, region: Index, theirs: pd.DataFrame, fdr: ArrayLike, score: Array
) -> pd.DataFrame:
    """The columns of every region table, then the package's own. `fdr` has one value a row of `theirs`."""
    inside = np.flatnonzero(region >= 0)
    per_site = np.asarray(fdr, dtype=np.float64)[region[inside]]
    table = region_table(study, inside, region[inside], fdr=per_site, score=np.nan_to_num(score[inside]))
    own = theirs.iloc[np.unique(region[inside])].drop(columns=["chr", "start", "end"], errors="ignore")
    return table.join(own.set_axis(table.index))


def significant_regions(
    study: Study, columns: Index, candidates: pd.DataFrame, fdr: pd.Series, level: float, own: Array
) -> tuple[pd.DataFrame, Columns]:
    """The `candidates`, best first, whose `fdr` is at most `level`. All of them rank the sites."""
    region = locate(candidates, study, columns)
    score = region_scores(region, pd.Series(range(len(candidates))), own)
    region[~np.append(fdr <= level, False)[region]] = -1
    table = found_regions(study, region, candidates, fdr, score)
    return table, {"score": score, "selected": region >= 0, "region": region_names(region, table)}


def region_names(region: Index, table: pd.DataFrame) -> NDArray[Any]:
    """For each site, the name of its row in `table`."""
    rows = np.where(region >= 0, np.searchsorted(np.unique(region[region >= 0]), region), -1)
    return np.array([*table.index, None], dtype=object)[rows]
