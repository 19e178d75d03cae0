"""Progress on long work. It shows on a terminal or in a notebook, and leaves nothing behind."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from html import escape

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
    if doing is not None and console().is_jupyter:
        with _in_notebook(doing, total) as advance:
            yield advance
        return
    if doing is None or not console().is_terminal:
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


@contextmanager
def _in_notebook(doing: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """The browser's own bar, since rich's needs ipywidgets. Work that is over in a second shows none."""
    from IPython.display import HTML, DisplayHandle

    handle, done, due, is_shown = DisplayHandle(), 0.0, time.monotonic() + (1 if total else 0), False

    def advance(amount: float) -> None:
        nonlocal done, due, is_shown
        done += amount
        if time.monotonic() >= due:
            extent = f'value="{done}" max="{total}"' if total else ""
            (handle.update if is_shown else handle.display)(
                HTML(f"<progress {extent}></progress> {escape(doing)}")
            )
            due, is_shown = time.monotonic() + 0.3, True

    try:
        advance(0)
        yield advance
    finally:
        if is_shown:
            handle.update(HTML(""))
