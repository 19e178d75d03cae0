"""The result folder of a comparison."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge import pl
from methbridge._runtime.errors import InputError
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import COMPARISON_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.record import record_of
from methbridge.report._html import write_page
from methbridge.report._markers import contrast_plots, marker_section, write_markers
from methbridge.report._methods import methods_paragraph
from methbridge.report._provenance import Inputs, provenance
from methbridge.tl import Comparison
from methbridge.tl.result_tables import as_markers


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
    """Write a comparison's tables, each method's markers under `methods/`, and `report.html`, all or none.

    The report shows the markers of `result.best`.

    Parameters
    ----------
    adata
        The cohort that the methods were compared on.
    result
        What `mb.tl.compare` returned.
    folder
        The folder to write into. It is made if it does not exist.
    enrichment
        What `mb.tl.enrich` returned for the best method's markers.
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
    >>> methods = ["moderated_t", "ttest"]
    >>> result = mb.tl.compare(adata, methods=methods, case="case", control="control", folds=2, repeats=1)
    >>> mb.report.write_comparison(adata, result, "comparison").name
    'report.html'
    """
    folder = Path(folder).expanduser()
    best = result.leaders[0]
    runs = {name: record_of(table) for name, table in result.markers.items()}
    own = {
        name: {key: value for key, value in run.items() if key not in result.run}
        for name, run in runs.items()
    }
    status = result.summary["status"].to_dict()
    record = provenance(adata, inputs, notes, result.run | {"methods": own, "status": status})
    record["versions"] |= record.pop("r_versions")
    tests = result.tests.query("classifier == 'svm' and metric == 'auroc' and method == @best").set_index(
        "against"
    )
    table = result.summary.join(tests[["p_corrected", "p_plain"]]).sort_values(
        "auroc", ascending=False, kind="stable"
    )
    plots = {name: pl.panel_size.chart(result, classifier=name) for name in ("svm", "random_forest")}
    plots["held_out"] = pl.held_out.chart(result)
    if len(runs) > 1:
        plots["upset"] = pl.upset.chart(result)
    planted = result.planted
    section = marker_section(
        adata,
        as_markers(result, best),
        result.regions.get(best),
        enrichment,
        record | {"held_out": table.loc[best].to_dict()},
    )
    with written_folder(folder, COMPARISON_FILES, record, force=force) as stage:
        tables = {"summary": result.summary, "curves": result.curves, "enrichment": enrichment}
        tables |= {"scores": result.scores.set_index("method"), "tests": result.tests.set_index("classifier")}
        tables["baselines"] = result.baselines
        tables["planted"] = None if planted is None else planted.set_index("method")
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
            write_markers(as_markers(markers), result.regions.get(name), place)
        write_page(
            "comparison.html",
            stage / "report.html",
            run=record,
            best=best,
            answer=result.verdict,
            is_tied=len(result.leaders) > 1,
            baselines=None if result.baselines is None else result.baselines.to_dict("index"),
            table=table.to_dict("index"),
            has_truth="truth_auprc" in table,
            plots=plots,
            planted=None if planted is None else planted.to_dict("records"),
            markers=section,
            contrast=contrast_plots(result),
            methods=methods_paragraph(
                record,
                dict.fromkeys(run["method"] or name for name, run in runs.items()),
                held_out=True,
                shown=runs[best],
                gene_sets=enrichment is not None,
            ),
        )
    return folder / "report.html"
