"""Opening files, and turning whatever goes wrong with one into a message that names it."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, cast

from isal import igzip_lib
from xopen import xopen

from methbridge.core.errors import InputError

_GZIP_ERROR = cast(type[Exception], igzip_lib.IsalError)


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
    except (OSError, zlib.error, _GZIP_ERROR, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A plain or compressed file, with any kind of line end."""
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as stream:
        yield stream
