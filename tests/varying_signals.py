"""Real samples with a signal whose strength varies between the cases, which must not pass for a batch."""

import numpy as np
import pandas as pd
from anndata import AnnData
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


def _logits(cohort):
    return logit(np.where(np.isnan(cohort.X), np.nanmean(cohort.X, axis=0), cohort.X).clip(0.001, 0.999))


def _with_logits(cohort, logits, **columns):
    obs = pd.DataFrame(columns, [f"s{row}" for row in range(len(logits))])
    return AnnData(expit(logits).astype(np.float32), obs, cohort.var.copy())


def with_paired_shift(cohort, seed, of_controls, of_cases):
    """40 very different people, each seen twice, with 300 sites shifted in these shares of the visits."""
    rng, logits = np.random.default_rng(seed), _logits(cohort)
    people, visits = np.split((logits - logits.mean(axis=0))[rng.permutation(len(logits))[:120]], [40])
    logits = logits.mean(axis=0) + 0.9**0.5 * np.tile(people, (2, 1)) + 0.1**0.5 * visits
    shifted = np.concatenate([rng.permutation(40) < 40 * share for share in (of_controls, of_cases)])
    logits[np.ix_(shifted, rng.permutation(cohort.n_vars)[:300])] += 1.5
    labels, subjects = np.repeat(["control", "case"], 40), [f"p{row % 40}" for row in range(80)]
    return _with_logits(cohort, logits, condition=labels, subject=subjects)


def with_graded_shift(cohort, seed, *, is_batch):
    """150 samples with a `dose` and its `stage`. 50 sites follow it in half of them, or follow a batch."""
    rng, dose = np.random.default_rng(seed), np.linspace(0, 1, 150)
    logits, chance = _logits(cohort)[rng.permutation(cohort.n_obs)[:150]], rng.random(150)
    shifts = chance < 0.2 + 0.6 * dose if is_batch else (chance < 0.5) * np.repeat([0, 1, 1], 50)
    logits[:, rng.permutation(cohort.n_vars)[:50]] += 1.5 * shifts[:, None]
    return _with_logits(cohort, logits, dose=dose, stage=np.repeat(["control", "early", "late"], 50))
