"""The charts of the best markers' and regions' loci."""

from typing import Any

import numpy as np
import pandas as pd

from methbridge.pl.chart import Chart
from methbridge.pl.loci import WINDOW, Loci, Locus
from methbridge.pl.locus_charts import LocusCharts, flanked
from methbridge.pl.plotted_samples import PlottedSamples

# For the markers, and again for the regions: the most loci, bytes of the page, and values read.
_MOST_LOCI, _MOST_BYTES, _MOST_READ = {"markers": 500, "regions": 200}, 1_800_000, 10_000_000
# A browser takes a second to draw so many points.
_MOST_POINTS = 12_000
_MOST_SAMPLES = {"groups": 500, "trait": 2000, "survival": 2000}
# What a locus takes beside its values, in bytes for each sample and for each site.
_SAMPLE_BYTES, _SITE_BYTES = 4, 40


def locus_charts(
    samples: PlottedSamples, markers: pd.DataFrame, regions: pd.DataFrame | None
) -> dict[str, Any]:
    """`markers` and `regions` have a chart for each of their first rows, or None if the cohort lacks it."""
    loci, total = Loci(samples.cohort, markers), len(samples.rows)
    samples, most = samples.at_most(_MOST_SAMPLES[samples.kind]), len(loci.columns)
    # The markers that the cohort has come first among its sites, in their order.
    present = samples.cohort.var_names.get_indexer(markers.index[: _MOST_LOCI["markers"]]) >= 0
    of_markers = [
        loci.around(row, WINDOW, most) if is_present else None
        for row, is_present in zip(present.cumsum() - 1, present, strict=True)
    ]
    bounds = _bounds(regions)
    of_regions = _affordable([flanked(loci, *each, most) for each in bounds], samples)
    of_markers = _affordable(of_markers, samples)
    found = [each for each in (loci.around(0, 0, 1), *of_markers, *of_regions) if each]
    drawn = LocusCharts(samples, loci, found, _MOST_POINTS)
    charts: dict[str, list[Chart | None]] = {
        "markers": [each and drawn.chart(each) for each in of_markers],
        "regions": [
            each and drawn.chart(each, f"{chrom}:{start:,.0f}–{end:,.0f}", (start, end))
            for each, (chrom, start, end) in zip(of_regions, bounds, strict=False)
        ],
    }
    n = len(samples.rows)
    return {**charts, "remark": f"Shown: {n:,} of {total:,} samples, drawn at random." if n < total else ""}


def _affordable(found: list[Locus | None], samples: PlottedSamples) -> list[Locus | None]:
    """The first loci that fit into the page, and at least one."""
    n_samples = len(samples.rows)
    sites = np.array([len(each.shown) if each and samples.kind == "groups" else 1 for each in found])
    drawn = np.minimum(sites, max(_MOST_POINTS // n_samples, 100))
    sizes = (drawn + _SAMPLE_BYTES) * n_samples + _SITE_BYTES * drawn
    fits = (sizes.cumsum() <= _MOST_BYTES) & (sites.cumsum() * samples.cohort.n_obs <= _MOST_READ)
    return found[: max(fits.sum(), 1)]


def _bounds(regions: pd.DataFrame | None) -> list[tuple[Any, float, float]]:
    if regions is None:
        return []
    top = regions.iloc[: _MOST_LOCI["regions"]]
    start, end = (top[name].to_numpy(np.float64, na_value=np.nan) for name in ("start", "end"))
    return list(zip(top["chrom"], start, end, strict=True))
