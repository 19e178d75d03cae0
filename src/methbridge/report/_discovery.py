"""The result folder of one marker table, from a selection or an association study."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge import io, pl
from methbridge._runtime.errors import InputError, quiet
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import ASSOCIATION_FILES, DISCOVERY_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.marker_lists import eligible, stated_contrast
from methbridge.cohort.record import record_of
from methbridge.cohort.site_ids import is_genome_wide
from methbridge.pl.marker_charts import inflation_of
from methbridge.report._html import write_page
from methbridge.report._markers import contrast_plots, marker_section, write_markers
from methbridge.report._methods import methods_paragraph
from methbridge.report._provenance import Inputs, provenance
from methbridge.tl import Association, Comparison
from methbridge.tl.result_tables import Found, as_markers, as_regions

_MOST_LEVELS = 12


def write_discovery(
    adata: AnnData,
    found: Found,
    folder: str | Path,
    *,
    regions: pd.DataFrame | str | Path | None = None,
    enrichment: pd.DataFrame | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `markers.csv`, `run.json` and `report.html`, all or none.

    Where there is something to put in them, `markers.bed`, `regions.csv`, `regions.bed` and `enrichment.csv`
    join them. A whole genome's sites go to `markers.parquet`, and only the selected ones to `markers.csv`.

    Parameters
    ----------
    adata
        The cohort that was analysed.
    found
        What `mb.tl.discover` or `mb.tl.select` returned, or any table or CSV file with the columns of a
        marker table. A table that no longer records its run gets a report without the model and the methods
        text.
    folder
        The folder to write into. It is made if it does not exist.
    regions
        A region table or its CSV file. By default the regions are those in `found`, if it has any.
    enrichment
        What `mb.tl.enrich` returned.
    inputs
        The files that were read, by role. They are never replaced, and their checksums are recorded.
    notes
        Remarks to show above the results, such as the run's warnings.
    force
        Replace an earlier result in `folder`.

    Returns
    -------
    The path of the report, which is one HTML file that works offline.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> mb.report.write_discovery(adata, markers, "discovery").name
    'report.html'
    """
    return _write(adata, found, folder, DISCOVERY_FILES, regions, enrichment, inputs, notes, force)


def write_association(adata: AnnData, found: Found, folder: str | Path, **options: Any) -> Path:
    """Write the folder of `mb.report.write_discovery`, with the files that an association study shares.

    The result of `mb.tl.association` adds `design.csv` and `characteristics.csv`. With one effect a site
    there is `metal.tsv` too, and for an array `ewas_catalog.csv`.

    Parameters
    ----------
    adata, found, folder, **options
        As for `mb.report.write_discovery`. `found` may be what `mb.tl.association` or `mb.tl.ewas` returned.

    Returns
    -------
    The path of the report, which is one HTML file that works offline.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> found = mb.tl.association(adata, "~ age + sex", test="age")
    >>> mb.report.write_association(adata, found, "association").name
    'report.html'
    """
    return _write(adata, found, folder, ASSOCIATION_FILES, **options)


def _write(
    adata: AnnData,
    found: Found,
    folder: str | Path,
    files: Sequence[str],
    regions: pd.DataFrame | str | Path | None = None,
    enrichment: pd.DataFrame | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    folder, markers, panel = Path(folder).expanduser(), as_markers(found), None
    own, result = record_of(markers), found if isinstance(found, Comparison) else None
    record = provenance(adata, inputs, notes, {**own, "held_out": None})
    if result and len(result.markers) > 1:
        raise InputError("This result has several methods; write it with mb.report.write_comparison.")
    if regions is None:
        regions = next(iter(result.regions.values()), None) if result else None
        regions = found.regions if isinstance(found, Association) else regions
    regions = None if regions is None else as_regions(regions)
    if result and not result.curves.empty:
        record |= {
            name: result.run[name]
            for name in ("design", "top_k", "judged", "adjusted_for", "covariates_auroc")
        }
        record["held_out"] = result.curves.xs(result.run["top_k"], level="k").iloc[0].to_dict()
        panel = pl.panel_size.chart(result, metric="auroc")
    if is_association := files is ASSOCIATION_FILES:
        p_values = eligible(markers, "p_value")
        record.setdefault("inflation", {"lambda": inflation_of(markers), "bias": None, "inflation": None})
        tested = int(p_values.count())
        bonferroni = int((p_values.to_numpy() <= 0.05 / max(tested, 1)).sum())
        record["sites"] = record.get("sites", {}) | {"tested": tested, "bonferroni": bonferroni}

    with written_folder(folder, files, record, force=force) as stage:
        write_markers(markers, regions, stage)
        if enrichment is not None:
            write_csv(enrichment, stage / "enrichment.csv")
        if is_association:
            _write_shared(found, markers, stage)
        write_page(
            "discovery.html",
            stage / "report.html",
            run=record,
            is_association=is_association,
            characteristics=_characteristics(found.characteristics)
            if isinstance(found, Association)
            else None,
            tested=own.get("tested") or stated_contrast(markers),
            markers=marker_section(adata, markers, regions, enrichment, record),
            panel=panel,
            contrast=contrast_plots(result),
            methods=methods_paragraph(
                record,
                [record["method"]] if "fit" in own else [],
                held_out=panel is not None,
                gene_sets=enrichment is not None,
            ),
        )
    return folder / "report.html"


def _characteristics(table: pd.DataFrame) -> pd.DataFrame:
    """As a paper's first table, with a column for each group. A factor of many levels is only in the file."""
    table = table[table.groupby(level=0)["level"].transform("nunique") <= _MOST_LEVELS]
    cells: dict[str, dict[str, str]] = {}
    for name, row in table.iterrows():
        # The factor that makes the columns would only repeat their sizes.
        if (table["group"] == f"{name}: {row['level']}").any():
            continue
        if pd.notna(row["level"]):
            name, text = f"{name}: {row['level']}, n (%)", f"{row['n']:,} ({row['percent']:.0f}%)"
        elif pd.notna(row["mean"]):
            name, text = f"{name}, mean (SD)", f"{_rounded(row['mean'])} ({_rounded(row['sd'])})"
        else:
            text = f"{row['n']:,}"
        cells.setdefault(name, {})[row["group"]] = text
    return pd.DataFrame.from_dict(cells, "index")


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def _write_shared(found: Found, markers: pd.DataFrame, folder: Path) -> None:
    if isinstance(found, Association):
        write_csv(found.samples, folder / "design.csv")
        write_csv(found.characteristics, folder / "characteristics.csv")
    # For a genome they would take gigabytes.
    if {"effect", "se"} <= set(markers) and not is_genome_wide(markers.index):
        io.write_metal(markers, folder / "metal.tsv")
        # It refuses a table without array probes.
        with quiet(), suppress(InputError):
            io.write_ewas_catalog(markers, folder / "ewas_catalog.csv")
