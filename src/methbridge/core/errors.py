"""The errors and warnings that users are meant to read."""

import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from numbers import Integral, Real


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
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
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


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items for a message, and count the rest."""
    items = list(items)
    shown = ", ".join(repr(str(item)[:60]) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_ranges(holder: object, **ranges: tuple[float, float]) -> None:
    """Refuse options that are out of range, or fractions where the default is a whole number."""
    for name, (least, most) in ranges.items():
        value, is_count = getattr(holder, name), type(getattr(type(holder), name, None)) is int
        if not (isinstance(value, Integral if is_count else Real) and least <= float(value) <= most):
            kind = "a whole number" if is_count else "a number"
            raise InputError(f"{name} must be {kind} from {least:,} to {most:,}, not {value!r}.")
