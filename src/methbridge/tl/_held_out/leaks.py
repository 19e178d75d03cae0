"""Ways in which the labels of held-out samples can reach a model, and the refusal of each."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtr, ndtri

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.names import find_column
from methbridge.cohort.scale import Scale
from methbridge.cohort.state import state_of
from methbridge.matrix.algebra import column_basis
from methbridge.matrix.blocks import evenly_spaced
from methbridge.stats.p_values import two_sided_p
from methbridge.stats.propensity import auroc_of_columns
from methbridge.stats.ttest import t_tests
from methbridge.study.columns import CATEGORY, covariate_values, encode, named_covariate
from methbridge.study.design import Design
from methbridge.study.study import Study

# A column of the sheet with such an AUROC all but is the condition. Only the very label is no fair feature.
_GIVES_LABELS_AWAY, _IS_THE_LABEL = 0.9, 0.99
# With fewer sites or samples, real markers can look as if they had been screened.
_FEWEST_SITES, _FEWEST_SAMPLES, _FEWEST_IN_A_GROUP, _CHECKED_SITES = 20, 24, 6, 300
# A filter's cut-off lies between these p-values. Chance takes too few sites of a genome below the first.
_CUT_OFFS = 1e-5, 0.1
# The weakest sites' spread, as a share of their sampling noise, under which they must have been cut off.
_LEAST_SPREAD, _HALVINGS = 0.3, 6
# Sites whose residuals correlate more than this count as one.
_SHARED_NOISE = 0.8


class NoHeldOutError(InputError):
    """The cohort cannot give an honest held-out figure."""


def label_users(adata: AnnData, study: Study) -> list[str]:
    """The steps that have seen the labels: as such, or through another column of the sheet."""
    state, sheet = state_of(adata), adata.obs.iloc[study.rows]
    revealing = [
        name
        for name in state.columns_used
        # A column that is gone may have been renamed to the condition.
        if (column := find_column(sheet, name)) is None
        or _reveals(_protected_values(sheet[column]), study.design)
    ]
    return [*state.labels_used_by, *(f"the batch correction that protected {name!r}" for name in revealing)]


def require_unseen_labels(adata: AnnData, study: Study, which: str) -> None:
    if users := label_users(adata, study):
        raise NoHeldOutError(
            f"No sample of {which} can be held out, since {' and '.join(users)} has used the labels of all. "
            "Leave that step out: prefilter= screens sites within each fold, and a batch can be a covariate."
        )
    if any(map(_looks_screened, study.two_group_studies())):
        raise NoHeldOutError(
            f"No sample of {which} can be held out, since its sites were evidently chosen by a test of these "
            "labels: their p-values crowd up to a cut-off. Start from the unfiltered sites."
        )
    if shared := state_of(adata).cohort_wide:
        warn(f"{listing(shared)} worked on all samples of {which} at once, though without their labels.")


def refuse_labels_as_features(sheet: pd.DataFrame, features: list[str], design: Design) -> None:
    for name in features:
        if _auroc_of(named_covariate(sheet, name, "features"), design) >= _IS_THE_LABEL:
            raise InputError(
                f"The feature {name!r} gives the labels away, so the figures would say nothing of the "
                "markers. Leave it out."
            )


def _protected_values(column: pd.Series) -> pd.Series:
    """Of numbers that may be codes or a quantity, the codes, which can reveal more."""
    try:
        return covariate_values(column)
    except InputError:
        return covariate_values(column, CATEGORY)


def _reveals(values: pd.Series, design: Design) -> bool:
    if design.compares_classes:
        return _auroc_of(values, design) >= _GIVES_LABELS_AWAY
    basis = column_basis(np.column_stack([np.ones(len(values)), _encoded(values)]))
    left = design.tested - basis @ (basis.T @ design.tested)
    return bool((left.var(axis=0) < (1 - _GIVES_LABELS_AWAY) * design.tested.var(axis=0)).any())


def _auroc_of(values: pd.Series, design: Design) -> float:
    return auroc_of_columns(_encoded(values), design.classes, design.subjects)


def _encoded(values: pd.Series) -> Array:
    """A missing value counts as a level, since a stage may be missing in just the controls."""
    missing = values.isna().to_numpy()
    filled = values.fillna(
        values.mean() if pd.api.types.is_numeric_dtype(values) and not missing.all() else ""
    )
    return np.column_stack([encode(filled), missing])


def _looks_screened(study: Study) -> bool:
    """Whether a filter elsewhere has kept just the sites that pass a test of these labels.

    Sampling noise scatters the z-scores of true markers, however alike their effects are. A filter cuts off
    the lower tail, and so leaves the weakest sites much closer together than that noise allows, and than the
    strongest are.
    """
    design, columns = study.design, np.flatnonzero(study.testable)
    smaller_group = min(len(np.unique(design.subjects[each])) for each in (design.is_case, ~design.is_case))
    if (
        len(columns) < _FEWEST_SITES
        or design.n_subjects < _FEWEST_SAMPLES
        or smaller_group < _FEWEST_IN_A_GROUP
    ):
        return False
    # Scattered sites take a pass over a store. The two ends clear most cohorts, also one that is sorted.
    ends = study.take_sites(np.union1d(columns[: _CHECKED_SITES // 2], columns[-_CHECKED_SITES // 2 :]))
    if np.mean(two_sided_p(*t_tests(ends, "beta")[1:]) > 2 * _CUT_OFFS[1]) > 0.25:
        return False
    part = study.take_sites(evenly_spaced(columns, _CHECKED_SITES))
    part = part.with_design(replace(design, covariates=design.covariates[:, :0]))
    part = part.take_sites(_independent_sites(part))
    return _is_cut_off(part, "beta") or _is_cut_off(part, "m")


def _independent_sites(study: Study) -> Index:
    """One of each set of sites that share their noise, and so their z-score, as those of an amplicon do."""
    residuals, model = study.imputed(np.arange(study.matrix.shape[1])), study.design.model_matrix
    residuals -= model @ np.linalg.lstsq(model, residuals)[0]
    units = residuals / np.linalg.norm(residuals, axis=0).clip(1e-12)
    return np.flatnonzero(~np.triu(np.abs(units.T @ units) > _SHARED_NOISE, 1).any(axis=0))


def _is_cut_off(study: Study, scale: Scale) -> bool:
    z = _z_scores(study, scale)
    if np.count_nonzero(~np.isnan(z)) < _FEWEST_SITES:
        return False
    lowest, quartile, upper_quartile, highest = np.nanquantile(np.abs(z), [0.02, 0.25, 0.75, 0.98])
    if not _CUT_OFFS[0] < 2 * ndtr(-lowest) < _CUT_OFFS[1]:
        return False
    # Two halves of the subjects differ by noise alone. What all sites share scatters none of them.
    design, rng, variances = study.design, np.random.default_rng(0), []
    case_shares = design.subject_means(np.ones(len(design.subjects), dtype=bool)) @ design.is_case
    for _ in range(_HALVINGS):
        first = np.isin(design.subjects, np.lexsort((rng.random(len(case_shares)), case_shares))[::2])
        one, other = (_z_scores(study.take_rows(np.flatnonzero(half)), scale) for half in (first, ~first))
        variances.append(pd.Series(np.sign(z) * (one - other)).var() / 2)
    expected = (ndtri(0.25) - ndtri(0.02)) * np.sqrt(min(np.mean(variances), 1))
    return bool(quartile - lowest < _LEAST_SPREAD * min(expected, highest - upper_quartile))


def _z_scores(study: Study, scale: Scale) -> Array:
    t, df = t_tests(study, scale)[1:]
    return -np.sign(t) * ndtri(two_sided_p(t, df).clip(1e-300) / 2)
