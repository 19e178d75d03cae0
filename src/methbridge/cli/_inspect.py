"""`methbridge inspect`."""

import textwrap

import typer

import methbridge as mb
from methbridge.cli import _options as options
from methbridge.cli._console import command
from methbridge.cli._options import grouped

_LABEL_WIDTH, _LINE_WIDTH = 24, 110


@grouped
def inspect(cohort: options.Cohort) -> None:
    """Show how the files are understood. Of a large cohort, only a part of the values is read."""
    with command() as notes:
        lines = mb.io.summary(cohort.read(preview=True))
        notes[:] = [note for note in notes if not any(note in words for words in lines.values())]
    width = min(max(map(len, lines)), _LABEL_WIDTH) + 2
    for topic, words in lines.items():
        label = f"{topic}:".ljust(width - 1) + " "
        typer.echo(
            textwrap.fill(
                words,
                _LINE_WIDTH,
                initial_indent=label,
                subsequent_indent=" " * width,
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
