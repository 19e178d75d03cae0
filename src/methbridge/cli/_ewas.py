"""`methbridge ewas`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import methbridge as mb
from methbridge._runtime.errors import count
from methbridge._runtime.result_files import ASSOCIATION_FILES
from methbridge.cli import _options as options
from methbridge.cli._cleaning import CellTypes, Clean, Regions, prepared
from methbridge.cli._console import status
from methbridge.cli._gene_sets import GeneSets, checked_gene_sets, enrichment_of
from methbridge.cli._options import grouped, option


@grouped
def ewas(
    cohort: options.Cohort,
    output: options.Output,
    formula: Annotated[
        str, option("MODEL", "The model over the sheet's columns, such as '~ age + sex'.")
    ] = "~ 1",
    test: Annotated[list[str] | None, option("TERM", "The term to test. May be repeated.")] = None,
    contrast: Annotated[
        list[str] | None,
        option("COL,A,B", "Compare level A with level B, from the fit to all. May be repeated."),
    ] = None,
    survival: Annotated[
        str | None,
        option("TIME,STATUS", "Fit Cox models. A+B names two columns of times, and a third entry the event."),
    ] = None,
    method: Annotated[
        str | None,
        option("NAME", "moderated_t, robust, diffvar or r.limma. For regions, clusters or r.dmrcate."),
    ] = None,
    scale: Annotated[str, option("NAME", "m for M-values, or beta.")] = "m",
    surrogates: Annotated[str | None, option("auto|N", "Adjust for hidden factors.")] = None,
    trim: Annotated[
        float | None, option("IQRS", "Leave out betas this many interquartile ranges outside the quartiles.")
    ] = None,
    subject: options.Subject = "subject",
    join_replicates: options.JoinReplicates = True,
    clean: Clean = True,
    cell_types: CellTypes = None,
    regions: Regions = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
    gene_sets: GeneSets = None,
) -> None:
    """Test every site for a trait, a factor, a contrast or survival, and write tables and report.html."""
    with output.reserved(
        ASSOCIATION_FILES, cohort.inputs(gene_sets=gene_sets, cell_types=cell_types, regions=regions)
    ) as destination:
        arguments: dict[str, Any] = {
            "test": test,
            "contrast": [options.names(each) for each in contrast] if contrast else None,
            "survival": survival and [_several(entry) for entry in options.names(survival)],
            "method": method,
            "scale": scale.lower(),
            "surrogates": int(surrogates) if surrogates and surrogates.isdecimal() else surrogates,
            "trim": trim,
            "subject": options.column_or_none(subject),
            "join_replicates": join_replicates,
            "clean": clean,
            "seed": seed,
        }
        own = options.keywords(settings, reserved=("formula", *arguments))
        adata = prepared(cohort.read(), clean=clean, cell_types=cell_types, regions=regions)
        sets = checked_gene_sets(gene_sets)
        if cell_types:
            formula += " + `fraction_*`"
        with status("Testing the sites"):
            found = mb.tl.association(adata, formula, **arguments, **own)
        with status("Writing the report"):
            enrichment = enrichment_of(found.markers, sets)
            report = mb.report.write_association(adata, found, enrichment=enrichment, **destination)
    _summarise(found, report)


def _several(entry: str) -> str | list[str]:
    """The names that + joins. The plus of a label such as ER+ joins nothing."""
    parts = re.split(r"(?<=\w)\+(?=\w)", entry)
    return parts if len(parts) > 1 else entry


def _summarise(found: Any, report: Path) -> None:
    from methbridge.cohort.record import record_of

    run = record_of(found.markers)
    null, hidden = (
        run["inflation"],
        "" if run["surrogates"] is None else f", with {count(run['surrogates'], 'surrogate')}",
    )
    typer.echo(f"{run['method']} tested {run['tested']} in {run['samples']['total']:,} samples{hidden}.")
    for name, reading in run["read_as"].items():
        typer.echo(f"  {name}: {reading}")
    regions = "" if found.regions is None else f", in {len(found.regions):,} regions"
    typer.echo(f"It selected {run['sites']['selected']:,} of {len(found.markers):,} sites{regions}.")
    empirical = (
        null["bias"] is not None
        and f" The empirical null has bias {null['bias']:.2f} and inflation {null['inflation']:.2f}."
    )
    typer.echo(
        f"The genomic inflation is {null['lambda']:.2f}.{empirical or ''}\nReport: {report.absolute()}"
    )
