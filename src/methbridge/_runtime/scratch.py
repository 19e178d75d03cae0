"""Hidden folders for unfinished work, which go when nothing needs them any more."""

import os
import shutil
import socket
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import psutil

from methbridge._runtime.settings import settings

_near: ContextVar[Path | None] = ContextVar("near", default=None)


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())


@contextmanager
def scratch_near(result: Path) -> Iterator[None]:
    """Work on the disk that is to hold `result`, unless `settings.scratch` names another."""
    token = _near.set(nearest_existing(result.absolute().parent if result.suffix else result))
    try:
        yield
    finally:
        _near.reset(token)


class Scratch:
    """A folder that lasts as long as this object. A copy in another process only borrows it.

    By default it lies in the cache, as the system's temporary folder is often memory, or not seen by workers.
    """

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or settings.scratch or _near.get() or settings.cache
        parent, prefix = parent.expanduser().absolute(), f".methbridge-{socket.gethostname()}-"
        parent.mkdir(parents=True, exist_ok=True)
        # A killed process could not clear up after itself.
        for folder in parent.glob(f"{prefix}*"):
            owner, *rest = folder.name.removeprefix(prefix).split("-")
            if len(rest) == 1 and owner.isdigit() and not psutil.pid_exists(int(owner)):
                _discard(folder, os.getpid())
        self.path = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir=parent))
        self.discard = weakref.finalize(self, _discard, self.path, os.getpid())

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _discard(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        with suppress(OSError):
            # Renamed first, so that no reader meets half of it.
            shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}_")))
