"""`methbridge meta`."""

from pathlib import Path
from typing import Annotated

import typer

import methbridge as mb
from methbridge._runtime.result_files import META_FILES
from methbridge.cli import _options as options
from methbridge.cli._console import command, reserved, status
from methbridge.cli._options import grouped, option

_BY_STUDY = "STUDY=VALUE sets it for one study, and may be repeated."


@grouped
def meta(
    studies: Annotated[
        list[Path],
        typer.Argument(
            help="Result folders, or tables of methbridge, METAL, limma or meffil.", show_default=False
        ),
    ],
    out: options.Folder,
    model: Annotated[str, option("NAME", "The model that ranks the sites: fixed or random.")] = "fixed",
    tau2: Annotated[
        str, option("NAME", "How the variance between studies is estimated: reml or dl.")
    ] = "reml",
    fdr: Annotated[float, option("RATE", "The false discovery rate of the selected sites.")] = 0.05,
    scale: Annotated[
        list[str] | None, option("NAME", f"m or beta, for tables that do not state it. {_BY_STUDY}")
    ] = None,
    contrast: Annotated[
        list[str] | None, option("'A vs B'", f"The direction of tables that do not state it. {_BY_STUDY}")
    ] = None,
    genome: Annotated[
        list[str] | None, option("BUILD", f"The build of tables that do not state it. {_BY_STUDY}")
    ] = None,
    unfiltered: Annotated[
        bool, typer.Option("--unfiltered", help="Confirm that no table was cut by its own results.")
    ] = False,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Pool the results of several studies, and write tables and report.html with forest plots."""
    files = {f"study {number}": path for number, path in enumerate(studies, 1)}
    with (
        command(out, threads=threads) as notes,
        reserved(out, META_FILES, files, force=force) as inputs,
    ):
        with status("Pooling the studies"):
            pooled = mb.tl.meta_analyze(
                studies,
                model=model,
                tau2=tau2,
                fdr=fdr,
                scale=_by_study(scale),
                contrast=_by_study(contrast),
                genome=_by_study(genome),
                unfiltered=unfiltered,
            )
        with status("Writing the report"):
            report = mb.report.write_meta_analysis(pooled, out, inputs=inputs, notes=notes, force=force)
    typer.echo(
        f"Pooled {len(studies)} studies, and selected {pooled['selected'].sum():,} of {len(pooled):,} sites."
        f"\nReport: {report.absolute()}"
    )


def _by_study(given: list[str] | None) -> str | dict[str, str] | None:
    if not given or (len(given) == 1 and "=" not in given[0]):
        return given[0] if given else None
    return {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in given)}
