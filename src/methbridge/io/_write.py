"""`mb.write`: a cohort as h5ad, Zarr, RDS or a table of betas."""

from pathlib import Path

import anndata
import dask
import numpy as np
import polars as pl
from anndata import AnnData
from xopen import xopen

from methbridge import r
from methbridge._runtime.memory import require_memory
from methbridge._runtime.output import write_csv
from methbridge._runtime.results import written_files
from methbridge._runtime.spreadsheets import escape_formulas
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.names import storable
from methbridge.cohort.state import state_of
from methbridge.io._samples.cells import with_declared_types
from methbridge.io._store import write_store
from methbridge.io._tables.label_use import marked_heading
from methbridge.io.files import SEPARATORS, WHOLE_COHORT, output_names, suffix
from methbridge.matrix.blocks import BLOCK_CELLS, MatrixView, spans
from methbridge.matrix.layers import layers_of
from methbridge.r.client import run_r


def write(
    adata: AnnData, path: str | Path, *, r_class: str = "SummarizedExperiment", force: bool = False
) -> Path:
    """Write a cohort in the format that the suffix of `path` names. It is written whole or not at all.

    Parameters
    ----------
    adata
        The cohort.
    path
        The file to write. `.h5ad` and `.zarr` keep everything, and `.rds` keeps what its class can hold.
        `.csv`, `.tsv` and `.txt`, which may be compressed, and `.parquet` hold the betas with sites as rows.
        The sample sheet is then written beside them, as `<name>.samples.csv`.
    r_class
        For `.rds`, one of the Bioconductor classes that `mb.r.as_class` lists.
    force
        Replace an earlier file. Without it, an existing file is an error.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_sites=3000)
    >>> mb.read(mb.write(adata, "cohort.h5ad")).shape == adata.shape
    True
    """
    check_cohort(adata)
    path = Path(path).expanduser()
    names = output_names(path)
    with written_files(path.parent, names, force=force) as stage:
        target = stage / path.name
        if suffix(path) == ".rds":
            run_r("interchange/write_rds", r.as_class(adata, r_class), target)
        elif suffix(path) in WHOLE_COHORT:
            _write_anndata(adata, target)
        else:
            _write_table(adata, target)
            if not adata.obs.columns.empty:
                sheet = adata.obs.drop(columns="sample", errors="ignore").rename_axis("sample")
                write_csv(with_declared_types(sheet), stage / names[1])
    return path


def _write_anndata(adata: AnnData, path: Path) -> None:
    # AnnData's writers change the types of the caller's columns, so they get a shell with the same arrays.
    slots = {name: dict(getattr(adata, name)) for name in ("uns", "obsm", "varm", "obsp", "varp")}
    shell = AnnData(obs=storable(adata.obs), var=storable(adata.var), **slots)
    raw = (
        None
        if adata.raw is None
        else AnnData(adata.raw.X, var=storable(adata.raw.var), varm=dict(adata.raw.varm))
    )
    # One thread of this process writes an HDF5 file, even where a cluster is at hand.
    with (
        anndata.settings.override(allow_write_nullable_strings=True),
        dask.config.set(scheduler="synchronous"),
    ):
        if path.suffix.lower() == ".zarr":
            shell.strings_to_categoricals()
            write_store(shell, adata.X, layers_of(adata), raw, path)
        else:
            betas = MatrixView.of(adata)
            shell.X = betas.store.lazy() if betas.on_disk else np.asarray(betas)
            shell.layers.update(layers_of(adata))
            shell.raw = raw
            shell.write_h5ad(path)


def _write_table(adata: AnnData, path: Path) -> None:
    is_text = suffix(path) in SEPARATORS
    sites, samples = (pl.Series(ids.tolist(), dtype=pl.String) for ids in (adata.var_names, adata.obs_names))
    if is_text:
        sites, samples = escape_formulas(sites), escape_formulas(samples)
    heading = marked_heading("site" if "site" not in adata.obs_names else "site_id", state_of(adata))
    blocks = (
        pl.from_numpy(np.ascontiguousarray(values[:, part], np.float32), samples.to_list(), orient="col")
        .fill_nan(None)
        .insert_column(0, sites[block][part].alias(heading))
        for block, values in MatrixView.of(adata).site_blocks()
        for part in spans(values.shape[1], BLOCK_CELLS // len(values))
    )
    if not is_text:
        require_memory("Writing Parquet", adata.shape, 1)
        pl.concat(blocks).write_parquet(path)
        return
    with xopen(path, "wb") as stream:
        for number, table in enumerate(blocks):
            text = table.write_csv(
                separator=SEPARATORS[suffix(path)], null_value="NA", include_header=not number
            )
            stream.write(text.encode())
