"""The options with which the commands prepare a cohort: cleaning, cell types and given regions."""

from typing import Annotated, Any

from typer import Option

import methbridge as mb
from methbridge.cli._console import status

Clean = Annotated[
    bool,
    Option(help="Mask undetected values, leave out failed samples, and select no unreliable probe."),
]
CellTypes = Annotated[
    str | None,
    Option(metavar="blood|TABLE", help="Estimate cell fractions from this reference, and adjust for them."),
]
Regions = Annotated[
    str | None,
    Option(metavar="promoters|BED", help="Test these regions in place of single sites, adding up any reads."),
]


def prepared(adata: Any, *, clean: bool, cell_types: str | None, regions: str | None = None) -> Any:
    """Cell fractions are estimated on the cleaned cohort. Without them, the workflow cleans it itself."""
    if cell_types and clean:
        with status("Checking the samples"):
            mb.pp.clean(adata)
    if cell_types:
        mb.pp.cell_fractions(adata, reference=cell_types, clean=clean)
    return mb.pp.aggregate(adata, regions, clean=clean) if regions else adata


def with_cell_types(covariates: list[str], cell_types: str | None) -> list[str]:
    return list(dict.fromkeys([*covariates, "fraction_*"])) if cell_types else covariates
