"""The result folder of a meta-analysis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import pl, tl
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import META_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.marker_lists import named_effects, stated
from methbridge.cohort.record import record_of
from methbridge.pl.chart import Chart
from methbridge.pl.marker_charts import inflation_of, is_placed, manhattan_chart, volcano_chart
from methbridge.report._bibliography import Citations
from methbridge.report._html import write_page
from methbridge.report._markers import write_markers
from methbridge.report._overview import doubts
from methbridge.report._provenance import Inputs, provenance
from methbridge.tl.result_tables import Found, as_markers

_LISTED_SITES, _FOREST_PLOTS = 100, 6


def write_meta_analysis(
    pooled: Found,
    folder: str | Path,
    *,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `markers.csv`, `leave_one_out.csv`, `run.json` and `report.html`, all or none.

    Parameters
    ----------
    pooled
        What `mb.tl.meta_analyze` returned, or its CSV file.
    folder, inputs, notes, force
        As for `mb.report.write_discovery`.

    Returns
    -------
    The path of the report, which is one HTML file that works offline.

    Examples
    --------
    >>> cohorts = {"first": mb.datasets.blood_cohort(40), "second": mb.datasets.blood_cohort(40, seed=1)}
    >>> pooled = mb.tl.meta_analyze({name: mb.tl.ewas(adata, "~ age") for name, adata in cohorts.items()})
    >>> mb.report.write_meta_analysis(pooled, "meta").name
    'report.html'
    """
    folder, markers = Path(folder).expanduser(), as_markers(pooled)
    # A site that only one study has may rank high, but is never selected.
    top = markers.iloc[np.argsort(~markers["selected"].to_numpy(), kind="stable")[:_LISTED_SITES]]
    names = named_effects(markers)
    without = tl.leave_one_out(
        markers, sites=markers.index[markers["selected"] | markers.index.isin(top.index)]
    )
    weakest = without.sort_values("p_value").groupby("site").last().add_prefix("weakest_")
    selected = markers[markers["selected"]]
    record: dict[str, Any] = provenance(AnnData(), inputs, notes, record_of(markers))
    record["sites"] = {
        "total": len(markers),
        "shared": int((markers["n_studies"] > 1).sum()),
        "selected": len(selected),
        "heterogeneous": int((selected["p_heterogeneity"] < 0.05).sum()),
        "resting_on_one_study": int((weakest["weakest_p_value"][selected.index] > 0.05).sum()),
    }
    is_random, cite = not markers["se"].equals(markers["se_fixed"]), Citations()
    estimator = f"by moments{cite('dersimonian1986')}" if record.get("tau2") == "dl" else "by REML"
    methods = (
        f"We pooled {len(names)} studies by inverse variance with methbridge "
        f"{record['versions']['methbridge']}, in a {'random-effects' if is_random else 'fixed-effect'} "
        f"model. The variance between studies was estimated {estimator}, and the false discovery rate was "
        f"controlled{cite('benjamini1995')}."
    )
    with written_folder(folder, META_FILES, record, force=force) as stage:
        write_markers(markers, None, stage)
        write_csv(without, stage / "leave_one_out.csv")
        write_page(
            "meta.html",
            stage / "report.html",
            run=record,
            doubts=doubts(markers, record),
            studies=dict(zip(names, record.get("study_details", [{}] * len(names)), strict=True)),
            contrast=stated(markers, "contrast"),
            scale=stated(markers, "effect_scale"),
            inflation=inflation_of(markers),
            top=top.join(weakest).reset_index().to_dict("records"),
            forests=[pl.forest.chart(top, site=site) for site in top.index[:_FOREST_PLOTS]],
            qq=pl.qq.chart(markers),
            volcano=_named(volcano_chart(markers, cells=(170, 110)), markers),
            manhattan=is_placed(markers).any() and _named(manhattan_chart(markers, cells=(330, 60)), markers),
            methods=(methods, cite.references),
        )
    return folder / "report.html"


def _named(chart: Chart, markers: pd.DataFrame) -> Chart:
    """With each point's site, for the page to show."""
    layers = [
        each
        if each.rows is None
        else replace(each, names=markers.index[each.rows].to_numpy(object), rows=None)
        for each in chart.layers
    ]
    return replace(chart, layers=layers)
