"""Six kinds of study of read counts, without a difference, for regions to be planted in."""

from functools import cache, partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.signal import lfilter
from scipy.special import expit, logit
from scipy.stats import fisher_exact

import methbridge as mb

N_SITES = 40_000


@cache
def real_counts(data, name):
    folder = next(data.glob(f"*cohorts/{name}"))
    return mb.read(
        folder / "methylated.tsv.gz", coverage=folder / "coverage.tsv.gz", samples=folder / "samples.csv"
    )


def from_rrbs(name, size, data, seed):
    """Some real samples. Those of both real groups serve, since planting takes the groups' difference out."""
    adata = real_counts(data, name)
    return adata[np.random.default_rng(seed).permutation(adata.n_obs)[: 2 * size]].copy()


def simulated(size, depths, data, seed, n_sites=N_SITES):
    """The levels and relative depths of a real genome, in people who vary, with correlated neighbours."""
    rng, genome = np.random.default_rng(seed), real_counts(data, "wgbs_h1_imr90_chr21")
    first, line = rng.integers(genome.n_vars - n_sites), ("h1", "imr90")[seed % 2]
    part = genome[genome.obs["condition"] == line, first : first + n_sites]
    depth = np.asarray(part.layers["coverage"], np.float64)
    level = logit((np.nansum(part.X * depth, axis=0) + 0.5) / (depth.sum(axis=0) + 1))
    reach = (depth.sum(axis=0) + 1).clip(None, 200)
    noise = rng.normal(size=(2, 2 * size, n_sites))
    betas = expit(level + 0.35 * lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], noise[0]) + 0.25 * noise[1])
    reads = rng.poisson(np.resize(depths, 2 * size)[:, None] * reach / reach.mean())
    shares = np.where(reads > 0, rng.binomial(reads, betas) / reads.clip(1), np.nan).astype(np.float32)
    obs = pd.DataFrame(index=[f"s{number}" for number in range(2 * size)])
    return AnnData(shares, obs, part.var.copy(), layers={"coverage": reads.astype(np.float32)})


KINDS = {
    "Real RRBS, 3 against 3": partial(from_rrbs, "rrbs_apl_chr1_2", 3),
    "Real RRBS, 6 against 6": partial(from_rrbs, "rrbs_counts_lts_sts", 6),
    "2 against 2 at 10x": partial(simulated, 2, (10, 10)),
    "3 against 3 at 5x": partial(simulated, 3, (5, 5)),
    "3 against 3 at 5x and 15x": partial(simulated, 3, (5, 15)),
    "Real RRBS, 4 against 4 †": partial(from_rrbs, "rrbs_aml_chr21", 4),
}


def planted(adata, seed, n_runs=None):
    """One run of 6 to 30 CpGs for every 500 sites, moved by 0.15 to 0.4. Depths follow the labels."""
    n_runs = adata.n_vars // 500 if n_runs is None else n_runs
    groups = adata.obs.get("condition")
    if groups is None:
        # Labels alternate as `simulated` alternates the depths, once the rows are put in the labels' order.
        labels = mb.datasets.plant_runs(adata[:, :10], n_runs=0, seed=seed).obs["condition"].to_numpy()
        rows = np.empty(adata.n_obs, np.intp)
        rows[labels == "case"], rows[labels == "control"] = np.arange(adata.n_obs).reshape(-1, 2).T
        adata = adata[rows]
    return mb.datasets.plant_runs(
        adata, n_runs=n_runs, run_length=(6, 30), delta_beta=(0.15, 0.4), groups=groups, seed=seed
    )


def recovery(adata, regions):
    """The planted runs that some region touches, the regions that touch none, and all planted runs."""
    runs = (
        adata.var[adata.var["truth"]]
        .groupby("run")
        .agg(chrom=("chrom", "first"), start=("pos", "min"), end=("pos", "max"))
    )
    touches = (
        (regions["chrom"].to_numpy(str)[:, None] == runs["chrom"].to_numpy(str))
        & (regions["start"].to_numpy(float)[:, None] <= runs["end"].to_numpy(float))
        & (regions["end"].to_numpy(float)[:, None] >= runs["start"].to_numpy(float))
    )
    return int(touches.any(axis=0).sum()), int((~touches.any(axis=1)).sum()), len(runs)


def agreement_with_reads(adata, selected):
    """The share selected of the sites with 20 reads a group and groups 0.4 apart, and of the selected sites
    the share whose pooled reads give Fisher's test a p-value over 0.2."""
    selected, depth = selected[adata.var_names].to_numpy(), np.asarray(adata.layers["coverage"], float)
    groups = pd.get_dummies(adata.obs["condition"]).to_numpy(float).T
    methylated, reads = groups @ np.nan_to_num(adata.X * depth).round(), groups @ depth
    obvious = (reads >= 20).all(axis=0) & (np.ptp(methylated / reads.clip(1), axis=0) >= 0.4)
    some = np.random.default_rng(0).choice(np.flatnonzero(selected), 1000)
    tables = np.stack([methylated, reads - methylated])[..., some].T
    return selected[obvious].mean(), np.mean([fisher_exact(each).pvalue > 0.2 for each in tables])
