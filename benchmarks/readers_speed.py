"""The readers beside their fastest peers, on equal cores. An absent peer leaves a blank.

mepylome needs Python 3.12, so it runs in an interpreter of its own, which `MEPYLOME_PYTHON` names.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import MANIFEST, Simulation, write_arrays
from harness import CORES, Table, command, in_python, publish, r_time

HEADING = "Feature", "Input", "Python (s)", "Peak (GB)", "Peer", "Peer (s)", "Ratio"
N_ARRAYS, N_CALL_FILES, N_CALLS = 44, 8, 2_000_000
N_GENOMES, N_CPGS = 6, 28_000_000
# mepylome has no parallel reader of its own, so threads give it the cores. Its first run fills its caches.
MEPYLOME = """
import sys, timeit
from multiprocessing.pool import ThreadPool
from pathlib import Path
from mepylome import Manifest, MethylData, RawData

manifest = Manifest(raw_path=Path("manifest.csv").absolute())
stems = [str(path).removesuffix("_Grn.idat") for path in sorted(Path("idats").glob("*_Grn.idat"))]

def noob(stems):
    data = MethylData(RawData(stems, manifest=manifest), prep="noob")
    return data.betas, data.detection_p()

def work(batch):
    with ThreadPool(int(sys.argv[1])) as pool:
        return pool.map(noob, [stems[at : at + batch] for at in range(0, len(stems), batch)], 1)

noob(stems[:1])
print(min(timeit.timeit(lambda: work(batch), number=1) for batch in (1, 2, 11)))
"""


def write_manifest(path: str) -> None:
    """The 450k manifest in Illumina's layout, which both sides read."""
    sites, controls = (pd.read_csv(each, sep="\t", dtype=str) for each in MANIFEST)
    columns = {
        "IlmnID": sites["probe_id"],
        "Name": sites["probe_id"],
        "AddressA_ID": sites["address_a"],
        "AddressB_ID": sites["address_b"],
        "Infinium_Design_Type": sites["design"],
        "Color_Channel": sites["channel"].where(sites["design"] == "I"),
        "CHR": sites["chrom"].str.removeprefix("chr"),
        "MAPINFO": sites["pos"],
    }
    Path(path).write_text(
        "Illumina, Inc.\n[Assay]\n"
        + pd.DataFrame(columns).to_csv(index=False)
        + "[Controls]\n"
        + controls.to_csv(index=False, header=False)
    )


def mepylome_time() -> float:
    if not (python := os.environ.get("MEPYLOME_PYTHON")):
        return np.nan
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    printed = subprocess.check_output([python, "-c", MEPYLOME, str(CORES)], env=environment, text=True)
    return float(printed.split()[-1])


def idats_beside_mepylome() -> Table:
    """Both sides have parsed the manifest before the clock starts."""
    yield HEADING
    write_arrays(Path("idats"), N_ARRAYS)
    write_manifest("manifest.csv")
    ours = in_python(
        'mb.read("idats", annotation=manifest)', 'manifest = mb.io.read_annotation("manifest.csv")'
    )
    peer = mepylome_time()
    yield (
        "IDATs to noob betas with detection",
        f"{N_ARRAYS} arrays of 450k",
        *ours,
        "mepylome",
        peer,
        peer / ours[0],
    )


def calls_beside_bsseq() -> Table:
    yield HEADING
    Simulation(N_CALL_FILES, N_CALLS).write_calls(folder := Path("calls").absolute())
    ours = in_python('mb.read("calls")', repeats=2)
    work = f"""read.bismark(list.files("{folder}", full.names = TRUE), strandCollapse = FALSE,
        BPPARAM = BiocParallel::MulticoreParam({CORES}), verbose = FALSE)"""
    peer = r_time(work, setup="library(bsseq)", repeats=1)
    yield "Merge Bismark files", f"{N_CALL_FILES} × {N_CALLS:,}", *ours, "bsseq", peer, peer / ours[0]


def genome_beside_polars() -> Table:
    """polars only parses the files, one after another, and keeps nothing."""
    yield "Work", "Time (s)", "Times that of polars", "Peak (GB)", "Result (GB)"
    sheet = Simulation(N_GENOMES, N_CPGS).write_calls(Path("genomes").absolute())
    peer, peak = in_python(
        'for path in Path("genomes").glob("*.cov"): pl.read_csv(path, separator="\\t", has_header=False)',
        "import polars as pl; from pathlib import Path",
    )
    yield "polars parses the files", peer, 1, peak, ""
    seconds, peak = in_python('mb.read("genomes")', repeats=1)
    yield "`mb.read` merges them", seconds, seconds / peer, peak, ""
    labels = "--case", "case", "--control", "control"
    seconds, peak = command("discover", "genomes", "--samples", sheet, *labels, "-o", "out")
    size = sum(path.stat().st_size for path in Path("out").iterdir()) / 1e9
    yield "`methbridge discover`, from the files to the report", seconds, seconds / peer, peak, size


if __name__ == "__main__":
    publish(
        {table.__name__: table for table in (idats_beside_mepylome, calls_beside_bsseq, genome_beside_polars)}
    )
