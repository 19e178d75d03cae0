"""The best sites in every sample, clustered both ways."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from methbridge.matrix.blocks import MatrixView, evenly_spaced
from methbridge.pl._style import CASE, CONTROL, INK, axes, plain, study_of

# A tree of more samples takes long and shows nothing more.
_MOST_SAMPLES = 2000


def heatmap(adata: AnnData, markers: pd.DataFrame, *, top: int = 25, ax: Axes | None = None) -> Axes:
    """Plot the betas of the `top` best sites. Ward's method orders sites and samples, without the labels."""
    study, best = (
        study_of(adata, markers),
        markers.iloc[np.argsort(markers["rank"].to_numpy())[:top]].dropna(subset="delta_beta"),
    )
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
    strip.imshow(
        study.design.is_case[None, rows[samples]],
        cmap=ListedColormap([CONTROL, CASE]),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
    )
    strip.set_axis_off()
    groups = [
        Patch(color=CASE, label=plain(study.specification.labels[1])),
        Patch(color=CONTROL, label=plain(study.specification.labels[0])),
    ]
    ax.legend(handles=groups, frameon=False, fontsize=8, loc="lower left", bbox_to_anchor=(0.79, 0.82))
    bar = ax.figure.colorbar(image, ax.inset_axes((0.28, 0.015, 0.3, 0.022)), orientation="horizontal")
    bar.set_label("Beta (white is missing)", fontsize=8)
    bar.ax.tick_params(labelsize=8)
    return ax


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
