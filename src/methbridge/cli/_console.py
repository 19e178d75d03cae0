"""How commands talk: notes and a one-line cause on standard error, results on standard output."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import typer

from methbridge._runtime.errors import MethbridgeError, MethbridgeWarning
from methbridge._runtime.invocation import RERUN_FOLDER
from methbridge._runtime.settings import settings


@contextmanager
def command(
    out: Path | None = None, scheduler: str | None = None, threads: int | None = None
) -> Iterator[list[str]]:
    """Yield the list that collects methbridge's warnings. They are printed if the run succeeds."""
    notes: list[str] = []
    show = warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        # Other libraries' warnings are about code, and not about the study.
        if issubclass(category, MethbridgeWarning):
            notes.append(str(message))
        else:
            show(message, category, *place, **more)

    with warnings.catch_warnings(action="always", category=MethbridgeWarning):
        warnings.showwarning = collect
        try:
            with (
                _threads(threads),
                _workplace(out, scheduler),
            ):
                yield notes
        except (MethbridgeError, OSError, MemoryError) as error:
            cause = f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)
            typer.echo(f"Error: {' '.join(cause.split())}", err=True)
            raise typer.Exit(1) from None
    for note in dict.fromkeys(notes):
        typer.echo(f"Note: {note}", err=True)


@contextmanager
def _threads(number: int | None) -> Iterator[None]:
    """It comes before the libraries load, since some read their limit only then."""
    if number is None:
        yield
        return
    settings.threads = number
    try:
        yield
    finally:
        settings.threads = None


@contextmanager
def _workplace(out: Path | None, scheduler: str | None) -> Iterator[None]:
    from methbridge._runtime.cluster import connected
    from methbridge._runtime.scratch import scratch_near

    with scratch_near(out) if out else nullcontext(), connected(scheduler) if scheduler else nullcontext():
        yield


@contextmanager
def reserved(
    folder: Path, names: Collection[str], inputs: Mapping[str, Path], *, force: bool
) -> Iterator[Any]:
    """Hold the result folder for the whole run, and yield the inputs with their checksums at its start."""
    from methbridge._runtime.checksums import checksummed
    from methbridge._runtime.results import claim_folder

    with claim_folder(folder.expanduser(), names, force=force, inputs=inputs.values()):
        results = [folder.expanduser() / name for name in (*names, RERUN_FOLDER)]
        yield {role: checksummed(path, results) for role, path in inputs.items()}


def reserved_file(path: Path, inputs: Mapping[str, Path], *, force: bool) -> AbstractContextManager[None]:
    """Hold the place of a cohort's file for the whole run."""
    from methbridge._runtime.results import claim_files
    from methbridge.io.files import output_names

    path = path.expanduser()
    names, read = output_names(path), list(inputs.values())
    # A table in a folder that is read may be one of its samples.
    if len(names) > 1 and any(path.resolve().is_relative_to(each.resolve()) for each in read):
        read.append(path)
    return claim_files(path.parent, names, force=force, inputs=read)


def status(doing: str) -> AbstractContextManager[object]:
    from methbridge._runtime.progress import progress

    return progress(doing)
