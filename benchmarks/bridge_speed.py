"""The R bridge beside rpy2's stock converter, and how fast Ctrl-C returns."""

import os
import signal
import threading
import time

import numpy as np
import pandas as pd
from harness import best_time, header, in_new_process, row

import methbridge as mb

SITES, SAMPLES = 485_000, 200


def named_matrix() -> mb.r.Matrix:
    betas = np.random.default_rng(0).random((SAMPLES, SITES), dtype=np.float32)
    sites, samples = (
        pd.Index([f"{prefix}{n:08}" for n in range(size)]) for prefix, size in (("cg", SITES), ("s", SAMPLES))
    )
    return mb.r.Matrix(betas.T, sites, samples)


def stock() -> float:
    from rpy2 import robjects
    from rpy2.robjects import numpy2ri

    matrix = named_matrix()

    def convert() -> None:
        converted = (robjects.default_converter + numpy2ri.converter).py2rpy(matrix.values)
        converted.rownames, converted.colnames = map(robjects.StrVector, (matrix.rows, matrix.columns))

    return best_time(convert, 1)


def interrupt() -> float:
    """In the middle of C code, which R itself does not interrupt."""
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        mb.r.call("svd", np.random.default_rng(0).random((5000, 5000)))
    except KeyboardInterrupt:
        return time.perf_counter() - start - 2
    raise RuntimeError("The call was not interrupted.")


if __name__ == "__main__":
    matrix = named_matrix()
    ours, (peer, _) = best_time(lambda: mb.r.call("dim", matrix), 4), in_new_process(stock)
    header("Matrix with names", "To the worker (s)", "rpy2's converter (s)", "Ratio", "Ctrl-C (s)")
    row(f"{SITES:,} × {SAMPLES}", ours, peer, peer / ours, interrupt())
