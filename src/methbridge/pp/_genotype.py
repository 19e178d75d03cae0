"""Whether samples come from one person, by the array's SNP probes."""

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import count, listing, warn
from methbridge.study.genotypes import genotype_pairs


def check_genotypes(adata: AnnData, *, subject: str | None = "subject") -> pd.DataFrame:
    """Find pairs that are not one person, and one person under two subjects. `adata` is not changed.

    Returns
    -------
    One row for two samples that share a subject or a genotype, with the `correlation` of their `rs` probes
    and the `problem`, if any.
    """
    pairs = genotype_pairs(adata, subject)
    pairs = pairs[pairs["same_subject"] | pairs["problem"].notna()].reset_index(drop=True)
    for problem, rows in pairs.groupby("problem", observed=True):
        names = rows["first"].astype(str) + " and " + rows["second"].astype(str)
        warn(f"By genotype, {count(len(rows), 'pair')} of samples show {problem}: {listing(names)}.")
    return pairs
