"""`ewas` beside limma, sva and loops of `rlm` and `coxph`, at 500 samples with ten terms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from cohorts import Simulation
from harness import CORES, command, in_python, publish, r_time
from speed import HEADING, LOAD, OUT, line

import methbridge as mb

TERMS = [f"x{number}" for number in range(10)]
FORMULA = "~ " + " + ".join(TERMS)
TO_M = "m <- log2(b / (1 - b))"
# R's loops are timed on so many sites, spread over all cores, and scaled up.
LOOPED_SITES = 2000
LOOP = f"{TO_M}; parallel::mclapply(seq_len(nrow(m)), function(i) fit(m[i, ]), mc.cores = {CORES})"
RLM = "fit <- function(y) sandwich::vcovHC(MASS::rlm(y ~ x, maxit = 200), 'HC0')[2, 2]; fit(b[1, ])"
COXPH = "library(survival); fit <- function(y) vcov(coxph(Surv(time, event) ~ y + x))[1, 1]; fit(b[1, ])"


def stored(n_samples: int, n_sites: int, missing: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    adata, rng = (
        Simulation(n_samples, n_sites, missing=missing).cohort().to_memory(),
        np.random.default_rng(100),
    )
    sheet = {
        "x": rng.normal(size=(n_samples, 10)),
        "time": rng.integers(1, 500, n_samples),
        "event": rng.integers(0, 2, n_samples),
    }
    adata.obs = adata.obs.join(pd.DataFrame(sheet["x"], adata.obs_names, TERMS)).assign(
        time=sheet["time"], event=sheet["event"]
    )
    mb.write(adata, "cohort.h5ad", force=True)
    return adata.X.T, sheet


def ours(
    arguments: str, *options: object, repeats: int = 3
) -> tuple[tuple[float, float], tuple[float, float]]:
    return (
        in_python(f"mb.tl.ewas(a, {FORMULA!r}, {arguments})", LOAD, repeats),
        command("ewas", "cohort.h5ad", "--formula", FORMULA, *options, *OUT),
    )


def ewas() -> Iterator[tuple[object, ...]]:
    yield HEADING
    for missing in (0, 0.01):
        betas, sheet = stored(500, 100_000, missing)
        shape, design = "500 × 100,000" + ", 1% missing" * bool(missing), "d <- model.matrix(~ x)"
        peer = r_time(
            f"{TO_M}; topTable(eBayes(lmFit(m, d)), 2, Inf)",
            setup=f"library(limma); {design}",
            repeats=1,
            b=betas,
            **sheet,
        )
        yield line("`moderated_t`", shape, *ours("test='x0'", "--test", "x0"), "limma from betas", peer)
        for name, setup, arguments, options in (
            ("robust", RLM, "test='x0', method='robust'", ("--test", "x0", "--method", "robust")),
            ("cox", COXPH, "survival=('time', 'event')", ("--survival", "time,event")),
        ):
            peer = (
                r_time(LOOP, setup=setup, repeats=1, b=betas[:LOOPED_SITES], **sheet)
                * len(betas)
                / LOOPED_SITES
            )
            yield line(
                f"`{name}`",
                shape,
                *ours(arguments, *options, repeats=2),
                f"a loop of `{'rlm' if setup is RLM else 'coxph'}`",
                peer,
            )

        betas, sheet = stored(500, 20_000, missing)
        # sva takes no missing values.
        filled = np.where(np.isnan(betas), np.nanmean(betas, axis=1, keepdims=True), betas)
        peer = r_time(
            f"{TO_M}; sva::sva(m, d, d[, -2], n.sv = 5)",
            setup=f"library(sva); {design}",
            repeats=1,
            b=filled,
            **sheet,
        )
        timed = ours("test='x0', surrogates=5", "--test", "x0", "--surrogates", 5)
        yield line("Five surrogates and the test", shape.replace("100,", "20,"), *timed, "`sva` alone", peer)
    stored(500, 485_000, 0.01)
    yield line(
        "`moderated_t` with surrogates",
        "500 × 485,000, 1% missing",
        *ours("test='x0', surrogates='auto'", "--test", "x0", "--surrogates", "auto", repeats=1),
    )


if __name__ == "__main__":
    publish({"ewas": ewas})
