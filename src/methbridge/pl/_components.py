"""Principal components, and what in the sample sheet they follow. These need `mb.pp.qc` to have run."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy import stats

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import KEY
from methbridge.cohort.quality import measures_quality
from methbridge.pl._quality import checked
from methbridge.pl._style import axes, coloured_groups, legend_above, plain
from methbridge.study.columns import covariate_values, encode

_MOST_COVARIATES = 14


def _labels(adata: AnnData) -> list[str]:
    checked(adata, "qc_missing", "betas")
    return [f"PC{number} ({share:.0%})" for number, share in enumerate(adata.uns[KEY]["pca_explained"], 1)]


def pca(adata: AnnData, *, color: str | None = "condition", ax: Axes | None = None) -> Axes:
    """The samples on their first two principal components, coloured by a column of `obs`."""
    ax, labels = axes(ax), [*_labels(adata), ""]
    x, y = np.pad(adata.obsm["X_pca"], ((0, 0), (0, 1))).T[:2]
    for label, members, colour in coloured_groups(adata.obs, color):
        ax.plot(
            x[members],
            y[members],
            "o",
            ms=6 if adata.n_obs < 100 else 4,
            mew=0,
            color=colour,
            alpha=0.8,
            label=label,
        )
    ax.set(xlabel=labels[0], ylabel=labels[1])
    legend_above(ax)
    return ax


def component_associations(adata: AnnData) -> pd.DataFrame:
    """For each column of the sheet that can be tested, the p-value of its F-test on each component."""
    labels, rows = _labels(adata), {}
    for name in adata.obs:
        if measures_quality(name):
            continue
        try:
            values = covariate_values(adata.obs[name])
        except InputError:
            continue
        known = values.notna().to_numpy()
        if values.nunique() < 2 or (values.dtype == object and values.nunique() > known.sum() / 2):
            continue
        model = np.column_stack([np.ones(known.sum()), encode(values[known])])
        scores = adata.obsm["X_pca"][known].astype(np.float64)
        fit, _, rank, _ = np.linalg.lstsq(model, scores)
        if (free := len(model) - rank) > 0:
            left = np.square(scores - model @ fit).sum(axis=0).clip(1e-300)
            rows[name] = stats.f.sf(
                (len(model) * scores.var(axis=0) / left - 1) * free / (rank - 1), rank - 1, free
            )
    return pd.DataFrame.from_dict(rows, "index", columns=labels)


def pca_covariates(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """How strongly each principal component follows each column of the sheet, such as a batch."""
    table = component_associations(adata)
    if table.empty:
        raise InputError("The sample sheet has no column to set against the principal components.")
    table = table.loc[table.min(axis=1).sort_values().index[:_MOST_COVARIATES]]
    ax, strength = axes(ax), -np.log10(table.to_numpy().clip(1e-99))
    ax.imshow(strength, cmap="Oranges", vmin=1, vmax=10, aspect="auto")
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        if value < 0.05:
            colour = "white" if strength[row, column] > 6.5 else "black"
            ax.text(
                column, row, f"{max(value, 1e-99):.0e}", ha="center", va="center", fontsize=8, color=colour
            )
    ax.set_xticks(range(table.shape[1]), [label.replace(" ", "\n") for label in table], fontsize=9)
    ax.set_yticks(range(len(table)), [plain(name)[:24] for name in table.index], fontsize=9)
    ax.spines[:].set_visible(False)
    return ax
