"""Windows chosen in half of a real cohort's subjects, judged in the other half.

The score was tuned on the first four cohorts, with splits from seeds below 100.
"""

from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import DATA, Table, publish

import methbridge as mb

TUNED = ["tcga_coad_chr21", "tcga_coad_450k", "tcga_luad_450k", "lung_cis_450k"]
KEPT_OUT = ["tcga_kirp_27k", "liver_hcv_450k", "hansen2011_pancancer", "prostate_epic_chr7"]
SEEDS, TOP, QUIET, CAUGHT = range(100, 110), 5, 0.08, 0.8
CONTRAST = {"case": "tumor", "control": "normal"}


def cohort(name: str) -> AnnData:
    manifest = ["hm450_manifest_hg19", "hm450_genes"] if "450k" in name or "chr21" in name else []
    manifest += {
        "tcga_kirp_27k": ["hm27_manifest"],
        "prostate_epic_chr7": ["epic_chr7_illumina_columns"],
    }.get(name, [])
    folder = DATA / "cohorts" / name
    annotation = [DATA / f"annotation/{each}.tsv.gz" for each in manifest] or None
    adata = mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv", annotation=annotation)
    adata.obs["condition"] = adata.obs["condition"].astype(str).replace("carcinoma_in_situ", "tumor")
    adata = adata[adata.obs["condition"].isin(CONTRAST.values())].copy()
    mb.pp.clean(adata)
    return adata


def halves(adata: AnnData, seed: int) -> list[AnnData]:
    splitter = mb.tl.SubjectSplitter(2, random_state=seed)
    return [
        adata[rows].copy()
        for rows in next(splitter.split(None, adata.obs["condition"], adata.obs["subject"]))
    ]


def judged(first: AnnData, second: AnnData, folds: int = 5) -> pd.DataFrame:
    """The top windows of `first`, with what they do in `second`."""
    windows = mb.tl.assay_markers(first, folds=folds, **CONTRAST)
    is_tumor = (second.obs["condition"] == "tumor").to_numpy()
    betas = mb.tl.window_betas(second, windows=windows)
    panel = windows.dropna(subset="panel").sort_values("panel")
    by_panel = (betas[panel.index] > panel["panel_cutoff"]).any(axis=1)
    positive = (betas > windows["cutoff"]).where(betas.notna()).astype(float)
    # The single sites that meet the target in the second half itself.
    normals, tumors = second.to_df()[~is_tumor], second.to_df()[is_tumor]
    possible = (normals.mean() < QUIET) & ((tumors > normals.max() + 0.05).mean() >= CAUGHT)
    return windows.assign(
        new_level=betas[~is_tumor].mean(),
        new_sensitivity=positive[is_tumor].mean(),
        new_specificity=1 - positive[~is_tumor].mean(),
        possible=possible.sum(),
        panel_reported=panel["panel_sensitivity"].iloc[-1],
        panel_new=by_panel[is_tumor].mean(),
        panel_new_specificity=1 - by_panel[~is_tumor].mean(),
    ).head(TOP)


def silent_sites() -> Table:
    yield "Cohort", "Silent sites", "In the top 25 windows"
    adata = cohort("tcga_coad_chr21")
    means = adata.to_df().groupby(adata.obs["condition"]).mean()
    silent = adata.var_names[(means.loc["normal"] < 0.1) & (means.loc["tumor"] - means.loc["normal"] > 0.3)]
    held = mb.tl.assay_markers(adata, **CONTRAST)["sites"].head(25).str.split(";").explode()
    yield "tcga_coad_chr21", len(silent), silent.isin(held).sum()


@cache
def top_windows(name: str) -> pd.DataFrame:
    adata = cohort(name)
    return pd.concat([judged(*halves(adata, seed)) for seed in SEEDS])


def percents(*shares: pd.Series) -> list[str]:
    return ["–" if np.isnan(share.mean()) else f"{share.mean():.0%}" for share in shares]


def assay_windows() -> Table:
    yield (
        "Cohort",
        "Tumours / normals",
        "Good sites",
        "Mean in normals",
        "Windows under 0.08",
        "Windows that catch 80%",
    )
    for name in TUNED + KEPT_OUT:
        top, sizes = top_windows(name), cohort(name).obs["condition"].value_counts()
        figures = f"{top['possible'].median():.0f}", f"{top['new_level'].mean():.3f}"
        shares = percents(top["new_level"] < QUIET, top["new_sensitivity"] >= CAUGHT)
        yield name, f"{sizes['tumor']} / {sizes['normal']}", *figures, *shares


def assay_figures() -> Table:
    single = "Apparent", "Reported", "Other half", "Within the interval", "Specificity"
    yield "Cohort", *single, "Panel, reported", "Panel, other half", "Panel's specificity"
    for name in TUNED + KEPT_OUT:
        top = top_windows(name)
        held = top["new_sensitivity"].between(top["sensitivity_low"], top["sensitivity_high"])
        yield (
            name,
            *percents(
                *(top[column] for column in ("apparent_sensitivity", "sensitivity", "new_sensitivity")),
                held.where(top["sensitivity"].notna()).astype(float),
                *(
                    top[column]
                    for column in ("new_specificity", "panel_reported", "panel_new", "panel_new_specificity")
                ),
            ),
        )


if __name__ == "__main__":
    publish({table.__name__: table for table in (assay_windows, assay_figures, silent_sites)})
