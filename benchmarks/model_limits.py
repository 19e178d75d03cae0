"""When the default model makes no call, how it does on part of a sample, and whether its intervals hold."""

import numpy as np
import pandas as pd
from anndata import AnnData
from default_model import DEVELOPMENT, KEPT_OUT, cohort, two_groups
from harness import CONTRAST, Table, publish
from scipy import stats

import methbridge as mb
from methbridge._runtime.errors import quiet

BRAIN, TUMOUR = "brain_tumours_9_classes", {"case": "tumor", "control": "normal"}
# The share of the sites that is measured, and the reads at each.
PARTS = {
    "Whole": (1, None),
    "Half of the sites": (0.5, None),
    "One read at half": (0.5, 1),
    "One read at a tenth": (0.1, 1),
}


def part_of(adata: AnnData, share: float, depth: int | None, rng: np.random.Generator) -> AnnData:
    adata, is_kept = adata.copy(), rng.random(adata.shape) < share
    if depth:
        adata.X = (rng.binomial(depth, adata.X) / depth).astype(np.float32)
        adata.layers["coverage"] = (depth * is_kept).astype(np.uint16)
    adata.X[~is_kept] = np.nan
    return adata


def partial_samples() -> Table:
    """A sample without a call counts as wrong."""
    yield "What is measured", "Right", "No call", "Confidence over 0.9", "Right among those"
    adata, rng, tables = cohort(BRAIN), np.random.default_rng(100), {title: [] for title in PARTS}
    for train, test in mb.tl.SubjectSplitter(random_state=100).split(None, adata.obs["condition"]):
        model = mb.tl.train(adata[train], classes="all")
        for title, part in PARTS.items():
            tables[title] += [mb.tl.predict(part_of(adata[test], *part, rng), model=model) for _ in range(3)]
    for title, parts in tables.items():
        table = pd.concat(parts)
        is_right = table["prediction"].to_numpy() == adata.obs["condition"][table.index].to_numpy()
        is_sure = table.filter(regex="^p_").max(axis=1).to_numpy() > 0.9
        shares = is_right, table["prediction"].isna(), is_sure, is_right[is_sure]
        yield title, *(f"{each.mean():.3f}" for each in shares)


def _without_call(model: mb.tl.Model, adata: AnnData) -> pd.Series:
    return mb.tl.predict(adata, model=model)["prediction"].isna()


def left_out_classes() -> Table:
    yield "Cohort", "Class left out", "No call for it", "Calls for the known classes"
    tissues = cohort("hansen2011_pancancer")
    for name, adata, column in (
        ("Brain tumours", cohort(BRAIN), "condition"),
        ("Sorted blood", cohort("sorted_blood_epic"), "condition"),
        ("Normal tissues", tissues[tissues.obs["condition"] == "normal"], "tissue"),
    ):
        labels = adata.obs[column].astype(str)
        is_new = labels.groupby(labels).cumcount() % 4 == 3
        for label in sorted(labels.unique()):
            model = mb.tl.train(adata[~is_new & (labels != label)], classes="all", condition=column)
            unknown = _without_call(model, adata[labels == label])
            known = ~_without_call(model, adata[is_new & (labels != label)])
            yield name, label, *(f"{each.sum()} of {len(each)}" for each in (unknown, known))


def other_studies() -> Table:
    yield "Trained on", "Applied to", "Calls", "Right among them", "Told as shifted"
    colon, liver, mucinous = map(cohort, ("tcga_coad_450k", "liver_hcv_450k", "mucinous_jhu_tcga"))
    brain, breast = cohort(BRAIN), two_groups(*DEVELOPMENT["Breast, ER status"])
    is_aa, is_jhu = colon.obs["subject"].str[5:7] == "AA", mucinous.obs["study"] == "JHU"
    is_icgc, is_bh = brain.obs["source"] == "ICGC", breast.obs["hospital"].isin(["BH", "A2"])
    is_normal = liver.obs["condition"] == "normal"
    for first, training, question, second, new in (
        ("Colon", colon, TUMOUR, "Normal liver", liver[is_normal]),
        ("Colon", colon[~is_aa], TUMOUR, "Another hospital", colon[is_aa]),
        ("Breast", breast[~is_bh], CONTRAST, "Two other hospitals", breast[is_bh]),
        ("Brain tumours", brain[~is_icgc], {"classes": "all"}, "Another study", brain[is_icgc]),
        ("Mucinous, TCGA", mucinous[~is_jhu], TUMOUR, "JHU, other organs", mucinous[is_jhu]),
        ("Mucinous, JHU", mucinous[is_jhu], TUMOUR, "TCGA, other organs", mucinous[~is_jhu]),
    ):
        model = mb.tl.train(training, **question)
        with quiet() as notes:
            calls = mb.tl.predict(new, model=model)["prediction"].dropna()
        right = (calls.to_numpy() == new.obs["condition"][calls.index].to_numpy()).sum()
        is_told = any("shifted" in note for note in notes)
        yield first, second, f"{len(calls)} of {new.n_obs}", right, "yes" if is_told else "no"


def interval_coverage(draws: int = 50, size: int = 60) -> Table:
    """The truth is what the saved model reaches on the rest of the cohort."""
    names = ("auroc", "sensitivity", "specificity")
    of_auroc = "AUROC covered", "AUROC under its interval", "AUROC's width"
    yield "Question", *of_auroc, "Rates covered", "Rates' width over Wilson's"
    questions = DEVELOPMENT | KEPT_OUT
    for title in ("Arthritis, 658 samples", "MGMT in glioma", "Breast, ER status", "Sex at clock sites"):
        adata = two_groups(*questions[title])[:, :1000].copy()
        covered, flattered, widths, ratios = [], [], [], []
        for seed in range(draws):
            is_drawn = np.random.default_rng(seed).permutation(adata.n_obs) < size
            model, rest = mb.tl.train(adata[is_drawn], **CONTRAST, seed=seed), adata[~is_drawn]
            calls = mb.tl.predict(rest, model=model, call_unlike=True)
            told, true = model.evaluation.iloc[0], mb.tl.evaluate(calls, truth=rest.obs["condition"]).iloc[0]
            covered.append([told[f"{name}_low"] <= true[name] <= told[f"{name}_high"] for name in names])
            flattered.append(true["auroc"] < told["auroc_low"])
            widths.append(told["auroc_high"] - told["auroc_low"])
            for name, n in zip(names[1:], (told["cases"], told["samples"] - told["cases"]), strict=True):
                low, high = stats.binomtest(round(told[name] * n), int(n)).proportion_ci(method="wilson")
                ratios.append((told[f"{name}_high"] - told[f"{name}_low"]) / (high - low))
        shares = np.mean(covered, axis=0)
        areas = f"{shares[0]:.0%}", f"{np.mean(flattered):.0%}", np.mean(widths)
        yield title, *areas, f"{shares[1:].mean():.0%}", np.mean(ratios)


if __name__ == "__main__":
    publish(
        {
            each.__name__: each
            for each in (partial_samples, left_out_classes, other_studies, interval_coverage)
        }
    )
