"""`mb.read`: from files, a sheet and an annotation to a cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from methbridge import pp
from methbridge.core.contract import BETA_SLACK, check_betas, check_cohort, metadata, record_step
from methbridge.core.errors import InputError, listing
from methbridge.core.names import choice, fold
from methbridge.core.platforms import PLATFORMS, UNKNOWN, agreed, known_genome, platform_named
from methbridge.core.scale import betas_from_m
from methbridge.io._annotate import add_genes, annotate, check_platform, describe_by_ids
from methbridge.io._annotation import Source, read_annotation
from methbridge.io._genes import read_genes
from methbridge.io._sheet import Sheet, read_sheet
from methbridge.io._sources import Request, read_source
from methbridge.io._table import read_table
from methbridge.io._tcga import from_barcodes

Values = Literal["beta", "m", "percent"]


def read(
    path: str | Path | Sequence[str | Path],
    *,
    samples: str | Path | pd.DataFrame | None = None,
    annotation: Source | Sequence[Source] | None = None,
    values: Values = "beta",
    genes: str | Path | None = None,
    genome: str | None = None,
    platform: str | None = None,
    normalize: str | None = None,
    engine: str = "native",
    coverage: str | Path | None = None,
    min_depth: int = 1,
    merge_strands: bool = True,
    **r_args: Any,
) -> AnnData:
    """Read a cohort.

    Parameters
    ----------
    path
        A table (text, xlsx or Parquet), a GEO series matrix, `.h5ad`, `.zarr` or `.rds`. Or a folder, or a
        list, of per-sample files: IDATs, bisulfite or long-read calls, or GDC tables.
    samples
        A sample sheet or a series matrix, joined by id into `obs`.
    annotation
        What `mb.io.read_annotation` takes, or a list of those, joined by id into `var`. IDATs need a
        manifest, and without one their array's is downloaded.
    values
        What the file holds. M-values and percentages are converted to betas, and never guessed.
    genes
        A GTF, GFF3 or BED file, from which `var["gene"]` and `var["promoter"]` are set by position.
    genome, platform
        The build and the array. Reading stops if anything contradicts them.
    normalize
        A method of `mb.pp.normalize`. IDATs get noob by default, and `"raw"` keeps what others need later.
    engine
        For IDATs, `"native"`, `"r.minfi"` (`read.metharray`) or `"r.champ"` (`champ.import`).
    coverage
        For a table of bisulfite betas, a table of their read depths.
    min_depth
        For sequencing, values with fewer reads are missing.
    merge_strands
        For sequencing, add up the two strands of a CpG where the format tells them apart.
    **r_args
        Further arguments of the R function behind `engine`.
    """
    paths = [Path(each).expanduser() for each in ([path] if isinstance(path, str | Path) else path)]
    if not paths:
        raise InputError("The list of files to read is empty.")
    where, kind = str(paths[0]), choice(values, ("beta", "m", "percent"), "kind of values")
    sources = (
        [] if annotation is None else annotation if isinstance(annotation, list | tuple) else [annotation]
    )
    array = UNKNOWN if platform is None else platform_named(platform)
    if platform is not None and array == UNKNOWN:
        raise InputError(f"Unknown platform {platform!r}; choose from {', '.join(PLATFORMS)}.")
    request = Request(
        sheet=None if samples is None else read_sheet(samples),
        annotations=[read_annotation(source, genome=genome) for source in sources],
        platform=array,
        genome=known_genome(genome),
        normalize=normalize,
        engine=engine,
        r_args=r_args,
        min_depth=min_depth,
        merge_strands=merge_strands,
    )
    models = None if genes is None else read_genes(genes)
    adata, sheet, format_name = read_source(paths, request)
    check_cohort(adata, where)
    _convert_to_betas(adata, kind, where)
    if coverage is not None:
        _add_coverage(adata, Path(coverage).expanduser())
    if min_depth > 1:
        if "coverage" not in adata.layers:
            raise InputError(f"min_depth needs read depths, and {where} has none; pass them as coverage=.")
        adata.X[adata.layers["coverage"] < min_depth] = np.nan
    _describe_samples(adata, sheet)

    describe_by_ids(adata)
    info = metadata(adata)
    check_platform(adata, array, "platform=")
    info["platform"] = agreed("platform", {"platform=": array, where: info["platform"]})
    for source, each in zip(sources, request.annotations, strict=True):
        if isinstance(source, str) and platform_named(source) != UNKNOWN and len(sources) == 1:
            check_platform(adata, each.platform, "annotation=")
            agreed("platform", {"annotation=": each.platform, where: info["platform"]})
    annotate(adata, request.annotations, request.genome)
    if models is not None:
        add_genes(adata, models)
    details = {"format": format_name, "values": kind, "samples": adata.n_obs, "sites": adata.n_vars}
    record_step(
        adata, "read", file=paths[0].name, **details, **({"min_depth": min_depth} if min_depth > 1 else {})
    )
    if format_name == "IDAT":
        # They were normalised as they were read.
        *later, reading = metadata(adata)["steps"]
        metadata(adata)["steps"] = [reading, *later]
    elif normalize is not None:
        pp.normalize(adata, normalize)
    return adata


def _describe_samples(adata: AnnData, sheet: Sheet | None) -> None:
    """The sheet overrules what the data say of themselves, and that overrules what barcodes imply."""

    def beside(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
        taken = set(map(fold, first))
        return first.join(second[[name for name in second if fold(name) not in taken]])

    obs = adata.obs if sheet is None else beside(sheet.rows_for(adata.obs_names), adata.obs)
    adata.obs = beside(obs, from_barcodes(obs))


def _add_coverage(adata: AnnData, path: Path) -> None:
    depths = read_table(path, set(adata.obs_names)).to_df()
    for kind, wanted, found in (
        ("sample", adata.obs_names, depths.index),
        ("site", adata.var_names, depths.columns),
    ):
        if len(absent := wanted.difference(found)):
            raise InputError(f"{path} has no coverage for the {kind}s {listing(absent, 3)}.")
    coverage = np.nan_to_num(depths.loc[adata.obs_names, adata.var_names].to_numpy())
    if coverage.min() < 0 or (coverage % 1).any():
        raise InputError(f"{path} holds no read depths: its values are not whole numbers from 0 up.")
    adata.layers["coverage"] = coverage
    adata.X[coverage == 0] = np.nan


def _convert_to_betas(adata: AnnData, values: str, where: str) -> None:
    matrix = np.asarray(adata.X.toarray() if sparse.issparse(adata.X) else adata.X, dtype=np.float32)
    lowest, highest = np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)
    if values != "beta" and lowest >= 0 and highest <= 1:
        raise InputError(f"The values in {where} lie between 0 and 1, so they are betas and not {values!r}.")
    if values == "m":
        if max(-lowest, highest) > 50 and np.isfinite([lowest, highest]).all():
            raise InputError(f"The values in {where} reach {highest:.4g}, so they are not M-values.")
        matrix = betas_from_m(matrix)
    else:
        unit = 100 if values == "percent" else 1
        if lowest < -BETA_SLACK * unit or highest > (1 + BETA_SLACK) * unit:
            _blame_few_samples(matrix / unit, adata, where)
        check_betas(lowest / unit, highest / unit, where)
        matrix = matrix / np.float32(unit) if unit > 1 else matrix
    adata.X = matrix


def _blame_few_samples(matrix: np.ndarray, adata: AnnData, where: str) -> None:
    """Where most samples hold betas, the others are a stray column or a slip, and no other scale."""
    outside = np.abs(matrix - 0.5) > 0.5 + BETA_SLACK
    if outside.any(axis=1).mean() <= 0.5 and outside.mean() < 0.5:
        row, column = np.argwhere(outside)[0]
        raise InputError(
            f"In {where}, {adata.obs_names[row]!r} holds {matrix[row, column]:.6g} at "
            f"{adata.var_names[column]!r}, "
            "so its values are not betas (0 to 1), as the other samples' are."
        )
