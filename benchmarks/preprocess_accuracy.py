"""BMIQ and noob against R's reference outputs, and imputation on masked values of the real cohorts."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import DATA, header, row, write_idats

import methbridge as mb


def bmiq() -> None:
    given, expected = (
        pd.read_csv(DATA.parent / f"reference/bmiq/{name}.csv.gz", index_col=0)
        for name in ("input", "output_v1_3_type2")
    )
    adata = AnnData(given.drop(columns="design").T, var=given[["design"]])
    mb.pp.normalize(adata, "bmiq")
    error = (adata.to_df().T.loc[expected.index] - expected).abs()
    print(
        f"BMIQ against version 1.3, worst sample: mean {error.mean().max():.4f}, maximum "
        f"{error.max().max():.4f}"
    )


def noob() -> None:
    manifest = [DATA / f"annotation/hm27_{name}.tsv.gz" for name in ("manifest", "controls")]
    try:
        minfi = mb.read(DATA / "idat/27k", annotation=manifest, engine="r.minfi").X
    except mb.RUnavailableError as error:
        print(error)
        return
    error = np.abs(mb.read(DATA / "idat/27k", annotation=manifest).X - minfi)
    print(f"Noob against minfi, five real arrays: maximum {error.max():.1e}")


def noob_without_controls() -> None:
    green, red = (
        pd.read_csv(DATA / f"idat/450k_minfi_subset/{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("green", "red")
    )
    sites = mb.io.read_annotation(DATA / "annotation/hm450_manifest_hg19.tsv.gz").sites
    sites = sites[sites["address_a"].isin(green.index)]
    with tempfile.TemporaryDirectory() as folder:
        for sample in green:
            write_idats(Path(folder, sample), green.index, green[sample], red[sample])

        def betas(*arrays: str) -> np.ndarray:
            controls = [DATA / f"annotation/{array}_controls.tsv.gz" for array in arrays]
            return mb.read(folder, annotation=[sites, *controls]).X[:, sites["design"] == "II"]

        for name, other in (("EPIC's controls", betas("epic")), ("no controls", betas())):
            error = np.abs(other - betas("hm450"))
            print(
                f"Noob on 450k with {name}, type II probes: mean {error.mean():.4f}, maximum "
                f"{error.max():.4f}"
            )


def imputation() -> None:
    header("Cohort, 5% masked", "`em`", "`r.knn`", "`mean`")
    for folder in sorted((DATA / "cohorts").iterdir()):
        adata = mb.read(folder / "betas.tsv.gz")
        truth, hidden = adata.X.copy(), np.random.default_rng(100).random(adata.shape) < 0.05
        adata.X[hidden] = np.nan
        errors = (
            (mb.pp.impute(adata, method, copy=True).X - truth)[hidden] for method in ("em", "r.knn", "mean")
        )
        row(folder.name, *(f"{np.sqrt(np.nanmean(np.square(error))):.4f}" for error in errors))


if __name__ == "__main__":
    bmiq()
    noob()
    noob_without_controls()
    imputation()
