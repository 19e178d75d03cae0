"""Per-sample tables of betas, as the GDC and GEO's sample records give them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.parallel import parallel_stream
from methbridge.cohort.contract import metadata, new_cohort
from methbridge.cohort.genome import agreed
from methbridge.io._samples.files import SampleFiles, sample_name
from methbridge.io._samples.tcga import BARCODE
from methbridge.io._spool import Spool
from methbridge.io._tables.layout import MISSING, NUMBER, Layout, find_layout
from methbridge.io._tables.table import read_table
from methbridge.io._tables.vocabulary import SITE_COLUMNS, SITE_ID
from methbridge.io.files import open_text
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.disk import stays_on_disk
from methbridge.matrix.layers import layers_of


def sample_layout(path: Path) -> Layout | None:
    """The layout of a table with one sample's betas, or None if the file is something else."""
    layout = find_layout(path, SITE_COLUMNS)
    first, *others = layout.columns
    if (
        SITE_ID.fullmatch(first)
        and len(others) == 1
        and (NUMBER.fullmatch(others[0]) or others[0] in MISSING)
    ):
        return replace(layout, header_line=layout.header_line - 1, columns=["site", "beta"])
    is_named = others[0].lower() in ("beta_value", "beta", "value") or len(others) == 1
    return layout if is_named and SITE_ID.fullmatch(layout.first_rows[0][0]) else None


def name_of(path: Path) -> str:
    """A TCGA barcode from the file's first line or its name, else the name itself."""
    with open_text(path) as stream:
        barcode = BARCODE.search(stream.read(1000).upper()) or BARCODE.search(path.name)
    return barcode[0] if barcode else sample_name(path)


def read_sample_tables(
    samples: list[SampleFiles], layouts: dict[Path, Layout], on_disk: bool | None
) -> AnnData:
    """Joined by site id. A site that a file lacks is missing in its sample."""

    def read(sample: SampleFiles) -> AnnData:
        adata = read_table(sample.paths[0], layout=layouts[sample.paths[0]])
        if adata.n_obs > 1:
            raise InputError(
                f"{sample.paths[0]} holds several samples ({listing(adata.obs_names, 3)}); read it alone."
            )
        return adata

    var, spool, builds = pd.DataFrame(), Spool(on_disk), dict[str, str]()
    # For each sample, the numbers in the spool of its arrays, and of their places unless they are in order.
    rows = list[tuple[dict[str, int], int | None]]()
    for adata, sample in zip(parallel_stream(read, samples, "Reading samples"), samples, strict=True):
        builds.setdefault(metadata(adata)["genome"], sample.paths[0].name)
        at = None
        if not rows:
            var = adata.var
        elif not adata.var_names.equals(var.index):
            var = pd.concat([var, adata.var[~adata.var_names.isin(var.index)]])
            at = spool.append(var.index.get_indexer(adata.var_names).astype(np.int32))
        rows.append(
            ({name: spool.append(each[0]) for name, each in {"X": adata.X, **layers_of(adata)}.items()}, at)
        )
    names, shape = sorted({name for numbers, _ in rows for name in numbers}), (len(rows), len(var))

    def placed(span: slice) -> Arrays:
        arrays = {name: np.full((len(rows[span]), shape[1]), np.nan, np.float32) for name in names}
        for row, (numbers, at) in enumerate(rows[span]):
            for name, number in numbers.items():
                values = spool[number]
                arrays[name][row, slice(len(values)) if at is None else spool[at]] = values
        return arrays

    arrays = assemble(placed, shape, names, by="samples", on_disk=stays_on_disk(shape, on_disk))
    adata = new_cohort(arrays.pop("X"), pd.DataFrame(index=[sample.name for sample in samples]), var)
    adata.layers.update(arrays)
    metadata(adata)["genome"] = agreed("genome build", {name: build for build, name in builds.items()})
    return adata
