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

from filelock import BaseFileLock, FileLock

from methbridge._runtime.settings import settings

_near: ContextVar[Path | None] = ContextVar("near", default=None)
_LOCK = ".lock"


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
        # The name has the host's, since some shared file systems keep their locks for one machine.
        for folder in parent.glob(f"{prefix}*"):
            if "-" not in folder.name.removeprefix(prefix):
                _discard_if_abandoned(folder)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        lock = FileLock(self.path / _LOCK, thread_local=False)
        lock.acquire()
        self.discard = weakref.finalize(self, _discard, self.path, lock, os.getpid())

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _discard_if_abandoned(folder: Path) -> None:
    """A killed process could not clear up, but its lock has ended with it."""
    with suppress(OSError):  # which includes a lock that is held
        # An owner writes only once it has its lock, so a folder with nothing else may be just starting.
        if {_LOCK} < {path.name for path in folder.iterdir()}:
            lock = FileLock(folder / _LOCK, timeout=0)
            lock.acquire()
            _discard(folder, lock, os.getpid())


def _discard(folder: Path, lock: BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        with suppress(OSError):
            # Renamed first, so that no reader meets half of it.
            folder = folder.rename(folder.with_name(f"{folder.name}_"))
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)
