"""`methbridge r doctor`, `install` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

import methbridge as mb
from methbridge.cli._console import command, status
from methbridge.cli._options import option

app = typer.Typer(
    help="Look after the R installation, and export analyses to plain R.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def doctor() -> None:
    """Show R, rpy2 and each package, and how to fix what is absent or broken. Fails if anything is broken."""
    with command(), status("Trying each R package"):
        findings = mb.r.doctor()
    for name, (state, detail, fix) in findings.iterrows():
        typer.echo(f"{name:21}{state:8}{detail}" + (f"\n{'':29}fix: {fix}" if fix else ""))
    if (findings["state"] == "broken").any():
        raise typer.Exit(1)


@app.command()
def install(
    packages: Annotated[
        list[str] | None, typer.Argument(help="By default all that methbridge can use.")
    ] = None,
    library: Annotated[Path | None, option("DIR", "By default R's user library.")] = None,
    repository: Annotated[
        str | None, option("URL", "A mirror, or a folder, in place of CRAN and Bioconductor.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Install again what is installed already.")] = False,
) -> None:
    """Install R packages through BiocManager."""
    with command(), status("Installing, which takes up to an hour where packages must be compiled"):
        versions = mb.r.install(packages or (), library=library, repository=repository, force=force)
    typer.echo("\n".join(f"{name} {version}" for name, version in versions.items()))


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="Where the inputs and script.R go.")],
    words: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="Such as: discover betas.csv ...")],
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier export.")] = False,
) -> None:
    """Run another command, and save its calls into R with a plain R script that repeats them."""
    root = context.find_root()
    with command(), mb.r.export(folder, force=force):
        if failure := root.command.main(words, root.info_name, standalone_mode=False):
            raise typer.Exit(failure)
    typer.echo(f"To repeat the analysis in plain R, run `Rscript script.R` in {folder}.")
