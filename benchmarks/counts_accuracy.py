"""`clusters` on read counts, beside DSS, dmrseq and metilene, which must be installed."""

import io
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import CONTRAST, CORES, DATA, Table, best_time, publish, r_time

import methbridge as mb

# isort: split
# harness has put the tests' folder on the path.
from count_studies import KINDS, agreement_with_reads, planted, real_counts, recovery, simulated

SEEDS = range(100, 120)


def write_for_metilene(adata: AnnData) -> list[str]:
    """Returns the command."""
    adata = adata[np.argsort(adata.obs["condition"] == "case"), adata.var.sort_values(["chrom", "pos"]).index]
    names = [f"{int(label == 'case')}_{row}" for row, label in enumerate(adata.obs["condition"])]
    table = adata.var[["chrom", "pos"]].join(pd.DataFrame(adata.X.T, adata.var_names, names))
    table.to_csv("betas.tsv", sep="\t", index=False, na_rep=".", float_format="%.4f")
    Path("header.tsv").write_text("\t".join(table.columns) + "\n")
    # Its default correction is Bonferroni's, where the other callers control the false discovery rate.
    return ["metilene", "-c", "2", "-t", str(CORES), "-H", "header.tsv", "betas.tsv"]


def metilene(adata: AnnData) -> pd.DataFrame:
    text = subprocess.run(write_for_metilene(adata), capture_output=True, text=True, check=True).stdout
    names = ["chrom", "start", "end", "q_value"]
    table = pd.read_csv(io.StringIO(text), sep="\t", comment="#", header=0, usecols=range(4), names=names)
    return table[table["q_value"] <= 0.05].assign(start=lambda own: own["start"] + 1)


def scores(find: Callable[[AnnData], pd.DataFrame], studies: list[AnnData]) -> tuple[float, float]:
    """The share of the planted regions that is found, and the share of the finds that is false."""
    found, false, n_planted, n_finds = np.sum(
        [(*recovery(each, own := find(each)), len(own)) for each in studies], axis=0
    )
    return found / n_planted, false / max(n_finds, 1)


def count_regions() -> Table:
    regions = partial(mb.tl.regions, **CONTRAST)
    finders: dict[str, Callable[[AnnData], pd.DataFrame]] = {
        "`clusters`": regions,
        "DSS, smoothed": partial(regions, method="r.dss", r_args={"smoothing": True}),
        "dmrseq": partial(regions, method="r.dmrseq"),
        "metilene": metilene,
    }
    yield "Study", *finders
    results = []
    for name, make in KINDS.items():
        studies = [planted(make(DATA, seed), seed) for seed in SEEDS[:2]]
        results.append([scores(find, studies) for find in finders.values()])
        yield name, *(f"{found:.2f} at {false:.0%}" for found, false in results[-1])
    yield "Mean", *(f"{found:.2f} at {false:.0%}" for found, false in np.mean(results, axis=0))


def count_kinds() -> Table:
    yield "Study", "Found", "False share", "Studies without a difference that give no region"
    find, results = partial(mb.tl.regions, **CONTRAST), []
    for name, make in KINDS.items():
        found, false = scores(find, [planted(make(DATA, seed), seed) for seed in SEEDS])
        n_quiet = sum(find(planted(make(DATA, seed), seed, 0)).empty for seed in SEEDS)
        results.append((found, false))
        yield name, f"{found:.2f}", f"{false:.0%}", f"{n_quiet} of {len(SEEDS)}"
    yield (
        "Mean",
        *(f"{value:{form}}" for value, form in zip(np.mean(results, axis=0), (".2f", ".0%"), strict=True)),
        "",
    )


def count_sites() -> Table:
    yield "Method", "Selected", "Of the obvious sites", "Selected with Fisher's p over 0.2"
    adata = real_counts(DATA, "wgbs_h1_imr90_chr21")
    for method in ("clusters", "moderated_t"):
        selected = mb.tl.select(adata, method=method, case="imr90", control="h1")["selected"]
        yield (
            f"`{method}`",
            f"{selected.sum():,}",
            *(f"{each:.1%}" for each in agreement_with_reads(adata, selected)),
        )


def count_speed() -> Table:
    yield "Peer", "Peer (s)", "`mb.tl.regions` (s)", "Ratio"
    adata = planted(simulated(3, (10, 10), DATA, SEEDS[0]), SEEDS[0])
    ours, command = best_time(lambda: mb.tl.regions(adata, **CONTRAST), 7), write_for_metilene(adata)
    depth = np.asarray(adata.layers["coverage"]).T
    peers = {
        "metilene": best_time(lambda: subprocess.run(command, capture_output=True, check=True)),
        "DSS": r_time(
            f"tests <- DMLtest(reads, which(case > 0), which(case == 0), smoothing = TRUE, ncores = {CORES});"
            "nrow(callDMR(tests))",
            setup="library(DSS); reads <- BSseq(chr = rep(1, nrow(m)), pos = pos, M = m, Cov = n,"
            "sampleNames = paste0('s', seq_along(case)))",
            repeats=1,
            m=np.nan_to_num(adata.X.T * depth).round(),
            n=depth,
            pos=adata.var["pos"].to_numpy(float),
            case=(adata.obs["condition"] == "case").to_numpy(),
        ),
    }
    for name, seconds in peers.items():
        yield name, seconds, ours, seconds / ours


if __name__ == "__main__":
    publish({table.__name__: table for table in (count_regions, count_kinds, count_sites, count_speed)})
