"""Gene-set enrichment that allows for the number of sites in each gene, after Geeleher et al. 2013."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.isotonic import IsotonicRegression

from methbridge import r
from methbridge._runtime.errors import InputError, listing
from methbridge.io import read_gene_sets


def enrich(
    markers: pd.DataFrame,
    *,
    gene_sets: str | Path | Mapping[str, Collection[str]] = "GO",
    top: int | None = None,
    min_size: int = 5,
    max_size: int = 500,
) -> pd.DataFrame:
    """Which gene sets hold more of the markers' genes than their numbers of sites would explain.

    A gene with many sites is hit more often by chance. Its chance is estimated from the genes with as many,
    and a set's odds enter Fisher's noncentral hypergeometric test. A site in several genes counts for a share
    of each.

    Parameters
    ----------
    markers
        A whole marker table, whose genes are the background.
    gene_sets
        `"GO"` for the human Gene Ontology from R's org.Hs.eg.db, a GMT file, or gene symbols by set.
    top
        Take so many best sites for the markers, and not those that are `selected`.
    min_size, max_size
        Sets with fewer or more genes in the background are not tested.

    Returns
    -------
    One row a set, best first, with `description`, `size`, `hits`, `expected`, `p_value`, `q_value`, `genes`.
    """
    genes = _genes(markers, markers["selected"] if top is None else markers["rank"] <= top)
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
    found = members[hit[members["at"]] > 0].groupby("set")["gene"].agg(lambda each: ";".join(sorted(each)))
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
    return table.assign(genes=found).sort_values(["p_value", "set"])


def _genes(markers: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    """For each gene, its sites and how far it is hit. Untested sites could not have been chosen."""
    tested = markers["gene"].notna() & (markers["p_value"].notna() | chosen)
    if not tested.any():
        raise InputError("No site has a gene; read the cohort with an annotation, or with genes=.")
    counts = (
        chosen[tested].groupby(markers["gene"][tested].astype(object)).agg(["size", "sum"]).rename_axis(None)
    )
    listed = counts.index.str.upper().str.split(";")
    shares = counts.div(listed.map(len), axis=0).assign(gene=listed).explode("gene").groupby("gene").sum()
    return pd.DataFrame({"sites": shares["size"], "hit": shares["sum"].clip(upper=1)})


def _members(
    source: str | Path | Mapping[str, Collection[str]], genes: pd.Index, min_size: int, max_size: int
) -> tuple[pd.DataFrame, pd.Series]:
    """One row for each gene of each set, and the sets' descriptions."""
    if isinstance(source, str) and source.upper() == "GO":
        found = r.run("go/gene_sets", genes, min_size, max_size)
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
