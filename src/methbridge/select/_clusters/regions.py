"""Stretches of neighbouring markers that differ in one direction."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.core.arrays import Array
from methbridge.select._clusters.line import LEAST_LINK


def number_regions(member: NDArray[np.bool_], rising: NDArray[np.bool_], link: Array) -> NDArray[np.intp]:
    """A number from 0 up for each stretch of at least two members along the line, and -1 elsewhere."""
    joined = member & np.roll(member, 1) & (rising == np.roll(rising, 1)) & (link > LEAST_LINK)
    inside = joined | np.append(joined[1:], False)
    return np.where(inside, np.cumsum(inside & ~joined) - 1, -1)


def region_table(sites: pd.DataFrame, numbers: NDArray[np.intp]) -> pd.DataFrame:
    """One row a number, named like `chr1:100-900`. `sites` holds the members, in the order of `numbers`."""
    grouped = sites.groupby(numbers)
    table = grouped.agg(
        chrom=("chrom", "first"),
        start=("pos", "min"),
        end=("pos", "max"),
        gene=("gene", "first"),
        n_sites=("pos", "size"),
        delta_beta=("delta_beta", "mean"),
        p_marker=("p_marker", "mean"),
        fdr=("fdr", "min"),
        score=("score", "max"),
    )
    places = table["chrom"].astype(object).where(table["chrom"].notna(), table["gene"].astype(object))
    names = pd.Series(
        [
            f"{'' if missing else place}:{start}-{end}"
            for place, missing, start, end in zip(
                places, places.isna(), table["start"], table["end"], strict=True
            )
        ],
        dtype=object,
    )
    # Replicate probes share a position, so two regions can share a name.
    copy = names.groupby(names).cumcount()
    return table.set_axis(pd.Index(names.where(copy == 0, names + "." + copy.astype(str)), name="region"))
