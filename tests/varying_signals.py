"""Real samples with a signal whose strength varies between the cases, which must not pass for a batch."""

import numpy as np
from scipy.special import expit, logit

import methbridge as mb


def with_tumour_mixed_in(normals, tumours, seed):
    """Half of the normals get a share of a tumour: each its own with an odd seed, or else all the same."""
    rng, adata = np.random.default_rng(seed), normals.copy()
    is_case = rng.permutation(adata.n_obs) < adata.n_obs // 2
    shares = (rng.exponential(0.15, adata.n_obs).clip(None, 1) * is_case)[:, None]
    tumour = tumours.X[rng.integers(tumours.n_obs, size=adata.n_obs if seed % 2 else 1)]
    adata.X = (adata.X * (1 - shares) + shares * tumour).astype(np.float32)
    adata.obs["condition"] = np.where(is_case, "case", "control")
    return adata


def with_subtype(cohort, seed):
    """200 samples with random labels, and 50 sites shifted by 1.5 logits in half of the cases."""
    rng = np.random.default_rng(seed)
    adata = cohort[rng.permutation(cohort.n_obs)[:200]].copy()
    logits = logit(adata.X.clip(0.001, 0.999))
    logits[:50, rng.permutation(adata.n_vars)[:50]] += 1.5 * rng.choice([-1, 1], 50)
    adata.X = expit(logits).astype(np.float32)
    adata.obs["condition"] = np.repeat(["case", "control"], 100)
    return adata


def real_plasmas(data):
    folder = data / "more_cohorts/cfdna_cancer_294_regions"
    tables = {"coverage": folder / "coverage.tsv.gz", "samples": folder / "samples.csv"}
    adata = mb.read(folder / "methylated.tsv.gz", **tables)
    adata = adata[adata.obs["kind"] == "plasma"].copy()
    adata.obs["condition"] = np.where(adata.obs["condition"] == "control", "control", "case")
    return adata
