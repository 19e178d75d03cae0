"""limma itself, through the R worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import warn
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.scale import on_scale
from methbridge.matrix.algebra import column_basis
from methbridge.r.client import run_r
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._moderated_t import LinearModelTest, ModeratedT, Reader
from methbridge.stats.error_strata import BetweenCells
from methbridge.stats.linear_model import FIXED_SUBJECTS
from methbridge.study.depth import effective_reads
from methbridge.study.design import Design
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RLimma(LinearModelTest):
    """`lmFit` and `eBayes` of limma (Ritchie et al. 2015), on the same model as `ModeratedT`.

    Where `ModeratedT` would not count a subject's like samples as further evidence, they are averaged first.

    Parameters
    ----------
    r_args
        Further arguments of `lmFit` or `eBayes`, such as `{"trend": True}`.
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    correlation
        The correlation between a subject's samples, as for `ModeratedT`.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> selector = mb.select.RLimma(r_args={"trend": True}).fit(adata, adata.obs["condition"] == "case")
    >>> selector.info_["subjects"]
    'fixed effects'
    """

    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="a moderated t-test of each site",
        citation="ritchie2015",
        r_packages=("limma",),
        states_error_rate=True,
        tests_traits=True,
        tests_jointly=True,
    )

    def _score(self, study: Study) -> Columns:
        self._design = self._pooling_cells(study)
        study = study.with_design(self._design)
        self._begin(study)
        (design, read), testable = self._units(study, lambda betas, _: self._values(betas)), study.testable
        correlation = self._subject_correlation(design, partial(_consensus_correlation, study, design, read))
        self._model = model_arguments(design, correlation)
        fits, contrasts = self._fit_sites(study, self._values), _contrasts(design)
        self._require_residuals(fits[:, -2])
        n_contrasts = contrasts.shape[1]
        tests = np.full((len(fits), n_contrasts + 3), np.nan)
        arguments = {"extra": self._limma_args(), "site_ids": study.sites.index[testable], **self._model}
        tests[testable] = run_r("limma/moderate", fits[testable], contrasts, **arguments).iloc[
            :, : n_contrasts + 3
        ]
        effects, errors, (f, tested_df, df) = fits.T[:n_contrasts], tests.T[:-3], tests.T[-3:]
        if n_contrasts == 1:
            return self._columns(effects[0], effects[0] / errors[0], df, se=errors[0])
        reported = slice(design.n_tested, None)
        return self._joint_columns(study, effects[reported], errors[reported], f, tested_df, df)

    def _pooling_cells(self, study: Study) -> Design:
        """With a subject's like samples as replicates, where limma would count them as further subjects."""

        def needs_cells(design: Design) -> bool:
            (native := ModeratedT(scale=self.scale)).fitter(study.with_design(design))
            return isinstance(native.model_, BetweenCells)

        design = study.design
        if self.correlation is not None or not (design.has_repeats or design.blocks is not None):
            return design
        pooled = replace(design, replicate_sets=design.subjects if design.blocks is None else design.blocks)
        if not needs_cells(design):
            return design
        if needs_cells(pooled):
            warn(
                "limma takes the effect to be the same in all subjects, but these differ, so its p-values "
                "are too small. moderated_t and clusters allow for that."
            )
        return pooled

    def _values(self, betas: NDArray[Any]) -> Array:
        return on_scale(betas, self.scale_)

    def _limma_args(self) -> dict[str, Any]:
        return self.r_args or {}

    def _fit_sites(self, study: Study, transform: Callable[[NDArray[Any]], Array]) -> Array:
        """One row a site: the contrasts, their unscaled errors, sigma, the residual df and the mean."""
        matrix, coverage, testable = study.matrix, study.coverage, study.testable
        complete, contrasts = study.is_complete, _contrasts(study.design)
        read = self._units(study, lambda betas, _: transform(betas))[1]
        dispersion = 0.0 if coverage is None else study.dispersion

        def fit_block(block: slice) -> Array:
            betas = matrix.read_sites(block)
            fits = np.full((betas.shape[1], 2 * contrasts.shape[1] + 3), np.nan)
            weights = None
            if coverage is not None:
                # The inverse of each share's beta-binomial variance, at its site's mean.
                weights = effective_reads(coverage.read_sites(block), dispersion)
                level = (np.nansum(weights * betas, axis=0) + 0.5) / (
                    np.nansum(weights + 0 * betas, axis=0) + 1
                )
                weights /= level * (1 - level)
            # One missing value sends all of a call's sites down lmFit's slow path, so they go apart.
            for part in (testable[block] & complete[block], testable[block] & ~complete[block]):
                if part.any():
                    values, precision = read(
                        betas if part.all() else betas[:, part], None if weights is None else weights[:, part]
                    )
                    fits[part] = run_r(
                        "limma/fit_sites",
                        values.T,
                        contrasts,
                        weights=None if precision is None else precision.T,
                        extra=self._limma_args(),
                        **self._model,
                    )
            return fits

        return np.vstack(
            parallel_map(fit_block, matrix.site_spans(), "limma", remote=matrix.on_disk, bulky=True)
        )


def _consensus_correlation(study: Study, design: Design, read: Reader) -> float:
    values = read(study.matrix.take_sites(study.representative_sites()), None)[0].T
    return run_r("limma/consensus_correlation", values, design.model_matrix, design.subjects)


def _contrasts(design: Design) -> Array:
    """Tested columns by contrasts. For an F-test, the columns themselves come before those to report."""
    if design.has_one_effect:
        return design.contrasts
    return np.hstack([np.eye(design.n_tested), design.contrasts.T])


def model_arguments(design: Design, correlation: float) -> dict[str, Any]:
    if correlation == FIXED_SUBJECTS:
        return {"design": _with_subject_columns(design)}
    blocks = {"subjects": design.subjects, "correlation": correlation} if correlation else {}
    return {"design": design.model_matrix, **blocks}


def _with_subject_columns(design: Design) -> Array:
    """Covariates that are constant within subjects are dropped, since the subject columns hold them."""
    within = column_basis(design.within_subjects(design.nuisance_basis))
    return np.column_stack([design.membership.T.toarray(), within, design.tested])
