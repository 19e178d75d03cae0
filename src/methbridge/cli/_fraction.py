"""`methbridge fraction`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import methbridge as mb
from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.result_files import FRACTION_FILES
from methbridge.cli import _options as options
from methbridge.cli._cleaning import Clean
from methbridge.cli._console import status
from methbridge.cli._options import grouped, option

_SHOWN_SAMPLES = 10
_REFERENCE = "as a saved cohort or a table of betas, or as their labels in DATA's own sheet."


@grouped
def fraction(
    cohort: options.Cohort,
    output: options.Output,
    tumors: Annotated[str, option("DATA|A,B", f"The reference tumours, {_REFERENCE}")],
    controls: Annotated[str, option("DATA|A,B", f"The healthy controls, {_REFERENCE}")],
    specificity: Annotated[float, option("SHARE", "Set the threshold for this specificity.")] = 0.95,
    purity: Annotated[str, option("COL|SHARE", "The reference tumours' own purity.")] = "1",
    depth: Annotated[
        int | None, option("READS", "Also simulate the limit of detection at this depth.")
    ] = None,
    condition: options.Condition = "condition",
    subject: options.Subject = "subject",
    clean: Clean = True,
    seed: options.Seed = 0,
) -> None:
    """Estimate each sample's share of tumour DNA, and write fractions.csv and report.html."""
    given = cohort.inputs(tumors=tumors, controls=controls)
    with output.reserved(FRACTION_FILES, given) as destination:
        adata = cohort.read()
        shared = {
            "tumors": _references(tumors, "--tumors", adata, condition, given.get("tumors")),
            "controls": _references(controls, "--controls", adata, condition, given.get("controls")),
            "specificity": specificity,
            "condition": condition,
            "subject": options.column_or_none(subject),
            "clean": clean,
        }
        with status("Estimating the fractions"):
            fractions = mb.tl.tumor_fraction(adata, purity=_number_or_column(purity), **shared)
            rates = None if depth is None else mb.tl.detection_limit(depth=depth, seed=seed, **shared)
        with status("Writing the report"):
            report = mb.report.write_fractions(adata, fractions, rates=rates, **destination)
    typer.echo(
        f"Tumour is detected in {fractions['detected'].sum():,} of {fractions['fraction'].count():,} "
        f"samples, at a specificity of {100 * specificity:g}%. The highest fractions:"
    )
    highest = fractions.nlargest(_SHOWN_SAMPLES, "fraction")[
        ["fraction", "low", "high", "detected", "origin"]
    ]
    typer.echo(
        highest.dropna(axis=1, how="all").to_string(
            float_format="{:.2%}".format, index_names=False, na_rep="-"
        )
    )
    if rates is not None:
        typer.echo(limit_sentence(rates["limit"].iloc[0], rates["depth"].iloc[0]))
    typer.echo(f"Report: {report.absolute()}")


def limit_sentence(limit: float, depth: int) -> str:
    found = f"is {100 * limit:.3g}% tumour DNA" if limit > 0 else "is not reached at the stated specificity"
    return f"In a simulation at a depth of {depth:,}, the limit of detection {found}."


def _references(given: str, name: str, adata: Any, condition: str, path: Path | None) -> Any:
    from methbridge.cohort.names import find_column
    from methbridge.study.columns import as_text

    if path is not None:
        return options.read_plain(path)
    column, wanted = (
        find_column(adata.obs.columns, condition),
        [each.casefold() for each in options.names(given)],
    )
    labels = as_text(adata.obs[column]).dropna() if column else adata.obs_names[:0].to_series()
    folded = labels.map(str.casefold)
    if not wanted or set(wanted) - set(folded):
        raise InputError(
            f"{name} {given!r} is neither a file nor labels of the sheet's column {condition!r}"
            + (f", which has {listing(labels.unique(), 15)}." if len(labels) else ".")
        )
    return adata[labels.index[folded.isin(wanted)]]


def _number_or_column(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
