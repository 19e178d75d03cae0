"""`clusters` beside other methods: on real cohorts, on regions planted in them, on noise and on simulations.

Its defaults were chosen on seeds below 100. The peers of `planted_regions` need their R packages.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from anndata import AnnData
from counts_accuracy import KINDS, planted, scores
from harness import CONTRAST, DATA, Table, publish
from real_cohorts import DEVELOPMENT, KEPT_OUT, REAL, marked, real
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score

import methbridge as mb
from methbridge.select._clusters.priors import PRIORS
from methbridge.study.study import Study
from methbridge.tl._compare.planted import planted_recovery

SEEDS, GROUP_SIZES, TOP = range(100, 110), (5, 10, 15), 25
confounded = mb.datasets.confounded_cohort
SIMULATED = {
    "Paper setting 1": partial(mb.datasets.cdreg_simulation, 1),
    "Paper setting 2": partial(mb.datasets.cdreg_simulation, 2),
    "Confounded": confounded,
    "Confounded, half the effect": partial(confounded, effect=0.125),
    "Confounded, 20 pairs and 40 others": partial(confounded, n_pairs=20, n_unpaired=40, effect=0.6),
    "Confounded, no pairs": partial(confounded, n_pairs=0, n_unpaired=500),
    "Only pairs": partial(confounded, n_pairs=125, n_unpaired=0),
    "Runs of 3": partial(confounded, run_length=3),
    "Runs of 3 to 30": partial(confounded, run_length=(3, 30)),
}
PLANTED = (
    "alzheimer_gse59685_chr22",
    "dmseg_chr10",
    "tcga_coad_chr21",
    "tcga_luad_450k",
    "saliva_bmi_chr22_bs",
    "tcga_kirp_27k",
)
# The cohorts and their samples, and the share of the sites that a batch shifts and by how much.
BATCHED = ("arthritis_gse42861", 100), ("arthritis_gse42861_658", 300), ("saliva_bmi_chr22_bs", 100)
SHIFTS = (1, 1), (0.3, 1), (0.05, 2)


def select(adata: AnnData, method: str = "clusters", **options: object) -> pd.DataFrame:
    return mb.tl.select(adata, method=method, **CONTRAST, **options)


def is_case(adata: AnnData) -> np.ndarray:
    return (adata.obs["condition"] == "case").to_numpy()


def subsample(adata: AnnData, size: int, seed: int) -> tuple[AnnData, AnnData]:
    """Up to `size` samples of each group but at most half, and the samples of the other subjects."""
    rng, case, subjects = np.random.default_rng([seed, size]), is_case(adata), adata.obs["subject"]
    while True:
        groups = np.flatnonzero(case), np.flatnonzero(~case)
        rows = np.sort(np.concatenate([rng.permutation(g)[: min(size, len(g) // 2)] for g in groups]))
        rest = ~subjects.isin(subjects.iloc[rows]).to_numpy()
        if min(case[rest].sum(), (~case[rest]).sum()) >= 2:
            return adata[rows].copy(), adata[rest]


def held_out_auroc(name: str, method: str, seeds: range, **options: object) -> float:
    """The mean AUROC of the top sites, each alone and in the direction that the subsample has shown."""
    areas = []
    for size in GROUP_SIZES:
        for seed in seeds:
            some, rest = subsample(real(name), size, seed)
            top = select(some, method, **options).iloc[:TOP]
            rising = (top["mean_beta[case]"] > top["mean_beta[control]"]).to_numpy()
            values = rest[:, top.index].X * np.where(rising, 1, -1)
            wins = np.sign(values[is_case(rest)][:, None] - values[~is_case(rest)]) / 2 + 0.5
            areas.append(np.nanmean(np.ma.masked_invalid(wins).mean(axis=(0, 1)).filled(np.nan)))
    return float(np.mean(areas))


def subsamples() -> Table:
    yield "Cohort", "`moderated_t`", "`clusters`", "Gain"
    areas = {}
    for name in REAL:
        floor, own = areas[name] = [held_out_auroc(name, each, SEEDS) for each in ("moderated_t", "clusters")]
        yield marked(name), f"{floor:.3f}", f"{own:.3f}", f"{own - floor:+.3f}"
    for label, names in (("Mean", REAL), ("Mean of those kept out †", KEPT_OUT)):
        floor, own = np.mean([areas[name] for name in names], axis=0)
        yield label, f"{floor:.3f}", f"{own:.3f}", f"{own - floor:+.3f}"


@cache
def for_planting(name: str, size: int) -> AnnData:
    """At most 10,000 sites, which the slowest peer can bear."""
    adata = real(name)[np.sort(np.random.default_rng(0).permutation(real(name).n_obs)[:size])]
    return adata[:, adata.var.sort_values(["chrom", "pos"]).index[:10_000]].copy()


def recovery(name: str, selectors: dict[str, object], seeds: range, size: int = 60) -> pd.DataFrame:
    """What `compare(plant=)` gives, without its cross-validation."""
    study = Study.from_anndata(adata := for_planting(name, size), labels=("control", "case"))
    found = pd.concat(planted_recovery(adata, study, selectors, repeats=1, seed=seed) for seed in seeds)
    return found.assign(cohort=name, false=found["false_share"] * found["finds"])


def pooled(results: pd.DataFrame) -> list[str]:
    means = results.groupby("carriers", sort=False)[["found", "false", "finds"]].mean()
    shares = (means["false"] / means["finds"]).fillna(0)
    return [text for k in means.index for text in (f"{means['found'][k]:.2f}", f"{shares[k]:.0%}")]


def planted_regions() -> Table:
    yield "Method", "Found", "False share", "Found, 40% of cases", "False share", "False discovery rate"
    selectors = {
        each: mb.select.make_selector(each) for each in ("clusters", "r.dmrff", "r.dmrcate", "r.bumphunter")
    }
    results = pd.concat(recovery(name, selectors, SEEDS[:3]) for name in PLANTED)
    for method, own in results.groupby("method", sort=False):
        yield f"`{method}`", *pooled(own), f"{own['false_share'].mean():.0%}"


def planted_by_cohort() -> Table:
    yield (
        "Cohort",
        "Samples",
        "Found",
        "False share",
        "Found, 40% of cases",
        "False share",
        "False discovery rate",
    )
    for name in PLANTED:
        for size in [20] + [min(real(name).n_obs, 60)] * (real(name).n_obs > 30):
            results = recovery(name, {"clusters": mb.select.Clusters()}, range(100, 140), size)
            yield marked(name), size, *pooled(results), f"{results['false_share'].mean():.0%}"


def with_batch(name: str, n_samples: int, share: float, size: float, seed: int) -> AnnData:
    """Random labels, and a batch with 70% of the cases and 30% of the controls that shifts some sites."""
    rng = np.random.default_rng(seed)
    adata = mb.datasets.plant_runs(
        real(name)[rng.permutation(real(name).n_obs)[:n_samples]], n_runs=0, seed=seed
    )
    batch = np.zeros(adata.n_obs)
    for group, part in ((is_case(adata), 0.7), (~is_case(adata), 0.3)):
        batch[rng.permutation(np.flatnonzero(group))[: round(part * group.sum())]] = 1
    values = logit(adata.X.clip(0.001, 0.999))
    shifts = (
        size * rng.normal(size=adata.n_vars) * (rng.random(adata.n_vars) < share) * np.nanstd(values, axis=0)
    )
    adata.X = expit(values + np.outer(batch, shifts))
    return adata


def hidden_batch() -> Table:
    yield (
        "Cohort",
        "Samples",
        "Sites shifted",
        "Shift",
        "`moderated_t` selects",
        "`clusters` selects nothing in",
    )
    for name, n_samples in BATCHED:
        for share, size in SHIFTS:
            studies = [with_batch(name, n_samples, share, size, seed) for seed in SEEDS]
            plain, own = (
                [select(each, m)["selected"].sum() for each in studies] for m in ("moderated_t", "clusters")
            )
            yield (
                marked(name),
                n_samples,
                f"{share:.0%}",
                size,
                f"{np.median(plain):,.0f}",
                f"{own.count(0)} of 10",
            )


def shuffled_labels() -> Table:
    yield "Cohorts", "Shuffles", "`moderated_t` selects nothing", "`clusters` selects nothing"
    for label, names in (("Development", DEVELOPMENT), ("Kept out †", KEPT_OUT)):
        quiet = []
        for name in names:
            for seed in SEEDS:
                null = mb.datasets.plant_runs(real(name), n_runs=0, seed=seed)
                free = np.random.default_rng(seed).permutation(real(name).obs["condition"])
                for labels in (null.obs["condition"], free):
                    null.obs["condition"] = labels
                    quiet.append([not select(null, m)["selected"].any() for m in ("moderated_t", "clusters")])
        yield label, len(quiet), *np.sum(quiet, axis=0)


def strongest_sites() -> Table:
    yield (
        "Cohort",
        "Bonferroni-significant by `moderated_t`",
        "Selected",
        "Confounded",
        "Factors adjusted for",
    )
    for name in REAL:
        floor, own = select(real(name), "moderated_t"), select(real(name))
        strong = own.loc[floor.index[floor["selected"] & (floor["p_value"] < 0.05 / len(floor))]]
        factors = own.attrs["methbridge"]["fit"]["hidden_factors"]["adjusted_for"]
        if len(strong):
            yield (
                marked(name),
                len(strong),
                strong["selected"].sum(),
                (strong["verdict"] == "confounded").sum(),
                factors,
            )


def auprc(adata: AnnData, markers: pd.DataFrame) -> float:
    return average_precision_score(adata.var["truth"][markers.index], -markers["rank"])


def simulated() -> Table:
    yield "Cohort", "`clusters`", "`moderated_t`", "Selected", "False", "Specific"
    for name, make in SIMULATED.items():
        results = []
        for adata in (make(seed=seed) for seed in SEEDS):
            tables = select(adata), select(adata, "moderated_t")
            kinds, selected = adata.var["kind"][tables[0].index], tables[0]["selected"]
            false = (selected & ~kinds.isin(["marker", "isolated"])).sum() / max(selected.sum(), 1)
            specific = (kinds[: adata.var["truth"].sum()] == "subject_specific").mean()
            results.append([*(auprc(adata, each) for each in tables), selected.sum(), false, specific])
        *areas, selected, false, specific = np.mean(results, axis=0)
        yield name, *(f"{each:.3f}" for each in areas), f"{selected:.0f}", f"{false:.1%}", f"{specific:.1%}"


@contextmanager
def other_priors(**changed: object) -> Iterator[None]:
    select(confounded(n_pairs=5, n_unpaired=0))  # This loads the modules.
    with ExitStack() as stack:
        for module in [each for each in sys.modules.values() if vars(each).get("PRIORS") is PRIORS]:
            stack.enter_context(mock.patch.object(module, "PRIORS", PRIORS._replace(**changed)))
        yield


def ablations() -> Table:
    yield "Left out", "Subsamples' AUROC", "Regions found", "Found, 40% of cases", "Confounded cohort's AUPRC"
    parts = {
        "Nothing": ({}, {}),
        "Neighbours": ({"max_gap": 0}, {}),
        "Hidden factors": ({"hidden_factors": False}, {}),
        "The gain for a quieter group": ({}, {"subgroup_power": 0.0}),
        "The pairs' check": ({}, {"confounding_ratio": np.inf}),
        "That and the hidden factors": ({"hidden_factors": False}, {"confounding_ratio": np.inf}),
        "Δβ in the ranking": ({}, {"delta_beta_power": 0.0}),
        "The lower weight of isolated sites": ({"isolated_weight": 1}, {}),
    }
    for label, (options, priors) in parts.items():
        with other_priors(**priors):
            area = np.mean([held_out_auroc(name, "clusters", SEEDS[:3], **options) for name in DEVELOPMENT])
            selectors = {"clusters": mb.select.Clusters(**options)}
            found = pooled(pd.concat(recovery(name, selectors, SEEDS[:3]) for name in PLANTED[:4]))
            cohorts = [confounded(seed=seed) for seed in SEEDS[:4]]
            simulation = np.mean([auprc(each, select(each, **options)) for each in cohorts])
        yield label, f"{area:.3f}", found[0], found[2], f"{simulation:.2f}"


def guards() -> Table:
    yield (
        "Left out",
        "Regions found in counts",
        "False share",
        "Quiet without a difference",
        "Quiet with a batch",
    )
    counts = [planted(make(DATA, seed), seed) for make in KINDS.values() for seed in SEEDS]
    nulls = [mb.datasets.plant_runs(real(name), n_runs=0, seed=seed) for name in REAL for seed in SEEDS]
    batches = [with_batch(*cohort, *shift, seed) for cohort, shift, seed in product(BATCHED, SHIFTS, SEEDS)]
    parts = {
        "Nothing": {},
        "The gain for longer windows": {"length_power": 0.0},
        "The margin for a study's first find": {"first_find_margin": 1.0},
        "Genomic control": {"genomic_control": ((1.0,), (1.0,))},
    }
    for label, priors in parts.items():
        with other_priors(**priors):
            found, false = scores(partial(mb.tl.regions, **CONTRAST), counts)
            quiet = [[not select(each)["selected"].any() for each in kind] for kind in (nulls, batches)]
        yield label, f"{found:.3f}", f"{false:.1%}", *(f"{sum(each)} of {len(each)}" for each in quiet)


if __name__ == "__main__":
    tables = subsamples, strongest_sites, planted_regions, planted_by_cohort, hidden_batch, shuffled_labels
    publish({table.__name__: table for table in (*tables, simulated, ablations, guards)})
