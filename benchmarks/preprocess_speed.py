"""Reading and preprocessing beside minfi, ChAMP, impute and pandas. An absent peer shows as nan."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import CORES, DATA, best_time, command_time, header, in_new_process, r_time, row, write_idats

import methbridge as mb

MANIFEST = [DATA / f"annotation/hm450_{name}.tsv.gz" for name in ("manifest_hg19", "controls")]


def compared(step: str, ours: float, peer: float, command: float | str = "") -> None:
    row(step, ours, peer, peer / ours, command)


def write_arrays(folder: Path, n_samples: int) -> None:
    """One real green channel, with noise, and a shuffled copy for red."""
    beads = pd.read_csv(next(DATA.glob("idat/450k_minfi_subset/*all_beads*")), sep="\t")
    rng = np.random.default_rng(0)
    for number in range(n_samples):
        channels = (
            (means * rng.lognormal(0, 0.1, len(beads))).clip(1, 65535)
            for means in (beads["Mean"].to_numpy(), rng.permutation(beads["Mean"]))
        )
        write_idats(folder / f"s{number}", beads["address"], *channels)


def idats(folder: Path, n_samples: int = 40) -> None:
    write_arrays(folder, n_samples)
    ours = best_time(lambda: mb.read(folder, annotation=MANIFEST), 2)
    setup = f"""library(minfi); library(IlluminaHumanMethylation450kmanifest)
        library(IlluminaHumanMethylation450kanno.ilmn12.hg19)
        files <- sub("_Grn.idat", "", list.files("{folder}", "_Grn", full.names = TRUE))"""
    noob = "function(part) getBeta(preprocessNoob(read.metharray(part)))"
    peer = r_time(
        f"parallel::mclapply(split(files, 1:{CORES}), {noob}, mc.cores = {CORES})", setup=setup, repeats=1
    )
    annotations = [f"--annotation={path}" for path in MANIFEST]
    command = command_time("convert", folder, *annotations, "-o", folder / "out.h5ad", "--force", repeats=1)
    compared(f"IDATs to noob betas, {n_samples} arrays of 450k", ours, peer, command)


def bmiq(n_samples: int = 8) -> None:
    sites = mb.io.read_annotation(MANIFEST[0]).sites
    rng, is_two = np.random.default_rng(0), (sites["design"] == "II").to_numpy()
    shapes = np.array([[2, 30], [4, 4], [30, 3]])[rng.choice(3, len(sites), p=[0.4, 0.2, 0.4])]
    betas = rng.beta(*shapes.T, (n_samples, len(sites)))
    betas[:, is_two] = 0.06 + 0.84 * betas[:, is_two]
    adata = AnnData(betas.astype(np.float32), var=sites)
    ours = best_time(lambda: mb.pp.normalize(adata, "bmiq", copy=True))
    setup = f"""library(ChAMP); data(probeInfoALL.lv)
        rows <- sample(length(probeInfoALL.lv$probeID))
        rows <- rows[order(probeInfoALL.lv$Design[rows])]
        b <- b[order(two), ]; dimnames(b) <- list(probeInfoALL.lv$probeID[rows], 1:{n_samples})"""
    peer = r_time(f"champ.norm(b, cores = {CORES})", setup=setup, repeats=1, b=betas.T, two=is_two)
    compared(f"BMIQ, {n_samples} arrays of 450k", ours, peer)


def imputation() -> None:
    adata = mb.datasets.confounded_cohort(n_pairs=50, n_unpaired=100, n_sites=100_000)
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.01] = np.nan
    ours = best_time(lambda: mb.pp.impute(adata, copy=True))
    compared(
        "EM imputation, 200 × 100,000, 1% missing",
        ours,
        r_time("impute::impute.knn(b)", repeats=1, b=adata.X.T),
    )


def read_time(path: Path) -> float:
    return best_time(lambda: mb.read(path), 2)


def table(folder: Path) -> None:
    betas = np.random.default_rng(0).random((200, 485_000), dtype=np.float32).round(4)
    ids = pd.DataFrame(index=[f"cg{number:08}" for number in range(betas.shape[1])])
    path = mb.write(AnnData(betas, var=ids), folder / "betas.tsv")
    ours, peak = in_new_process(read_time, path)
    peer = best_time(lambda: pd.read_csv(path, sep="\t", index_col=0), 2)
    command = command_time("convert", path, "-o", folder / "out.h5ad", "--force", repeats=1)
    compared(
        f"TSV, 485,000 × 200 (peak {peak:.2f} GB for a matrix of {betas.nbytes / 1e9:.2f})",
        ours,
        peer,
        command,
    )


if __name__ == "__main__":
    header("Step", "Python (s)", "Peer (s)", "Ratio", "Command (s)")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        steps = {
            "table": lambda: table(Path(first)),
            "idats": lambda: idats(Path(second)),
            "bmiq": bmiq,
            "imputation": imputation,
        }
        for name in sys.argv[1:] or steps:
            steps[name]()
