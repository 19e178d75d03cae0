"""The Alzheimer's paper's search over random subsets of sites, judged by an SVM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from sklearn import config_context
from sklearn.svm import SVC

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compat import interval
from methbridge._runtime.errors import InputError, warn
from methbridge._runtime.memory import require_memory
from methbridge._runtime.options import choice
from methbridge._runtime.parallel import parallel_map
from methbridge.select._base import Columns, Selector, SelectorMethod, relative
from methbridge.select._moderated_t import ModeratedT
from methbridge.stats.kernels import kernel_matrix
from methbridge.study.design import Design
from methbridge.study.splits import assign_folds, fewest_subjects
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class SubsetSVM(Selector):
    """Select the random subset of the significant sites with which an SVM classifies best.

    This is the search of Alfonso Perez and Caballero Villarraso (2021). The hit rates come from inner folds
    and guide the search, so they are too good. `mb.tl.train` gives figures from samples that the search never
    saw. Covariates adjust the filter and are inputs of the SVM.

    Parameters
    ----------
    max_p
        The filter keeps sites whose linear regression has a smaller p-value.
    cohorts
        A covariate that names each sample's cohort. A site must then pass in each, in the same direction.
    fine, broad
        The subset sizes to start with. By default ten up to a tenth of the sites, and nine up to 55%.
    n_draws
        The subsets of each size. A site's chance to be drawn falls from 100% to 10% with its p-value's
        decile.
    rule
        `"max"` refines between the two sizes with the best subsets. `"confidence"` takes the first size after
        which the mean hit rate does not rise at the 5% level.
    max_iter, desired
        The search stops after so many rounds, at this hit rate, or when a round brings no improvement.
    kernel
        `"linear"`, `"gaussian"` or `"polynomial"`.
    n_folds
        The number of inner folds, or fewer if a group has fewer subjects.
    random_state
        Seeds the subsets and the folds.
    top_k, scale
        As for every `Selector`.

    Attributes
    ----------
    search_
        One row a subset, with its `round`, `size` and `hit_rate`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)
    >>> selector = mb.select.SubsetSVM(fine=[2, 4], broad=[8], n_draws=2, max_iter=1, n_folds=2)
    >>> panel = selector.fit(adata, adata.obs["condition"] == "case").get_feature_names_out()
    >>> list(selector.search_)
    ['round', 'size', 'hit_rate']
    """

    max_p: float = 0.005
    cohorts: str | None = None
    fine: Sequence[int] | None = None
    broad: Sequence[int] | None = None
    n_draws: int = 10
    rule: str = "max"
    max_iter: int = 5
    desired: float = 1.0
    kernel: str = "linear"
    n_folds: int = 5
    random_state: int | None = 0

    record = SelectorMethod(
        description="a search over random subsets, judged by an SVM",
        citation="alfonsoperez2021",
        chooses_panel=True,
    )
    _parameter_constraints: ClassVar = {
        "max_p": [interval(0, 1)],
        "n_draws": [interval(2, 10**4, whole=True)],
        "max_iter": [interval(1, 1000, whole=True)],
        "desired": [interval(0, 1)],
        "n_folds": [interval(2, 1000, whole=True)],
    }

    def _score(self, study: Study) -> Columns:
        rule, design = choice(self.rule, ("max", "confidence"), "rule"), study.design
        p_values = self._filter(study)
        with np.errstate(divide="ignore"):
            evidence = relative(-np.log(p_values.clip(1e-300)))
        passed = np.flatnonzero(p_values < self.max_p)
        passed = passed[np.lexsort((study.sites.index[passed], p_values[passed]))]
        selected, self.info_["passed_filter"] = np.zeros(len(p_values), dtype=bool), len(passed)
        self.search_ = pd.DataFrame(columns=["round", "size", "hit_rate"])
        self.n_iter_ = 1
        if len(passed):
            rng = np.random.default_rng(self.random_state)
            require_memory("subset_svm", (study.matrix.shape[0], len(passed)), 3)
            n_folds = min(self.n_folds, fewest_subjects(design.is_case, design.subjects))
            scorer = SubsetScorer(
                study.imputed(passed),
                design,
                assign_folds(design.is_case, design.subjects, n_folds, rng),
                self.kernel,
            )
            selected[passed[self._search(scorer, len(passed), rule, rng)]] = True
        else:
            warn(f"No site passes the filter at p < {self.max_p}, so none is selected.")
        return {"score": (selected + evidence) / 2, "selected": selected, "filter_p": p_values}

    def _filter(self, study: Study) -> Array:
        """Each site's largest p-value over the cohorts, or 1 where they disagree on its direction."""
        design, parts = study.design, [study]
        if self.cohorts is not None:
            if self.cohorts not in design.covariate_names:
                raise InputError(f"cohorts={self.cohorts!r} must also be among the covariates.")
            parts = [
                study.take_rows(rows)
                for rows in design.table.groupby(self.cohorts, observed=True).indices.values()
            ]
        tests = [_LeastSquares(scale="beta").fit_study(part).table_ for part in parts]
        p_values, signs = (np.array([test[name] for test in tests]) for name in ("p_value", "t"))
        return np.where((signs > 0).all(axis=0) | (signs < 0).all(axis=0), p_values.max(axis=0), 1)

    def _search(self, scorer: "SubsetScorer", n_sites: int, rule: str, rng: np.random.Generator) -> Index:
        fine = np.linspace(0.01, 0.1, 10) * n_sites if self.fine is None else self.fine
        broad = np.linspace(0.15, 0.55, 9) * n_sites if self.broad is None else self.broad
        sizes = np.unique(np.round([*fine, *broad]).clip(1, n_sites).astype(int))
        if not len(sizes):
            raise InputError("The grids fine and broad are both empty.")
        subsets, rows, best, stop = list[Index](), list[tuple[int, int, float]](), -1.0, "max_iter"
        for number in range(1, self.max_iter + 1):
            drawn = [draw_subset(n_sites, size, rng) for size in sizes for _ in range(self.n_draws)]
            rates = parallel_map(scorer.hit_rate, drawn, f"Searching subsets, round {number}", remote=True)
            subsets += drawn
            rows += [(number, len(subset), rate) for subset, rate in zip(drawn, rates, strict=True)]
            self.search_ = pd.DataFrame(rows, columns=self.search_.columns)
            by_size = self.search_.groupby("size")["hit_rate"]
            chosen, other, rate = _plateau(by_size) if rule == "confidence" else _two_best(by_size)
            sizes = np.setdiff1d(
                np.linspace(chosen, other, self.n_draws).round().astype(int), self.search_["size"]
            )
            if rate >= self.desired or rate <= best or not len(sizes):
                stop = (
                    "desired hit rate"
                    if rate >= self.desired
                    else "no improvement"
                    if rate <= best
                    else "no size left"
                )
                break
            best = rate
        self.n_iter_ = number
        winner = self.search_.loc[self.search_["size"] == chosen, "hit_rate"].idxmax()
        summary = (
            by_size.agg(["mean", "sem", "max", "size"])
            .rename(columns={"size": "draws"})
            .round(4)
            .reset_index()
        )
        self.info_ |= {
            "size": int(chosen),
            "rounds": number,
            "stopped_by": stop,
            "search": summary.to_dict("list"),
        }
        return subsets[winner]


@dataclass(kw_only=True, eq=False, repr=False)
class _LeastSquares(ModeratedT):
    """Plain least squares. Its p-value is the same whichever of site and condition is the response."""

    def _prior(self, residual_squares: Array, df: Array, means: Array | None) -> tuple[float, float]:
        return 0.0, 0.0


class SubsetScorer:
    """A subset's kernel comes from one matrix product that all folds share, which is where the speed lies."""

    def __init__(self, values: Array, design: Design, folds: Index, kernel: str) -> None:
        inputs = np.column_stack([values, design.covariates]).T
        self.inputs = (inputs - inputs.mean(axis=1, keepdims=True)) / inputs.std(axis=1, keepdims=True).clip(
            1e-12
        )
        self.inputs = np.ascontiguousarray(self.inputs)
        self._covariates = np.arange(values.shape[1], len(inputs))
        self._labels, self._folds, self._kernel = design.is_case, folds, kernel

    def predictions(self, subset: Index) -> NDArray[np.bool_]:
        chosen = self.inputs[np.append(subset, self._covariates)].T
        kernel, calls = kernel_matrix(self._kernel, chosen, chosen), np.empty_like(self._labels)
        for fold in range(self._folds.max() + 1):
            held = self._folds == fold
            columns = kernel[:, ~held]
            # On so small a problem scikit-learn's checks take as long as the fit.
            with config_context(assume_finite=True, skip_parameter_validation=True):
                svm = SVC(kernel="precomputed").fit(columns[~held], self._labels[~held])
            calls[held] = columns[np.ix_(held, svm.support_)] @ svm.dual_coef_[0] + svm.intercept_ > 0
        return calls

    def hit_rate(self, subset: Index) -> float:
        return float((self.predictions(subset) == self._labels).mean())


def draw_subset(n_sites: int, size: int, rng: np.random.Generator) -> Index:
    """From sites in order of significance. If too few win their decile's lottery, near misses join."""
    luck = rng.random(n_sites) / (1 - np.arange(n_sites) * 10 // n_sites / 10)
    return np.sort(np.argsort(np.where(luck <= 1, rng.random(n_sites), luck))[:size])


def _two_best(by_size: Any) -> tuple[int, int, float]:
    """The sizes with the two highest hit rates, the smaller of equals first, and the highest rate."""
    best = by_size.max().sort_values(ascending=False, kind="stable")
    return best.index[0], best.index[min(1, len(best) - 1)], best.iloc[0]


def _plateau(by_size: Any) -> tuple[int, int, float]:
    """The first size that no larger one beats significantly, the size before it, and its mean hit rate."""
    table = by_size.agg(["mean", "sem", "size"])
    for place, (size, (mean, error, draws)) in enumerate(table.iterrows()):
        later = table.iloc[place + 1 :]
        bar = stats.t.isf(0.05 / max(len(later), 1), draws - 1) * np.hypot(later["sem"], error)
        if not (later["mean"] - mean > bar).any():
            return size, table.index[max(place - 1, 0)], mean
    raise AssertionError("The largest size has none to beat it.")
