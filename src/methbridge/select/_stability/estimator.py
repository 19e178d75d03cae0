"""`stability_lasso` as an estimator."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from methbridge.core.errors import InputError, check_ranges
from methbridge.core.parallel import parallel_map
from methbridge.core.splits import deal_folds, fewest_subjects, subsample
from methbridge.select._base import Columns
from methbridge.select._problem import Problem
from methbridge.select._screened import PanelSelector
from methbridge.select._stability.lasso import one_standard_error_fit


@dataclass(kw_only=True, eq=False, repr=False)
class StabilityLasso(PanelSelector):
    """How often the binomial lasso picks each site in subsamples (Meinshausen and Bühlmann 2010).

    Each subsample gets its own `cv.glmnet(type.measure="auc")` at `lambda.1se`. Like glmnet, it measures
    deviance where a fold has under ten samples. Covariates are not penalised. The column `frequency` has the
    result.

    Parameters
    ----------
    n_rounds, share
        The number of subsamples, and their share of the subjects.
    threshold
        The least frequency of a selected site.
    patience
        After so many of the path's 100 steps without a better measure, the rest is left out.
    """

    n_rounds: int = 1000
    share: float = 0.75
    n_folds: int = 10
    threshold: float = 0.75
    patience: int = 25

    def _score_screened(self, problem: Problem) -> Columns:
        check_ranges(
            self, n_rounds=(1, 10**6), share=(0.1, 1), n_folds=(3, 1000), threshold=(0, 1), patience=(1, 100)
        )
        design, values = problem.design, problem.imputed(np.arange(len(problem.sites)))
        if self.share * fewest_subjects(design.is_case, design.subjects) < 2.5:
            raise InputError("The stability lasso needs at least four subjects in each group.")
        columns = np.column_stack([design.covariates, values]).astype(np.float32)
        n_free = 1 + design.covariates.shape[1]

        def chosen(rng: np.random.Generator) -> NDArray[np.bool_]:
            rows = subsample(design.is_case, design.subjects, self.share, rng)
            y, subjects, x = design.is_case[rows], design.subjects[rows], columns[rows]
            x -= x.mean(axis=0)
            x /= np.sqrt(np.einsum("is,is->s", x, x) / len(x)).clip(1e-6)
            n_folds = max(min(self.n_folds, fewest_subjects(y, subjects)), 2)
            arguments = n_free, deal_folds(y, subjects, n_folds, rng), len(y) >= 10 * n_folds, self.patience
            x = np.vstack([np.ones(len(y), np.float32), x.T])
            return (
                one_standard_error_fit(np.ascontiguousarray(x), y.astype(np.float32), *arguments)[n_free:]
                != 0
            )

        rounds = np.random.default_rng(self.random_state).spawn(self.n_rounds)
        frequency = np.mean(parallel_map(chosen, rounds, "Stability lasso", remote=True), axis=0)
        # The screened sites come best first, which orders those that are picked equally often.
        score = (frequency + np.linspace(0.5, 0, len(frequency)) / self.n_rounds) / (1 + 0.5 / self.n_rounds)
        return {"score": score, "selected": frequency >= self.threshold, "frequency": frequency}
