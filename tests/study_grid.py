"""A seeded grid of studies on real noise, each with the textbook analysis that knows its true design.

A sample is a real cohort's mean plus the residuals of two real people, for its subject and for itself.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit, logit

import methbridge as mb

# The cohort that gives the noise, the number of its sites, and the mean depths of controls and cases.
DATA = {
    "arrays": ("arthritis_gse42861", 3000, None),
    "merged arrays": ("arthritis_gse42861", 3000, None),
    "targeted panel": ("hansen2011_pancancer", 120, None),
    "deep counts": ("saliva_bmi_chr22_bs", 2000, (60, 60)),
    "shallow counts": ("saliva_bmi_chr22_bs", 2000, (4, 4)),
    "unequal counts": ("saliva_bmi_chr22_bs", 2000, (15, 5)),
}
DESIGNS = ("unpaired", "paired", "mixed", "several visits", "several tissues", "unbalanced", "twins")
SIGNALS = ("none", "in all cases", "in some", "diluted", "genome-wide")
NUISANCES = ("none", "batch", "missing values")
N_SAMPLES, N_SNPS = 48, 60


class Cell(NamedTuple):
    data: str
    design: str
    signal: str
    nuisance: str


CELLS = [Cell(*each) for each in product(DATA, DESIGNS, SIGNALS, NUISANCES)]


class Outcome(NamedTuple):
    """Of one study: the true sites that the textbook and the default select, and the default's faults."""

    textbook: int
    found: int
    false: int
    dropped: int
    refused: bool


@cache
def real_noise(folder, name, n_sites):
    """The mean logits, the residuals within the cohort's own groups, and the sites."""
    folder = folder / "cohorts" / name
    adata = mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv")
    adata = adata[~adata.obs["condition"].isin(["tumor", "adenoma", "uncertain"])]
    adata = adata[:, np.flatnonzero(~np.isnan(adata.X).any(axis=0) & (adata.X.std(axis=0) > 0.005))[:n_sites]]
    logits = pd.DataFrame(logit(adata.X.clip(0.01, 0.99)), adata.obs_names)
    groups = adata.obs.get("tissue", adata.obs["condition"])
    residuals = logits - logits.groupby(groups, observed=True).transform("mean")
    return logits.mean().to_numpy(), residuals.to_numpy(), adata.var


def _sheet(design):
    """`genome` is what samples share by descent, and `subject` what the lab has written down."""
    row = np.arange(N_SAMPLES)
    genome, is_case = {
        "unpaired": (row, row % 2),
        "paired": (row // 2, row % 2),
        "mixed": (np.where(row < 24, row // 2, row - 12), row % 2),
        "several visits": (row // 3, row // 3 % 2),
        "several tissues": (row // 2, row // 2 % 2),
        "unbalanced": (row, row >= 10),
        "twins": (row // 2, row % 2),
    }[design]
    columns = {
        "condition": np.where(is_case, "case", "control"),
        "subject": [f"p{each}" for each in (row if design == "twins" else genome)],
        "family": [f"f{each}" for each in genome],
        "tissue": np.where(row % 2, "blood", "brain"),
        "genome": genome,
    }
    return pd.DataFrame(columns, [f"s{each}" for each in row])


def make_study(folder, cell, seed):
    """The cohort, with `var["truth"]` and the hidden `obs["batch"]`, and the known covariates."""
    rng = np.random.default_rng([seed, CELLS.index(cell)])
    name, n_sites, depths = DATA[cell.data]
    means, residuals, var = real_noise(folder, name, n_sites)
    obs, n_sites, spread = _sheet(cell.design), len(means), residuals.std(axis=0)
    is_case, genome = (obs["condition"] == "case").to_numpy(), obs.pop("genome").to_numpy()
    donors = rng.permutation(len(residuals))
    logits = means + residuals[donors[:N_SAMPLES]]
    if genome.max() + 1 < N_SAMPLES:
        logits = means + (residuals[donors[:N_SAMPLES]] + residuals[donors[N_SAMPLES + genome]]) / np.sqrt(2)

    def shifts(share, size):
        return size * spread * rng.normal(size=n_sites) * (rng.random(n_sites) < share)

    if cell.design == "several tissues":
        logits += np.outer(obs["tissue"] == "brain", shifts(0.5, 2))
    if cell.nuisance == "batch":
        place = pd.Series(rng.random(N_SAMPLES)).groupby(is_case).rank(pct=True).to_numpy()
        obs["batch"] = np.where(place <= np.where(is_case, 0.7, 0.3), "a", "b")
        logits += np.outer(obs["batch"] == "a", shifts(0.3, 1))

    # Markers move towards the middle, where reads can show it.
    truth = rng.random(n_sites) < {"none": 0, "genome-wide": 0.5}.get(cell.signal, max(0.03, 30 / n_sites))
    effect = -np.sign(means) * truth * (spread if depths is None else np.maximum(spread, 0.6))
    carried = rng.random(N_SAMPLES)[genome]
    if cell.signal == "diluted":
        shares = is_case * np.minimum(-0.15 * np.log(carried), 1)
        betas = expit(logits) + np.outer(shares, truth) * (np.where(means < 0, 0.9, 0.1) - expit(logits))
    else:
        strength = is_case * {"in some": 3.5 * (carried < 0.5), "genome-wide": 1}.get(cell.signal, 1.4)
        sizes = (
            rng.exponential(1, n_sites) if cell.signal == "genome-wide" else rng.uniform(0.7, 1.3, n_sites)
        )
        betas = expit(logits + np.outer(strength, effect * sizes))

    layers = {}
    if depths is not None:
        typical = np.outer(np.where(is_case, depths[1], depths[0]), rng.gamma(4, 1 / 4, n_sites))
        layers["coverage"] = depth = rng.poisson(typical * rng.uniform(0.7, 1.3, (N_SAMPLES, 1)))
        betas = np.where(depth > 0, rng.binomial(depth, betas) / depth.clip(1), np.nan)
    if cell.data == "merged arrays":
        betas[np.ix_(np.arange(N_SAMPLES) // 6 % 3 == 0, rng.random(n_sites) < 0.45)] = np.nan
    if cell.nuisance == "missing values":
        betas[rng.random(betas.shape) < rng.uniform(0.01, 0.2, (N_SAMPLES, 1))] = np.nan
    var = var.assign(truth=truth)
    if name == "arthritis_gse42861":
        genotypes = rng.binomial(2, 0.5, (N_SAMPLES, N_SNPS))[genome] * 0.45 + 0.05
        betas = np.hstack([betas, (genotypes + rng.normal(0, 0.015, genotypes.shape)).clip(0, 1)])
        var = pd.concat([var, pd.DataFrame({"truth": False}, [f"rs{each + 1000}" for each in range(N_SNPS)])])
    covariates = {"several tissues": ["tissue"], "twins": ["family"]}.get(cell.design, [])
    return AnnData(betas.astype(np.float32), obs, var, layers=layers), covariates


def run_study(folder, cell, seed):
    adata, covariates = make_study(folder, cell, seed)
    contrast, truth = {"case": "case", "control": "control"}, adata.var["truth"]
    try:
        default = mb.tl.select(adata, covariates=covariates, **contrast)
    except mb.InputError:
        return Outcome(0, 0, 0, 0, refused=True)
    # Probes that cleaning sets aside count for neither side.
    usable = default.index[~default["set_aside"]]
    textbook = 0
    if cell.signal != "none":
        known = {"covariates": covariates + ["batch"] * ("batch" in adata.obs), "join_replicates": False}
        table = mb.tl.select(adata, method="moderated_t", clean=False, **known, **contrast)
        textbook = (table["selected"][usable] & truth[usable]).sum()
    chosen = truth[default.index[default["selected"]]]
    dropped = N_SAMPLES - default.attrs["methbridge"]["samples"]["total"]
    return Outcome(int(textbook), int(chosen.sum()), int((~chosen).sum()), dropped, refused=False)
