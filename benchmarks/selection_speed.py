"""`mb.tl.select` beside cv.glmnet and limma."""

import tempfile
from pathlib import Path

import numpy as np
from anndata import AnnData
from harness import CONTRAST, best_time, command_time, header, in_new_process, r_time, row

import methbridge as mb


def select_time(adata: AnnData, method: str, repeats: int = 3) -> float:
    return best_time(lambda: mb.tl.select(adata, method=method, **CONTRAST), repeats)


def is_case(adata: AnnData) -> np.ndarray:
    return (adata.obs["condition"] == "case").to_numpy()


def whole_array() -> float:
    return select_time(mb.datasets.cdreg_simulation(2, n_sites=450_000, seed=100), "cdreg", 2)


def cdreg() -> None:
    header("CDReg, samples × sites", "Python (s)", "cv.glmnet (s)", "Ratio", "Command (s)")
    for pairs, sites in ((125, 3_000), (125, 50_000)):
        adata = mb.datasets.cdreg_simulation(2, n_pairs=pairs, n_unpaired=2 * pairs, n_sites=sites, seed=100)
        ours = select_time(adata, "cdreg")
        peer = r_time("cv.glmnet(x, y)", setup="library(glmnet)", repeats=2, x=adata.X, y=is_case(adata))
        with tempfile.TemporaryDirectory() as folder:
            adata.write_h5ad(path := Path(folder, "cohort.h5ad"))
            contrast = ["--case", "case", "--control", "control", "--method", "cdreg", "--folds", 0]
            command = command_time("discover", path, *contrast, "-o", folder, "--force")
        row(f"{adata.n_obs:,} × {sites:,}", ours, peer, peer / ours, command)
    seconds, peak = in_new_process(whole_array)
    print(f"\n500 × 450,000: {seconds:.2f} s, {seconds / ours:.1f} times the last row; peak {peak:.2f} GB.")


def site_wise_tests() -> None:
    header(
        "200 × 485,000", "moderated_t (s)", "ttest (s)", "r.limma (s)", "limma (s)", "limma on M-values (s)"
    )
    adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=200, n_sites=485_000)
    for name, missing in (("complete", 0), ("1% missing", 0.01)):
        adata.X[np.random.default_rng(0).random(adata.shape, dtype=np.float32) < missing] = np.nan
        ours = [select_time(adata, method, 2 if method == "r.limma" else 5) for method in METHODS]
        arrays = {"b": adata.X.T, "y": is_case(adata)}
        setup = "library(limma); d <- model.matrix(~ y)"
        to_m, fit = "m <- log2(b / (1 - b))", "topTable(eBayes(lmFit(m, d)), ncol(d), Inf)"
        repeats = 1 if missing else 3
        from_betas = r_time(f"{to_m}; {fit}", setup=setup, repeats=repeats, **arrays)
        row(name, *ours, from_betas, r_time(fit, setup=f"{setup}; {to_m}", repeats=repeats, **arrays))


METHODS = ("moderated_t", "ttest", "r.limma")

if __name__ == "__main__":
    cdreg()
    site_wise_tests()
