"""The one pass over the matrix: the moderated t-tests of each site, and the sketch of its residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge.cohort.scale import Scale
from methbridge.select._base import Columns
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.sketch import Sketcher
from methbridge.select._moderated_t import ModeratedT
from methbridge.stats.hidden_factors import HiddenFactors, find_hidden_factors, reference_values
from methbridge.stats.linear_model import FIXED_SUBJECTS, T_TEST_ROWS, SiteFits
from methbridge.stats.ttest import average
from methbridge.stats.whitening import WhitenedModel
from methbridge.study.study import Study

_MOST_FACTORS, _THINNING = 15, 4
# Fewer pairs cannot measure their own noise, and so expose no confounder.
_FEWEST_PAIRS = 8
_COLUMNS = ("p_value", "q_value", "effect", "se", "t", "df")


@dataclass(frozen=True, eq=False, kw_only=True)
class SiteTests:
    """Tables of `ModeratedT`, with one value a column of the study.

    Attributes
    ----------
    plain, adjusted, within
        With the covariates, with the hidden factors too, and with those only within subjects. The last is
        None unless the study has both pairs and other samples. Its `share` is the pairs' share of the
        information, which gaps and depths make vary.
    info
        What the adjusted test has found out.
    window_t, residual_share
        The adjusted test's statistic for sums over sites, and the share of its moderated variance that the
        site's own residuals give.
    df_shares
        The share of the design's residual degrees of freedom that a site's gaps leave it.
    """

    plain: Columns
    adjusted: Columns
    within: Columns | None
    info: dict[str, Any]
    window_t: Array
    residual_share: NDArray[np.float32]
    df_shares: NDArray[np.float32]
    factors: HiddenFactors
    sketcher: Sketcher
    sketches: NDArray[np.int16]


def run_site_tests(
    study: Study, neighbours: Neighbours, scale: Scale, rng: np.random.Generator, *, hidden_factors: bool
) -> SiteTests:
    # Of close neighbours only a few are taken, or one long run would pass for a hidden factor.
    is_kept = study.testable & neighbours.scatter(neighbours.room % _THINNING == 1, True)
    reference = reference_values(study, np.flatnonzero(is_kept), scale)
    # A site that is set aside cannot sway another's p-value, so it gets its figures too.
    study = study.with_design(study.design, screen=None)
    means = study.design.averaging_replicates()[1]
    reference = reference if means is None else means @ reference
    testers = [ModeratedT(scale=scale)]
    fitters = [testers[0].fitter(study)]
    factors = find_hidden_factors(
        testers[0].model_, reference if hidden_factors else reference[:, :0], most=_MOST_FACTORS
    )
    if factors.scores.size:
        if means is not None:
            factors = factors._replace(scores=(means.T > 0) @ factors.scores)
        adjusted = study.adjusted_for(factors.scores)
        testers.append(ModeratedT(scale=scale))
        fitters.append(testers[-1].fitter(adjusted))
    model = WhitenedModel(testers[-1].model_.design, testers[-1].model_.correlation)
    stated = testers[0].model_.design
    sketcher = Sketcher.of(model, stated.adjust(stated.tested[:, 0]), np.argsort(reference.sum(axis=1)), rng)
    # Folds that share the pass would each hold theirs all through it.
    del reference
    paired, within_tester = _pairs(study.adjusted_for(factors.scores), model), ModeratedT(scale=scale)
    if paired is not None:
        rows, fit_within = np.flatnonzero(np.isin(study.rows, paired.rows)), within_tester.fitter(paired)

    def fit_tile(values: Array, sites: slice, weights: Array | None) -> tuple[NDArray[Any], ...]:
        fits = [fit(values, sites, weights) for fit in fitters]
        effects = fits[-1][0]
        if paired is not None:
            fits.append(fit_within(values[rows], sites, None if weights is None else weights[rows]))
        if means is not None:
            with np.errstate(invalid="ignore"):
                values, weights = average(means, values, weights)
        return sketcher.sketch(values, effects, weights, is_complete=bool(complete[sites].all())).T, *fits

    complete = study.is_complete
    sketches, *all_fits = study.matrix.map_sites(*study.weighted(fit_tile), convert=study.converter(scale))
    # Each fit is dropped once it has its table, since on millions of sites they are most of the memory.
    within = None
    if paired is not None:
        variances = SiteFits.of(all_fits[-2][T_TEST_ROWS]).unscaled_variances[0] / (1 - model.correlation)
        within = _within_table(within_tester, study, all_fits.pop(), variances)
    SiteFits.of(all_fits[-1][T_TEST_ROWS]).unscaled_variances[:] *= (control := genomic_control(factors))
    test = testers[-1].columns_from(study, all_fits.pop(), for_windows=True)
    plain = testers[0].columns_from(study, all_fits.pop()) if all_fits else test
    n_gaps = (len(study.rows) - study.summary.n_observed).astype(np.float32)
    return SiteTests(
        plain={name: plain[name] for name in _COLUMNS},
        adjusted={name: test[name] for name in _COLUMNS},
        within=within,
        info=testers[-1].info_ | {"genomic_control": control},
        window_t=test["unskewed_t"],
        residual_share=test["own_share"].astype(np.float32, copy=False),
        df_shares=np.where(np.isnan(test["own_share"]), 0, 1 - n_gaps / max(model.df, 1))
        .clip(0)
        .astype(np.float32),
        factors=factors,
        sketcher=sketcher,
        sketches=sketches.T,
    )


def genomic_control(factors: HiddenFactors) -> float:
    """What the adjusted test's variances are raised by, for what the factors' estimate has missed."""
    if not factors.scores.size:
        return 1.0
    inflations, corrections = PRIORS.genomic_control
    return float(np.interp(factors.inflation, inflations, corrections) ** factors.weight)


def _within_table(tester: ModeratedT, study: Study, fits: Array, variances: Array) -> Columns | None:
    """`variances` are the unscaled ones of the effects in all samples, per unit of noise within subjects."""
    if not ((fit := SiteFits.of(fits[T_TEST_ROWS])).df[study.testable] > 0).any():
        return None
    shares = variances / np.where(fit.unscaled_variances[0] > 0, fit.unscaled_variances[0], np.nan)
    columns = tester.columns_from(study, fits)
    return {name: columns[name] for name in _COLUMNS} | {"share": shares}


def _pairs(study: Study, model: WhitenedModel) -> Study | None:
    """The study of the subjects that differ in what is tested, if others add to them."""
    if model.correlation == FIXED_SUBJECTS or study.design.n_pairs < _FEWEST_PAIRS:
        return None
    try:
        paired = study.take_rows(np.flatnonzero(study.design.is_paired))
    except InputError:  # Among the pairs, the covariates predict the condition.
        return None
    return paired if paired.design.is_within_subjects else None
