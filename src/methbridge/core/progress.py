"""Progress on long work. It shows on a terminal or in a notebook, and leaves nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@cache
def console() -> Console:
    return Console(stderr=True)


def announce(message: str) -> None:
    """Say it now, where a warning might wait for the end of the command."""
    console().print(message, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress(doing: str | None, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield the function that advances the bar. Without a `total` the bar only shows that time passes."""
    if doing is None or not (console().is_terminal or console().is_jupyter):
        yield lambda amount: None
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console(), transient=True) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda amount: bar.advance(task, amount)
