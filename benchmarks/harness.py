"""Timing beside a peer in one run. Both sides get the same cores, and each time is the best of a few."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import methbridge as mb
from methbridge.core.parallel import worker_count

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import write_idats as write_idats

warnings.simplefilter("ignore", mb.MethbridgeWarning)
CONTRAST = {"case": "case", "control": "control"}
CORES = worker_count()
DATA = Path(os.environ.get("METHBRIDGE_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve() / "data"


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def r_time(timed: str, *, setup: str = "", repeats: int = 3, **arrays: NDArray[Any]) -> float:
    return r_result(f"{timed}; 0", setup=setup, repeats=repeats, **arrays)[1]


def r_result(
    timed: str, *, setup: str = "", repeats: int = 1, **arrays: NDArray[Any]
) -> tuple[NDArray[Any], float]:
    """What `timed` gives in plain Rscript after `setup`, and its seconds. NaN without a package."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, values in arrays.items():
            values.astype(np.float64).T.tofile(Path(folder, name))
            lines.append(f'{name} <- readBin("{name}", "double", {values.size})')
            if values.ndim > 1:
                lines.append(f"dim({name}) <- c{values.shape}")
        lines += [setup, f"work <- function() {{{timed}}}"]
        lines += [f'seconds <- replicate({repeats}, system.time(value <<- work())[["elapsed"]])']
        lines += ['cat("\\n", as.numeric(value), min(seconds))']
        Path(folder, "peer.R").write_text("\n".join(lines))
        result = subprocess.run(["Rscript", "peer.R"], cwd=folder, capture_output=True, text=True)
    if "there is no package called" in result.stderr:
        return np.empty(0), np.nan
    if result.returncode:
        raise RuntimeError(result.stderr)
    *numbers, seconds = map(float, result.stdout.splitlines()[-1].split())
    return np.array(numbers), seconds


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = work(*arguments)
    status = Path("/proc/self/status")
    if status.exists():  # Linux carries ru_maxrss over from the parent
        return result, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of `work`, and the peak memory in GB of a fresh process that ran it."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def command_time(*arguments: object, repeats: int = 2) -> float:
    command = [sys.executable, "-m", "methbridge", *map(str, arguments)]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def row(*cells: object) -> None:
    print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")
    sys.stdout.flush()


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
