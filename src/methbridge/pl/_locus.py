"""The samples' methylation at a site and its neighbours."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge.cohort.sites import positions
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import MatrixView
from methbridge.pl._style import INK, MUTED, axes, group_colours, plain, study_of
from methbridge.pl._trait import survival_curves, trait_scatter
from methbridge.study.samples import Samples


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

    For a trait, the site is plotted against it. For survival, the plot has a Kaplan-Meier curve for each
    third of the site's values.

    Parameters
    ----------
    markers
        What `mb.tl.select` or `mb.tl.ewas` returned for `adata`.
    site
        By default the best marker.
    window, max_sites
        How far, in base pairs, neighbours may lie, and how many sites are shown at most.
    """
    site = markers["rank"].idxmin() if site is None else site
    if site not in markers.index:
        raise InputError(f"The marker table has no site {site!r}.")
    (study, variables), ax = study_of(adata, markers), axes(ax, (8, 4.2))
    shown, traits = _neighbourhood(markers, site, window, max_sites), variables.select_dtypes("number")
    if traits.shape[1]:
        shown = shown.loc[[site]]
    elif (n_groups := study.design.n_classes) > 2:
        shown = _neighbourhood(markers, site, window, min(max_sites, max(24 // n_groups, 1)))
    betas = MatrixView.of(adata).take_rows(study.rows).take_sites(adata.var_names.get_indexer(shown.index))
    if study.design.survival is not None:
        survival_curves(ax, betas[:, 0], variables)
    elif traits.shape[1]:
        trait_scatter(ax, betas[:, 0], traits.iloc[:, 0], study)
    else:
        _by_group(ax, betas, study, shown, site)
    ax.set_title(
        _title(site, markers.loc[site]), loc="left", fontsize=10, pad=20 + 12 * (study.design.n_classes > 6)
    )
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            frameon=False,
            fontsize=8,
            ncols=7,
            columnspacing=1,
            handletextpad=0.3,
            loc="lower left",
            bbox_to_anchor=(0, 0.98),
        )
    return ax


def _by_group(ax: Axes, betas: NDArray[Any], study: Samples, shown: pd.DataFrame, site: str) -> None:
    design, slots, centre = study.design, np.arange(len(shown)), shown.index.get_loc(site)
    step = 0.8 / design.n_classes
    sides = step * (np.arange(design.n_classes) - (design.n_classes - 1) / 2)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(betas)) * step
    x = slots + (sides[design.classes] + jitter)[:, None]
    if len(shown) > 1:
        ax.axvspan(centre - 0.5, centre + 0.5, color="#F3F0E4", lw=0, zorder=0)
    points = np.stack([x, betas], axis=-1)
    cases, controls = design.pairs
    if design.n_classes == 2 and len(cases):
        segments = np.stack([points[controls], points[cases]], axis=2).reshape(-1, 2, 2)
        lines = LineCollection(list(segments), color=MUTED, lw=0.7, alpha=min(1, 20 / len(cases)), zorder=1)
        ax.add_collection(lines)
        ax.plot([], [], color=MUTED, label="same subject")
    labels = study.specification.labels or ("all",)
    for number, (label, colour) in enumerate(zip(labels, group_colours(len(labels)), strict=True)):
        members, middle = design.classes == number, slots + sides[number]
        size, label = (14 if len(betas) < 100 else 6), f"{plain(label)} ({members.sum()})"
        ax.scatter(x[members], betas[members], size, colour, alpha=0.7, lw=0, label=label, zorder=2)
        ax.hlines(column_means(betas[members]), middle - 0.375 * step, middle + 0.375 * step, INK, zorder=3)
    ticks = [_tick(name, row, shown["pos"].iloc[centre], name == site) for name, row in shown.iterrows()]
    ax.set_xticks(slots, ticks, fontsize=7 if len(shown) > 5 else 9, rotation=45 if len(shown) > 11 else 0)
    ax.set(xlim=(-0.7, len(shown) - 0.3), ylim=(-0.02, 1.02), ylabel="Beta")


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
    if pd.notna(site.get("hazard_ratio")):
        parts.append(f"hazard ratio {site['hazard_ratio']:.3g} per unit")
    elif pd.notna(site.get("delta_beta")):
        parts.append(f"fitted Δβ {site['delta_beta']:+.2g}")
    return plain(" · ".join(map(str, parts)))
