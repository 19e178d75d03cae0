"""`methbridge discover`, `compare` and `demo`."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import methbridge as mb
from methbridge._runtime.result_files import COMPARISON_FILES, DISCOVERY_FILES
from methbridge.cli import _options as options
from methbridge.cli._cleaning import Regions
from methbridge.cli._console import command, reserved, status
from methbridge.cli._gene_sets import GeneSets, checked_gene_sets, enrichment_of
from methbridge.cli._options import grouped, option
from methbridge.select import METHODS
from methbridge.select.registry import COMPARED_BY_DEFAULT, DEFAULT_METHOD

TopK = Annotated[int, option("N", "The most sites that are judged on held-out samples.")]


@grouped
def discover(
    cohort: options.Cohort,
    contrast: options.Contrast,
    output: options.Output,
    method: Annotated[str, option("NAME", f"One of {', '.join(METHODS)}.")] = DEFAULT_METHOD,
    settings: options.Settings = None,
    top_k: TopK = 25,
    folds: Annotated[int, option("N", "Folds for the held-out figure, or 0 to go without.")] = 5,
    regions: Regions = None,
    gene_sets: GeneSets = None,
) -> None:
    """Rank a cohort's sites, and write markers.csv, run.json and report.html."""
    with output.reserved(
        DISCOVERY_FILES, cohort.inputs(gene_sets=gene_sets, cell_types=contrast.cell_types, regions=regions)
    ) as destination:
        keywords = {"top_k": top_k, "folds": folds, **options.keywords(settings)}
        adata, sets = contrast.read(cohort, regions), checked_gene_sets(gene_sets)
        result = mb.tl.discover(adata, method=method, **contrast.keywords(), **keywords)
        with status("Writing the report"):
            enrichment = enrichment_of(result.markers[method.lower()], sets)
            report = mb.report.write_discovery(adata, result, enrichment=enrichment, **destination)
    _summarise(result, report)


@grouped
def demo(out: options.Folder = Path("demo"), force: options.Force = False) -> None:
    """Run discover on a simulated cohort. It needs no files, R or network."""
    with (
        command() as notes,
        reserved(out, DISCOVERY_FILES, {}, force=force),
        status("Ranking the sites of a simulated cohort"),
    ):
        adata = mb.datasets.confounded_cohort()
        result = mb.tl.discover(adata, case="case", control="control")
        markers = result.markers[DEFAULT_METHOD]
        markers["planted"] = adata.var["kind"]
        found = adata.var["truth"][markers.index[:50]].sum()
        notes.append(f"This cohort is simulated. Of the top 50 sites, {found} are planted markers.")
        report = mb.report.write_discovery(adata, result, out, notes=notes, force=force)
    _summarise(result, report)


@grouped
def compare(
    cohort: options.Cohort,
    contrast: options.Contrast,
    output: options.Output,
    methods: Annotated[str, option("A,B", f"Any of {', '.join(METHODS)}.")] = ",".join(COMPARED_BY_DEFAULT),
    top_k: TopK = 25,
    design: Annotated[str, option("NAME", "cv for cross-validation, or split for 80/20 splits.")] = "cv",
    folds: Annotated[int, option("N", "The folds of cross-validation.")] = 5,
    repeats: Annotated[int | None, option("N", "By default as many as give about ten test sets.")] = None,
    test: Annotated[Path | None, option("DATA", "An independent cohort to judge the methods on.")] = None,
    test_samples: Annotated[Path | None, option("SHEET", "Its sample sheet.")] = None,
    prefilter: Annotated[
        int | None, option("N", "Give slow methods only the best N sites of each fold.")
    ] = None,
    plant: Annotated[
        int, option("N", "Also measure power and false finds, on regions that are planted N times.")
    ] = 0,
    baselines: Annotated[
        bool, typer.Option(help="Also judge a ridge regression, an elastic net and the default model.")
    ] = True,
    gene_sets: GeneSets = None,
) -> None:
    """Judge methods on the same held-out samples. Run again, it goes on where it was interrupted."""
    checkpoint = output.out.resolve().with_name(f".{output.out.resolve().name}.unfinished")
    given = cohort.inputs(
        **{"test data": test, "test samples": test_samples},
        gene_sets=gene_sets,
        cell_types=contrast.cell_types,
    )
    with output.reserved(COMPARISON_FILES, given) as destination:
        if test_samples and not test:
            raise mb.InputError("--test-samples needs --test, the cohort that it describes.")
        adata, sets = contrast.read(cohort), checked_gene_sets(gene_sets)
        other = test and replace(cohort, data=[test], samples=test_samples, platform=None, coverage=None)
        if other:
            # The test cohort may be from another array, and needs an annotation only to be normalised.
            other = (
                other
                if other.normalize or other.data[0].is_dir()
                else replace(other, annotation=None, genes=None)
            )
        result = mb.tl.compare(
            adata,
            methods=options.names(methods),
            **contrast.keywords(),
            top_k=top_k,
            design=design,
            folds=folds,
            repeats=repeats,
            test=contrast.read(other) if other else None,
            prefilter=prefilter,
            plant=plant,
            baselines=baselines,
            checkpoint=checkpoint,
        )
        with status("Writing the report"):
            enrichment = enrichment_of(result.markers[result.leaders[0]], sets)
            report = mb.report.write_comparison(adata, result, enrichment=enrichment, **destination)
        shutil.rmtree(checkpoint, ignore_errors=True)
    typer.echo(f"{result!r}\n{result.verdict}\nReport: {report.absolute()}")


def _summarise(result: Any, report: Path) -> None:
    (markers,), (_, row) = result.markers.values(), next(result.summary.iterrows())
    from methbridge.cohort.record import record_of

    run = record_of(markers)
    samples, fit = run["samples"], run["fit"]
    converged = f" It converged in {fit['iterations']} iterations." if fit.get("converged") else ""
    typer.echo(
        f"{run['method']} selected {run['sites']['selected']:,} of {len(markers):,} sites, from "
        f"{samples['cases']} {run['case']} and {samples['controls']} {run['control']} samples "
        f"({samples['pairs']} pairs).{converged}"
    )
    for name in run["covariates"]:
        typer.echo(f"Adjusted for {name}, read as {run['read_as'][name]}.")
    if "not_judged" in result.run:
        typer.echo(result.run["not_judged"])
    if not result.curves.empty:
        interval = f"95% interval {row['auroc_low']:.2f} to {row['auroc_high']:.2f}"
        adjusted = ", ".join(result.run["adjusted_for"])
        beyond = f", beyond {adjusted}" if adjusted else ""
        typer.echo(f"Held-out AUROC of {result.run['judged']}{beyond}: {row['auroc']:.3f} ({interval}).")
        if adjusted:
            typer.echo(f"The covariates alone reach {result.run['covariates_auroc']:.3f}.")
    typer.echo(f"Report: {report.absolute()}")
