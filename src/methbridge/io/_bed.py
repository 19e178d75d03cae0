"""Markers as a BED file, for a genome browser."""

from pathlib import Path

import numpy as np
import pandas as pd

from methbridge._runtime.errors import count, warn
from methbridge._runtime.results import written_files


def write_bed(
    markers: pd.DataFrame, path: str | Path, *, top: int | None = None, force: bool = False
) -> Path:
    """Write the `selected` sites, or the `top` best, as BED6 in genomic order.

    Each row covers the cytosine, counted from 0 as BED does, and has the score from 0 to 1,000.
    """
    path = Path(path).expanduser()
    chosen = markers[markers["selected"] if top is None else markers["rank"] <= top]
    placed = chosen.dropna(subset=["chrom", "pos"])
    if len(placed) < len(chosen):
        warn(f"{path.name} lacks {count(len(chosen) - len(placed), 'marker')} without a position.")
    columns = {
        "chrom": placed["chrom"].astype(str).str.replace(r"\s", "_", regex=True),
        "start": placed["pos"] - 1,
        "end": placed["pos"],
        "name": placed.index.astype(str).str.replace(r"\s|^[=+\-@]", "_", regex=True),
        "score": np.round(1000 * placed["score"]).astype(int),
        "strand": ".",
    }
    with written_files(path.parent, [path.name], force=force) as stage:
        table = pd.DataFrame(columns).sort_values(["chrom", "start"])
        table.to_csv(stage / path.name, sep="\t", header=False, index=False)
    return path
