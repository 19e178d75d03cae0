"""`methbridge assay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import methbridge as mb
from methbridge._runtime.result_files import ASSAY_FILES
from methbridge.cli import _options as options
from methbridge.cli._cleaning import Clean
from methbridge.cli._console import status
from methbridge.cli._fraction import limit_sentence
from methbridge.cli._options import grouped, option

_SHOWN_WINDOWS = 5


@grouped
def assay(
    cohort: options.Cohort,
    output: options.Output,
    case: Annotated[str, option("LABEL", "The label of the cases.")],
    control: Annotated[str, option("LABEL", "The label of the controls.")],
    background: options.Background = None,
    direction: Annotated[
        str, option("NAME", "hyper for windows that cases methylate, or hypo for the reverse.")
    ] = "hyper",
    width: Annotated[int, option("BP", "The most base pairs that a window may span.")] = 150,
    min_sites: Annotated[int, option("N", "The fewest sites in a window.")] = 1,
    specificity: Annotated[float, option("SHARE", "Set the cut-offs for this specificity.")] = 0.95,
    max_level: Annotated[float, option("BETA", "The highest mean beta that counts as quiet.")] = 0.1,
    panel_size: Annotated[int, option("N", "The most windows in the panel.")] = 5,
    n_windows: Annotated[int, option("N", "How many windows to list.")] = 100,
    depth: Annotated[int, option("READS", "Simulate the panel's limit of detection at this depth.")] = 1000,
    condition: options.Condition = "condition",
    subject: options.Subject = "subject",
    join_replicates: options.JoinReplicates = True,
    clean: Clean = True,
    folds: Annotated[int, option("N", "Folds for the held-out figures, or 0 to go without.")] = 5,
    seed: options.Seed = 0,
) -> None:
    """Rank amplicon-sized windows for a PCR test, and write windows.csv, windows.bed and report.html."""
    with output.reserved(ASSAY_FILES, cohort.inputs(background=background)) as destination:
        adata, negatives = cohort.read(), options.read_plain(background)
        with status("Ranking the windows"):
            windows = mb.tl.assay_markers(
                adata,
                case=case,
                control=control,
                background=negatives,
                direction=direction.lower(),
                width=width,
                min_sites=min_sites,
                specificity=specificity,
                max_level=max_level,
                panel_size=panel_size,
                n_windows=n_windows,
                depth=depth,
                condition=condition,
                subject=options.column_or_none(subject),
                join_replicates=join_replicates,
                clean=clean,
                folds=folds,
                seed=seed,
            )
        with status("Writing the report"):
            report = mb.report.write_assay(adata, windows, background=negatives, **destination)
    _summarise(windows, depth, report)


def _summarise(windows: Any, depth: int, report: Path) -> None:
    typer.echo(
        f"Of the {len(windows):,} windows listed, {windows['quiet'].sum():,} are quiet and "
        f"{windows['selected'].sum():,} are selected. The best, with cross-validated figures:"
    )
    columns = [
        "genome",
        "chrom",
        "start",
        "gene",
        "control_level",
        "background_level",
        "case_level",
        "cutoff",
        "sensitivity",
        "specificity",
        "selected",
    ]
    best = windows.filter(columns).head(_SHOWN_WINDOWS).dropna(axis=1, how="all").fillna({"gene": "-"})
    typer.echo(best.to_string(float_format="{:.2f}".format, index_names=False))
    if len(panel := windows.dropna(subset="panel_sensitivity").sort_values("panel")):
        whole = panel.iloc[-1]
        typer.echo(
            f"The panel of {len(panel)} has a sensitivity of {whole['panel_sensitivity']:.2f} "
            f"({whole['panel_sensitivity_low']:.2f} to {whole['panel_sensitivity_high']:.2f}) and a "
            f"specificity of {whole['panel_specificity']:.2f}."
        )
        typer.echo(limit_sentence(whole["panel_limit"], depth))
    typer.echo(f"Report: {report.absolute()}")
