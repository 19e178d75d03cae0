"""Opening files, and turning whatever goes wrong with one into a message that names it."""

import csv
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import polars as pl
from isal import igzip_lib
from xopen import xopen

from methbridge._runtime.errors import InputError, listing
from methbridge.io._limits import Bounded

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SAVED = (".h5ad", ".rds", ".rdata", ".rda")
SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
WHOLE_COHORT = (".h5ad", ".zarr", ".rds")
NOT_READ = (".pkl", ".pickle", ".tar", ".bam", ".bw", ".bigwig")

_COMPRESSED = re.compile(r"\.(gz|bgz|bz2|xz|zst|zip)$", re.IGNORECASE)
_UNREADABLE = (
    OSError,
    zlib.error,
    lzma.LZMAError,
    cast(type[Exception], igzip_lib.IsalError),
    csv.Error,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
)


def plain_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return _COMPRESSED.sub("", path.name)


def suffix(path: Path) -> str:
    return Path(plain_name(path)).suffix.lower()


def is_idat(path: Path) -> bool:
    return suffix(path) == ".idat"


def is_r_file(path: Path) -> bool:
    return suffix(path) in (".rds", ".rdata", ".rda")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; if it is a table, save it again as UTF-8.") from None
    except EOFError:
        raise InputError(f"{path} is truncated: it ends in the middle of its data.") from None
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path}: {cause.rstrip('.')}.") from None


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """A plain or compressed file, or the one file in a zip archive."""
    with reading(path):
        if path.suffix.lower() != ".zip":
            with xopen(path, "rb", threads=0) as stream:
                yield stream
            return
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"(^__MACOSX/|/$)", name)]
            if len(names) != 1:
                raise InputError(f"{path} holds {listing(names) or 'nothing'}; unpack it and read that.")
            with archive.open(names[0]) as member:
                yield cast(BinaryIO, member)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Text with any kind of line end. A workbook or a Parquet file reads as tab-separated text."""
    if path.suffix.lower() in (*WORKBOOKS, *PARQUET):
        with reading(path):
            yield io.StringIO(_as_text(path, path.stat().st_mtime_ns))
    else:
        with open_bytes(path) as stream:
            yield io.TextIOWrapper(cast(BinaryIO, Bounded(stream, path)), encoding="utf-8-sig")


@lru_cache(maxsize=1)
def _as_text(path: Path, _modified: int) -> str:
    if is_parquet := path.suffix.lower() in PARQUET:
        table = pl.read_parquet(path, glob=False)
    else:
        from methbridge.io._workbooks import first_sheet

        table = first_sheet(path)
    cells = table.select(pl.all().cast(pl.String).str.replace_all(r"[\t\r\n]+", " "))
    return cells.write_csv(separator="\t", include_header=is_parquet)


def output_names(path: Path) -> list[str]:
    """The file that `mb.write` makes and, for a table of betas, its sample sheet."""
    if path.suffix.lower() in WHOLE_COHORT:
        return [path.name]
    if path.suffix.lower() == ".parquet" or (suffix(path) in SEPARATORS and path.suffix.lower() != ".zip"):
        return [path.name, f"{Path(plain_name(path)).stem}.samples.csv"]
    raise InputError(
        f"Cannot tell the format of {path}; end it in .h5ad, .zarr, .rds, .csv, .tsv or .parquet."
    )
