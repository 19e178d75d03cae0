"""Gene-set enrichment that allows for the number of sites in each gene, after Geeleher et al. 2013."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats
from sklearn.isotonic import IsotonicRegression

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.intervals import SiteOrder
from methbridge.cohort.marker_lists import SET_ASIDE
from methbridge.cohort.sites import locations, marked
from methbridge.io import read_gene_sets
from methbridge.r.client import run_r
from methbridge.tl.result_tables import Found, as_markers, as_table, holds_regions, is_partial


def enrich(
    markers: Found,
    *,
    background: Found | AnnData | None = None,
    gene_sets: str | Path | Mapping[str, Collection[str]] = "GO",
    top: int | None = None,
    min_size: int = 5,
    max_size: int = 500,
) -> pd.DataFrame:
    """Which gene sets hold more of the markers' genes than their numbers of sites would explain.

    A gene with many sites is hit more often by chance. Its chance is estimated from the genes with as many,
    and a set's odds enter Fisher's noncentral hypergeometric test. A site in several genes counts for a share
    of each.

    A region counts once, however long it is, and is shared among the genes of its sites. Regions are likelier
    where sites lie close together, so a gene's sites are then weighted by how many neighbours they have.

    Parameters
    ----------
    markers
        A marker table or a region table, the CSV file of either, or what `mb.tl.discover` returned.
    background
        All sites that were tested: the whole marker table, what `mb.tl.discover` returned, or the cohort.
        Regions need it, and so does a marker table that has been cut down.
    gene_sets
        `"GO"` for the human Gene Ontology from R's org.Hs.eg.db, a GMT file, or gene symbols by set.
    top
        Take so many best sites and not those that are `selected`, or so many first regions and not all.
    min_size, max_size
        Sets with fewer or more genes in the background are not tested.

    Returns
    -------
    One row a set, best first, with `description`, `size`, `hits`, `expected`, `p_value`, `q_value`, `genes`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> result = mb.tl.discover(adata, method="clusters", case="case", control="control", folds=0)
    >>> sets = {"planted": set(adata.var["gene"][adata.var["truth"]])}
    >>> by_sites = mb.tl.enrich(result, gene_sets=sets, min_size=2)
    >>> by_regions = mb.tl.enrich(result.regions["clusters"], background=result, gene_sets=sets, min_size=2)
    >>> list(by_regions.index)
    ['planted']
    """
    found = as_table(markers)
    if background is None and (holds_regions(found) or is_partial(found)):
        raise InputError(
            "Regions, or only some of the tested sites, need background=: the whole marker table, or the "
            "cohort."
        )
    sites = _tested_sites(found if background is None else background)
    if holds_regions(found):
        genes = _genes_of_regions(sites, found.iloc[:top])
    else:
        chosen = found.index[found["selected"] if top is None else found["rank"] <= top]
        genes = _genes(sites["gene"], sites.index.isin(chosen).astype(np.float64))
    members, descriptions = _members(gene_sets, genes.index, min_size, max_size)
    gene = genes.index.get_indexer(members["gene"].str.upper())
    members = members.assign(at=gene)[gene >= 0].drop_duplicates(["set", "at"])
    members = members[
        members.groupby("set")["at"].transform("size").between(min_size, min(max_size, len(genes) - 1))
    ]
    if members.empty:
        raise InputError(
            f"No gene set has {min_size} to {max_size} of the cohort's genes, such as "
            f"{listing(genes.index[:3], 3)}."
        )
    row, names = pd.factorize(members["set"])
    sets = sparse.csr_array((np.ones(len(row)), (row, members["at"])), (len(names), len(genes)))

    hit = genes["hit"].to_numpy()
    chance = IsotonicRegression().fit_transform(genes["sites"], hit).clip(1e-3 * hit.mean() + 1e-12, 0.999)
    size, expected = np.diff(sets.indptr), sets @ chance
    inside, outside = expected / size, (chance.sum() - expected) / (len(genes) - size)
    hits, drawn = np.floor(sets @ hit + 1e-9).astype(int), int(np.ceil(hit.sum() - 1e-9))
    p_values = np.ones(len(names))
    odds = inside / (1 - inside) / (outside / (1 - outside))
    p_values[hits > 0] = _upper_tail(hits[hits > 0], len(genes), size[hits > 0], drawn, odds[hits > 0])
    listed = members[hit[members["at"]] > 0].groupby("set")["gene"].agg(lambda each: ";".join(sorted(each)))
    table = pd.DataFrame(
        {
            "size": size,
            "hits": hits,
            "expected": expected,
            "p_value": p_values,
            "q_value": stats.false_discovery_control(p_values),
        },
        pd.Index(names, name="set"),
    )
    table.insert(0, "description", descriptions.reindex(names).fillna("").to_numpy())
    return table.assign(genes=listed).sort_values(["p_value", "set"])


def _tested_sites(background: Found | AnnData) -> pd.DataFrame:
    """Sites that were not tested, or were set aside, could not have been chosen."""
    if isinstance(background, AnnData):
        return locations(background.var)
    table = as_markers(background)
    is_tested = table["p_value"].notna() | table["p_value"].isna().all()
    return locations(table)[is_tested & ~marked(table, SET_ASIDE) | table["selected"]]


def _genes(genes: pd.Series, hits: np.ndarray, weights: np.ndarray | int = 1) -> pd.DataFrame:
    """For each gene, the weight of its sites and how far it is hit, from each site's share of a hit."""
    if genes.isna().all():
        raise InputError("No site has a gene; read the cohort with an annotation, or with genes=.")
    counts = pd.DataFrame({"size": weights, "sum": hits}).groupby(genes.to_numpy(object)).sum()
    listed = counts.index.astype(str).str.upper().str.split(";")
    shares = counts.div(listed.map(len), axis=0).assign(gene=listed).explode("gene").groupby("gene").sum()
    return pd.DataFrame({"sites": shares["size"], "hit": shares["sum"].clip(upper=1)})


def _genes_of_regions(sites: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    sites, regions = sites.dropna(subset=["chrom", "pos"]), regions.dropna(subset=["chrom", "start", "end"])
    order = SiteOrder(locations(sites))
    members = order.between(*order.ranks(regions["chrom"], regions["start"], regions["end"]))
    if len(empty := regions.index[members.sum(axis=1) == 0]) or sites.empty:
        raise InputError(
            f"The background has no site in the regions {listing(empty, 3)}. "
            "It must have the positions of the sites that the regions were found in."
        )
    genes, has_gene = sites["gene"], sites["gene"].notna().to_numpy()
    hits = members.T @ (1 / np.maximum(members @ has_gene.astype(float), 1))
    # A site's chance of lying in a region rises with its number of neighbours within a region's length.
    reach = int((regions["end"] - regions["start"]).median()) if len(regions) else 0
    first, stop = order.ranks(sites["chrom"], sites["pos"] - reach, sites["pos"] + reach)
    neighbours = stop - first
    chances = (
        IsotonicRegression().fit_transform(neighbours[has_gene], hits[has_gene]) if has_gene.any() else 1
    )
    return _genes(genes[has_gene], hits[has_gene], chances)


def _members(
    source: str | Path | Mapping[str, Collection[str]], genes: pd.Index, min_size: int, max_size: int
) -> tuple[pd.DataFrame, pd.Series]:
    """One row for each gene of each set, and the sets' descriptions."""
    if isinstance(source, str) and source.upper() == "GO":
        found = run_r("go/gene_sets", genes, min_size, max_size)
        return found["members"], found["terms"]["term"]
    descriptions = pd.Series(dtype=object)
    if not isinstance(source, Mapping):
        source, descriptions = read_gene_sets(source)
    rows = [(name, str(gene)) for name, listed in source.items() for gene in listed]
    return pd.DataFrame(rows, columns=["set", "gene"], dtype=object), descriptions


def _upper_tail(hits: np.ndarray, total: int, sizes: np.ndarray, drawn: int, odds: np.ndarray) -> np.ndarray:
    """SciPy's own takes a millisecond a set, and loses the smallest p-values."""
    p_values = np.empty(len(hits))
    for size in np.unique(sizes):
        alike, counts = sizes == size, np.arange(min(size, drawn) + 1)
        weights = stats.hypergeom.logpmf(counts, total, size, drawn) + np.log(odds[alike, None]) * counts
        weights = np.exp(weights - weights.max(axis=1, keepdims=True))
        p_values[alike] = (weights * (counts >= hits[alike, None])).sum(axis=1) / weights.sum(axis=1)
    return p_values.clip(0, 1)
