"""A selector that sees only the sites which pass a moderated t-test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from methbridge.select._base import Columns, Selector
from methbridge.select._moderated_t import ModeratedT
from methbridge.select._problem import Problem


def screen(problem: Problem, n_sites: int) -> tuple[Problem, np.ndarray, np.ndarray]:
    """The problem of the best sites, their columns, and every site's score in the test."""
    test = ModeratedT().fit_problem(problem)
    columns = test.order_[: min(n_sites, int(problem.testable.sum()))]
    return problem.take_sites(columns), columns, test.table_["score"].to_numpy()


def widened(table: pd.DataFrame, columns: np.ndarray, screen_scores: np.ndarray) -> Columns:
    """The columns of a fit to screened sites, for all sites. The others rank below them, by the test."""
    wide = table.drop(columns="rank", errors="ignore").set_axis(columns).reindex(range(len(screen_scores)))
    score = np.where(wide["score"].isna(), 0.01 * screen_scores, 0.01 + 0.99 * wide["score"])
    own = {name: values.to_numpy() for name, values in wide.items()}
    return own | {"score": score, "selected": wide["selected"].eq(True).to_numpy()}


@dataclass(kw_only=True, eq=False, repr=False)
class Screened(Selector):
    """`selector` on the `n_sites` best sites of `ModeratedT`, so that slow methods can take a whole array."""

    selector: Selector | None = None
    n_sites: int = 2000

    def _score(self, problem: Problem) -> Columns:
        narrow, columns, scores = screen(problem, self.n_sites)
        fitted = clone(self.selector).fit_problem(narrow)
        self.info_ |= {"screened": len(columns), **fitted.info_}
        return widened(fitted.table_, columns, scores)
