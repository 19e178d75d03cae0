"""`clusters` beside the baselines: on simulated cohorts, on runs planted in real ones, and on noise.

Its defaults were chosen on seeds below 100. The real cohorts are read from `METHBRIDGE_TEST_DATA`.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import CONTRAST, DATA, header, row
from sklearn.metrics import average_precision_score

import methbridge as mb

# The case and the control of each real cohort.
REAL = {
    "alzheimer_gse59685_chr22": ("braak_high", "braak_lower"),
    "arthritis_gse42861": ("case", "control"),
    "dmseg_chr10": ("case", "control"),
    "hansen2011_pancancer": ("tumor", "normal"),
    "liver_hcv_450k": ("tumor", "cirrhosis"),
    "lung_cis_450k": ("carcinoma_in_situ", "normal"),
    "prostate_epic_chr7": ("tumor", "normal"),
    "rrbs_counts_lts_sts": ("LTS", "STS"),
    "tcga_coad_450k": ("tumor", "normal"),
    "tcga_coad_chr21": ("tumor", "normal"),
    "tcga_kirp_27k": ("tumor", "normal"),
    "tcga_luad_450k": ("tumor", "normal"),
}
confounded = mb.datasets.confounded_cohort
SIMULATED = {
    "Paper setting 1": partial(mb.datasets.cdreg_simulation, 1),
    "Paper setting 2": partial(mb.datasets.cdreg_simulation, 2),
    "Confounded": confounded,
    "Confounded, half the effect": partial(confounded, effect=0.125),
    "No pairs": partial(confounded, n_pairs=0, n_unpaired=500),
    "No pairs, no exposure": partial(confounded, n_pairs=0, n_unpaired=500, exposure_effect=0),
    "Only pairs": partial(confounded, n_pairs=125, n_unpaired=0),
    "Setting 2, no pairs": partial(mb.datasets.cdreg_simulation, 2, n_pairs=0, n_unpaired=500),
    "Setting 2, only pairs": partial(mb.datasets.cdreg_simulation, 2, n_pairs=250, n_unpaired=0),
    "Runs of 3": partial(confounded, run_length=3),
    "Runs of 30": partial(confounded, run_length=30),
    "Runs of 3 to 30": partial(confounded, run_length=(3, 30)),
}


@cache
def annotation(name: str) -> object:
    return mb.io.read_annotation(DATA / "annotation" / f"{name}.tsv.gz")


@cache
def real(name: str) -> AnnData:
    """The samples of the cohort's contrast, labelled `case` and `control`."""
    folder = DATA / "cohorts" / name
    read = partial(mb.read, folder / "betas.tsv.gz", samples=folder / "samples.csv")
    if name.startswith("rrbs"):
        adata = read(coverage=folder / "coverage.tsv.gz")
    else:
        adata = read(annotation=annotation("epic_chr7_illumina_columns" if "epic" in name else "hm450_sites"))
    labels = adata.obs["condition"].astype(str).replace(["braak_low", "braak_mid"], "braak_lower")
    adata.obs["condition"] = labels.map(dict(zip(REAL[name], CONTRAST, strict=True)))
    return adata[adata.obs["condition"].notna()].copy()


def planted(name: str, *, seed: int, **how: object) -> AnnData:
    """The effect is what gives a site a z-score of about 3, whatever the cohort's size."""
    adata = real(name)
    return mb.datasets.plant_runs(adata, effect=6 / np.sqrt(adata.n_obs), seed=seed, **how)


PLANTED = {
    "alzheimer_gse59685_chr22": partial(planted, "alzheimer_gse59685_chr22"),
    "dmseg_chr10": partial(planted, "dmseg_chr10", n_runs=8),
    "prostate_epic_chr7": partial(planted, "prostate_epic_chr7", n_runs=60),
    "rrbs_counts_lts_sts": partial(planted, "rrbs_counts_lts_sts"),
    "tcga_coad_chr21": partial(planted, "tcga_coad_chr21"),
    **{
        f"{name}, single sites": partial(planted, name, n_runs=40, run_length=1)
        for name in ("arthritis_gse42861", "tcga_coad_450k", "liver_hcv_450k", "tcga_coad_chr21")
    },
}


def select(adata: AnnData, method: str = "clusters") -> pd.DataFrame:
    return mb.tl.select(adata, method=method, **CONTRAST)


def recovery(cohorts: dict[str, Callable[..., AnnData]], seeds: range, baselines: Sequence[str]) -> None:
    """AUPRC, and the sites that `clusters` selects. Any of those outside a true run counts as false."""
    header("Cohort", "clusters", *baselines, "Selected", "False", "Subject-specific in top")
    for name, make in cohorts.items():
        results = []
        for adata in (make(seed=seed) for seed in seeds):
            tables = [select(adata, method) for method in ("clusters", *baselines)]
            auprc = [average_precision_score(adata.var["truth"][t.index], -t["rank"]) for t in tables]
            sites, selected = adata.var.loc[tables[0].index], tables[0]["selected"]
            false = (selected & ~sites["truth"]).sum() / max(selected.sum(), 1)
            top = sites["kind"][: sites["truth"].sum()] if "kind" in sites else pd.Series([np.nan])
            results.append([*auprc, selected.sum(), false, (top == "subject_specific").mean()])
        *auprc, selected, false, specific = np.mean(results, axis=0)
        row(name, *(f"{each:.3f}" for each in auprc), f"{selected:.0f}", f"{false:.1%}", f"{specific:.1%}")


def shuffled(seeds: range) -> None:
    """Labels are shuffled within subjects, and also with no regard to them."""
    header("Cohort", "Runs that select nothing, shuffled within subjects", "Shuffled freely")
    cohorts = {name: real(name) for name in REAL}
    cohorts |= {name: SIMULATED[name](seed=seeds[0]) for name in list(SIMULATED)[:3]}
    for name, adata in cohorts.items():
        quiet = np.zeros(2, dtype=int)
        for seed in seeds:
            null = mb.datasets.plant_runs(adata, n_runs=0, seed=seed)
            quiet[0] += not select(null)["selected"].any()
            null.obs["condition"] = np.random.default_rng(seed).permutation(adata.obs["condition"])
            quiet[1] += not select(null)["selected"].any()
        row(name, *(f"{each} of {len(seeds)}" for each in quiet))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["simulated", "planted", "shuffled"])
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--baselines", nargs="*", default=["ttest", "moderated_t", "sgl", "cdreg"])
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.repeats)
    parts = {
        "simulated": lambda: recovery(SIMULATED, seeds, given.baselines),
        "planted": lambda: recovery(PLANTED, seeds, given.baselines),
        "shuffled": lambda: shuffled(seeds),
    }
    for part in [given.part] if given.part else parts:
        parts[part]()
