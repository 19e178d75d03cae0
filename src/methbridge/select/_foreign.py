"""A user's own estimator or function as a selector."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from methbridge.core.errors import InputError, listing
from methbridge.select._base import Columns, Selector, relative
from methbridge.select._problem import Problem


@dataclass(kw_only=True, eq=False, repr=False)
class Foreign(Selector):
    """Ranks by what `estimator` learns from a DataFrame of betas, with each site's mean for missing values.

    Parameters
    ----------
    estimator
        An object with `fit(X, y)` and then `scores_`, `ranking_`, `feature_importances_`, `coef_` or
        `get_support()`. Or a function of `X` and `y` that returns one score a site, higher being better.
        Either also gets `sites=` and `design=` if it takes them.
    """

    estimator: Any = None

    whole_copies = 3

    def _score(self, problem: Problem) -> Columns:
        estimator = clone(self.estimator, safe=False) if hasattr(self.estimator, "fit") else None
        fit = self.estimator if estimator is None else estimator.fit
        design, columns, takes = (
            problem.design,
            np.flatnonzero(problem.testable),
            inspect.signature(fit).parameters,
        )
        if design.covariate_names and "design" not in takes:
            raise InputError(
                f"It takes no design=, so it cannot adjust for {listing(design.covariate_names)}."
            )
        sites = problem.sites.iloc[columns]
        table = pd.DataFrame(design.covariates).add_prefix("covariate_").assign(subject=design.subjects)
        extras = {name: value for name, value in (("sites", sites), ("design", table)) if name in takes}
        returned = fit(
            pd.DataFrame(problem.imputed(columns), columns=sites.index), design.is_case.astype(int), **extras
        )

        evidence = returned if estimator is None else _evidence(estimator)
        if isinstance(evidence, pd.Series) and evidence.index.isin(sites.index).any():
            evidence = evidence.reindex(sites.index)
        if np.shape(evidence) != (len(columns),):
            raise InputError(
                f"It must give one score for each of {len(columns):,} sites, not {np.shape(evidence)}."
            )
        evidence = np.asarray(evidence, dtype=np.float64)
        finite = evidence[np.isfinite(evidence)]
        if not len(finite):
            raise InputError("It gave no site a score.")
        evidence = evidence.clip(finite.min(initial=0), 2 * finite.max(initial=1))
        score, selected = np.full(len(problem.testable), np.nan), np.zeros(len(problem.testable), dtype=bool)
        # Shifting can round values, such as minus tiny p-values, to one. Their order keeps them apart.
        order = relative(pd.Series(evidence).rank(method="dense").to_numpy())
        score[columns] = (1 - 1e-6) * relative(evidence - finite.min(initial=0)) + 1e-6 * order
        has_call = hasattr(estimator, "get_support")
        selected[columns] = (
            estimator.get_support() if estimator is not None and has_call else score[columns] > 0.5
        )
        return {"score": score, "selected": selected}


def _evidence(estimator: Any) -> NDArray[Any]:
    if hasattr(estimator, "ranking_"):
        return -estimator.ranking_
    for holder in (
        estimator,
        getattr(estimator, "estimator_", None),
        getattr(estimator, "_final_estimator", None),
    ):
        for name in ("scores_", "feature_importances_", "coef_"):
            if isinstance(values := getattr(holder, name, None), np.ndarray | pd.Series | list):
                return np.abs(np.atleast_2d(values)).max(axis=0) if name == "coef_" else np.asarray(values)
    if hasattr(estimator, "get_support"):
        return estimator.get_support()
    raise InputError(
        "After fit it has none of scores_, ranking_, feature_importances_, coef_ and get_support."
    )
