"""Each sample's quality. These plots need `mb.pp.qc` to have run, except `densities`."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import gaussian_filter1d

from methbridge._runtime.errors import InputError
from methbridge.cohort.quality import own_names
from methbridge.illumina.signals import DETECTED
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.pl._style import CASE, CONTROL, INK, axes, coloured_groups, legend_above, plain
from methbridge.pp.sample_quality import measures

_DENSITY_SITES, _NAMED_SAMPLES = 50_000, 40


def checked(adata: AnnData, column: str, needs: str) -> pd.Series:
    if column not in adata.obs:
        raise InputError(f"This plot needs mb.pp.qc to have run, on a cohort with {needs}.")
    return adata.obs[column]


def detection(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """Plot each sample's share of probes that do not rise above the background.

    Parameters
    ----------
    adata
        A cohort that has been through `mb.pp.qc`, with detection p-values.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> manifest = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", annotation=manifest, normalize="raw")
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.detection(adata)
    """
    shares = checked(adata, "qc_undetected", "detection p-values")
    shares = shares.set_axis(own_names(adata.obs))
    return _ranked_shares(shares, measures(adata)["qc_undetected"].limit, f"Detection p > {DETECTED}", ax)


def missingness(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """Plot each sample's share of missing or undetected values, among the sites that most samples have.

    Parameters
    ----------
    adata
        A cohort that has been through `mb.pp.qc`.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.missingness(adata)
    """
    shares = checked(adata, "qc_missing", "betas").set_axis(own_names(adata.obs))
    return _ranked_shares(shares, measures(adata)["qc_missing"].limit, "Missing or masked", ax)


def _ranked_shares(shares: pd.Series, limit: float, label: str, ax: Axes | None) -> Axes:
    ax, shares = axes(ax), shares.sort_values(ascending=False, kind="stable")
    few = len(shares) <= _NAMED_SAMPLES
    if few:
        ax.bar(range(len(shares)), shares, color=np.where(shares > limit, CASE, CONTROL))
    else:
        ax.stairs(shares, fill=True, color=CONTROL)
        ax.stairs(shares.where(shares > limit, 0), fill=True, color=CASE)
    if shares.max() > limit / 3:
        ax.axhline(limit, color=INK, lw=0.7, ls="--")
    if few:
        ax.set_xticks(
            range(len(shares)), [plain(name)[-24:] for name in shares.index], rotation=90, fontsize=7
        )
    else:
        ax.set_xlabel(f"Samples, worst first ({plain(shares.index[0])[-24:]})")
    ax.set(ylabel=label, ylim=(0, None if shares.any() else limit))
    if not shares.any():
        ax.text(0.5, 0.5, f"None in any of the {len(shares):,} samples", ha="center", transform=ax.transAxes)
    elif shares.max() <= limit / 3:
        ax.set_title(f"The limit, {limit:.0%}, is far above", loc="right", fontsize=8)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def densities(adata: AnnData, *, color: str | None = "condition", ax: Axes | None = None) -> Axes:
    """Plot each sample's distribution of betas.

    Parameters
    ----------
    adata
        Any cohort.
    color
        The column of `obs` that colours the samples, or None. Numbers are cut into quarters.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> ax = mb.pl.densities(adata)
    """
    ax = axes(ax)
    sites = evenly_spaced(np.arange(adata.n_vars), sites_that_fit(_DENSITY_SITES, adata.n_obs))
    betas = MatrixView.of(adata).take_sites(sites)
    edges = np.linspace(0, 1, 201)
    counts = np.array([np.histogram(row[~np.isnan(row)], edges)[0] for row in betas], dtype=np.float64)
    smoothing = np.clip(60 * betas.shape[1] ** -0.35, 1.5, 10)
    heights = gaussian_filter1d(counts, smoothing) / counts.sum(axis=1, keepdims=True).clip(1) * 200
    opacity = float(np.clip(4 / np.sqrt(adata.n_obs), 0.1, 0.9))
    for label, members, colour in coloured_groups(adata.obs, color):
        curves = np.stack(np.broadcast_arrays((edges[1:] + edges[:-1]) / 2, heights[members]), axis=-1)
        # A small group lies on top of a large one.
        ax.add_collection(
            LineCollection(list(curves), color=colour, lw=0.8, alpha=opacity, zorder=2 - members.mean())
        )
        ax.plot([], [], color=colour, label=label)
    ax.set(xlabel="Beta", ylabel="Density", xlim=(0, 1), ylim=(0, 1.05 * heights.max() or 1))
    legend_above(ax)
    return ax
