"""The result folder of a comparison."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge import pl
from methbridge._runtime.errors import InputError
from methbridge._runtime.output import write_csv
from methbridge._runtime.results import written_folder
from methbridge.cohort.contract import KEY
from methbridge.report._discovery import write_markers
from methbridge.report._html import picture, write_page
from methbridge.report._markers import contrast_plots, marker_section
from methbridge.report._methods import methods_paragraph
from methbridge.report._provenance import Inputs, provenance
from methbridge.report._sample_checks import as_analysed
from methbridge.tl import Comparison

COMPARISON_FILES = (
    "summary.csv",
    "curves.csv",
    "scores.csv",
    "tests.csv",
    "methods",
    "run.json",
    "report.html",
    "enrichment.csv",
)


def write_comparison(
    adata: AnnData,
    result: Comparison,
    folder: str | Path,
    *,
    enrichment: pd.DataFrame | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write the tables of `mb.tl.compare`, each method's markers under `methods/`, and `report.html`.

    The report shows the markers of `result.best`, which `enrichment` is for. The other arguments are those of
    `write_discovery`.
    """
    folder = Path(folder).expanduser()
    best, adata = result.best, as_analysed(adata, result.run)
    runs = {name: table.attrs[KEY] for name, table in result.markers.items()}
    record = {
        **result.run,
        "methods": runs,
        "status": result.summary["status"].to_dict(),
        **provenance(adata, inputs, notes),
    }
    record["versions"] |= record.pop("r_versions")
    tests = result.tests.query("classifier == 'svm' and metric == 'auroc' and method == @best").set_index(
        "against"
    )
    table = result.summary.join(tests[["p_corrected", "p_plain"]]).sort_values(
        "auroc", ascending=False, kind="stable"
    )
    size = (4.6, 3.6)
    plots = {
        "held_out": picture(pl.held_out, result, size=size),
        "upset": len(runs) > 1 and picture(pl.upset, result, size=size),
        **{
            name: picture(pl.panel_size, result, classifier=name, size=size)
            for name in ("svm", "random_forest")
        },
    }
    with written_folder(folder, COMPARISON_FILES, record, force=force) as stage:
        tables = {"summary": result.summary, "curves": result.curves, "enrichment": enrichment}
        tables |= {"scores": result.scores.set_index("method"), "tests": result.tests.set_index("classifier")}
        for name, content in tables.items():
            if content is not None:
                write_csv(content, stage / f"{name}.csv")
        for name, markers in result.markers.items():
            place = stage / "methods" / re.sub(r"[^\w.=+-]+|^\.", "_", name)
            if place.exists():
                raise InputError(
                    f"The name of method {name!r} gives the same folder as another's; rename it."
                )
            place.mkdir(parents=True)
            write_markers(markers, result.regions.get(name), place)
        write_page(
            "comparison.html",
            stage / "report.html",
            run=record,
            best=best,
            table=table.to_dict("index"),
            has_truth="truth_auprc" in table,
            plots=plots,
            markers=marker_section(adata, result.markers[best], result.regions.get(best), enrichment),
            contrast=contrast_plots(result),
            methods=methods_paragraph(
                record, dict.fromkeys(run["method"] for run in runs.values()), held_out=True
            ),
        )
    return folder / "report.html"
