"""The `methbridge` command. Commands import the library only when they run, so that help is instant."""

import gc
from typing import Annotated

import typer

from methbridge.cli import _r
from methbridge.cli._assay import assay
from methbridge.cli._discover import compare, demo, discover
from methbridge.cli._ewas import ewas
from methbridge.cli._fraction import fraction
from methbridge.cli._inspect import inspect
from methbridge.cli._meta import meta
from methbridge.cli._methods import methods
from methbridge.cli._model import predict, train
from methbridge.cli._prepare import convert, fetch, preprocess
from methbridge.cli._rerun import rerun

app = typer.Typer(
    help="Find DNA methylation markers, natively or with Bioconductor.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    discover,
    ewas,
    meta,
    assay,
    fraction,
    compare,
    train,
    predict,
    demo,
    rerun,
    fetch,
    inspect,
    convert,
    preprocess,
    methods,
):
    app.command()(_command)
app.add_typer(_r.app, name="r")


def _show_version(wanted: bool) -> None:
    if wanted:
        from methbridge import __version__

        typer.echo(f"methbridge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Searching the libraries' many objects for garbage, as they load and at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    try:
        app()
    finally:
        gc.freeze()
