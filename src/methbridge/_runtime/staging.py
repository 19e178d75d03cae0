"""Files appear whole or not at all, and one run at a time writes to a place."""

import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from methbridge._runtime.errors import InputError
from methbridge._runtime.scratch import Scratch, nearest_existing

# The record of a result folder. It comes first and goes last, so that it describes whatever is there.
RECORD = "run.json"


@contextmanager
def locked(folder: Path, name: str = "") -> Iterator[None]:
    """Keep other runs from `folder`, or from the file `name` in it. This also proves that it is writable."""
    folder = folder.resolve()
    if not (existing := nearest_existing(folder)).is_dir():
        raise InputError(f"Cannot write into {folder}: {existing} is a file.")
    lock = FileLock(folder / f".{name or 'methbridge'}.lock", timeout=0, is_singleton=True)
    with ExitStack() as cleanup:
        for made in reversed([each for each in (folder, *folder.parents) if existing in each.parents]):
            cleanup.callback(_remove_if_empty, made)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(lock)
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder / name}; wait for it, or choose another place."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write into {folder}: {error.strerror}.") from None
        if lock.lock_counter == 1:
            cleanup.callback(Path(lock.lock_file).unlink, missing_ok=True)
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def staged(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` on success. Others there stay, unless `outdated`.

    `outdated` is read only then, so the caller may still add to it.
    """
    folder = folder.resolve()
    scratch = Scratch(nearest_existing(folder))
    try:
        stage = scratch.path / "stage"
        stage.mkdir()
        yield stage
        with _uninterrupted():
            if folder.exists():
                _swap(stage, folder, outdated, trash=scratch.path / "earlier")
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                stage.rename(folder)
    finally:
        scratch.discard()


def _swap(stage: Path, folder: Path, outdated: Iterable[str], trash: Path) -> None:
    """All old files leave before a new one comes, so that not even a kill mixes two results."""
    new = sorted((path.name for path in stage.iterdir()), key=lambda name: (name != RECORD, name))
    old = [name for name in dict.fromkeys([*new, *outdated]) if (folder / name).exists()]
    if len({*new, *old}) == 1 and new and (stage / new[0]).is_file():
        (stage / new[0]).replace(folder / new[0])
        return
    # In plain sight, since a kill may leave the earlier result here.
    aside, moved = Path(tempfile.mkdtemp(prefix="earlier-", dir=folder)), []
    try:
        for source, target in (
            *((folder / name, aside / name) for name in reversed(old)),
            *((stage / name, folder / name) for name in new),
        ):
            moved.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(moved):
            if target.exists() and not source.exists():
                target.rename(source)
        aside.rmdir()
        raise
    aside.rename(trash)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C, and a scheduler's request to end, take effect afterwards."""
    pending: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}
    for number in handlers:
        signal.signal(number, lambda received, _: pending.append(received))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for received in pending:
            signal.raise_signal(received)
