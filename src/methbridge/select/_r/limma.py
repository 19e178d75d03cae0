"""limma itself, through the R worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge import r
from methbridge._runtime.arrays import Array
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.scale import on_scale
from methbridge.matrix.algebra import column_basis
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._moderated_t import LinearModelTest
from methbridge.stats.linear_model import FIXED_SUBJECTS
from methbridge.study.depth import depth_weights
from methbridge.study.design import Design
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RLimma(LinearModelTest):
    """`lmFit` and `eBayes` of limma (Ritchie et al. 2015), on the same model as `ModeratedT`.

    Parameters
    ----------
    r_args
        Further arguments of `lmFit` or `eBayes`, such as `{"trend": True}`.
    """

    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="a moderated t-test of each site",
        citation="Ritchie et al. 2015. limma powers differential expression analyses. "
        "Nucleic Acids Res 43:e47.",
        r_packages=("limma",),
        states_error_rate=True,
    )

    def _score(self, study: Study) -> Columns:
        self._begin(study)
        self._model = model_arguments(study.design, self._subject_correlation(study))
        fits = self._fit_sites(study, self._values)
        self._require_residuals(fits[:, 3])
        tests = np.full((len(fits), 3), np.nan)
        tests[study.testable] = r.run("limma/moderate", fits[study.testable], extra=self._limma_args())
        return self._columns(fits[:, 0], *tests.T)

    def _values(self, betas: NDArray[Any]) -> Array:
        return on_scale(betas, self.scale)

    def _limma_args(self) -> dict[str, Any]:
        return self.r_args or {}

    def _fit_sites(self, study: Study, transform: Callable[[NDArray[Any]], Array]) -> Array:
        """One row a site: the coefficient, its unscaled error, sigma, the residual df and the mean."""
        matrix, coverage, testable = study.matrix, study.coverage, study.testable
        complete = study.summary.n_observed == matrix.shape[0]
        half = 0.0 if coverage is None else study.half_weight_depth

        def fit_block(block: slice) -> Array:
            betas, fits = matrix.read_sites(block), np.full((block.stop - block.start, 5), np.nan)
            weights = None if coverage is None else depth_weights(coverage.read_sites(block), half)
            # One missing value sends all of a call's sites down lmFit's slow path, so they go apart.
            for part in (testable[block] & complete[block], testable[block] & ~complete[block]):
                if part.any():
                    fits[part] = r.run(
                        "limma/fit_sites",
                        transform(betas if part.all() else betas[:, part]).T,
                        weights=None if weights is None else weights[:, part].T,
                        extra=self._limma_args(),
                        **self._model,
                    )
            return fits

        return np.vstack(
            parallel_map(fit_block, matrix.site_spans(), "limma", remote=matrix.on_disk, bulky=True)
        )

    def _estimate_correlation(self, study: Study, columns: NDArray[np.intp]) -> float:
        values = on_scale(study.matrix.take_sites(columns), self.scale).T
        return r.run("limma/consensus_correlation", values, study.design.model_matrix, study.design.subjects)


def model_arguments(design: Design, correlation: float) -> dict[str, Any]:
    if correlation == FIXED_SUBJECTS:
        return {"design": _with_subject_columns(design)}
    blocks = {"subjects": design.subjects, "correlation": correlation} if correlation else {}
    return {"design": design.model_matrix, **blocks}


def _with_subject_columns(design: Design) -> Array:
    """Covariates that are constant within subjects are dropped, since the subject columns hold them."""
    everyone = np.ones(len(design.subjects), dtype=bool)
    within = design.nuisance_basis - (design.subject_means(everyone) @ design.nuisance_basis)[design.subjects]
    return np.column_stack([design.membership.T.toarray(), column_basis(within), design.is_case])
