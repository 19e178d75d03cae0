"""What a reader is asked for, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge import io
from methbridge._runtime.errors import InputError, count, listing
from methbridge._runtime.options import choice
from methbridge.cohort.cytosines import Cytosines
from methbridge.cohort.genome import UNKNOWN, known_genome
from methbridge.illumina.platforms import PLATFORMS, Source, platform_named
from methbridge.io._samples.cells import MissingValues
from methbridge.io._samples.files import SampleFiles, files_under
from methbridge.io._samples.join import match_sheet
from methbridge.io._samples.sheet import Sheet, read_sheet, series_sheet
from methbridge.io._sites.islands import holds_islands
from methbridge.io._summary import PREVIEW, note
from methbridge.io._tables.geo import is_series_matrix
from methbridge.io.files import suffix

# What can read IDATs, each with its default normalisation.
ENGINES = {"native": "noob", "r.minfi": "r.noob", "r.champ": "raw"}
_PREVIEW_BYTES = 2**25
Annotations = Source | Sequence[Source]


@dataclass(eq=False, kw_only=True)
class Request:
    """The arguments of `mb.read`. It checks them, and reads the sheet and the annotations, as it is made."""

    path: str | Path | Sequence[str | Path]
    samples: str | Path | pd.DataFrame | None = None
    missing_values: MissingValues | None = None
    annotation: Annotations | None = None
    values: str = "beta"
    genes: str | Path | None = None
    genome: str | None = None
    platform: str | None = None
    normalize: str | None = None
    engine: str = "native"
    coverage: str | Path | None = None
    min_depth: int = 1
    merge_strands: bool = True
    context: str = "CG"
    modification: str = "5mC"
    r_object: str | None = None
    on_disk: bool | None = None
    preview: bool = False
    r_args: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given = [self.path] if isinstance(self.path, str | Path) else self.path
        self.paths = [Path(each).expanduser() for each in given]
        if not self.paths:
            raise InputError("The list of files to read is empty.")
        self.values = choice(self.values, ("beta", "m", "percent", "counts"), "kind of values")
        listed = self.annotation if isinstance(self.annotation, list | tuple) else [self.annotation]
        self.islands = [Path(str(each)).expanduser() for each in listed if holds_islands(each)]
        self.sources = [each for each in listed if each is not None and not holds_islands(each)]
        if len(self.islands) > 1:
            raise InputError(f"{listing(self.islands)} would each be read as the CpG islands; give one.")
        self.array = UNKNOWN if self.platform is None else platform_named(self.platform)
        if self.platform is not None and self.array == UNKNOWN:
            raise InputError(f"Unknown platform {self.platform!r}; choose from {', '.join(PLATFORMS)}.")
        self.engine = choice(self.engine, ENGINES, "engine")
        if self.engine == "native" and self.r_args:
            raise InputError(f"mb.read has no option {listing(self.r_args)}.")
        self.sheet = None if self.samples is None else read_sheet(self.samples)
        self.annotations = [io.read_annotation(each, genome=self.genome) for each in self.sources]
        self.build, self.cytosines = (
            known_genome(self.genome),
            Cytosines.named(self.context, self.modification),
        )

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
