"""`mb.read`: from files, a sheet and an annotation to a cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from methbridge import pp
from methbridge.cohort.state import state_of
from methbridge.io.sources import Annotations, Reading

Values = Literal["beta", "m", "percent"]


def read(
    path: str | Path | Sequence[str | Path],
    *,
    samples: str | Path | pd.DataFrame | None = None,
    annotation: Annotations | None = None,
    values: Values = "beta",
    genes: str | Path | None = None,
    genome: str | None = None,
    platform: str | None = None,
    normalize: str | None = None,
    engine: str = "native",
    coverage: str | Path | None = None,
    min_depth: int = 1,
    merge_strands: bool = True,
    r_object: str | None = None,
    on_disk: bool | None = None,
    preview: bool = False,
    **r_args: Any,
) -> AnnData:
    """Read a cohort.

    Parameters
    ----------
    path
        A table (text, xlsx or Parquet), a GEO series matrix, `.h5ad`, `.zarr`, `.rds` or `.RData`. Or a
        folder, or a list, of per-sample files: IDATs, bisulfite or long-read calls, or GDC tables. Or a list
        of a matrix's parts, or what `mb.io.fetch` returned.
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
    r_object
        For an `.RData` or `.rds` file with several cohorts, the name of one, such as `"myLoad$beta"`.
    on_disk
        Keep `X` and the layers on disk, as Dask arrays. By default that happens where `X` is over 512 MB. A
        store is read where it lies, and other formats go to scratch files.
    preview
        Of a large cohort, read only the first sites of a table, or the first samples' files. That is enough
        for `mb.io.summary`.
    **r_args
        Further arguments of the R function behind `engine`.
    """
    reading = Reading(
        path,
        samples=samples,
        annotation=annotation,
        values=values,
        genes=genes,
        genome=genome,
        platform=platform,
        normalize=normalize,
        engine=engine,
        coverage=coverage,
        min_depth=min_depth,
        merge_strands=merge_strands,
        r_object=r_object,
        on_disk=on_disk,
        preview=preview,
        r_args=r_args,
    )
    contents = reading.contents
    # Each kind of array is normalised alone, and several are then merged by locus.
    for cohort in contents.cohorts.values():
        if contents.normalize and contents.normalize not in state_of(cohort).normalization.values():
            pp.normalize(cohort, contents.normalize)
    first, *others = contents.cohorts.values()
    adata = reading.described(pp.merge(contents.cohorts, key="platform") if others else first)
    if coverage is not None or (min_depth > 1 and not contents.are_calls):
        pp.mask(adata, min_coverage=max(min_depth, 1))
    if normalize is not None and not contents.is_raw:
        pp.normalize(adata, normalize)
    return adata
