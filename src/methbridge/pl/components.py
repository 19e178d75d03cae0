"""Principal components, and what in the sample sheet they follow."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from methbridge._runtime.errors import InputError, count
from methbridge.cohort.contract import check_cohort, steps
from methbridge.cohort.quality import measures_quality
from methbridge.pl._draw import plot
from methbridge.pl._labels import placed_labels, spanning
from methbridge.pl._style import coloured_groups, sample_names
from methbridge.pl.chart import INK, Chart, ColourScale, Layer, PointLabel, categories, cells
from methbridge.pp.components import Components, overview_components, standing_apart
from methbridge.study.columns import covariate_values, encode

_MOST_COVARIATES, _TESTED_COMPONENTS = 14, 6
_EVIDENCE = ColourScale(("#FFF5EB", "#FD8D3C", "#7F2704"), 1, 10)


def _components(adata: AnnData) -> Components:
    """Those of `mb.tl.pca`, unless a later step may have changed the values."""
    check_cohort(adata)
    last = [{"step": None}, *steps(adata)][-1]
    if last["step"] != "pca" or "pca" not in adata.uns or "X_pca" not in adata.obsm:
        return overview_components(adata)
    stored, is_fitted = adata.uns["pca"], ~adata.obs_names.isin(last["left_out"])
    return Components(
        adata.obsm["X_pca"], np.empty(0), stored["variance"], stored["variance_ratio"], is_fitted
    )


def _names(components: Components) -> list[str]:
    return [f"PC{number} ({share:.0%})" for number, share in enumerate(components.variance_ratio, 1)]


@plot
def pca(adata: AnnData, *, color: str | None = "condition") -> Chart:
    """Plot the samples on the first two principal components of their autosomal betas.

    If `mb.tl.pca` was the last step, its components are used. Otherwise they are computed from up to 20,000
    evenly spaced sites, and `adata` is not changed. Samples that have failed `mb.pp.qc` are left out, and
    those that stand apart are named.

    Parameters
    ----------
    adata
        Any cohort.
    color
        The column of `obs` that colours the samples, or None. Numbers are cut into quarters.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> ax = mb.pl.pca(adata)
    """
    return pca_chart(adata.obs, _components(adata), color)


def pca_chart(obs: pd.DataFrame, components: Components, color: str | None) -> Chart:
    shown, names, titles = components.is_fitted, sample_names(obs), [*_names(components), ""]
    x, y = np.pad(components.scores[:, :2], ((0, 0), (0, 1))).T[:2]
    layers = [
        Layer(
            "points", x[own], y[own], colour, label, 6 if len(x) < 100 else 4, names=names[own], opacity=0.8
        )
        for label, members, colour in coloured_groups(obs, color)
        if (own := members & shown).any()
    ]
    across, up = spanning(x[shown], titles[0]), spanning(y[shown], titles[1])
    apart = standing_apart(components)
    labels = placed_labels(x[apart], y[apart], names[apart], across, up, crowd=(x, y))
    by = f" by {color}" if len(layers) > 1 else ""
    without = "" if shown.all() else f", without {count((~shown).sum(), 'failed sample')}"
    return Chart(across, up, layers, labels, title=f"Principal components{by}{without}")


def component_associations(adata: AnnData) -> pd.DataFrame:
    """Test each column of the sample sheet against each principal component, by an F-test.

    The components are those of `mb.pl.pca`. Columns that are constant or name the samples are left out.

    Parameters
    ----------
    adata
        Any cohort.

    Returns
    -------
    The p-values, with a row for each column of the sheet and a column for each component.

    Examples
    --------
    >>> table = mb.pl.component_associations(mb.datasets.blood_cohort(40))
    >>> "age" in table.index
    True
    """
    return associations(adata.obs, _components(adata))


def associations(obs: pd.DataFrame, components: Components) -> pd.DataFrame:
    rows = {}
    for name in obs:
        if measures_quality(name) or name == "predicted_sex":
            continue
        try:
            values = covariate_values(obs[name]).where(components.is_fitted)
        except InputError:
            continue
        known = values.notna().to_numpy()
        if values.nunique() < 2 or (values.dtype == object and values.nunique() > known.sum() / 2):
            continue
        model = np.column_stack([np.ones(known.sum()), encode(values[known])])
        scores = components.scores[known, :_TESTED_COMPONENTS].astype(np.float64)
        fit, _, rank, _ = np.linalg.lstsq(model, scores)
        if (free := len(model) - rank) > 0:
            left = np.square(scores - model @ fit).sum(axis=0).clip(1e-300)
            ratio = (len(model) * scores.var(axis=0) / left - 1) * free / (rank - 1)
            rows[name] = special.fdtrc(rank - 1, free, ratio.clip(0))
    return pd.DataFrame.from_dict(rows, "index", columns=_names(components)[:_TESTED_COMPONENTS])


@plot
def pca_covariates(adata: AnnData) -> Chart:
    """Plot how strongly each principal component follows each column of the sheet, such as a batch.

    The numbers are the p-values of `mb.pl.component_associations` that are below 0.05.

    Parameters
    ----------
    adata
        Any cohort.

    Examples
    --------
    >>> ax = mb.pl.pca_covariates(mb.datasets.blood_cohort(40))
    """
    if (table := component_associations(adata)).empty:
        raise InputError("The sample sheet has no column to set against the principal components.")
    return associations_chart(table)


def associations_chart(table: pd.DataFrame) -> Chart:
    table = table.loc[table.min(axis=1).sort_values().index[:_MOST_COVARIATES]].clip(lower=1e-99)
    labels = [
        PointLabel(column, row, f"{p:.0e}", "centre", colour="#FFFFFF" if p < 1e-7 else INK)
        for (row, column), p in np.ndenumerate(table.to_numpy())
        if p < 0.05
    ]
    return Chart(
        categories((name.replace(" ", "\n") for name in table), has_line=False),
        categories((str(name)[:24] for name in table.index), downwards=True, has_line=False),
        [cells(-np.log10(table.to_numpy()), _EVIDENCE)],
        labels,
        title="What the principal components follow",
        size=(6.4, min(1.6 + 0.35 * len(table), 4.4)),
    )
