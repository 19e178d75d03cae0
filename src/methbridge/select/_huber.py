"""Robust linear regression of each site, as EWAS consortia ask for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge.cohort.scale import on_scale
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._moderated_t import ModeratedT
from methbridge.select._sitewise import SitewiseTest
from methbridge.stats.absorbed import AbsorbedModel
from methbridge.stats.huber import huber_fits
from methbridge.study.design import Design
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class HuberRegression(SitewiseTest):
    """Huber's robust regression (Huber 1981), as `MASS::rlm` with the errors of `vcovHC(type="HC0")`.

    The errors are clustered by subject. Their Wald test, the column `p_wald`, finds sites in shuffled traits
    unless there are several hundred samples. So `p_value` is the larger of two others. One is the t-test with
    HC1 errors. The other is a score test, which regresses the winsorised residuals of the model without the
    tested columns on those columns. For read counts the score test is that of `ModeratedT`, as their skew
    would make depth look like a shift.

    Parameters
    ----------
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)
    >>> selector = mb.select.HuberRegression().fit(adata, adata.obs["condition"] == "case")
    >>> found = selector.table_.query("selected")[["effect", "se", "p_wald", "p_value"]]
    """

    record = SelectorMethod(
        description="Huber's robust regression of each site, with sandwich errors and a score test",
        citation="huber1981",
        states_error_rate=True,
        tests_traits=True,
        tests_jointly=True,
        resists_outliers=True,
    )

    def _score(self, study: Study) -> Columns:
        self._begin(study)
        design, scale = study.design, self.scale_
        n_samples, n_columns = design.model_matrix.shape
        if design.n_subjects <= design.n_tested or n_samples <= n_columns:
            raise InputError("No degrees of freedom are left: use fewer covariates, or more subjects.")

        sizes = np.linalg.norm(design.tested, axis=0).clip(1e-300)
        full = (null := AbsorbedModel.of(design)).with_columns(design.tested / sizes)

        def wald(betas: NDArray[Any], _: slice, weights: Array | None) -> Array:
            return _wald(on_scale(betas, scale), weights, design, full, design.contrasts / sizes)

        def winsorised(betas: NDArray[Any], weights: Array | None) -> Array:
            return huber_fits(on_scale(betas, scale), weights, null, design.subjects, 0)[2]

        rows = study.matrix.map_sites(*study.weighted(wald))
        checker = ModeratedT(scale=scale)
        score_test = checker.test(study, winsorised) if study.coverage is None else checker._score(study)
        rows[:, ~study.testable] = np.nan
        (effects, errors), (chi_squared, tested_df) = np.split(rows[:-2], 2), rows[-2:]

        def wald_tests(widening: float, df: Array) -> Columns:
            if design.has_one_effect:
                return self._columns(effects[0], effects[0] / errors[0] / widening, df, se=errors[0])
            f = chi_squared / tested_df / widening**2
            return self._joint_columns(study, effects, errors * widening, f, tested_df, df)

        # HC0 ignores that residuals are smaller than errors, which would leave the intervals too short.
        self.info_["interval_widening"] = widening = n_samples / (n_samples - n_columns)
        df = np.maximum(np.minimum(study.summary.n_observed - n_columns, design.n_subjects - 1), 1.0)
        columns = wald_tests(1, np.full(len(df), np.inf))
        check = self._confirmed(study, wald_tests(np.sqrt(widening), df), score_test)
        return self._confirmed(study, columns | {"p_wald": columns["p_value"], "df": df}, check)


def _wald(
    values: Array, weights: Array | None, design: Design, model: AbsorbedModel, contrasts: Array
) -> Array:
    """Rows of the contrasts, their errors, the joint χ² and its degrees of freedom."""
    found, covariances, _ = huber_fits(values, weights, model, design.subjects, design.n_tested)
    known = ~np.isnan(found + np.diagonal(covariances, axis1=1, axis2=2))
    found, covariances = np.nan_to_num(found), np.nan_to_num(covariances)
    errors = np.sqrt(np.einsum("ci,sij,cj->cs", contrasts, covariances, contrasts))
    errors[(errors == 0) | ((contrasts != 0) @ ~known.T)] = np.nan
    effects = np.where(np.isnan(errors), np.nan, contrasts @ found.T)
    if design.has_one_effect:
        return np.vstack([effects, errors, (effects / errors) ** 2, known.T])
    chi_squared = np.einsum("si,sij,sj->s", found, np.linalg.pinv(covariances, hermitian=True), found)
    return np.vstack([effects, errors, chi_squared, np.where(known.any(axis=1), known.sum(axis=1), np.nan)])
