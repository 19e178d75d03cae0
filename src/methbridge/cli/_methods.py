"""`methbridge methods`, and the manual's tables of methods."""

from collections.abc import Mapping
from typing import Any

import typer

import methbridge as mb

_CAPABILITIES = {
    "adjusts_for_covariates": "covariates",
    "states_error_rate": "error rate",
    "gives_regions": "regions",
    "tests_traits": "any one term",
    "tests_jointly": "F-tests",
    "resists_outliers": "resists outliers",
    "chooses_panel": "panel",
    "needs_read_counts": "needs read counts",
    "needs_intensities": "needs raw IDATs",
    "cohort_wide": "works across samples",
    "memory_copies": "needs the whole matrix",
}


def registries() -> dict[str, Mapping[str, Any]]:
    from methbridge.io.formats import READERS
    from methbridge.pp.imputation import IMPUTERS
    from methbridge.pp.normalization import NORMALIZERS

    return {
        "selectors": mb.select.METHODS,
        "associations": mb.select.ASSOCIATION_METHODS,
        "normalisations": NORMALIZERS,
        "imputations": IMPUTERS,
        "classifiers": mb.classify.CLASSIFIERS,
        "formats": READERS,
    }


def markdown_table(registry: Mapping[str, Any]) -> str:
    lines = ["| Name | What it is | R packages | Properties |", "| --- | --- | --- | --- |"]
    for name, record in registry.items():
        properties = [words for field, words in _CAPABILITIES.items() if vars(record).get(field)]
        lines.append(
            f"| `{name}` | {record.description} | {', '.join(record.r_packages)} | {', '.join(properties)} |"
        )
    return "\n".join(lines) + "\n"


def methods() -> None:
    """List the selectors, normalisations, imputations, classifiers and file formats."""
    typer.echo(
        "\n".join(f"## {kind.capitalize()}\n\n{markdown_table(each)}" for kind, each in registries().items())
    )
