"""Surrogate variables for the hidden factors of a study.

Principal components of the data would take up the effects that are tested for. Those of the residuals would
not, but they are orthogonal to what is tested, as no real factor is, and adjusting for them shrinks the
errors while the factor's effect stays in the estimates. So the residuals' components serve only to tell the
sites' own effects from those of the factors, by a robust regression on the loadings (Wang et al. 2017). The
surrogates are the principal components of the data without those own effects.
"""

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, warn
from methbridge.cohort.scale import Scale, on_scale
from methbridge.matrix.algebra import column_basis, column_means
from methbridge.matrix.blocks import sites_that_fit
from methbridge.stats.factors import leading_factors, robust_slopes, strengths_over_noise
from methbridge.study.study import Study

MOST_SURROGATES = 30
_SITES, _FEWEST_SITES = 10_000, 100
# Over the largest eigenvalue that noise alone gives. Neighbouring sites share some of theirs.
_PAST_NOISE = 1.25
# An effect past this z is the site's own, and the others may have this many times the residuals' variance.
_OWN_EFFECT_Z, _MOST_CHANCE = 4.0, 1.3


def surrogate_variables(study: Study, scale: Scale, number: int | None) -> Array:
    """Samples by surrogates. Without a `number`, there is one for each factor that stands out from noise."""
    design = study.design
    columns = study.representative_sites(sites_that_fit(_SITES, len(design.tested)))
    observed = study.summary.n_observed[columns]
    columns = columns[observed >= min(0.9 * len(design.tested), np.median(observed))]
    # By their means, so that the order of the columns has no say.
    columns = columns[np.argsort(study.summary.typical[columns])]
    values = on_scale(study.matrix.take_sites(columns), scale)
    if not study.is_complete[columns].all():
        values = np.where(np.isnan(values), column_means(values), values)
    nuisance, tested, df = design.nuisance_basis, design.tested_basis, len(values)
    if design.is_within_subjects:
        values, tested = design.within_subjects(values), design.within_subjects(tested)
        nuisance, df = column_basis(design.within_subjects(nuisance)), df - design.n_subjects
        tested = column_basis(tested - nuisance @ (nuisance.T @ tested))
    model = np.hstack([nuisance, tested])
    df -= model.shape[1]
    coefficients = model.T @ values
    residuals = (values - model @ coefficients).astype(np.float32)
    lengths = np.sqrt(np.einsum("is,is->s", residuals, residuals))
    varies = lengths > 1e-4
    if varies.sum() < _FEWEST_SITES:
        raise InputError(
            f"Surrogates need at least {_FEWEST_SITES} sites that vary, and there are {varies.sum()}."
        )
    most = min(df // 2, varies.sum() // 10)
    if number is not None and number > most:
        raise InputError(f"This study has room for at most {most} surrogates, not {number}.")
    if not (tried := min(MOST_SURROGATES, df // 4, varies.sum() // 20) if number is None else number):
        return np.empty((len(values), 0))

    residuals, effects = (
        residuals[:, varies] / lengths[varies],
        coefficients[nuisance.shape[1] :, varies] / lengths[varies],
    )
    loadings = leading_factors(residuals, tried)[1].astype(np.float64)
    if number is None:
        number = int(np.cumprod(strengths_over_noise(loadings, df) > _PAST_NOISE).sum())
    if not number:
        return np.empty((len(values), 0))
    loadings = loadings[:, :number]
    noise = np.sqrt((1 - np.square(loadings).sum(axis=1)).clip(1e-6) / (df - number))
    shared = np.array([_without_own_effects(each, loadings, noise) for each in effects], np.float32)
    residuals += tested.astype(np.float32) @ shared
    values = leading_factors(residuals, number)[0].astype(np.float64)
    adjusted, tested = design.adjust(values), design.adjust(design.tested)
    left = tested - adjusted @ np.linalg.lstsq(adjusted, tested)[0]
    if (explained := 1 - np.square(left).sum() / np.square(tested).sum()) > 0.5:
        warn(
            f"The surrogates explain {explained:.0%} of what is tested. If it changes much of the "
            "genome, as a tumour or a cell type does, they remove real effects."
        )
    return values / values.std(axis=0)


def _without_own_effects(effects: Array, loadings: Array, noise: Array) -> Array:
    """What the factors explain of the sites' effects, and as much of the rest as chance can."""
    explained = loadings @ robust_slopes(loadings, effects)
    rest = np.where(np.abs(effects - explained) < _OWN_EFFECT_Z * noise, effects - explained, 0)
    excess = float(np.square(rest).sum() / (_MOST_CHANCE * np.square(noise).sum()))
    return explained + rest / max(excess, 1) ** 0.5
