"""The result folder of one selection."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from methbridge import pl
from methbridge.core.contract import KEY, steps
from methbridge.core.errors import InputError
from methbridge.core.output import check_writable, staged, write_csv
from methbridge.report._html import picture, write_page
from methbridge.report._provenance import provenance, write_json

DISCOVERY_FILES = ("markers.csv", "run.json", "report.html")
_TOP_MARKERS, _LOCI, _LOCUS_WINDOW = 25, 3, 5000


def write_discovery(
    adata: AnnData,
    markers: pd.DataFrame,
    folder: str | Path,
    *,
    inputs: Mapping[str, Path] | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write `markers.csv`, `run.json` and `report.html`, all or none, and return the report's path.

    Parameters
    ----------
    markers
        What `mb.tl.select` returned for `adata`.
    inputs
        Files whose checksums to record, by role.
    notes
        Remarks to show above the results, such as the run's warnings.
    force
        Replace an earlier result in `folder`.
    """
    folder = Path(folder).expanduser()
    check_writable(folder, DISCOVERY_FILES, force=force)
    if KEY not in markers.attrs:
        raise InputError("The marker table must come from mb.tl.select, which records the run in it.")
    run = markers.attrs[KEY]
    record = {
        **run,
        "notes": list(dict.fromkeys(notes)),
        "steps": steps(adata),
        **provenance(inputs or {}),
    }
    loci = {
        site: picture(pl.locus, adata, markers, site=site, window=_LOCUS_WINDOW, size=(8.6, 3.6))
        for site in _distinct_loci(markers)
    }
    with staged(folder) as stage:
        write_csv(markers, stage / "markers.csv")
        write_json(record, stage / "run.json")
        write_page(
            "discovery.html",
            stage / "report.html",
            run=record,
            top=markers.head(_TOP_MARKERS).reset_index().to_dict("records"),
            any_flag=markers["flag"].head(_TOP_MARKERS).notna().any(),
            n_significant=int((markers["q_value"] <= 0.05).sum()),
            volcano=picture(pl.volcano, markers, size=(8.6, 4.8)),
            loci=loci,
        )
    return folder / "report.html"


def _distinct_loci(markers: pd.DataFrame) -> list[str]:
    """The best sites that do not lie in each other's plots."""
    remaining, sites = markers.head(500), list[str]()
    while len(remaining) and len(sites) < _LOCI:
        best, remaining = remaining.iloc[0], remaining.iloc[1:]
        sites.append(best.name)
        if pd.notna(best["pos"]):
            near = (remaining["chrom"] == best["chrom"]) & (
                (remaining["pos"] - best["pos"]).abs() <= _LOCUS_WINDOW
            )
            remaining = remaining[~near.fillna(False)]
    return sites
