"""What the reports show of one marker table."""

from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge import pl
from methbridge.cohort.contract import KEY
from methbridge.cohort.marker_lists import eligible, named_effects
from methbridge.report._html import picture
from methbridge.tl import Comparison

TOP_MARKERS, _CONTRASTS = 25, 6
_LOCI, _LOCUS_WINDOW, _TOP_REGIONS, _TOP_SETS = 3, 5000, 10, 10


def marker_section(
    adata: AnnData, markers: pd.DataFrame, regions: pd.DataFrame | None, enrichment: pd.DataFrame | None
) -> dict[str, Any]:
    """The content of `markers.html`."""
    top, has_positions = markers.head(TOP_MARKERS), (markers["chrom"].notna() & markers["pos"].notna()).any()
    model = markers.attrs[KEY].get("model", {})
    contrasts = named_effects(markers)
    return {
        "run": markers.attrs[KEY],
        "top": top.reset_index().to_dict("records"),
        "any_flag": top["flag"].notna().any(),
        "n_significant": int((eligible(markers, "q_value") <= 0.05).sum()),
        "regions": None if regions is None else regions.head(_TOP_REGIONS).to_dict("records"),
        "gene_sets": None
        if enrichment is None
        else enrichment.head(_TOP_SETS).reset_index().to_dict("records"),
        "n_regions": None if regions is None else len(regions),
        "contrasts": contrasts[:_CONTRASTS],
        "has_trait": bool(set(model.get("variables", ())) - set(model.get("levels", ()))),
        "volcano": ("effect" in markers or contrasts)
        and picture(pl.volcano, markers, contrast=next(iter(contrasts), None), size=(4.8, 4)),
        "qq": picture(pl.qq, markers, size=(4.8, 4)),
        "manhattan": has_positions and picture(pl.manhattan, markers, size=(8.6, 3.2)),
        "heatmap": top["p_value"].notna().any()
        and picture(pl.heatmap, adata, markers, top=TOP_MARKERS, size=(8.6, 5.4)),
        "search": "search" in markers.attrs[KEY]["fit"] and picture(pl.hit_rates, markers, size=(8.6, 3.2)),
        "loci": {
            site: picture(pl.locus, adata, markers, site=site, window=_LOCUS_WINDOW, size=(8.6, 3.6))
            for site in _distinct_loci(markers)
        },
    }


def contrast_plots(result: Comparison | None) -> dict[str, str]:
    if result is None or not result.embeddings:
        return {}
    return {
        plot.__name__: picture(plot, result, size=(4.6, 3.4)) for plot in (pl.embeddings, pl.pair_distances)
    }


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
