"""The result folder of one selection."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge import io, pl
from methbridge._runtime.errors import InputError, quiet
from methbridge._runtime.output import write_csv
from methbridge._runtime.results import written_folder
from methbridge.cohort.contract import KEY
from methbridge.report._html import picture, write_page
from methbridge.report._markers import contrast_plots, marker_section
from methbridge.report._methods import methods_paragraph
from methbridge.report._provenance import Inputs, provenance
from methbridge.report._sample_checks import as_analysed
from methbridge.tl import Comparison

DISCOVERY_FILES = ("markers.csv", "run.json", "report.html", "markers.bed", "regions.csv", "enrichment.csv")


def write_discovery(
    adata: AnnData,
    found: pd.DataFrame | Comparison,
    folder: str | Path,
    *,
    enrichment: pd.DataFrame | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `markers.csv`, `run.json` and `report.html`, all or none, and return the report's path.

    Where there is something to put in them, `markers.bed`, `regions.csv` and `enrichment.csv` join them.

    Parameters
    ----------
    found
        What `mb.tl.discover` or `mb.tl.select` returned for `adata`.
    enrichment
        What `mb.tl.enrich` returned.
    inputs
        The files that were read, by role. They are never replaced, and their checksums are recorded. Pass
        them through `mb.report.checksums` before reading them, if they may change meanwhile.
    notes
        Remarks to show above the results, such as the run's warnings.
    force
        Replace an earlier result in `folder`.
    """
    folder = Path(folder).expanduser()
    result = found if isinstance(found, Comparison) else None
    markers = next(iter(found.markers.values())) if isinstance(found, Comparison) else found
    if KEY not in markers.attrs:
        raise InputError("The marker table must come from mb.tl.select, which records the run in it.")
    adata = as_analysed(adata, markers.attrs[KEY])
    regions = next(iter(result.regions.values()), None) if result else None
    record, curve = {**markers.attrs[KEY], "held_out": None, **provenance(adata, inputs, notes)}, None
    if result and not result.curves.empty:
        record |= {name: result.run[name] for name in ("design", "top_k", "adjusted_for", "covariates_auroc")}
        record["held_out"] = result.curves.xs(result.run["top_k"], level="k").iloc[0].to_dict()
        curve = picture(pl.panel_size, result, metric="auroc", size=(8.6, 2.8))
    with written_folder(folder, DISCOVERY_FILES, record, force=force) as stage:
        write_markers(markers, regions, stage)
        if enrichment is not None:
            write_csv(enrichment, stage / "enrichment.csv")
        write_page(
            "discovery.html",
            stage / "report.html",
            run=record,
            markers=marker_section(adata, markers, regions, enrichment),
            curve=curve,
            contrast=contrast_plots(result),
            methods=methods_paragraph(record, [record["method"]], held_out=curve is not None),
        )
    return folder / "report.html"


def write_markers(markers: pd.DataFrame, regions: pd.DataFrame | None, folder: Path) -> None:
    write_csv(markers, folder / "markers.csv")
    if (markers["selected"] & markers["pos"].notna()).any():
        with quiet():
            io.write_bed(markers, folder / "markers.bed")
    if regions is not None:
        write_csv(regions, folder / "regions.csv")
