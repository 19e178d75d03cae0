"""What a reader is asked for, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import count
from methbridge.cohort.cytosines import Cytosines
from methbridge.illumina.platforms import Annotation
from methbridge.io._samples.files import SampleFiles, files_under
from methbridge.io._samples.join import match_sheet
from methbridge.io._samples.sheet import Sheet, series_sheet
from methbridge.io._summary import PREVIEW, note
from methbridge.io._tables.geo import is_series_matrix
from methbridge.io.files import suffix

# What can read IDATs, each with its default normalisation.
ENGINES = {"native": "noob", "r.minfi": "r.noob", "r.champ": "raw"}
_PREVIEW_BYTES = 2**25


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """The arguments of `mb.read` that some reader uses."""

    paths: list[Path]
    sheet: Sheet | None
    annotations: list[Annotation]
    platform: str
    genome: str
    normalize: str | None
    engine: str
    r_args: dict[str, Any]
    min_depth: int
    merge_strands: bool
    cytosines: Cytosines
    r_object: str | None
    on_disk: bool | None
    values: str
    preview: bool

    @cached_property
    def single(self) -> Path | None:
        """The one file or store that was named, if that is all."""
        path = self.paths[0]
        return path if len(self.paths) == 1 and (path.is_file() or suffix(path) == ".zarr") else None

    @cached_property
    def files(self) -> list[Path]:
        """Those named and those in the folders named, without the sheet and any series matrix."""
        if self.single:
            return [self.single]
        sheet = self.sheet and self.sheet.path
        return [
            file for file in files_under(self.paths) if file not in self.series and file.resolve() != sheet
        ]

    @cached_property
    def named(self) -> set[Path]:
        return set(filter(Path.is_file, self.paths))

    @cached_property
    def series(self) -> list[Path]:
        """The series matrices among the files named."""
        return list(filter(is_series_matrix, sorted(self.named)))

    def matched(
        self, samples: list[SampleFiles], found: Sheet | None = None
    ) -> tuple[list[SampleFiles], pd.DataFrame]:
        """The samples to read, and every sample's row. `found` is a sheet that lay among the files."""
        sheet = self.sheet or (series_sheet(self.series) if self.series else found)
        samples, rows = match_sheet(samples, sheet)
        sizes = accumulate(sum(path.stat().st_size for path in sample.paths) for sample in samples)
        if self.preview and (n_read := max(sum(size <= _PREVIEW_BYTES for size in sizes), 1)) < len(samples):
            note(PREVIEW, f"Sites and platform are those of the first {count(n_read, 'sample')}.")
            samples = samples[:n_read]
        return samples, rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Contents:
    """What the files hold.

    Attributes
    ----------
    cohorts
        One, or for IDATs one for each kind of array.
    rows
        The sheet's rows, by sample, if the reader has matched them to files.
    format
        The format's own name, where the reader's is too general.
    is_raw, normalize
        Whether the files hold raw intensities, and the normalisation that those are to have.
    is_stored, are_calls
        Whether the values were a cohort's before, and whether they are betas of enough reads already.
    matching_advice
        What to tell a user whose sheet names none of the samples.
    """

    cohorts: dict[str, AnnData]
    rows: pd.DataFrame | None = None
    format: str | None = None
    is_raw: bool = False
    normalize: str | None = None
    is_stored: bool = False
    are_calls: bool = False
    matching_advice: str = ""
