"""The best sites in every sample, clustered both ways."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from methbridge._runtime.errors import InputError
from methbridge.matrix.blocks import MatrixView, evenly_spaced
from methbridge.pl._style import CASE, CONTROL, INK, axes, group_colours, plain, study_of
from methbridge.study.samples import Samples

# A tree of more samples takes long and shows nothing more.
_MOST_SAMPLES = 2000


def heatmap(adata: AnnData, markers: pd.DataFrame, *, top: int = 25, ax: Axes | None = None) -> Axes:
    """Plot the betas of the `top` best sites. Ward's method orders sites and samples, without the labels."""
    study, variables = study_of(adata, markers)
    best = markers.iloc[np.argsort(markers["rank"].to_numpy())[:top]].dropna(subset="p_value")
    if best.empty:
        raise InputError("None of the best sites has a p-value, so there is nothing to draw.")
    rows = evenly_spaced(np.arange(len(study.rows)), _MOST_SAMPLES)
    betas = (
        MatrixView.of(adata).take_rows(study.rows[rows]).take_sites(adata.var_names.get_indexer(best.index)).T
    )
    filled = pd.DataFrame(betas.T).pipe(lambda table: table.fillna(table.mean()).fillna(0.5)).to_numpy().T

    ax = axes(ax, (8.6, 5.6))
    ax.set_axis_off()
    body = ax.inset_axes((0.07, 0.06, 0.72, 0.76))
    sites = _clustered(filled, ax.inset_axes((0, 0.06, 0.065, 0.76)), "left")[::-1]
    samples = _clustered(filled.T, ax.inset_axes((0.07, 0.865, 0.72, 0.135)), "top")
    image = body.imshow(
        betas[np.ix_(sites, samples)], cmap="cividis", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    genes = best["gene"].astype(object).fillna("").str.partition(";")[0]
    labels = [plain(f"{site} {gene}")[:30] for site, gene in genes.iloc[sites].items()]
    body.set_yticks(range(len(sites)), labels if len(sites) <= 60 else [""] * len(sites), fontsize=7)
    body.tick_params(labelleft=False, labelright=True, left=False, bottom=False, labelbottom=False)

    strip = ax.inset_axes((0.07, 0.825, 0.72, 0.035))
    colours, key = _sample_colours(study, variables)
    strip.imshow(colours[None, rows[samples]], aspect="auto", interpolation="nearest")
    strip.set_axis_off()
    groups = [Patch(color=colour, label=plain(label)[:24]) for label, colour in key]
    ax.legend(
        handles=groups,
        frameon=False,
        fontsize=8 if len(key) < 5 else 6,
        ncols=1 + (len(key) > 6),
        labelspacing=0.2,
        loc="lower left",
        bbox_to_anchor=(0.79, 0.82),
    )
    bar = ax.figure.colorbar(image, ax.inset_axes((0.28, 0.015, 0.3, 0.022)), orientation="horizontal")
    bar.set_label("Beta (white is missing)", fontsize=8)
    bar.ax.tick_params(labelsize=8)
    return ax


def _sample_colours(study: Samples, variables: pd.DataFrame) -> tuple[NDArray[Any], list[tuple[str, Any]]]:
    """Each sample's colour, and the key. A trait or the event stands in where there are no groups."""
    if labels := study.specification.labels:
        colours = group_colours(len(labels))
        return to_rgba_array(colours)[study.design.classes], list(zip(labels, colours, strict=True))[::-1]
    trait = variables.iloc[:, -1 if study.design.survival is not None else 0]
    values = trait.cat.codes if isinstance(trait.dtype, pd.CategoricalDtype) else trait
    shade, ends = (
        LinearSegmentedColormap.from_list("trait", [CONTROL, "white", CASE]),
        (values.idxmax(), values.idxmin()),
    )
    key = [
        (f"{trait.name} {trait[end]:.4g}" if values is trait else str(trait[end]), colour)
        for end, colour in zip(ends, (CASE, CONTROL), strict=True)
    ]
    return shade(Normalize()(values.to_numpy(np.float64))), key


def _clustered(rows: NDArray[np.floating], ax: Axes, side: str) -> NDArray[np.intp]:
    ax.set_axis_off()
    if len(rows) < 2:
        return np.arange(len(rows))
    tree = hierarchy.dendrogram(
        hierarchy.linkage(rows, "ward"),
        ax=ax,
        orientation=side,
        no_labels=True,
        link_color_func=lambda _: INK,
    )
    for lines in ax.collections:
        lines.set_linewidth(0.6)
    return np.array(tree["leaves"])
