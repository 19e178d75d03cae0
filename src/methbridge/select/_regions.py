"""The one table of regions, whichever method has found them."""

import pandas as pd

from methbridge._runtime.arrays import Array, Index
from methbridge.cohort.region_names import joined_names
from methbridge.stats.delta_beta import delta_betas
from methbridge.study.study import Study


def region_table(study: Study, columns: Index, numbers: Index, **per_site: Array) -> pd.DataFrame:
    """One row for each of `numbers`, in their order, named like `chr1:100-900`.

    `columns` are the sites in regions, and `numbers` their regions. `per_site` has their `fdr` and `score`,
    of which a region gets the best.
    """
    sites = (
        study.sites.iloc[columns]
        .reset_index(drop=True)
        .assign(delta_beta=delta_betas(study, columns)[0], **per_site)
    )
    table = sites.groupby(numbers).agg(
        chrom=("chrom", "first"),
        start=("pos", "min"),
        end=("pos", "max"),
        n_sites=("pos", "size"),
        delta_beta=("delta_beta", "mean"),
        fdr=("fdr", "min"),
        score=("score", "max"),
    )
    table.insert(3, "gene", joined_names(sites["gene"], numbers).reindex(table.index).astype("category"))
    chrom, start, end, gene = (table[name].astype("string") for name in ("chrom", "start", "end", "gene"))
    names = (chrom.fillna(gene).fillna("") + ":" + start + "-" + end).astype(object)
    # Replicate probes share a position, so two regions can share a name.
    copy = names.groupby(names).cumcount()
    return table.set_axis(
        pd.Index(names.where(copy == 0, names + "." + copy.astype(str)).to_numpy(), name="region")
    )
