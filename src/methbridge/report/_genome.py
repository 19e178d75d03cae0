"""The part of a cohort, and of a whole genome's result, that a report shows."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.cohort.sites import locations, position_keys
from methbridge.matrix.blocks import MatrixView, by_parts
from methbridge.pl.loci import WINDOW

# The best sites, others for the plots' crowd, and the sites and regions whose loci can be drawn.
_BEST, _OTHERS, _LOCI = 200_000, 200_000, 1000


def shown_part(
    adata: AnnData, markers: pd.DataFrame, regions: pd.DataFrame | None
) -> tuple[AnnData, pd.DataFrame]:
    """The cohort around the best sites and regions, and the rows of those, the selected and a few others."""
    best = markers.iloc[:_LOCI].reset_index(drop=True).dropna(subset=["chrom", "pos"])
    spans = pd.DataFrame({"chrom": best["chrom"], "start": best["pos"] - WINDOW, "end": best["pos"] + WINDOW})
    if regions is not None:
        spans = pd.concat([spans.astype(object), regions.iloc[:_LOCI][list(spans)].dropna().astype(object)])
    columns, rows = (np.flatnonzero(_within(locations(table), spans)) for table in (adata.var, markers))
    crowd = np.linspace(0, len(markers) - 1, _OTHERS).astype(np.intp)
    selected = np.flatnonzero(markers["selected"].to_numpy())
    table = markers.iloc[np.unique(np.concatenate([np.arange(_BEST), crowd, rows, selected]))]
    return cohort_at(adata, columns), table.set_axis(table.index.astype(object))


def cohort_at(adata: AnnData, columns: np.ndarray) -> AnnData:
    """In memory, so that the values are read once and not for each plot."""
    layers = {name: MatrixView.of(adata, name).take_sites(columns) for name in adata.layers if name}
    betas, var = MatrixView.of(adata).take_sites(columns), adata.var.iloc[columns]
    return AnnData(betas, adata.obs, var.set_axis(var.index.astype(object)), layers=layers, uns=adata.uns)


def _within(sites: pd.DataFrame, spans: pd.DataFrame) -> np.ndarray:
    codes = sites["chrom"].cat.categories.get_indexer(spans["chrom"])
    starts, ends = (position_keys(codes, spans[name].to_numpy(np.int64).clip(0)) for name in ("start", "end"))
    order = np.argsort(starts)
    starts, reach = starts[order], np.append(-1, np.maximum.accumulate(ends[order]))

    def is_within(chromosomes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        keys = position_keys(chromosomes, positions)
        return (keys <= reach[starts.searchsorted(keys, "right")]) & (chromosomes >= 0)

    return by_parts(is_within, sites["chrom"].array.codes, sites["pos"].to_numpy(np.int64, na_value=0))
