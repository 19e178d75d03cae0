"""What is published about Illumina's probes, so that a table without an annotation has its flags too."""

from functools import cache

import numpy as np
import pandas as pd

from methbridge._runtime.tables import shipped_table
from methbridge.cohort.sites import SEX_LINKED, is_position, loci, marked


@cache
def _masks() -> pd.DataFrame:
    table = shipped_table("probe_masks")
    columns = {column.name: column.to_numpy() for column in table.drop("id")}
    return pd.DataFrame(columns, pd.Index(table["id"].to_list(), dtype=object))


def with_published_flags(sites: pd.DataFrame) -> pd.DataFrame:
    """`sites`, with `snp`, `cross_reactive` and `masked` also true where a published mask lists the probe.

    `sex_linked` marks the probes of X and Y among those whose chromosome is not given.
    """
    ids = sites.index
    is_done = SEX_LINKED in sites and sites[SEX_LINKED].dtype == bool
    if is_done or ids.inferred_type != "string" or (is_position(ids[0]) and is_position(ids[-1])):
        return sites
    masks, bare = _masks(), loci(ids)
    places = [masks.index.get_indexer(each) for each in ([ids] if bare is ids else [ids, bare])]
    if all((at < 0).all() for at in places):
        return sites
    listed = {
        name: np.any([np.append(column, False)[at] for at in places], axis=0)
        for name, column in masks.items()
    }
    listed[SEX_LINKED] &= sites["chrom"].isna().to_numpy() if "chrom" in sites else True
    return sites.assign(**{name: found | marked(sites, name) for name, found in listed.items()})
