"""`mb.read`: from files, a sheet and an annotation to a cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from methbridge import pp
from methbridge.cohort.state import state_of
from methbridge.io.sources import Annotations, MissingValues, Reading

Values = Literal["beta", "m", "percent", "counts"]


def read(
    path: str | Path | Sequence[str | Path],
    *,
    samples: str | Path | pd.DataFrame | None = None,
    missing_values: MissingValues | None = None,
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
    context: str = "CG",
    modification: str = "5mC",
    r_object: str | None = None,
    on_disk: bool | None = None,
    preview: bool = False,
    **r_args: Any,
) -> AnnData:
    """Read a cohort from its files, and join its sample sheet and its annotation by id.

    Parameters
    ----------
    path
        One file: a table (text, xlsx or Parquet), a GEO series matrix, or an `.h5ad`, `.zarr`, `.rds` or
        `.RData` file. It may also be a folder or a list with files for each sample (IDATs, bisulfite or
        long-read calls, or GDC tables), a list of the parts of a matrix, or what `mb.io.fetch` returned.
    samples
        The sample sheet: a table, a DataFrame, a GEO series matrix, or a file of R, Stata, SPSS or SAS. Its
        columns go to `obs`.
    missing_values
        The sheet's own codes for a missing value, such as `[-9, 999]` for every column or `{"age": 999}` for
        one. Words such as `NA`, `unknown` and `[Not Available]` are missing without this.
    annotation
        Anything that `mb.io.read_annotation` takes, or a list of such. Its columns go to `var`. IDATs need a
        manifest, and if none is given, that of their array is downloaded. A BED file of CpG islands sets
        `var["island"]` by position.
    values
        What the file holds: `"beta"`, `"m"` for M-values, `"percent"`, or `"counts"` of methylated reads.
        All are converted to betas. Counts beside `coverage` are recognised without this.
    genes
        A GTF, GFF3 or BED file, from which `var["gene"]` and `var["promoter"]` are set by position.
    genome
        The genome build, such as `"hg38"`. Reading stops if a file contradicts it.
    platform
        The array, such as `"epic"`. Reading stops if a file contradicts it.
    normalize
        A method of `mb.pp.normalize`. IDATs get noob by default. With `"raw"` they keep the intensities that
        other methods need later.
    engine
        What reads IDATs: `"native"`, `"r.minfi"` (`read.metharray`) or `"r.champ"` (`champ.import`).
    coverage
        For a table of methylated reads or of bisulfite betas, a second table with all reads.
    min_depth
        For sequencing, the fewest reads that a value needs. Values with fewer are missing.
    merge_strands
        For sequencing, add up the two strands of a CpG where the format tells them apart.
    context
        For calls, the cytosines to read: `"CG"`, `"CHG"`, `"CHH"`, or `"CH"` for both of the last two.
    modification
        `"5mC"` or `"5hmC"`. Where files hold both, this chooses, and otherwise it says what they hold. The
        cohort records both choices.
    r_object
        For an `.RData` or `.rds` file with several cohorts, the name of one, such as `"myLoad$beta"`.
    on_disk
        Keep `X` and the layers on disk, as Dask arrays. By default that happens where `X` is over 512 MB. A
        Zarr store is read where it lies, and other formats go to scratch files.
    preview
        Of a large cohort, read only the first sites of a table, or only the first samples' files. That is
        enough for `mb.io.summary`.
    **r_args
        Further arguments for the R function behind `engine`.

    Returns
    -------
    anndata.AnnData
        The cohort. `X` holds the betas, with samples as rows and NaN where a value is missing. The layers
        hold the signals, detection p-values or read depths that the files have.

    See Also
    --------
    methbridge.io.summary : Tells how the files were understood.

    Examples
    --------
    >>> _ = mb.write(mb.datasets.confounded_cohort(n_sites=3000), "betas.csv")
    >>> adata = mb.read("betas.csv", samples="betas.samples.csv")
    >>> adata.n_vars, sorted(adata.obs["condition"].unique())
    (3000, ['case', 'control'])
    """
    reading = Reading(**locals())  # The arguments, as nothing else is local yet.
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
