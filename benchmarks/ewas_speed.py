"""`ewas` beside limma, sva and loops of `rlm` and `coxph`, at 500 samples with ten terms."""

import numpy as np
import pandas as pd
from cohorts import Simulation
from harness import CORES, Table, command, in_python, publish, r_time
from speed import HEADING, LOAD, NO_COMMAND, OUT, line

import methbridge as mb

TERMS = [f"x{number}" for number in range(10)]
FORMULA = "~ " + " + ".join(TERMS)
DESIGN, TEST = "d <- model.matrix(~ x)", "test='x0'"
TO_M = "m <- log2(b / (1 - b))"
# R's loops are timed on so many sites on one core, and scaled up as if they ran on all cores without loss.
LOOPED_SITES = 300
LOOP = f"{TO_M}; apply(m, 1, fit)"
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
        time=sheet["time"], event=sheet["event"], slide=[f"s{n}" for n in rng.permutation(n_samples) // 8]
    )
    mb.write(adata, "cohort.h5ad", force=True)
    return adata.X.T, sheet


def timed(arguments: str, repeats: int = 2) -> tuple[float, float]:
    return in_python(f"mb.tl.ewas(a, {FORMULA!r}, {arguments})", LOAD, repeats)


def ewas() -> Table:
    yield HEADING
    for missing in (0, 0.01):
        betas, sheet = stored(500, 100_000, missing)
        limma = f"{TO_M}; topTable(eBayes(lmFit(m, d)), 2, Inf)"
        peer = r_time(limma, setup=f"library(limma); {DESIGN}", repeats=1, b=betas, **sheet)
        shape = "500 × 100,000" + ", 1% missing" * bool(missing)
        yield line("`moderated_t`", shape, timed(TEST, 3), NO_COMMAND, "limma from betas", peer)


def ewas_loops() -> Table:
    yield HEADING
    for missing in (0, 0.01):
        betas, sheet = stored(500, 20_000, missing)
        shape = "500 × 20,000" + ", 1% missing" * bool(missing)
        for name, looped, setup, arguments in (
            ("robust", "rlm", RLM, f"{TEST}, method='robust'"),
            ("cox", "coxph", COXPH, "survival=('time', 'event')"),
        ):
            seconds = r_time(LOOP, setup=setup, repeats=2, b=betas[:LOOPED_SITES], **sheet)
            peer = seconds * len(betas) / LOOPED_SITES / CORES
            yield line(f"`{name}`", shape, timed(arguments), NO_COMMAND, f"a loop of `{looped}`", peer)


def ewas_slides() -> Table:
    yield "Method", "Missing", "Three terms", "With 100 slides", "Ratio"
    methods = {name: f"{TEST}, method={name!r}" for name in ("robust", "diffvar")}
    for missing in (0, 0.01):
        stored(800, 20_000, missing)
        for name, arguments in (methods | {"cox": "survival=('time', 'event')"}).items():
            plain, adjusted = (
                in_python(f"mb.tl.ewas(a, '~ x0 + x1 + x2{more}', {arguments})", LOAD, 2)[0]
                for more in ("", " + slide")
            )
            yield (
                f"`{name}`",
                f"{missing:.0%}",
                f"{plain:.2f} s",
                f"{adjusted:.2f} s",
                f"{adjusted / plain:.1f}",
            )


def ewas_surrogates() -> Table:
    yield HEADING
    # sva takes no missing values.
    betas, sheet = stored(500, 20_000, 0)
    sva = f"{TO_M}; sva::sva(m, d, d[, -2], n.sv = 5)"
    peer = r_time(sva, setup=f"library(sva); {DESIGN}", repeats=1, b=betas, **sheet)
    ours = timed(f"{TEST}, surrogates=5")
    yield line("Five surrogates and the test", "500 × 20,000", ours, NO_COMMAND, "`sva`", peer)
    stored(500, 485_000, 0.01)
    whole = command("ewas", "cohort.h5ad", "--formula", FORMULA, "--test", "x0", "--surrogates", "auto", *OUT)
    yield line("`moderated_t` with surrogates", "500 × 485,000, 1% missing", NO_COMMAND, whole)


if __name__ == "__main__":
    publish({table.__name__: table for table in (ewas, ewas_loops, ewas_slides, ewas_surrogates)})
