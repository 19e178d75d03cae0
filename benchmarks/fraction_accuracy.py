"""Tumour fractions in published dilutions, real plasmas, and real arrays.

The estimator was tuned on the four series in `TUNED` and on the control plasmas. The shrinkage of the
controls' components and the variation of the conversion were then chosen with every second cancer plasma.
"""

import time
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import DATA, Table, publish
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import methbridge as mb

MORE = DATA / "more_cohorts"
TUNED = ["Br62", "Cer77", "Colo", "Ov79"]
ORGANS = {
    "BRCA": "breast",
    "CEAD": "cervical",
    "CESC": "cervical",
    "COAD": "colorectal",
    "READ": "colorectal",
    "OV": "ovarian",
}


@cache
def cfdna(n_regions: int) -> AnnData:
    folder = MORE / f"cfdna_cancer_{n_regions}_regions"
    return mb.read(
        folder / "methylated.tsv.gz", coverage=folder / "coverage.tsv.gz", samples=folder / "samples.csv"
    )


def part(adata: AnnData, query: str) -> AnnData:
    return adata[adata.obs.eval(query, engine="python")].copy()


def tumors_of(n_regions: int) -> AnnData:
    return part(cfdna(n_regions), f"condition in {list(ORGANS)}")


BLOOD = {
    "White cells": "condition == 'wbc'",
    "White and sorted cells": f"condition == 'wbc' or kind == 'reference' and condition not in {[*ORGANS]}",
}


@cache
def dilutions(controls: str) -> pd.DataFrame:
    samples = part(cfdna(3372), "kind == 'dilution'")
    table = mb.tl.tumor_fraction(samples, tumors=tumors_of(3372), controls=part(cfdna(3372), BLOOD[controls]))
    return table.join(samples.obs)


def peer(n_regions: int, name: str) -> pd.Series:
    stored = pd.read_csv(MORE / f"cfdna_cancer_{n_regions}_regions/peer_estimates/{name}.csv.gz", index_col=0)
    return stored[list(ORGANS)].sum(axis=1) / 100


def auroc(table: pd.DataFrame, share: float) -> str:
    two = table[table["tumor_fraction"].isin([0.001, share])]
    return f"{roc_auc_score(two['tumor_fraction'] == share, two['fraction']):.2f}"


def covered(table: pd.DataFrame, truth: object) -> str:
    return f"{((table['low'] <= truth) & (truth <= table['high'])).mean():.0%}"


def fraction_dilutions() -> Table:
    yield "Controls", "Series", "AUROC, 0.5%", "AUROC, 1%", "0.1% reads as", "Interval holds the level"
    for controls in BLOOD:
        table = dilutions(controls)
        is_tuned = table["series"].isin(TUNED)
        for name, own in {"Tuned on": table[is_tuned], "Kept out": table[~is_tuned], "All": table}.items():
            blank = own.loc[own["tumor_fraction"] == 0.001, "fraction"].mean()
            yield (
                controls,
                name,
                auroc(own, 0.005),
                auroc(own, 0.01),
                f"{blank:.1%}",
                covered(own, own["tumor_fraction"]),
            )
    stored = table.assign(fraction=peer(3372, "dilution_nnls"))
    blank = stored.loc[stored["tumor_fraction"] == 0.001, "fraction"].mean()
    yield "The authors' stored NNLS", "All", auroc(stored, 0.005), auroc(stored, 0.01), f"{blank:.1%}", "–"


def fraction_levels() -> Table:
    yield "Level", "Median fraction", "Detected", "Origin named", "Named organ is right"
    table = dilutions("White cells")
    table = table[
        ~table["series"].isin(TUNED) & table["tumor_fraction"].isin([0.001, 0.01, 0.05, 0.1, 0.2, 0.5])
    ]
    for level, own in table.groupby("tumor_fraction"):
        named = own.dropna(subset="origin")
        right = named["origin"].astype(object).map(ORGANS) == named["condition"].astype(object)
        shares = (
            f"{own['detected'].mean():.0%}",
            f"{len(named) / len(own):.0%}",
            f"{right.mean():.0%}" if len(named) else "–",
        )
        yield f"{100 * level:g}%", f"{own['fraction'].median():.1%}", *shares


def fraction_plasmas() -> Table:
    yield "Controls", "AUROC", "AUROC, kept-out cancers", "Cancers detected", "Controls detected"
    plasmas, tumors = part(cfdna(294), "kind == 'plasma'"), tumors_of(294)
    is_cancer, healthy = plasmas.obs["condition"] != "control", part(plasmas, "condition == 'control'")

    def areas(fractions: pd.Series) -> list[float]:
        kept_out = fractions.drop(is_cancer.index[is_cancer][::2])
        return [roc_auc_score(is_cancer[each.index], each) for each in (fractions, kept_out)]

    def figures(controls: AnnData, samples: AnnData = plasmas) -> list[float]:
        table = mb.tl.tumor_fraction(samples, tumors=tumors, controls=controls)
        return [*areas(table["fraction"]), *table["detected"].groupby(is_cancer).mean()]

    halves = [np.random.default_rng(seed).permutation(healthy.obs_names)[:46] for seed in range(20)]
    rows = {
        "The 93 control plasmas, each without its own fold": figures(healthy),
        "Half of them, judged on the other half (20 draws)": np.mean(
            [figures(healthy[half], plasmas[~plasmas.obs_names.isin(half)]) for half in halves], axis=0
        ),
        **{name: figures(part(cfdna(294), query)) for name, query in BLOOD.items()},
    }
    for name, (area, kept_out, controls, cancers) in rows.items():
        yield name, f"{area:.2f}", f"{kept_out:.2f}", f"{cancers:.0%}", f"{controls:.1%}"
    for name in ("nnls", "qp"):
        stored = areas(peer(294, f"plasma_{name}")[is_cancer.index])
        yield f"The authors' stored {name.upper()}", *(f"{each:.2f}" for each in stored), "–", "–"


@cache
def read_arrays(folder: str) -> AnnData:
    return mb.read(DATA / folder / "betas.tsv.gz", samples=DATA / folder / "samples.csv")


def as_sequenced(betas: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The levels that another platform might read: stretched, and shifted at each site."""
    return expit(1.3 * logit(betas) + offsets)


def as_reads(levels: np.ndarray, var: pd.DataFrame, rng: np.random.Generator) -> AnnData:
    reads = rng.poisson(30, levels.shape) * ~np.isnan(levels)
    betas = rng.binomial(reads, np.nan_to_num(levels)) / np.where(reads, reads, np.nan)
    return AnnData(betas.astype(np.float32), var=var, layers={"coverage": reads})


def mixed_arrays(name: str, n_splits: int) -> dict[tuple[str, str], pd.DataFrame]:
    """Mixtures of one half's tumours and normals, estimated from the other half's."""
    adata, found = read_arrays(f"cohorts/{name}"), dict[tuple[str, str], list[pd.DataFrame]]()
    for seed in range(n_splits):
        rng, splitter = np.random.default_rng(seed), mb.tl.SubjectSplitter(2, random_state=seed)
        known, new = (
            adata[rows] for rows in next(splitter.split(None, adata.obs["condition"], adata.obs["subject"]))
        )
        (tumors, controls), sources = (
            [part(half, f"condition == '{kind}'") for kind in ("tumor", "normal")] for half in (known, new)
        )
        shares, offsets = np.repeat([0, 0.05, 0.2, 0.5], 40), rng.normal(0, 0.3, adata.n_vars)
        tumor, normal = (each.X[np.resize(rng.permutation(each.n_obs), len(shares))] for each in sources)
        weights = np.array([shares, 1 - shares])[..., None]
        mixed = AnnData((weights * [tumor, normal]).sum(axis=0), var=adata.var)
        reads = as_reads(
            (weights * as_sequenced(np.array([tumor, normal]), offsets)).sum(axis=0), adata.var, rng
        )
        sequenced = as_reads(as_sequenced(controls.X, offsets), adata.var, rng)
        sequenced.obs = controls.obs
        for key, (samples, healthy) in {
            ("Arrays", "Arrays"): (mixed, controls),
            ("Reads", "Reads"): (reads, sequenced),
            ("Reads", "Arrays"): (reads, controls),
        }.items():
            table = mb.tl.tumor_fraction(samples, tumors=tumors, controls=healthy)
            found.setdefault(key, []).append(table.assign(level=shares))
    return {key: pd.concat(tables) for key, tables in found.items()}


def fraction_arrays() -> Table:
    yield (
        "Cohort",
        "Samples",
        "Controls",
        "Normals detected",
        "5% detected",
        "20% reads as",
        "Interval holds the level",
    )
    for name in ("tcga_coad_450k", "tcga_luad_450k"):
        for key, table in mixed_arrays(name, 30).items():
            means, mixtures = (
                table.groupby("level")[["detected", "fraction"]].mean(),
                table[table["level"] > 0],
            )
            shown = (
                f"{means['detected'][0]:.1%}",
                f"{means['detected'][0.05]:.0%}",
                f"{means['fraction'][0.2]:.1%}",
            )
            yield name, *key, *shown, covered(mixtures, mixtures["level"])


def fraction_purity() -> Table:
    """Half of the breast tumours from the other half. Other tissues stand in for the missing normals."""
    yield "Controls", "Shared sites", "References' purity", "r", "Mean error", "Interval holds it"
    adata = part(read_arrays("more_cohorts/tcga_brca_purity_survival"), "purity_absolute > 0")
    tumors, new, truth = adata[::2], adata[1::2], adata.obs["purity_absolute"].iloc[1::2]
    for tissue, controls in {
        "Fat": part(read_arrays("cohorts/adipose_brainstem_chr17_18"), "condition == 'adipose'"),
        "Blood": part(read_arrays("cohorts/arthritis_gse42861"), "condition == 'control'"),
    }.items():
        for name, purity in (("Given", "purity_absolute"), ("Not given", 1.0)):
            table = mb.tl.tumor_fraction(new, tumors=tumors, controls=controls, purity=purity)
            figures = (
                f"{table['fraction'].corr(truth):.2f}",
                f"{(table['fraction'] - truth).abs().mean():.2f}",
            )
            yield tissue, table["n_sites"].max(), name, *figures, covered(table, truth)


def fraction_speed() -> Table:
    yield "Samples × sites", "CPU seconds"
    cohorts = (
        part(cfdna(3372), "kind == 'dilution'"),
        tumors_of(3372),
        part(cfdna(3372), BLOOD["White and sorted cells"]),
    )
    for n_samples, n_sites in ((960, 3372), (9600, 3372), (96, 33_720), (96, 337_200)):
        columns, sized = np.arange(n_sites) % 3372, []
        for adata, size in zip(cohorts, (n_samples, *(each.n_obs for each in cohorts[1:])), strict=True):
            cells, obs = np.ix_(rows := np.arange(size) % adata.n_obs, columns), adata.obs.iloc[rows]
            sheet = obs.set_axis([f"{name}_{k}" for k, name in enumerate(obs.index)])
            sized.append(
                AnnData(adata.X[cells], obs=sheet, layers={"coverage": adata.layers["coverage"][cells]})
            )
        start = time.process_time()
        mb.tl.tumor_fraction(sized[0], tumors=sized[1], controls=sized[2])
        yield f"{n_samples:,} × {n_sites:,}", f"{time.process_time() - start:.1f}"


if __name__ == "__main__":
    tables = (
        fraction_dilutions,
        fraction_levels,
        fraction_plasmas,
        fraction_arrays,
        fraction_purity,
        fraction_speed,
    )
    publish({table.__name__: table for table in tables})
