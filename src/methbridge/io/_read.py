"""`mb.read`: from files, a sheet and an annotation to a cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from methbridge import pp
from methbridge.core.contract import check_cohort, metadata, record_step
from methbridge.core.errors import InputError
from methbridge.core.names import choice, fold
from methbridge.core.platforms import PLATFORMS, UNKNOWN, agreed, known_genome, platform_named
from methbridge.io._per_sample.calls import FORMATS
from methbridge.io._samples.sheet import Sheet, read_sheet
from methbridge.io._samples.tcga import from_barcodes
from methbridge.io._sites.annotate import add_genes, annotate, check_platform, describe_by_ids
from methbridge.io._sites.annotation import Source, read_annotation
from methbridge.io._sites.genes import read_genes
from methbridge.io._sources import Request, read_source
from methbridge.io._values import add_coverage, convert_to_betas, looks_like_betas_on_disk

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
    on_disk: bool | None = None,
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
    on_disk
        Keep `X` and the layers on disk, as Dask arrays. By default that happens where `X` is over 512 MB. A
        store is read where it lies, and other formats go to scratch files.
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
        on_disk=on_disk,
    )
    models = None if genes is None else read_genes(genes)
    adata, sheet, format_name = read_source(paths, request)
    check_cohort(adata, where)
    if not (format_name == "AnnData" and kind == "beta" and looks_like_betas_on_disk(adata)):
        convert_to_betas(adata, kind, where)
    if coverage is not None:
        add_coverage(adata, Path(coverage).expanduser())
    if min_depth > 1 and "coverage" not in adata.layers:
        raise InputError(f"min_depth needs read depths, and {where} has none; pass them as coverage=.")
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
    # Files of calls have lost their shallow values as they were merged.
    if coverage is not None or (min_depth > 1 and not any(each.name in format_name for each in FORMATS)):
        pp.mask(adata, min_coverage=max(min_depth, 1))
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
