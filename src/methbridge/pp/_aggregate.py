"""Cohorts of regions, made from cohorts of sites."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.contract import (
    PROMOTER_SITES,
    check_cohort,
    derived_cohort,
    genome_of,
    metadata,
    record_step,
)
from methbridge.cohort.genome import UNKNOWN, agreed, genome_named
from methbridge.cohort.intervals import SiteOrder
from methbridge.cohort.names import storable
from methbridge.cohort.record import digest_of, record_of
from methbridge.cohort.sites import locations, loci, unreliable
from methbridge.cohort.state import set_state, state_of, update_state
from methbridge.io import read_genes, read_regions
from methbridge.matrix.algebra import average_columns
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.disk import is_large
from methbridge.pp.cleaning import cleaned_copy


def aggregate(
    adata: AnnData, regions: str | Path | pd.DataFrame, *, genes: str | Path | None = None, clean: bool = True
) -> AnnData:
    """Make a cohort of given regions, on which any test then runs.

    Read counts are added up over each region's sites. Betas without counts are averaged, as `promoters`
    describes. Regions may overlap, and those without a site are left out.

    Parameters
    ----------
    adata
        The cohort, which is not changed.
    regions
        `"promoters"`, or a BED file or a table that `mb.io.read_regions` takes. Regions that were found in
        these same samples make any further test of them too optimistic.
    genes
        For promoters, a GTF, GFF3 or BED file of genes. By default `var["promoter"]` is used.
    clean
        Start with `mb.pp.clean`, and leave unreliable probes out.

    Returns
    -------
    A new cohort with one column for each region, named like `chr1:100-900`, or for each gene's promoter.
    `var` has `chrom`, the start as `pos`, `end`, `n_sites`, and any `name` that the regions have. Its `gene`,
    `promoter` and `island` are those of most of a region's sites.

    Examples
    --------
    >>> import pandas as pd
    >>> regions = pd.DataFrame({"chrom": ["chr1"], "start": [1], "end": [50_000]})
    >>> list(mb.pp.aggregate(mb.datasets.blood_cohort(10), regions).var_names)
    ['chr1:1-50000']
    """
    check_cohort(adata)
    adds_reads = "coverage" in adata.layers
    if isinstance(regions, str) and regions == "promoters":
        return _of_promoters(adata, genes, clean, adds_reads)
    if genes is not None:
        raise InputError("genes= serves only the regions 'promoters'. To name genes, pass it to mb.read.")
    where = "The table of regions" if isinstance(regions, pd.DataFrame) else Path(regions).name
    build = (
        record_of(regions).get("genome", UNKNOWN)
        if isinstance(regions, pd.DataFrame)
        else genome_named(where)
    )
    agreed("genome build", {"the cohort": genome_of(adata), where: build})
    table = read_regions(regions).drop_duplicates(bounds := ["chrom", "start", "end"])
    members = SiteOrder(adata.var).members(pl.DataFrame(table[bounds].to_dict("list")), where)
    var = table.filter([*bounds, "name"]).rename(columns={"start": "pos"}).dropna(axis=1, how="all")
    var = var.astype({"chrom": "category", "pos": "Int64", "end": "Int64"})
    var.index = table["chrom"] + ":" + table["start"].astype(str) + "-" + table["end"].astype(str)
    for name in adata.var.columns.intersection(["gene", "promoter", "island"]):
        var[name] = _commonest(pd.Categorical(adata.var[name]), members)
    result = _aggregated(adata, members, var, "regions", clean, adds_reads, file=where)
    if len(empty := var.index.difference(result.var_names, sort=False)):
        warn(f"{where} has {count(len(empty), 'region')} without a usable site: {listing(empty, 3)}.")
    if not isinstance(regions, pd.DataFrame):
        return result
    if record_of(regions).get("samples_digest") == digest_of(adata.obs_names):
        update_state(result, labels_used_by=["aggregate"])
    elif "contrast" in regions:
        warn(
            "These regions were chosen by a test. If that had any of these samples, p-values and held-out "
            "figures on the new cohort are too optimistic."
        )
    return result


def promoters(adata: AnnData, *, genes: str | Path | None = None, clean: bool = True) -> AnnData:
    """Average the betas of each gene's promoter, from 1,500 bp before its start to 500 bp after.

    Where a sample misses some of a promoter's sites, the cohort's means of those stand in, since sites differ
    far more than samples do. Where it misses over half of them, the average is missing. To add up read counts
    instead, use `aggregate`.

    Parameters
    ----------
    adata
        The cohort, which is not changed.
    genes
        A GTF, GFF3 or BED file with the transcription starts. By default `var["promoter"]` is used, which a
        manifest with gene regions or distances to the start provides. The downloaded manifests have neither.
    clean
        Start with `mb.pp.clean`, and leave unreliable probes out of the averages.

    Returns
    -------
    A new cohort with one column for each gene. `var["n_sites"]` counts the sites behind each.

    Examples
    --------
    >>> from pathlib import Path
    >>> size = Path("genes.bed").write_text("chr1\\t20000\\t25000\\tGENE1\\t0\\t+")
    >>> averages = mb.pp.promoters(mb.datasets.blood_cohort(10), genes="genes.bed")
    >>> list(averages.var_names)
    ['GENE1']
    """
    check_cohort(adata)
    return _of_promoters(adata, genes, clean, adds_reads=False)


def _of_promoters(adata: AnnData, genes: str | Path | None, clean: bool, adds_reads: bool) -> AnnData:
    listed = adata.var.get("promoter")
    if genes is not None:
        models = read_genes(genes)
        agreed("genome build", {"the cohort": genome_of(adata), models.source: models.genome})
        listed = models.assign(adata.var)["promoter"]
    if listed is None or pd.isna(listed).all():
        raise InputError(
            "No site is known to lie in a promoter. Pass genes= (--genes), a GTF or BED file of the cohort's "
            "genome build, or read the cohort with Illumina's manifest. The downloads have no gene starts."
        )
    listed = pd.Categorical(listed)
    names = pd.Series(listed.categories, dtype=object).str.split(";").explode()
    gene, ids = pd.factorize(names, sort=True)
    lists = sparse.csr_array((np.ones(len(gene), np.float32), (gene, names.index)))
    members = (lists @ _indicators(listed)).sign()
    pairs = members.tocoo()
    places = locations(adata.var).iloc[pairs.col].set_axis(pairs.row)
    # X and Y share some genes.
    places = places[places["chrom"] == places.groupby(level=0)["chrom"].transform("first")].groupby(level=0)
    var = places.agg(chrom=("chrom", "first"), pos=("pos", "min"), end=("pos", "max")).reindex(
        range(len(ids))
    )
    var = var.set_axis(ids).assign(gene=pd.Categorical(ids))
    return _aggregated(adata, members, var, "promoters", clean, adds_reads, genes=genes)


def _indicators(labels: pd.Categorical) -> sparse.csr_array:
    """Categories by sites."""
    sites = np.flatnonzero(labels.codes >= 0)
    shape = len(labels.categories), len(labels)
    return sparse.csr_array((np.ones(len(sites), np.float32), (labels.codes[sites], sites)), shape)


def _commonest(labels: pd.Categorical, members: sparse.csr_array) -> pd.Categorical:
    counts = (members @ _indicators(labels).T).tocoo()
    codes, rising = np.full(members.shape[0], -1), np.argsort(counts.data, kind="stable")
    codes[counts.row[rising]] = counts.col[rising]
    return pd.Categorical.from_codes(codes, dtype=labels.dtype).remove_unused_categories()


def _aggregated(
    adata: AnnData,
    members: sparse.csr_array,
    var: pd.DataFrame,
    kind: str,
    clean: bool,
    adds_reads: bool,
    **details: Any,
) -> AnnData:
    """`members` has a row for each of `var`, and a one for each of its sites."""
    if not members.nnz:
        raise InputError(f"No site lies in any of the {kind}. They may be on another genome build.")
    is_used = np.zeros(adata.n_vars, bool)
    is_used[members.indices] = True
    if clean:
        adata = cleaned_copy(adata, clean, judges_missing=True)
        is_used &= ~unreliable(adata.var)
    if not len(columns := np.flatnonzero(is_used)):
        raise InputError(f"Every site in the {kind} is an unreliable probe. To use them, pass clean=False.")
    members = members[:, columns]
    var = var.assign(n_sites=np.diff(members.indptr).astype(np.int64))
    members, var = members[var["n_sites"].to_numpy() > 0], var[var["n_sites"] > 0]

    betas = MatrixView.of(adata, measured=True).at_sites(columns)
    if adds_reads:
        produce = partial(_added, members, betas, MatrixView.of(adata, "coverage").at_sites(columns))
    else:
        site_means = betas.site_means().astype(np.float32)
        produce = partial(_averaged, members, betas, site_means)
    shape, names = (adata.n_obs, len(var)), ["X", "coverage"] if adds_reads else ["X"]
    arrays = assemble(produce, shape, names, by="samples", on_disk=betas.on_disk and is_large(shape))
    result, n_filled = derived_cohort(adata, arrays["X"], storable(var)), int(np.sum(arrays.get("filled", 0)))
    metadata(result)["platform"] = kind
    if adds_reads:
        result.layers["coverage"] = arrays["coverage"]
    else:
        pairs = members.sorted_indices().tocoo()
        ids = loci(adata.var_names[columns[pairs.col]])
        behind = {"gene": var.index[pairs.row], "locus": ids.astype(object), "mean": site_means[pairs.col]}
        metadata(result)[PROMOTER_SITES] = storable(pd.DataFrame(behind))
    set_state(result, replace(state_of(adata), imputation=None, gaps_filled=n_filled > 0))
    details |= {kind: len(var), "sites": len(columns), "filled": n_filled, "reads_added": adds_reads}
    record_step(result, "promoters" if kind == "promoters" else "aggregate", **details)
    return result


def _added(members: sparse.csr_array, betas: MatrixView, depths: MatrixView, rows: slice) -> Arrays:
    values = betas.read_samples(rows)
    reads = np.where(np.isnan(values), 0, np.nan_to_num(depths.read_samples(rows)))
    meth, depth = ((members @ each.T.astype(np.float64)).T for each in (np.nan_to_num(values) * reads, reads))
    with np.errstate(invalid="ignore"):
        return {"X": meth / depth, "coverage": depth}


def _averaged(
    members: sparse.csr_array, betas: MatrixView, site_means: NDArray[np.float32], rows: slice
) -> Arrays:
    values, measurable = betas.read_samples(rows), ~np.isnan(site_means)
    missing = np.isnan(values)
    averages = average_columns(np.where(missing, site_means, values), members)
    averages[members @ measurable > 2 * (members @ ~missing.T).T] = np.nan
    return {"X": averages, "filled": (missing & measurable).sum(axis=1)}
