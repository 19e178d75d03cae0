"""`clusters` beside `moderated_t` on a whole array, and what its first call costs."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from anndata import AnnData
from harness import CONTRAST, best_time, header, row

import methbridge as mb
from methbridge.core.parallel import single_threaded_blas

FIRST_CALL = """
import time, warnings, methbridge as mb
warnings.simplefilter("ignore", mb.MethbridgeWarning)
adata = mb.datasets.{simulator}(seed=100)
mb.tl.select(adata, method="moderated_t", case="case", control="control")
for _ in range(2):
    start = time.perf_counter()
    mb.tl.select(adata, method="clusters", case="case", control="control")
    print(time.perf_counter() - start)
"""


def side_by_side(name: str, adata: AnnData) -> None:
    """The methods take turns, so that a busy spell slows both."""
    calls = [partial(mb.tl.select, adata, method=each, **CONTRAST) for each in ("clusters", "moderated_t")]
    ours, peer = np.min([[best_time(call, 1) for call in calls] for _ in range(4)], axis=0)
    row(name, ours, peer, ours / peer)


def whole_array() -> None:
    header("485,000 × 200", "clusters (s)", "moderated_t (s)", "Ratio")
    for n_pairs in (0, 100, 50):
        size = {"n_pairs": n_pairs, "n_unpaired": 200 - 2 * n_pairs, "n_sites": 485_000}
        with single_threaded_blas():  # The simulator's many small products crawl on shared threads.
            adata = mb.datasets.confounded_cohort(**size, effect=0.5, seed=100)
        side_by_side(f"{n_pairs} pairs", adata)
    adata.X[np.random.default_rng(0).random(adata.shape, dtype=np.float32) < 0.01] = np.nan
    side_by_side("50 pairs, 1% missing", adata)


def first_calls() -> None:
    header("3,000 × 500", "First call ever (s)", "First in a process (s)", "Later (s)")
    for simulator in ("confounded_cohort", "cdreg_simulation"):
        command = [sys.executable, "-c", FIRST_CALL.format(simulator=simulator)]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (subprocess.check_output(command, env=environment).split() for _ in range(2))
        row(simulator, float(cold[0]), float(warm[0]), float(warm[1]))


if __name__ == "__main__":
    whole_array()
    first_calls()
