"""Each sample's quality. These plots need `mb.pp.qc` to have run, except `densities`."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.quality import failure_causes
from methbridge.illumina.signals import DETECTED
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.pl._draw import plot
from methbridge.pl._labels import placed_labels
from methbridge.pl._style import CASE, CONTROL, coloured_groups, density, sample_names
from methbridge.pl.chart import Axis, Chart, Layer, boxes, categories, rule
from methbridge.pp.sample_quality import measures

_DENSITY_SITES, _NAMED_SAMPLES = 50_000, 40
# A curve is unusual if so much of its area lies above the median curve, and twice what is common here.
_UNUSUAL = 0.15


def checked(adata: AnnData, column: str, needs: str) -> pd.Series:
    if column not in adata.obs:
        raise InputError(f"This plot needs mb.pp.qc to have run, on a cohort with {needs}.")
    return adata.obs[column]


@plot
def detection(adata: AnnData) -> Chart:
    """Plot each sample's share of probes that do not rise above the background.

    Parameters
    ----------
    adata
        A cohort that has been through `mb.pp.qc`, with detection p-values.

    Examples
    --------
    >>> manifest = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", annotation=manifest, normalize="raw")
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.detection(adata)
    """
    shares = checked(adata, "qc_undetected", "detection p-values")
    return _ranked_shares(adata, shares, f"Detection p > {DETECTED}")


@plot
def missingness(adata: AnnData) -> Chart:
    """Plot each sample's share of missing or undetected values, among the sites that most samples have.

    Parameters
    ----------
    adata
        A cohort that has been through `mb.pp.qc`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.missingness(adata)
    """
    return _ranked_shares(adata, checked(adata, "qc_missing", "betas"), "Share of the sites")


def _ranked_shares(adata: AnnData, shares: pd.Series, label: str) -> Chart:
    measure, values = measures(adata)[str(shares.name)], shares.to_numpy(np.float64)
    is_past, is_near = measure.is_past(values), shares.max() > measure.limit / 3
    x, layers = _bars(adata, values, [("", is_past, CASE), ("", ~is_past, CONTROL)], "Samples, worst first")
    return Chart(
        x,
        Axis(label, (0, None if shares.any() else measure.limit), unit="percent"),
        [*layers, rule(y=measure.limit, label=f"limit, {measure.limit:.0%}")] if is_near else layers,
        message=None if shares.any() else f"None in any of the {len(shares):,} samples",
        title=measure.label + ("" if is_near else f", all far below the limit of {measure.limit:.0%}"),
    )


def _bars(
    adata: AnnData, values: np.ndarray, groups: list[tuple[str, np.ndarray, str]], title: str
) -> tuple[Axis, list[Layer]]:
    """A bar for each sample: group by group, and the highest first."""
    names, order, layers = sample_names(adata.obs), list[int](), []
    half = 0.4 if (is_few := adata.n_obs <= _NAMED_SAMPLES) else 0.5
    for label, members, colour in groups:
        rows = np.flatnonzero(members)[np.argsort(-values[members], kind="stable")]
        x = len(order) + np.arange(len(rows))
        layers.append(boxes(x - half, 0, x + half, values[rows], colour, label=label, names=names[rows]))
        order += rows.tolist()
    axis = categories(name[-24:] for name in names[order])
    return axis if is_few else Axis(title, axis.limits, []), layers


@plot
def depth(adata: AnnData, *, color: str | None = "condition") -> Chart:
    """Plot each sample's mean read depth, group by group.

    Parameters
    ----------
    adata
        A cohort with read counts that has been through `mb.pp.qc`.
    color
        The column of `obs` that groups and colours the samples, or None.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> adata.layers["coverage"] = (10 + 20 * adata.X).round()
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.depth(adata)
    """
    depths = checked(adata, "qc_coverage", "read counts").to_numpy()
    x, layers = _bars(adata, depths, list(coloured_groups(adata.obs, color)), "Samples, deepest first")
    return Chart(x, Axis("Mean reads a site", (0, None)), layers, title="Read depth")


@plot
def densities(adata: AnnData, *, color: str | None = "condition") -> Chart:
    """Plot each sample's distribution of betas.

    Parameters
    ----------
    adata
        Any cohort.
    color
        The column of `obs` that colours the samples, or None. Numbers are cut into quarters.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> ax = mb.pl.densities(adata)
    """
    sites = evenly_spaced(np.arange(adata.n_vars), sites_that_fit(_DENSITY_SITES, adata.n_obs))
    x, heights = density(MatrixView.of(adata).take_sites(sites))
    names, opacity = sample_names(adata.obs), float(np.clip(4 / np.sqrt(adata.n_obs), 0.5, 0.9))
    layers = [
        Layer("line", x, heights[members], colour, label, names=names[members], opacity=opacity)
        for label, members, colour in coloured_groups(adata.obs, color)
    ]
    # A failed or unusual sample is named where its curve lies furthest above the usual one.
    excess = (heights - np.median(heights, axis=0)).clip(0)
    shares = excess.mean(axis=1)
    is_unusual = shares > max(_UNUSUAL, 2 * np.quantile(shares, 0.9))
    named = np.flatnonzero(is_unusual | failure_causes(adata.obs).notna())
    at = excess[named].argmax(axis=1)
    across, up = Axis("Beta", (0, 1)), Axis("Density", (0, 1.05 * heights.max() or 1))
    labels = placed_labels(x[at], heights[named, at], names[named], across, up)
    # A small group lies on top of a large one.
    return Chart(
        across, up, sorted(layers, key=lambda each: -len(each.y)), labels, title="Betas of each sample"
    )
