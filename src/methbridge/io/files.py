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

import fastexcel
import polars as pl
from isal import igzip_lib
from xopen import xopen

from methbridge._runtime.errors import InputError, listing
from methbridge.io._limits import Bounded
from methbridge.io._summary import leave_out

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SAVED = (".h5ad", ".rds", ".rdata", ".rda")
NOT_READ = (".pkl", ".pickle", ".tar", ".bam", ".bw", ".bigwig")
MAX_WORKBOOK_BYTES = 2**30

_COMPRESSED = re.compile(r"\.(gz|bgz|bz2|xz|zst|zip)$", re.IGNORECASE)
_UNREADABLE = (
    OSError,
    zlib.error,
    lzma.LZMAError,
    cast(type[Exception], igzip_lib.IsalError),
    csv.Error,
    zipfile.BadZipFile,
    fastexcel.FastExcelError,
    pl.exceptions.PolarsError,
)


def plain_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return _COMPRESSED.sub("", path.name)


def suffix(path: Path) -> str:
    return Path(plain_name(path)).suffix.lower()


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
    is_parquet = path.suffix.lower() in PARQUET
    table = pl.read_parquet(path, glob=False) if is_parquet else _first_sheet(path)
    cells = table.select(pl.all().cast(pl.String).str.replace_all(r"[\t\r\n]+", " "))
    return cells.write_csv(separator="\t", include_header=is_parquet)


def _first_sheet(path: Path) -> pl.DataFrame:
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(f"{path} is over 1 GB, which is too large for a workbook; save it as CSV.")
    workbook = fastexcel.read_excel(path)
    names = workbook.sheet_names
    for name in names:
        sheet = workbook.load_sheet(name, header_row=None, dtypes="string")
        if sheet.width > 1 and sheet.height > 1:
            if later := names[names.index(name) + 1 :]:
                leave_out(f"Of {path.name}, sheet {name!r} was read, and not {listing(later)}.")
            return pl.DataFrame(sheet)
    raise InputError(f"{path} holds no table.")
