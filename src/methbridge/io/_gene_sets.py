"""Gene sets in the GMT format: a name, a description and the genes, on one tab-separated line."""

from pathlib import Path

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.cohort.names import require_unique
from methbridge.io._tables.dialect import is_remark, split_line
from methbridge.io.files import open_text


def read_gene_sets(path: str | Path) -> tuple[dict[str, list[str]], pd.Series]:
    """The genes of each set, and the sets' descriptions."""
    path = Path(path).expanduser()
    with open_text(path) as stream:
        rows = [split_line(line, "\t") for line in stream if not is_remark(line)]
    if not (rows := [cells for cells in rows if any(cells[2:])]):
        raise InputError(
            f"{path} is no GMT file: each line needs a name, a description and genes, parted by tabs."
        )
    names = pd.Index([cells[0] for cells in rows])
    require_unique(names, "gene set", str(path))
    # Enrichr writes a weight after each gene.
    sets = {name: [gene.partition(",")[0] for gene in genes if gene] for name, _, *genes in rows}
    return sets, pd.Series([cells[1] for cells in rows], names)
