"""Cell fractions from a reference: by robust partial correlation, or by constrained projection."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.options import choice
from methbridge._runtime.tables import shipped_table
from methbridge.cohort.contract import record_step, steps
from methbridge.cohort.names import find_column
from methbridge.cohort.quality import failure_causes, full_names
from methbridge.cohort.shared_sites import CohortValues, Readings, shared_sites
from methbridge.cohort.sites import loci
from methbridge.io.sources import read_cohort
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._detection import Undetected
from methbridge.pp._epidish import epidish
from methbridge.pp._step import editable, refuse_options
from methbridge.r.client import r_provenance
from methbridge.stats.mixture import fit_mixture, level_variance, on_simplex

PREFIX = "fraction_"
_BLOOD = {"blood_450k": "blood (Reinius et al. 2012)", "blood_epic": "blood (Salas et al. 2018)"}
# With fewer sites a cell type than the first there is no estimate, and below the second it is rough.
_SITES_A_TYPE, _ENOUGH_A_TYPE = 5, 15
# A sample fits poorly past this error, and a cohort is refused if over this share of its samples do.
_POOR_FIT, _MOST_POOR = 0.12, 0.25
# How far a site may lie from the mixture of the reference, however many reads it has.
_SITE_VARIANCE = 0.05**2


def cell_fractions(
    adata: AnnData,
    *,
    reference: str | Path | pd.DataFrame | AnnData,
    method: str | None = None,
    clean: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Estimate each sample's share of each cell type from a reference.

    `obs["cell_fit_error"]` is the root mean square by which the mixture misses the sample's betas, beyond
    the sampling of its reads. A cohort is refused if that is over 0.12 in more than a quarter of its samples,
    as it is for another tissue.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    reference
        `"blood"`, for six types of adults' white blood cells on the 450k, EPIC or EPICv2 array. Or the betas
        of pure cell types at sites that tell them apart: sites by cell types. Or an atlas of cell types or
        tissues as a cohort, whose column `condition` names the type of each sample. Sites are matched by id,
        and otherwise by position, and CpGs are pooled over regions.
    method
        `"rpc"` is EpiDISH's robust partial correlation (Teschendorff et al. 2017), and `"projection"` the
        constrained least squares of Houseman et al. (2012), in which sites are weighted by their read depth.
        `"r.epidish"` runs EpiDISH itself. The default is `"rpc"`, and for read counts `"projection"`.
    clean
        Leave undetected values out of the fit.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of R's `epidish`, with `epidish_method` for its `method`.

    Returns
    -------
    None, or the changed cohort if `copy` is true. The fractions, which sum to one, are written to
    `obs["fraction_<type>"]`. To adjust for them all, pass `covariates="fraction_*"` to `mb.tl.select`.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> mb.pp.cell_fractions(adata, reference="blood")
    >>> adata.obs.filter(like="fraction_").mean().idxmax()
    'fraction_neutrophil'
    """
    adata = editable(adata, copy)
    method = choice(method or ("projection" if "coverage" in adata.layers else "rpc"), _METHODS)
    if not (r_packages := ["EpiDISH"] * (method == "r.epidish")):
        refuse_options(method, options)
    name, atlas = _reference(reference, loci(adata.var_names))
    table, members = _profiles(atlas, adata)
    if len(table) < (needed := _SITES_A_TYPE * table.shape[1]):
        raise InputError(
            f"The cohort has {len(table)} of the reference's sites, and {table.shape[1]} cell types need at "
            f"least {needed}. Estimate cell fractions on the whole array, before filtering sites."
        )
    if np.linalg.matrix_rank(table.to_numpy()) < table.shape[1]:
        raise InputError("Some cell types of the reference are the same, or mixtures of the others.")

    values = replace(CohortValues.of(adata), matrix=MatrixView.of(adata))
    readings = values.pooled(members, Undetected(adata).at if clean else None)
    estimates = np.full((adata.n_obs, table.shape[1] + 1), np.nan)
    for row, seen in enumerate(readings.depths > 0):
        sample, profiles = readings.take(row, seen), table.to_numpy()[seen]
        if seen.sum() >= needed and (weights := _METHODS[method](profiles, sample, **options)).any():
            fractions = weights / weights.sum()
            estimates[row] = *fractions, _fit_error(profiles @ fractions, sample)
    _require_fit(adata.obs, estimates[:, -1], name)
    if len(table) < _ENOUGH_A_TYPE * table.shape[1]:
        warn(f"The cell fractions rest on only {len(table)} sites, and may be off by 0.1 or more.")

    earlier = [f"{PREFIX}{kind}" for step in steps(adata) for kind in step.get("cell_types", [])]
    adata.obs = adata.obs.drop(columns=earlier, errors="ignore")
    adata.obs[[*(f"{PREFIX}{kind}".replace("/", "_") for kind in table.columns), "cell_fit_error"]] = (
        estimates
    )
    record_step(
        adata,
        "cell_fractions",
        reference=name,
        method=method,
        cell_types=list(table.columns),
        sites=len(table),
        options=options,
        **r_provenance(r_packages),
    )
    return adata if copy else None


def _reference(reference: str | Path | pd.DataFrame | AnnData, own: pd.Index) -> tuple[str, AnnData]:
    """Its name and its samples. Of the two for blood, the one that has more of the cohort's loci."""
    if isinstance(reference, AnnData):
        return "a cohort", reference
    if isinstance(reference, pd.DataFrame):
        return "a table", _as_cohort(reference)
    if not (isinstance(reference, str) and reference.lower() == "blood"):
        return Path(reference).name, read_cohort(reference)
    tables = {
        name: pd.DataFrame(shipped_table(file).to_dict(as_series=False)).set_index("id")
        for file, name in _BLOOD.items()
    }
    name = max(tables, key=lambda name: own.isin(tables[name].index).sum())
    return name, _as_cohort(tables[name])


def _profiles(atlas: AnnData, adata: AnnData) -> tuple[pd.DataFrame, sparse.csr_array]:
    """The shared sites by cell types, and those sites by the cohort's columns."""
    _, (own, members) = shared_sites({"the reference": atlas, "the cohort": adata}, reliable=False)
    column = find_column(atlas.obs.columns, "condition")
    samples = pd.DataFrame(CohortValues.of(atlas, "the reference").pooled(own).with_gaps(), dtype=float)
    table = samples.groupby(np.array(atlas.obs[column] if column else atlas.obs_names), sort=False).mean().T
    complete = np.flatnonzero(table.notna().all(axis=1))
    return table.iloc[complete], members[complete]


def _as_cohort(table: pd.DataFrame) -> AnnData:
    table = table.groupby(table.index.astype(str)).mean()
    obs, var = (pd.DataFrame(index=names.astype(str)) for names in (table.columns, table.index))
    return AnnData(table.to_numpy(np.float32).T, obs=obs, var=var)


def _fit_error(fitted: Array, sample: Readings) -> float:
    """The root mean square of the residuals, less what the sampling of reads explains."""
    sampling = fitted * (1 - fitted) / sample.depths
    weights = 1 / (_SITE_VARIANCE + 0.25 / sample.depths)
    return np.sqrt(max(np.average(np.square(fitted - sample.betas) - sampling, weights=weights), 0))


def _require_fit(obs: pd.DataFrame, errors: Array, reference: str) -> None:
    passed = failure_causes(obs).isna().to_numpy()
    poor = passed & ~(errors <= _POOR_FIT)
    names = listing(full_names(obs)[poor])
    if poor.sum() > _MOST_POOR * passed.sum():
        raise InputError(
            f"The reference, {reference}, does not fit {poor.sum():,} of {passed.sum():,} samples ({names}): "
            f"no mixture of its cell types comes within {_POOR_FIT} of their betas, or its sites are "
            "missing. It is probably for another tissue."
        )
    if poor.any():
        warn(f"The reference fits {names} poorly: they may be from another tissue, or lack its sites.")


def _partial_correlation(profiles: Array, sample: Readings) -> Array:
    from methbridge.stats.huber import huber_fits

    model, sites = np.column_stack([np.ones(len(profiles)), profiles]), np.arange(len(profiles))
    betas = sample.betas[:, None].astype(np.float64)
    return huber_fits(betas, None, model, sites, profiles.shape[1])[0][0].clip(0)


def _projection(profiles: Array, sample: Readings) -> Array:
    """An array's sites all have the same weight."""
    return fit_mixture(
        sample.betas,
        profiles.T,
        start=np.full(profiles.shape[1], 1 / profiles.shape[1]),
        variances=lambda fractions: _SITE_VARIANCE + level_variance(profiles @ fractions) / sample.depths,
        solve=on_simplex,
    ).shares


_METHODS: dict[str, Callable[..., Array]] = {
    "rpc": _partial_correlation,
    "projection": _projection,
    "r.epidish": lambda profiles, sample, **options: epidish(profiles, sample.betas, **options),
}
