"""The result folder of an association study."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge import io
from methbridge._runtime.errors import InputError, quiet
from methbridge._runtime.output import write_csv
from methbridge._runtime.results import written_folder
from methbridge.cohort.contract import KEY
from methbridge.cohort.marker_lists import eligible
from methbridge.report._discovery import write_markers
from methbridge.report._html import write_page
from methbridge.report._markers import marker_section
from methbridge.report._methods import methods_paragraph
from methbridge.report._provenance import Inputs, provenance
from methbridge.report._sample_checks import as_analysed
from methbridge.tl import Association

ASSOCIATION_FILES = (
    *("markers.csv", "run.json", "report.html", "markers.bed", "regions.csv", "enrichment.csv"),
    *("design.csv", "metal.tsv", "ewas_catalog.csv"),
)


def write_association(
    adata: AnnData,
    found: pd.DataFrame | Association,
    folder: str | Path,
    *,
    enrichment: pd.DataFrame | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `markers.csv`, `run.json` and `report.html`, all or none, and return the report's path.

    `found` is what `mb.tl.ewas` or `mb.tl.association` returned for `adata`. The latter adds `design.csv` and
    `regions.csv`. With one effect a site there is `metal.tsv` too, and for an array `ewas_catalog.csv`. The
    other arguments are those of `write_discovery`.

    Examples
    --------
    >>> mb.report.write_association(adata, mb.tl.association(adata, "~ age + sex", test="age"), "results")
    """
    folder = Path(folder).expanduser()
    markers, regions, samples = found if isinstance(found, Association) else (found, None, None)
    if "model" not in markers.attrs.get(KEY, {}):
        raise InputError("The marker table must come from mb.tl.ewas, which records the model in it.")
    adata = as_analysed(adata, markers.attrs[KEY])
    record = {**markers.attrs[KEY], **provenance(adata, inputs, notes)}
    p_values = eligible(markers, "p_value").dropna().to_numpy()
    record["sites"] = record["sites"] | {
        "tested": len(p_values),
        "bonferroni": int((p_values <= 0.05 / len(p_values)).sum()),
    }
    with written_folder(folder, ASSOCIATION_FILES, record, force=force) as stage:
        write_markers(markers, regions, stage)
        for name, table in (("enrichment.csv", enrichment), ("design.csv", samples)):
            if table is not None:
                write_csv(table, stage / name)
        if "effect" in markers:
            io.write_metal(markers, stage / "metal.tsv")
            # It refuses a table without array probes.
            with quiet(), suppress(InputError):
                io.write_ewas_catalog(markers, stage / "ewas_catalog.csv")
        write_page(
            "association.html",
            stage / "report.html",
            run=record,
            markers=marker_section(adata, markers, regions, enrichment),
            contrast=None,
            methods=methods_paragraph(record, [record["method"]], held_out=False),
        )
    return folder / "report.html"
