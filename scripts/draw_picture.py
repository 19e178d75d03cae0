"""Draw the README's picture from the folder of real data that `METHBRIDGE_TEST_DATA` names."""

import os
from pathlib import Path

import matplotlib.pyplot as plt

import methbridge as mb

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("METHBRIDGE_TEST_DATA", ROOT.parent / "shared"), "data")

folder = DATA / "cohorts/tcga_coad_chr21"
adata = mb.read(
    folder / "betas.tsv.gz",
    samples=folder / "samples.csv",
    annotation=[DATA / "annotation" / name for name in ("hm450_sites.tsv.gz", "hm450_manifest_hg19.tsv.gz")],
)
markers = mb.tl.select(adata, case="tumor", control="normal")
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4), width_ratios=(2, 3), layout="constrained")
mb.pl.volcano(markers, ax=left)
mb.pl.locus(adata, markers, region="chr21:38076709-38083149", ax=right)
figure.savefig(ROOT / "docs/markers.png", dpi=110)
