"""Variation that many sites share and the sheet does not record, and how much of it is not the disease.

The factors are the residuals' principal components, which the sites' own effects cannot sway. How far each
differs between the groups is the slope of the sites' effects on their loadings (Wang et al. 2017).

A batch or a cell type varies in both groups. The strength of a disease varies only among the cases, so a
factor that varies in one group alone is that group's own, and is never adjusted for.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, stats

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, warn
from methbridge.cohort.scale import Scale
from methbridge.matrix.algebra import column_basis
from methbridge.matrix.blocks import sites_that_fit
from methbridge.matrix.compiled_sums import centred
from methbridge.stats.error_strata import error_model
from methbridge.stats.factors import factor_slopes, leading_factors, strengths_over_noise
from methbridge.stats.linear_model import FIXED_SUBJECTS
from methbridge.stats.whitening import WhitenedModel
from methbridge.study.design import Design
from methbridge.study.study import Study

FEWEST_SITES = 100
_REFERENCE_SITES, _DF_PER_FACTOR, _FEWEST_DF, _MOST_SURROGATES = 5000, 5, 15, 30
# Over the Marchenko-Pastur edge, which correlated neighbours alone push noise past.
_PAST_NOISE = 1.4
# One group's variance over the other's is up to 1.7 for a batch, and from 3.7 where half the cases differ.
_BATCH_RATIO, _RATIO_STEP, _RATIO_Z, _OWN_RATIO = 1.7, 1.35, 1.25, 3.0
# The 99.5th percentile of the Tracy-Widom law, for the largest of several such ratios.
_TRACY_WIDOM = 2.42
# The adjustment fades between these shares of what is tested. A batch that is split 80 to 20 explains 0.36.
_EXPLAINED = (0.5, 0.8)
_LEAST_WEIGHT, _PERSONAL_FACTORS = 0.05, 15
# A site below the first χ² is not selected, and one above the second is.
_DECISIVE_CHI2 = (2.5**2, 5.0**2)
_CLEAR_CHI2, _SPARED_CHI2 = 3.0**2, 2.0**2


class HiddenFactors(NamedTuple):
    """`scores` has a column for each factor that is adjusted for.

    Attributes
    ----------
    found, own
        The number of factors, and of those among them that vary in one group alone.
    explained, p_value
        The share of what is tested that the others explain beyond chance, and its test.
    variance_ratio
        At the sites that they would explain away, the variance in some groups over that in the others.
    weight
        How much of them is adjusted for, from 0 to 1.
    inflation
        The median χ² that they leave at the sites without a clear difference, over its expectation.
    """

    scores: Array
    found: int = 0
    own: int = 0
    explained: float = 0.0
    p_value: float = 1.0
    variance_ratio: float = 1.0
    weight: float = 1.0
    inflation: float = 1.0

    def describe(self) -> dict[str, Any]:
        return {"adjusted_for": self.scores.shape[1], **dict(zip(self._fields[1:], self[1:], strict=True))}


def reference_values(study: Study, columns: Index, scale: Scale) -> Array:
    """Centred values of the more complete of `columns`, in the order of their means.

    A missing value is as the tested effects expect it. A block of gaps would otherwise be a factor.
    """
    n_samples, observed = len(study.rows), study.summary.n_observed[columns]
    columns = columns[observed >= min(0.9 * n_samples, np.median(observed) if len(columns) else 0)]
    columns = study.spread_over_means(columns, sites_that_fit(_REFERENCE_SITES, n_samples))
    values, tested = study.converter(scale)(study.matrix.take_sites(columns)), study.design.tested_basis
    if study.is_complete[columns].all():
        return centred(values)
    observed = ~np.isnan(values)
    explained = tested @ (tested.T @ centred(values) / (np.square(tested).T @ observed).clip(0.1))
    return centred(values - explained) + explained


def find_hidden_factors(
    model: WhitenedModel, reference: Array, *, most: int, exactly: bool = False, fades: bool = True
) -> HiddenFactors:
    """Up to `most` factors of the complete values `reference`, or `exactly` so many of any kind.

    With `fades`, the adjustment weakens as the factors come to equal what is tested.
    """
    none, df, classes = HiddenFactors(np.empty((len(reference), 0))), model.df, _groups(model.design)
    whitened = model.whiten(reference)
    residuals = model.residuals(whitened)
    lengths = np.sqrt(np.einsum("is,is->s", residuals, residuals))
    varies = lengths > 1e-4
    if not exactly and (df < _FEWEST_DF or varies.sum() < FEWEST_SITES):
        return none
    effects = (model.contrasts.T @ whitened)[:, varies] / lengths[varies]
    residuals = residuals.astype(np.float32).compress(varies, axis=1)
    residuals /= lengths[varies].astype(np.float32)
    most = most if exactly else min(most, df // _DF_PER_FACTOR)
    components, loadings = leading_factors(residuals, 2 * most)
    is_past_noise = strengths_over_noise(loadings[:, :most].astype(np.float64), df) > _PAST_NOISE
    if not (found := most if exactly else int(np.cumprod(is_past_noise).sum())):
        return none
    factors, loadings = components[:, :found].astype(np.float64), loadings[:, :found].astype(np.float64)

    # A subject's two samples have opposite residuals, so the groups' variances need the values themselves.
    values = reference.compress(varies, axis=1) / lengths[varies]

    def scores_along(directions: Array) -> Array:
        return _within_groups(values @ directions, model.design)

    spread = scores_along(np.linalg.pinv(loadings).T.astype(np.float64))
    shared = np.eye(found) if exactly else _shared_directions(spread, classes)
    if not (n := shared.shape[1]):
        return none._replace(found=found, own=found)
    fits = [factor_slopes(loadings, each, df) for each in effects]
    slopes, variances = np.array([slope for slope, _ in fits]), fits[0][1]
    squares = (
        (effects - slopes @ loadings.T) ** 2 / (1 + np.square(slopes).sum(axis=1, keepdims=True)) / variances
    )
    own_effects = loadings @ (slopes[0] - shared @ (shared.T @ slopes[0]))
    factors, loadings = factors @ shared, loadings @ shared
    if n < found:
        # By chance an own factor goes with the shared ones, so their slopes come from the sites it spares.
        sizes = own_effects**2 / variances
        spared = sizes <= max(_SPARED_CHI2, np.median(sizes))
        slopes = np.array([factor_slopes(loadings[spared], each[spared], df)[0] for each in effects])
    imbalance, spare = float(np.linalg.norm(slopes, 2) ** 2), df - n + 1
    explained = max(1 - (df + 1) / spare / (1 + imbalance), 0)

    # The sites that the adjustment would cost, taken together, show whose variation it is.
    left = (effects[0] - loadings @ slopes[0]) / np.sqrt(1 + imbalance)
    before, after = (np.clip(each**2 * df, *_DECISIVE_CHI2) for each in (effects[0], left))
    lost = (before - after).clip(0) * np.sign(effects[0])
    ratio, chance = _variance_ratio(scores_along(lost[:, None])[:, 0], classes)
    if model.correlation == FIXED_SUBJECTS:
        # People can differ so much that it drowns the ratio. Without that it is noisier, so its root counts.
        personal = _personal_directions(values, factors, model)
        changes = scores_along((lost - personal @ (personal.T @ lost))[:, None])[:, 0]
        ratio = max(ratio, _variance_ratio(changes, classes)[0] ** 0.5)
    # It counts for more where own factors bring part of those sites' effects.
    ratio **= 1 + np.clip(lost @ own_effects / (lost @ effects[0] + 1e-12), 0, 1)
    weight = np.interp(np.log(ratio / max(chance, _BATCH_RATIO)), (0, np.log(_RATIO_STEP)), (1, 0))
    weight *= np.interp(explained, _EXPLAINED, (1, 0)) if fades else 1
    weight = 1.0 if exactly else float(weight)
    result = none._replace(
        found=found,
        own=found - n,
        explained=explained,
        p_value=float(stats.f.sf(imbalance * spare / n, n, spare)),
        variance_ratio=float(ratio),
        weight=weight,
        inflation=float(
            np.median(np.append(squares[squares < _CLEAR_CHI2], 1)) / stats.f.median(1, df - found)
        ),
    )
    if weight < _LEAST_WEIGHT:
        return result._replace(weight=0.0)
    # A covariate that is partly noise removes only that part of a factor. The weakest components are noise.
    scores = np.sqrt(weight) * (factors + model.contrasts @ slopes) + np.sqrt(1 - weight) * components[:, -n:]
    scores = model.whiten(scores, -1)
    return result._replace(scores=scores / scores.std(axis=0))


def _groups(design: Design) -> Index:
    """The lower and the upper half of a trait stand in for controls and cases."""
    if design.classes.max():
        return design.classes
    ranks = stats.rankdata(design.tested[:, 0])
    return (ranks > ranks.mean()).astype(np.intp)


def _personal_directions(values: Array, factors: Array, model: WhitenedModel) -> Array:
    """Sites by the main directions in which paired subjects differ, beside their changes in `factors`."""
    means = model.design.subject_means(np.ones(len(values), dtype=bool))
    changes = means @ (factors * model.contrasts[:, :1])
    basis, people = column_basis(np.column_stack([np.ones(len(changes)), changes])), means @ values
    number = np.clip((len(people) - basis.shape[1]) // 2, 1, _PERSONAL_FACTORS)
    return column_basis(leading_factors(people - basis @ (basis.T @ people), number)[1])


def _within_groups(scores: Array, design: Design) -> Array:
    """What the design leaves. A covariate for each pair would make both groups vary alike, and stays in."""
    if design.nuisance_basis.shape[1] > len(scores) / 4:
        design = replace(design, covariates=design.covariates[:, :0])
    return WhitenedModel(design, 0.0).residuals(scores)


def _sides(classes: Index) -> Iterator[tuple[NDArray[np.bool_], int, int]]:
    """Who may have a factor to themselves, one group or all but one, and the df within and outside them."""
    groups = [classes == number for number in range(classes.max() + 1)]
    for members in [*groups, *(~each for each in groups if len(groups) > 2)]:
        df_in, df_out = (side.sum() - len(np.unique(classes[side])) for side in (members, ~members))
        if df_in and df_out:
            yield members, df_in, df_out


def _shared_directions(scores: Array, classes: Index) -> Array:
    """An orthonormal basis of the combinations of `scores` that are no group's own."""
    basis = np.eye(scores.shape[1])
    for members, df_in, df_out in _sides(classes):
        while 0 < basis.shape[1] < df_out - 1:
            within = scores @ basis
            total = within.T @ within
            shares, directions = linalg.eigh(within[members].T @ within[members], total)
            ratio = shares[-1] / max(1 - shares[-1], 1e-12) * df_out / df_in
            if ratio < _OWN_RATIO or shares[-1] < _largest_share(len(total), df_in, df_out):
                break
            basis = basis @ linalg.null_space((total @ directions[:, -1])[None])
    return basis


def _largest_share(n_factors: int, df_in: int, df_out: int) -> float:
    """The largest share of any combination's variance that a group holds by chance (Johnstone 2008)."""
    total = df_in + df_out - 1
    gamma, phi = 2 * np.arcsin(np.sqrt((np.sort([n_factors, df_in]) - 0.5) / total))
    centre = 2 * np.log(np.tan((phi + gamma) / 2))
    scale = (16 / total**2 / (np.sin(phi + gamma) ** 2 * np.sin(phi) * np.sin(gamma))) ** (1 / 3)
    return float(1 / (1 + np.exp(-centre - _TRACY_WIDOM * scale)))


def _variance_ratio(scores: Array, classes: Index) -> tuple[float, float]:
    """One side's variance over the other's, where that is furthest past what chance often gives, and that."""
    squares = np.square(scores) + 1e-300
    ratios = [
        (
            squares[members].sum() / squares[~members].sum() * df_out / df_in,
            np.exp(_RATIO_Z * np.sqrt(2 / df_in + 2 / df_out)),
        )
        for members, df_in, df_out in _sides(classes)
    ]
    return max(ratios, key=lambda each: each[0] / each[1], default=(1.0, 1.0))


def surrogate_variables(study: Study, scale: Scale, number: int | None) -> Array:
    """Samples by surrogates. Without a `number`, there is one for each factor that stands out from noise."""
    design, columns = study.design, np.flatnonzero(study.testable)
    if len(columns) < FEWEST_SITES:
        raise InputError(
            f"Surrogates need at least {FEWEST_SITES} sites that vary, and there are {len(columns)}."
        )
    reference = reference_values(study, columns, study.scale_for(scale))
    model = error_model(
        design, FIXED_SUBJECTS if design.is_within_subjects else 0.0, lambda: (reference, None)
    )
    if number is not None and number > (most := min(model.df // 2, len(columns) // 10)):
        raise InputError(f"This study has room for at most {most} surrogates, not {number}.")
    most = number or min(_MOST_SURROGATES, len(columns) // 20)
    factors = find_hidden_factors(model, reference, most=most, exactly=bool(number), fades=False)
    if factors.scores.size and factors.explained > _EXPLAINED[0]:
        warn(
            f"The surrogates explain {factors.explained:.0%} of what is tested. If it changes much of the "
            "genome, as a tumour or a cell type does, they remove real effects."
        )
    return factors.scores
