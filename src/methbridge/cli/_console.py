"""How commands talk: notes and a one-line cause on standard error, results on standard output."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import typer

from methbridge.core.errors import MethbridgeError, MethbridgeWarning


@contextmanager
def command(out: Path | None = None, scheduler: str | None = None) -> Iterator[list[str]]:
    """Yield the list that collects the run's warnings. They are printed if the run succeeds."""
    from methbridge.core.cluster import connected
    from methbridge.core.scratch import scratch_near

    notes: list[str] = []

    def collect(message: Warning | str, *_: Any, **__: Any) -> None:
        notes.append(str(message))

    with warnings.catch_warnings(action="always", category=MethbridgeWarning):
        warnings.showwarning = collect
        try:
            with (
                scratch_near(out) if out else nullcontext(),
                connected(scheduler) if scheduler else nullcontext(),
            ):
                yield notes
        except (MethbridgeError, OSError, MemoryError) as error:
            cause = f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)
            typer.echo(f"Error: {' '.join(cause.split())}", err=True)
            raise typer.Exit(1) from None
    for note in dict.fromkeys(notes):
        typer.echo(f"Note: {note}", err=True)


def status(doing: str) -> AbstractContextManager[object]:
    from methbridge.core.progress import progress

    return progress(doing)
