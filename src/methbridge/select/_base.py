"""What all selectors share: the scikit-learn interface, and the step from scores to ranks."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from methbridge.core.errors import InputError, listing
from methbridge.core.matrix.memory import require_memory
from methbridge.core.scale import Scale
from methbridge.select._problem import Problem

Columns = dict[str, NDArray[Any]]


@dataclass(kw_only=True, eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):
    """Ranks sites by their worth as markers. A subclass implements `_score`.

    Parameters
    ----------
    top_k
        How many sites `transform` keeps. By default it keeps those that the method selects.
    scale
        What site-wise tests run on: `"m"` for M-values, of betas clipped to 0.001 to 0.999, or `"beta"`. For
        a method without a test of its own, it is the scale of the p-values that the marker table shows.

    Attributes
    ----------
    table_
        One row a column of `X`, with `rank`, `score`, `selected` and the method's own columns.
    order_
        The positions of the columns, best first.
    info_
        What the fit found out or decided, such as scaled defaults and convergence.
    """

    top_k: int | None = None
    scale: Scale = "m"

    uses_covariates: ClassVar[bool] = True
    # Whether the selected sites are meant to serve together, as a classifier's panel.
    chooses_panel: ClassVar[bool] = False
    # For a method that cannot work in blocks, its peak memory in matrices of doubles.
    whole_copies: ClassVar[float] = 0

    @abstractmethod
    def _score(self, problem: Problem) -> Columns:
        """`score` (0 to 1, NaN if untestable), `selected` and any further columns, one value a site."""

    def fit(
        self, X: Any, y: ArrayLike, *, sites: pd.DataFrame | None = None, design: pd.DataFrame | None = None
    ) -> Self:
        """Rank the columns of `X`.

        Parameters
        ----------
        X
            Betas, samples by sites, NaN where missing: an array, a DataFrame, or an AnnData, which may be a
            slice of a cohort on disk.
        y
            Two classes. As in scikit-learn, the one that sorts last (1, True) is the case.
        sites
            `chrom`, `pos` and `gene`, indexed by site id.
        design
            One row a sample. The column `subject` names subjects, and all others are covariates.
        """
        if not isinstance(X, AnnData):
            validate_data(self, X, y, skip_check_array=True)
        return self.fit_problem(Problem.build(X, y, sites, design))

    def check_problem(self, problem: Problem) -> None:
        """Refuse at once what the fit would refuse."""
        if problem.design.covariate_names and not self.uses_covariates:
            raise InputError(
                f"{type(self).__name__} cannot adjust for covariates "
                f"({listing(problem.design.covariate_names)}); moderated_t and cdreg can."
            )
        if not problem.testable.any():
            raise InputError("No site varies and has values in both groups, so there is nothing to rank.")
        if self.whole_copies:
            require_memory(
                type(self).__name__, (problem.matrix.shape[0], problem.testable.sum()), self.whole_copies
            )

    def fit_problem(self, problem: Problem) -> Self:
        self.check_problem(problem)
        self.info_: dict[str, Any] = {}
        columns = self._score(problem)
        ranked = problem.testable & ~np.isnan(columns["score"])
        self.n_features_in_ = len(ranked)
        self.order_ = _best_first(np.where(ranked, columns["score"], -1), problem.sites.index)
        rank = np.empty(len(ranked), dtype=np.int64)
        rank[self.order_] = np.arange(1, len(ranked) + 1)
        columns |= {"score": np.where(ranked, columns["score"], 0), "selected": columns["selected"] & ranked}
        self.table_ = pd.DataFrame({"rank": rank, **columns}, index=problem.sites.index, copy=False)
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self, "table_")
        keep = self.table_["selected"] if self.top_k is None else self.table_["rank"] <= self.top_k
        return keep.to_numpy(dtype=bool)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


def _best_first(scores: NDArray[np.float64], ids: pd.Index) -> NDArray[np.intp]:
    """Ties go by id, so that the order of the columns has no say."""
    order = np.argsort(-scores)
    same_as_next = np.diff(scores[order]) == 0
    tied = np.append(same_as_next, False) | np.append(False, same_as_next)
    by_id = order[tied][ids[order[tied]].argsort()]
    order[tied] = by_id[np.argsort(-scores[by_id], kind="stable")]
    return order


def relative(evidence: NDArray[np.float64]) -> NDArray[np.float64]:
    """Non-negative evidence as a share of the strongest."""
    strongest = np.fmax.reduce(evidence, initial=0)
    return evidence / (strongest or 1)


def sparse_model_columns(
    weight: NDArray[np.float64], nearness: NDArray[np.float64], strength: NDArray[np.float64] | None = None
) -> Columns:
    """Sites in a model score above one half by `strength`, and the others below it by `nearness` to entry."""
    selected = weight != 0
    strength = np.abs(weight) if strength is None else strength
    # Strictly increasing, since a solver that stops early leaves some sites past the point of entry.
    outside = nearness / (1 + nearness)
    score = np.where(selected, 1 + relative(strength), outside) / 2
    return {"score": score, "selected": selected, "weight": weight}
