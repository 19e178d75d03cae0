"""The errors and warnings that users are meant to read."""

import inspect
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile


class MethbridgeError(Exception):
    """A failure whose one-line message names its cause."""


class InputError(MethbridgeError, ValueError):
    """The data or an argument cannot be used."""


class RError(MethbridgeError, RuntimeError):
    """R raised an error, or its worker process ended."""


class RUnavailableError(RError):
    """R, rpy2 or an R package is not installed."""


class DownloadError(MethbridgeError, RuntimeError):
    """A file could not be downloaded whole."""


class ClusterError(MethbridgeError, RuntimeError):
    """A Dask cluster cannot be reached, or cannot finish a task."""


class MethbridgeWarning(UserWarning):
    """Something that a reader of the result should know."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        # It points at the user's own line.
        modules = (
            frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())
        )
        ours = takewhile(lambda name: name.startswith(("methbridge.", "contextlib")), modules)
        warnings.warn(message, MethbridgeWarning, stacklevel=1 + len(list(ours)))
    else:
        collected.append(message)


def is_quiet() -> bool:
    return _collected.get() is not None


@contextmanager
def quiet() -> Iterator[list[str]]:
    """Collect this thread's warnings. `warnings.catch_warnings` would take those of every thread."""
    token = _collected.set(collected := list[str]())
    try:
        yield collected
    finally:
        _collected.reset(token)


def listing(items: Iterable[object], limit: int = 5, width: int = 60) -> str:
    """Quote the first few items for a message, and count the rest."""
    items = list(items)
    shown = ", ".join(repr(str(item)[:width]) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
