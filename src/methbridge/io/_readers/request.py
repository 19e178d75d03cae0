"""What a reader is asked for, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge.illumina.platforms import Annotation
from methbridge.io._samples.files import files_under
from methbridge.io._samples.sheet import Sheet
from methbridge.io.files import suffix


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
    r_object: str | None
    on_disk: bool | None

    @cached_property
    def single(self) -> Path | None:
        """The one file or store that was named, if that is all."""
        path = self.paths[0]
        return path if len(self.paths) == 1 and (path.is_file() or suffix(path) == ".zarr") else None

    @cached_property
    def files(self) -> list[Path]:
        """Those named and those in the folders named, without the sheet."""
        files = [self.single] if self.single else files_under(self.paths)
        return [
            file for file in files if self.single or self.sheet is None or file.resolve() != self.sheet.path
        ]

    @cached_property
    def named(self) -> set[Path]:
        return set(filter(Path.is_file, self.paths))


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
    is_stored, has_min_depth
        Whether the values were a cohort's before, and whether shallow ones are missing already.
    """

    cohorts: dict[str, AnnData]
    rows: pd.DataFrame | None = None
    format: str | None = None
    is_raw: bool = False
    normalize: str | None = None
    is_stored: bool = False
    has_min_depth: bool = False
