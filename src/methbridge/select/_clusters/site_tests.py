"""The one pass over the matrix: the moderated t-tests of each site, and the sketch of its residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.scale import Scale
from methbridge.matrix.blocks import evenly_spaced, sites_that_fit
from methbridge.matrix.compiled_sums import centred
from methbridge.select._base import Columns
from methbridge.select._clusters.hidden_factors import HiddenFactors, find_hidden_factors
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.sketch import Sketcher
from methbridge.select._clusters.whitening import WhitenedModel
from methbridge.select._moderated_t import ModeratedT
from methbridge.stats.linear_model import FIXED_SUBJECTS, T_TEST_ROWS, SiteFits, fit_sites
from methbridge.stats.ttest import average
from methbridge.study.design import Design
from methbridge.study.study import Study

_REFERENCE_SITES, _THINNING = 5000, 4
# Fewer pairs cannot measure their own noise, and so expose no confounder.
_FEWEST_PAIRS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class SiteTests:
    """Tables of `ModeratedT`, with one value a column of the study.

    Attributes
    ----------
    plain, adjusted, within
        With the covariates, with the hidden factors too, and with those only within subjects. The last is
        None unless the study has both pairs and other samples.
    info
        What the adjusted test has found out.
    within_share
        The share of the information that lies within subjects.
    residual_share
        The share of a site's moderated variance that its own residuals give.
    """

    plain: Columns
    adjusted: Columns
    within: Columns | None
    info: dict[str, Any]
    within_share: float
    residual_share: NDArray[np.float32]
    factors: HiddenFactors
    sketcher: Sketcher
    sketches: NDArray[np.int16]


def run_site_tests(
    study: Study, neighbours: Neighbours, scale: Scale, rng: np.random.Generator, *, hidden_factors: bool
) -> SiteTests:
    reference = _reference_values(study, neighbours, scale)
    # A site that is set aside cannot sway another's p-value, so it gets its figures too.
    study = study.with_design(study.design, screen=None)
    convert, (design, means) = study.converter(scale), study.design.averaging_replicates()
    reference = reference if means is None else means @ reference
    tester = ModeratedT(scale=scale)
    fitters = [tester.fitter(study, lambda betas, _: convert(betas))]
    model = WhitenedModel(design, _correlation(tester, design))

    factors = find_hidden_factors(model, reference if hidden_factors else reference[:, :0])
    if factors.scores.size:
        if means is not None:
            factors = factors._replace(scores=(means.T > 0) @ factors.scores)
        adjusted = study.adjusted_for(factors.scores)
        fitters.append(tester.fitter(adjusted, lambda betas, _: convert(betas)))
        design = adjusted.design.averaging_replicates()[0]
        model = WhitenedModel(design, _correlation(tester, design))
    sketcher, pairs = Sketcher.of(model, np.argsort(reference.sum(axis=1)), rng), _pairs(model)
    # Folds that share the pass would each hold theirs all through it.
    del reference
    complete = study.is_complete

    def fit_tile(values: Array, sites: slice, weights: Array | None) -> tuple[NDArray[Any], ...]:
        known = complete[sites]
        fits = [fit(values, sites, weights) for fit in fitters]
        if means is not None:
            with np.errstate(invalid="ignore"):
                values, weights = average(means, values, weights)
        if pairs is not None:
            rows, of_pairs = pairs
            their_weights = None if weights is None else weights[rows]
            within = fit_sites(values[rows], known, of_pairs, FIXED_SUBJECTS, their_weights, compiled=True)
            fits.append(within[T_TEST_ROWS])
        return sketcher.sketch(values, bool(known.all()), weights).T, *fits

    sketches, *all_fits = study.matrix.map_sites(*study.weighted(fit_tile), convert=convert)

    # Each fit is dropped once it has its table, since on millions of sites they are most of the memory.
    within = _within_table(study, all_fits.pop()) if pairs is not None else None
    adjusted_test, residual_share = _adjusted_table(study, tester, all_fits.pop(), factors.genomic_control)
    plain = _table(study, all_fits.pop()) if all_fits else dict(adjusted_test)
    del plain["se"]
    return SiteTests(
        plain=plain,
        adjusted=adjusted_test,
        within=within,
        info=tester.info_,
        within_share=0.0 if within is None else _within_share(model),
        residual_share=residual_share,
        factors=factors,
        sketcher=sketcher,
        sketches=sketches.T,
    )


def _table(study: Study, fits: Array, tester: ModeratedT | None = None) -> Columns:
    if tester is None:
        tester = ModeratedT()
        tester.info_ = {}
    columns = tester.columns_from(study, fits)
    return {name: columns[name] for name in ("p_value", "q_value", "effect", "se", "t", "df")}


def _within_table(study: Study, fits: Array) -> Columns | None:
    return _table(study, fits) if (SiteFits.of(fits).df[study.testable] > 0).any() else None


def _adjusted_table(
    study: Study, tester: ModeratedT, fits: Array, genomic_control: float
) -> tuple[Columns, NDArray[np.float32]]:
    """Also the share of each moderated variance that the site's own residuals give."""
    fit = SiteFits.of(fits)
    fit.unscaled_variances[:] *= genomic_control
    table = _table(study, fits, tester)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = fit.residual_squares / fit.df * fit.unscaled_variances[0] / table["se"] ** 2
    return table, shares.astype(np.float32)


def _reference_values(study: Study, neighbours: Neighbours, scale: Scale) -> Array:
    """Centred values of some sites, in the order of their means, with 0 where one is missing.

    Of close neighbours only a few are taken, or one long run would pass for a hidden factor.
    """
    columns = np.flatnonzero(study.testable & neighbours.scatter(neighbours.room % _THINNING == 1, True))
    most = sites_that_fit(_REFERENCE_SITES, study.matrix.shape[0])
    columns = evenly_spaced(columns[np.argsort(study.summary.typical[columns])], most)
    return centred(study.converter(scale)(study.matrix.take_sites(columns)))


def _correlation(tester: ModeratedT, design: Design) -> float:
    return tester.info_.get("correlation", FIXED_SUBJECTS if design.has_repeats else 0.0)


def _pairs(model: WhitenedModel) -> tuple[Index, Design] | None:
    """The rows and the design of the subjects that differ in what is tested, if others add to them."""
    design = model.design
    if model.correlation == FIXED_SUBJECTS or design.n_pairs < _FEWEST_PAIRS:
        return None
    rows = np.flatnonzero(design.is_paired)
    try:
        return rows, design.take(rows)
    except InputError:  # Among the pairs, the covariates predict the condition.
        return None


def _within_share(model: WhitenedModel) -> float:
    design = model.design
    whitened, within = model.whiten(design.tested)[:, 0], WhitenedModel(design, FIXED_SUBJECTS)
    return float((within.contrast @ whitened / (model.contrast @ whitened)) ** 2)
