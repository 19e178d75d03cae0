"""The option `--gene-sets`."""

from typing import Annotated, Any

import methbridge as mb
from methbridge.cli._options import option

GeneSets = Annotated[str | None, option("GO|GMT", "Test the selected sites' genes for enrichment.")]


def checked_gene_sets(source: str | None) -> str | None:
    """Tried at once, so that a slip does not show only after the long part."""
    if source is not None and source.upper() != "GO":
        mb.io.read_gene_sets(source)
    return source


def enrichment_of(markers: Any, source: str | None) -> Any:
    from methbridge._runtime.errors import warn

    try:
        return None if source is None else mb.tl.enrich(markers, gene_sets=source)
    except mb.MethbridgeError as error:
        warn(f"Gene sets were not tested. {error}")
        return None
