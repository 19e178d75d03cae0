"""The quality of sequenced samples."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from methbridge.cohort.quality import own_names
from methbridge.pl._quality import checked
from methbridge.pl._style import axes, coloured_groups, legend_above, plain

_NAMED_SAMPLES = 40


def depth(adata: AnnData, *, color: str | None = "condition", ax: Axes | None = None) -> Axes:
    """Plot each sample's mean read depth, group by group.

    Parameters
    ----------
    adata
        A cohort with read counts that has been through `mb.pp.qc`.
    color
        The column of `obs` that groups and colours the samples, or None.
    ax
        The matplotlib axes to draw on. By default a new figure is made.

    Returns
    -------
    The axes that were drawn on.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> adata.layers["coverage"] = (10 + 20 * adata.X).round()
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.depth(adata)
    """
    depths, ax, order = checked(adata, "qc_coverage", "read counts").to_numpy(), axes(ax), list[int]()
    is_few = adata.n_obs <= _NAMED_SAMPLES
    for label, members, colour in coloured_groups(adata.obs, color):
        rows = np.flatnonzero(members)[np.argsort(-depths[members])]
        ax.bar(
            len(order) + np.arange(len(rows)), depths[rows], 0.8 if is_few else 1, color=colour, label=label
        )
        order += rows.tolist()
    if is_few:
        names = [plain(name)[-24:] for name in own_names(adata.obs).iloc[order]]
        ax.set_xticks(range(len(order)), names, rotation=90, fontsize=7)
    else:
        ax.set(xlabel="Samples, deepest first", xticks=[])
    ax.set_ylabel("Mean reads a site")
    legend_above(ax)
    return ax
