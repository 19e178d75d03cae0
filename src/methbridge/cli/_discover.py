"""`methbridge discover` and `methbridge demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import methbridge as mb
from methbridge.cli import _options as options
from methbridge.cli._console import command, status
from methbridge.cli._options import grouped, option
from methbridge.select._registry import DEFAULT_METHOD, METHODS

Method = Annotated[str, option("NAME", f"One of {', '.join(METHODS)}.")]


@grouped
def discover(
    cohort: options.Cohort,
    contrast: options.Contrast,
    out: options.Folder,
    method: Method = DEFAULT_METHOD,
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Rank a cohort's sites, and write markers.csv, run.json and report.html."""
    from methbridge.core.output import check_writable

    with command() as notes:
        check_writable(out, mb.report.DISCOVERY_FILES, force=force)
        keywords = options.keywords(settings)
        adata = cohort.read()
        with status(f"Ranking {adata.n_vars:,} sites with {method}"):
            markers = mb.tl.select(adata, method=method, **contrast.keywords(), **keywords)
        with status("Writing the report"):
            report = mb.report.write_discovery(
                adata, markers, out, inputs=cohort.inputs(), notes=notes, force=force
            )
    _summarise(markers, report)


def demo(out: options.Folder = Path("demo"), force: options.Force = False) -> None:
    """Run discover on a simulated cohort. It needs no files, R or network."""
    with command() as notes, status("Ranking the sites of a simulated cohort"):
        adata = mb.datasets.confounded_cohort()
        markers = mb.tl.select(adata, case="case", control="control")
        markers["planted"] = adata.var["kind"]
        found = adata.var["truth"][markers.index[:50]].sum()
        notes.append(f"This cohort is simulated. Of the top 50 sites, {found} are planted markers.")
        report = mb.report.write_discovery(adata, markers, out, notes=notes, force=force)
    _summarise(markers, report)


def _summarise(markers: Any, report: Path) -> None:
    run = markers.attrs["methbridge"]
    samples, fit = run["samples"], run["fit"]
    converged = f" It converged in {fit['iterations']} iterations." if fit.get("converged") else ""
    typer.echo(
        f"{run['method']} selected {run['sites']['selected']:,} of {len(markers):,} sites, from "
        f"{samples['cases']} {run['case']} and {samples['controls']} {run['control']} samples "
        f"({samples['pairs']} pairs).{converged}\nReport: {report.absolute()}"
    )
