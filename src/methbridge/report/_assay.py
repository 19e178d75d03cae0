"""The result folder of a search for assay windows."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import io, pl
from methbridge._runtime.errors import InputError, quiet
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import ASSAY_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.record import record_of
from methbridge.cohort.sites import locations, loci, positions
from methbridge.pl.loci import WINDOW
from methbridge.report._genome import cohort_at
from methbridge.report._html import write_page
from methbridge.report._provenance import Inputs, provenance

_PLOTTED_WINDOWS, _LISTED_WINDOWS = 10, 100


def write_assay(
    adata: AnnData,
    windows: pd.DataFrame,
    folder: str | Path,
    *,
    background: AnnData | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `windows.csv`, `windows.bed`, `detection_limit.csv`, `run.json` and `report.html`, or nothing.

    Parameters
    ----------
    adata
        The cohort in which the windows were found.
    windows
        What `mb.tl.assay_markers` returned for it.
    background
        The background cohort, to show in the plots.
    folder, inputs, notes, force
        As for `mb.report.write_discovery`.

    Returns
    -------
    The path of the report. It plots the ten best windows and the members of the panel.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> adata.obs["condition"] = ["tumor", "normal"] * 20
    >>> adata.X[:, 1] = [0.6, 0.03] * 20
    >>> windows = mb.tl.assay_markers(adata, case="tumor", control="normal", n_windows=2)
    >>> mb.report.write_assay(adata, windows, "assay").name
    'report.html'
    """
    folder, run = Path(folder).expanduser(), dict[str, Any](record_of(windows))
    if "held_out_fits" not in run or windows.empty:
        raise InputError("The table must come from mb.tl.assay_markers, which records its settings in it.")
    panel = windows.dropna(subset="panel").sort_values("panel")
    record = provenance(adata, inputs, notes, run)
    plotted = windows.loc[windows.index[:_PLOTTED_WINDOWS].union(panel.index, sort=False)]
    nearby = _around(adata, plotted, plotted["sites"].str.split(";").explode())
    if background is not None:
        background = _around(background, plotted, loci(nearby.var_names))
    curve = pd.DataFrame(run["detection_limit"])
    plots = {
        name: pl.assay.chart(nearby, plotted, window=name, background=background) for name in plotted.index
    }
    with written_folder(folder, ASSAY_FILES, record, force=force) as stage:
        write_csv(windows, stage / "windows.csv")
        with quiet():
            io.write_bed(windows, stage / "windows.bed", top=int(windows["rank"].max()), detail=False)
        if len(curve):
            write_csv(curve.set_index("fraction"), stage / "detection_limit.csv")
        write_page(
            "assay.html",
            stage / "report.html",
            run=record,
            windows=windows,
            listed=windows.head(_LISTED_WINDOWS).to_dict("index"),
            panel=panel.to_dict("index"),
            plots=plots,
            curve=curve,
            curve_plot=len(curve) and pl.detection_limit.chart(curve),
            panel_plot=len(panel) and pl.assay_panel.chart(nearby, plotted),
        )
    return folder / "report.html"


def _around(adata: AnnData, windows: pd.DataFrame, ids: Collection[str]) -> AnnData:
    """The part of a cohort that the plots show."""
    sites, wanted = locations(adata.var), loci(adata.var_names).isin(ids)
    places = positions(sites)
    for start, end in windows[["start", "end"]].dropna().to_numpy():
        wanted |= (start - WINDOW <= places) & (places <= end + WINDOW)
    # A cohort needs a site, and a background may have none of these.
    return cohort_at(adata, np.flatnonzero(wanted) if wanted.any() else np.arange(1))
