"""The result folder of an estimate of tumour fractions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge import pl
from methbridge._runtime.errors import InputError
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import FRACTION_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.quality import full_names
from methbridge.cohort.record import record_of
from methbridge.report._html import write_page
from methbridge.report._provenance import Inputs, provenance

_LISTED_SAMPLES = 1000


def write_fractions(
    adata: AnnData,
    fractions: pd.DataFrame,
    folder: str | Path,
    *,
    rates: pd.DataFrame | None = None,
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `fractions.csv`, `run.json` and `report.html`, all or none.

    Parameters
    ----------
    adata
        The samples.
    fractions
        What `mb.tl.tumor_fraction` returned for them.
    rates
        What `mb.tl.detection_limit` returned, to be shown and written as `detection_limit.csv`.
    folder, inputs, notes, force
        As for `mb.report.write_discovery`.

    Returns
    -------
    The path of the report.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(30)
    >>> tumors, controls, plasma = adata[:10].copy(), adata[10:25], adata[25:]
    >>> tumors.X[:, :200] = 1 - tumors.X[:, :200]
    >>> fractions = mb.tl.tumor_fraction(plasma, tumors=tumors, controls=controls)
    >>> mb.report.write_fractions(plasma, fractions, "fractions").name
    'report.html'
    """
    folder, run = Path(folder).expanduser(), record_of(fractions)
    if run.get("method") != "tumor_fraction":
        raise InputError("The table must come from mb.tl.tumor_fraction, which records its settings in it.")
    record = provenance(adata, inputs, notes, run)
    named = fractions.rename(index=full_names(adata.obs).to_dict())
    with written_folder(folder, FRACTION_FILES, record, force=force) as stage:
        write_csv(fractions, stage / "fractions.csv")
        if rates is not None:
            write_csv(rates.set_index("fraction"), stage / "detection_limit.csv")
        write_page(
            "fraction.html",
            stage / "report.html",
            run=record,
            fractions=fractions,
            listed=named.sort_values("fraction", ascending=False).head(_LISTED_SAMPLES).to_dict("index"),
            plot=pl.tumor_fraction.chart(named),
            rates=rates,
            rates_plot=rates is not None and pl.detection_limit.chart(rates),
        )
    return folder / "report.html"
