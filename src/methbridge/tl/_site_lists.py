"""A panel that the user names."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.marker_lists import MARKER_LISTS
from methbridge.cohort.sites import loci, outdone_replicates, unreliable
from methbridge.io import read_site_list


def listed_sites(adata: AnnData, sites: str | Path | Collection[str]) -> pd.Index:
    """The loci of a named marker list, a file or a collection that the cohort has."""
    if isinstance(sites, str | Path):
        sites = MARKER_LISTS.get(str(sites).lower()) or read_site_list(sites)
    wanted = loci(pd.Index(list(sites), dtype=object)).unique()
    present = wanted.isin(loci(adata.var_names))
    if not present.any():
        raise InputError(f"The cohort has none of the listed markers, such as {listing(wanted[:3], 3)}.")
    if not present.all():
        warn(
            f"Left out: {(~present).sum():,} of the {len(wanted):,} listed markers, which the cohort lacks: "
            f"{listing(wanted[~present])}."
        )
    own = adata.var[loci(adata.var_names).isin(wanted)]
    if len(flagged := loci(own.index[unreliable(own) & ~outdone_replicates(own)]).unique()):
        warn(f"Used since they are listed, although they are flagged as unreliable: {listing(flagged)}.")
    return wanted[present]
