"""Batch correction with ComBat (Johnson et al. 2007), through the R worker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.options import as_list, choice
from methbridge._runtime.registry import Method
from methbridge.cohort.contract import record_step
from methbridge.cohort.scale import BETA_CLIP
from methbridge.cohort.state import update_state
from methbridge.matrix.algebra import column_basis
from methbridge.pp._step import editable, whole_betas
from methbridge.r.client import r_provenance, run_r
from methbridge.study.columns import as_levels, encode, named_covariate, require_column

BATCH_CORRECTIONS = {
    "r.combat": Method(
        description="sva's ComBat",
        citation="johnson2007",
        r_packages=("sva",),
        memory_copies=14,
        estimator="sva/combat",
    ),
    "r.champ_combat": Method(
        description="champ.runCombat",
        citation="johnson2007",
        r_packages=("ChAMP", "sva"),
        memory_copies=14,
        estimator="champ/combat",
    ),
}
# Past this share of the condition explained by batch, ComBat makes differences out of noise.
_MOST_EXPLAINED = 0.5


def correct_batch(
    adata: AnnData,
    method: str = "r.combat",
    *,
    batch: str,
    condition: str | None = "condition",
    covariates: str | Sequence[str] = (),
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Remove batch effects with ComBat (Johnson et al. 2007), on the logit scale.

    It refuses a batch that is confounded with the condition. To rank markers, the batch is better given to
    `mb.tl.select` as a covariate, which keeps the p-values honest.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    method
        `"r.combat"` (sva) or `"r.champ_combat"` (`champ.runCombat`).
    batch
        The column of `obs` that names each sample's batch.
    condition, covariates
        Columns whose effects are left in place. With a condition, or with a covariate that gives it away,
        the step has used the labels.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of the R function.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `X` is replaced with the corrected betas, and missing
    values stay missing.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> adata.obs["plate"] = ["A"] * 10 + ["B"] * 10
    >>> mb.pp.correct_batch(adata, batch="plate")
    """
    method = choice(method, BATCH_CORRECTIONS)
    record = BATCH_CORRECTIONS[method]
    adata = editable(adata, copy)
    batches = _labels(adata.obs, batch, "batch")
    sizes = batches.value_counts()
    if len(sizes) < 2 or sizes.min() < 2:
        cause = f"{listing(sizes.index[sizes < 2])} has one sample" if len(sizes) > 1 else "there is only one"
        raise InputError(f"ComBat needs batches of two samples or more, and in {batch!r} {cause}.")
    kept = [named_covariate(adata.obs, name) for name in as_list(covariates)]
    names = [require_column(adata.obs, str(values.name), "covariates") for values in kept]
    if condition is not None:
        kept.insert(0, _labels(adata.obs, condition, "condition"))
    protected = _protected(kept, batches)

    betas = whole_betas(adata, method, copies=record.memory_copies)
    missing, values = np.isnan(betas), betas.astype(np.float64)
    # Only the betas that have no finite logit are moved.
    values[values <= 0], values[values >= 1] = BETA_CLIP, 1 - BETA_CLIP
    usable = _correctable(values, batches, protected)
    if usable.sum() < 2:
        raise InputError("ComBat needs sites that vary within every batch, and there are none.")
    corrected = betas.copy()
    corrected[:, usable] = run_r(
        record.estimator,
        values[:, usable].T,
        batches.to_numpy(),
        protected,
        options,
        site_ids=adata.var_names[usable],
    ).T
    if left := int((~usable & ~missing.all(axis=0)).sum()):
        warn(f"Not corrected: {count(left, 'site')} without variation or with too few values in some batch.")
    adata.X = corrected
    details = {
        "method": method,
        "batch": batch,
        "condition": condition,
        "covariates": names,
        "options": options,
        **r_provenance(record.r_packages),
    }
    labelled = [] if condition is None else ["correct_batch"]
    update_state(adata, cohort_wide=[method], labels_used_by=labelled, columns_used=names)
    record_step(adata, "correct_batch", **details, cohort_wide=True, uses_labels=condition is not None)
    return adata if copy else None


def _correctable(
    values: NDArray[np.float64], batches: pd.Series, protected: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The sites that vary in every batch, and whose observed samples fit the model, as ComBat needs."""
    indicators = pd.get_dummies(batches.astype(str)).to_numpy()
    usable = np.all([np.fmin.reduce(values[rows]) < np.fmax.reduce(values[rows]) for rows in indicators.T], 0)
    model, observed = np.column_stack([indicators, protected]), ~np.isnan(values)
    if protected.size:
        for site in np.flatnonzero(usable & ~observed.all(axis=0)):
            rows = model[observed[:, site]]
            usable[site] = len(rows) > model.shape[1] == np.linalg.matrix_rank(rows, tol=1e-6)
    return usable


def _labels(obs: pd.DataFrame, name: str, argument: str) -> pd.Series:
    labels = as_levels(obs[require_column(obs, name, argument)])
    if labels.isna().any():
        raise InputError(f"{name!r} is missing for {listing(labels.index[labels.isna()])}.")
    return labels


def _protected(columns: list[pd.Series], batches: pd.Series) -> NDArray[np.float64]:
    """The model of what is to be kept, without an intercept."""
    indicators, model = encode(batches), np.empty((len(batches), 0))
    for column in columns:
        encoded = encode(column)
        centred = encoded - encoded.mean(axis=0)
        within = centred - indicators @ np.linalg.lstsq(indicators, centred)[0]
        explained = 1 - np.square(within).sum(axis=0) / np.square(centred).sum(axis=0).clip(1e-12)
        if centred.any() and explained.max() > _MOST_EXPLAINED:
            raise InputError(
                f"{batches.name!r} is confounded with {column.name!r}: it explains {explained.max():.0%} of "
                "its variance, so ComBat cannot tell the two apart and would invent or erase differences."
            )
        model = np.column_stack([model, centred])
    return column_basis(model)
