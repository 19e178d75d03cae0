"""Cohorts past memory, the cost of ten times the size, and two Dask workers against one."""

import os
import shutil
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from cohorts import MANIFEST, Simulation, write_arrays
from distributed import Client, LocalCluster
from harness import CONTRAST, Table, best_time, command, in_python, publish

import methbridge as mb
from methbridge.matrix.disk import ArrayFile
from methbridge.tl._held_out import fold

LABELS = "--case", "case", "--control", "control"
WARM_UP = "[mb.tl.select(a[:20, :999].to_memory(), method=m, **C) for m in ('cdreg', 'clusters')]"
OUT = "-o", "out", "--force"


def bisulfite() -> Table:
    yield "Input", "Command", "Time (s)", "Peak (GB)"
    Simulation(40, 5_000_000, paired=0.5).write_calls(Path("calls"))
    given = "40 Bismark files of 5 million sites"
    yield given, "`convert`", *command("convert", "calls", "--samples", "calls.csv", "-o", "cohort.zarr")
    yield (
        given,
        "`discover`, from the files",
        *command("discover", "calls", "--samples", "calls.csv", *LABELS, *OUT),
    )


def store() -> Table:
    yield "Input", "Command", "Time (s)", "Peak (GB)"
    Simulation(4000, 485_000).write(Path("cohort.zarr"))
    for arguments in ([], ["--method=moderated_t"]):
        measured = command("discover", "cohort.zarr", *LABELS, *arguments, *OUT)
        yield "A store of 4,000 × 485,000", f"`{' '.join(['discover', *arguments])}`", *measured


def arrays() -> Table:
    yield "Input", "Command", "Time (s)", "Peak (GB)"
    given = "A store of 4,000 × 485,000"
    Simulation(4000, 485_000).write(Path("cohort.zarr"))
    for method in ("moderated_t", "cdreg"):
        arguments = f"--method {method} --folds 0"
        yield (
            given,
            f"`discover {arguments}`",
            *command("discover", "cohort.zarr", *LABELS, *arguments.split(), *OUT),
        )
    yield (
        given,
        "`preprocess --normalize bmiq`",
        *command("preprocess", "cohort.zarr", "--normalize=bmiq", "-o", "clean"),
    )
    shutil.rmtree("clean")
    shutil.rmtree("cohort.zarr")
    if shutil.disk_usage(".").free > 30e9:
        Simulation(13_526, 485_000).write(Path("cohort.zarr"))
        yield (
            "A store of 13,526 × 485,000",
            "`discover --folds 0`",
            *command("discover", "cohort.zarr", *LABELS, "--folds=0", *OUT),
        )


def shared_passes() -> Table:
    """Each chunk is dropped from the system's cache before it is read, as in a store that exceeds memory."""
    yield "Method", "Folds", "Read from disk (GB)", "CPU time (s)"
    adata = mb.read(Simulation(1500, 200_000).write(Path("cohort.zarr")), on_disk=True)
    os.sync()
    read_chunk, process = ArrayFile._read_chunk, psutil.Process()

    def uncached(file: ArrayFile, down: int, across: int, *others: object) -> None:
        with (file.path / f"{down}{file.opened.metadata.dimension_separator}{across}").open("rb") as chunk:
            os.posix_fadvise(chunk.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        read_chunk(file, down, across, *others)

    for method in ("moderated_t", "clusters"):
        mb.tl.discover(adata[:60, :30_000].to_memory(), method=method, **CONTRAST)
        for name, most in (("Sharing passes", fold._INTERLEAVED_SITES), ("One by one", 1)):
            with (
                patch.object(ArrayFile, "_read_chunk", uncached),
                patch.object(fold, "_INTERLEAVED_SITES", most),
            ):
                before, start = process.io_counters().read_bytes, time.process_time()
                mb.tl.discover(adata, method=method, **CONTRAST)
            read = (process.io_counters().read_bytes - before) / 1e9
            yield f"`{method}`", name, read, time.process_time() - start


def tenfold() -> Table:
    yield "From a store", "400 × 100,000 (s)", "Ten times the samples", "Ten times the sites"
    stores = [
        Simulation(*shape, missing=0.01).write(Path(f"{n}.zarr"))
        for n, shape in enumerate([(400, 10**5), (4000, 10**5), (400, 10**6)])
    ]
    for name, call in (
        *(
            (f"`{method}`", f"mb.tl.select(a, method={method!r}, **C)")
            for method in ("moderated_t", "clusters", "cdreg")
        ),
        ("QC and filters", "mb.pp.qc(a); mb.pp.preprocess(a, copy=True)"),
        ("BMIQ", "mb.pp.normalize(a, copy=True)"),
        ("EM imputation", "mb.pp.impute(a, copy=True)"),
    ):
        usual, *larger = (
            in_python(
                call,
                f"a = mb.read('{path}', on_disk=True); {WARM_UP}",
                3 if path == stores[0] else 1,
            )[0]
            for path in stores
        )
        yield name, usual, *(f"{seconds / usual:.1f} times" for seconds in larger)


def slides() -> Table:
    return _with_slides(
        *((8 * number, 5000, number, 0.5, 0.0) for number in (30, 60, 120)),
        (960, 5000, 120, 0.5, 0.01),
        (960, 5000, 120, 0.0, 0.01),
        (2400, 5000, 300, 0.0, 0.02),
    )


def whole_array_slides() -> Table:
    return _with_slides((2000, 450_000, 250, 0.5, 0.01))


def _with_slides(*studies: tuple[int, int, int, float, float]) -> Table:
    """The default method. The samples lie on the slides at random, so that pairs tie the slides together."""
    yield "Input", "Slides", "Paired", "Missing", "Without the slides (s)", "With them (s)", "Ratio"
    for n_samples, n_sites, n_slides, paired, missing in studies:
        adata = Simulation(n_samples, n_sites, missing=missing, paired=paired).cohort()
        adata.obs["slide"] = [f"s{n % n_slides}" for n in np.random.default_rng(0).permutation(n_samples)]
        select = partial(mb.tl.select, **CONTRAST)
        select(adata[:, :20].to_memory(), covariates="slide")
        without, adjusted = (
            best_time(partial(select, adata, covariates=names), 1 if n_sites > 5000 else 2)
            for names in ((), "slide")
        )
        shape = f"{n_samples:,} × {n_sites:,}"
        yield shape, n_slides, f"{paired:.0%}", f"{missing:.0%}", without, adjusted, adjusted / without


def many_samples() -> Table:
    """`discover` on 200 sites with shuffled labels, where nearly every sample is a support vector."""
    yield "Method", "2,000 samples (s)", "20,000 samples (s)", "Ratio"
    cohorts = [Simulation(n_samples, 200).cohort() for n_samples in (40, 2000, 20_000)]
    for adata in cohorts:
        adata.obs["condition"] = np.random.default_rng(0).permutation(adata.obs["condition"])
    for method in ("moderated_t", "clusters"):
        discover = partial(mb.tl.discover, method=method, **CONTRAST)
        _, usual, tenfold = (best_time(partial(discover, adata), 1) for adata in cohorts)
        yield f"`{method}`", usual, tenfold, tenfold / usual


def workers() -> Table:
    yield "Work", "One worker (s)", "Two workers (s)", "Speed-up"
    write_arrays(Path("idats"), 96)
    manifest = [mb.io.read_annotation(path) for path in MANIFEST]
    whole, cohort = (
        mb.read(Simulation(*shape).write(Path(f"{shape[0]}.zarr")), on_disk=True)
        for shape in ((256, 485_000), (300, 100_000))
    )
    jobs = {
        "96 IDAT pairs to noob betas": lambda: mb.read("idats", annotation=manifest, on_disk=True),
        "BMIQ of 256 arrays": lambda: mb.pp.normalize(whole, copy=True),
        "`compare` of `clusters` and `r.limma`, 10 folds of 300 × 100,000": lambda: mb.tl.compare(
            cohort, methods=["clusters", "r.limma"], repeats=2, **CONTRAST
        ),
    }
    times = {name: [] for name in jobs}
    # This process holds to one thread too, so that only the workers differ.
    os.environ["OMP_NUM_THREADS"] = "1"
    for number in (1, 2):
        with (
            LocalCluster(n_workers=number, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
            Client(cluster),
        ):
            mb.tl.compare(
                Simulation(40, 1000).cohort(), methods=["clusters", "r.limma"], repeats=1, **CONTRAST
            )
            for name, job in jobs.items():
                times[name].append(best_time(job, 1 if "compare" in name else 2))
    for name, (one, two) in times.items():
        yield name, one, two, one / two


if __name__ == "__main__":
    tables = (
        bisulfite,
        store,
        arrays,
        shared_passes,
        tenfold,
        slides,
        whole_array_slides,
        many_samples,
        workers,
    )
    publish({table.__name__: table for table in tables})
