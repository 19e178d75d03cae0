"""The samples' methylation at a site and its neighbours."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from methbridge._runtime.errors import InputError
from methbridge.cohort.sites import positions
from methbridge.matrix.blocks import MatrixView
from methbridge.pl._style import CASE, CONTROL, INK, MUTED, axes, plain, study_of

_SIDE = 0.2


def locus(
    adata: AnnData,
    markers: pd.DataFrame,
    *,
    site: str | None = None,
    window: int = 5000,
    max_sites: int = 11,
    ax: Axes | None = None,
) -> Axes:
    """Plot every sample at `site` and at its nearest neighbours, with a subject's samples joined.

    Parameters
    ----------
    markers
        What `mb.tl.select` returned for `adata`.
    site
        By default the best marker.
    window, max_sites
        How far, in base pairs, neighbours may lie, and how many sites are shown at most.
    """
    site = markers["rank"].idxmin() if site is None else site
    if site not in markers.index:
        raise InputError(f"The marker table has no site {site!r}.")
    study = study_of(adata, markers)
    shown = _neighbourhood(markers, site, window, max_sites)
    betas = MatrixView.of(adata).take_rows(study.rows).take_sites(adata.var_names.get_indexer(shown.index))
    design, slots = study.design, np.arange(len(shown))
    jitter = np.random.default_rng(0).uniform(-0.08, 0.08, len(betas))
    x = slots + (np.where(design.is_case, _SIDE, -_SIDE) + jitter)[:, None]

    ax = axes(ax, (8, 4.2))
    centre = shown.index.get_loc(site)
    if len(shown) > 1:
        ax.axvspan(centre - 0.5, centre + 0.5, color="#F3F0E4", lw=0, zorder=0)
    points = np.stack([x, betas], axis=-1)
    cases, controls = design.pairs
    segments = np.stack([points[controls], points[cases]], axis=2).reshape(-1, 2, 2)
    if len(segments):
        lines = LineCollection(list(segments), color=MUTED, lw=0.7, alpha=min(1, 20 / len(cases)), zorder=1)
        ax.add_collection(lines)
        ax.plot([], [], color=MUTED, label="same subject")
    for members, colour, label, side in (
        (~design.is_case, CONTROL, study.specification.labels[0], -_SIDE),
        (design.is_case, CASE, study.specification.labels[1], _SIDE),
    ):
        size, label = (14 if len(betas) < 100 else 6), f"{plain(label)} ({members.sum()})"
        ax.scatter(x[members], betas[members], size, colour, alpha=0.7, lw=0, label=label, zorder=2)
        ax.hlines(
            pd.DataFrame(betas[members]).mean(), slots + side - 0.15, slots + side + 0.15, INK, zorder=3
        )

    labels = [_tick(name, row, shown["pos"].iloc[centre], name == site) for name, row in shown.iterrows()]
    ax.set_xticks(slots, labels, fontsize=7 if len(shown) > 5 else 9, rotation=45 if len(shown) > 11 else 0)
    ax.set(xlim=(-0.7, len(shown) - 0.3), ylim=(-0.02, 1.02), ylabel="Beta")
    ax.set_title(_title(site, markers.loc[site]), loc="left", fontsize=10, pad=20)
    ax.legend(frameon=False, fontsize=8, ncols=3, loc="lower left", bbox_to_anchor=(0, 0.98))
    return ax


def _neighbourhood(markers: pd.DataFrame, site: str, window: int, max_sites: int) -> pd.DataFrame:
    centre = markers.loc[site]
    if pd.isna(centre["pos"]) or pd.isna(centre["chrom"]):
        return markers.loc[[site]]
    distance = np.where(
        markers["chrom"] == centre["chrom"], np.abs(positions(markers) - centre["pos"]), np.inf
    )
    distance[markers.index.get_loc(site)] = -1
    near = np.flatnonzero(distance <= window)
    return markers.iloc[near[np.argsort(distance[near])[:max_sites]]].sort_values("pos")


def _tick(name: object, site: pd.Series, origin: int, is_centre: bool) -> str:
    place = plain(name) if is_centre else f"{site['pos'] - origin:+,} bp"
    return f"{place}\nrank {site['rank']:,}"


def _title(name: str, site: pd.Series) -> str:
    parts = [name]
    if pd.notna(site["gene"]):
        parts.append(site["gene"])
    if pd.notna(site["pos"]) and pd.notna(site["chrom"]):
        parts.append(f"{site['chrom']}:{site['pos']:,}")
    return plain(" · ".join(map(str, parts)))
