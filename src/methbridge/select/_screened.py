"""A selector that sees only the sites which pass a moderated t-test."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from methbridge.core.errors import check_ranges
from methbridge.select._base import Columns, Selector
from methbridge.select._moderated_t import ModeratedT
from methbridge.select._problem import Problem


@dataclass(kw_only=True, eq=False, repr=False)
class _AfterScreening(Selector):
    n_screened: int = 2000

    @abstractmethod
    def _score_screened(self, problem: Problem) -> Columns:
        """As `_score`, for testable sites that come best first."""

    def _score(self, problem: Problem) -> Columns:
        check_ranges(self, n_screened=(1, 10**9))
        test = ModeratedT(scale=self.scale).fit_problem(problem)
        kept = test.order_[: min(self.n_screened, int(problem.testable.sum()))]
        self.info_["screened"], narrow = len(kept), problem.take_sites(kept)
        if self.chooses_panel:
            # These methods draw samples at random, so the samples get an order of their own.
            narrow = narrow.take_rows(
                np.lexsort((narrow.imputed(np.arange(1))[:, 0], narrow.design.subjects))
            )
        wide = pd.DataFrame(self._score_screened(narrow), kept).reindex(range(len(problem.sites)))
        # The other sites rank below, by the test.
        score = np.where(wide["score"].isna(), 0.009 * test.table_["score"], 0.01 + 0.99 * wide["score"])
        own = {name: values.to_numpy() for name, values in wide.items()}
        return own | {"score": score, "selected": wide["selected"].eq(True).to_numpy()}


@dataclass(kw_only=True, eq=False, repr=False)
class PanelSelector(_AfterScreening):
    """Chooses a panel among the `n_screened` best sites of `ModeratedT`, as the pan-cancer paper does."""

    random_state: int | None = 0

    chooses_panel = True


@dataclass(kw_only=True, eq=False, repr=False)
class Screened(_AfterScreening):
    """`selector` on the `n_screened` best sites of `ModeratedT`, for slow methods on a whole array."""

    selector: Selector | None = None

    def _score_screened(self, problem: Problem) -> Columns:
        fitted = clone(self.selector).fit_problem(problem)
        self.info_ |= fitted.info_
        return {name: values.to_numpy() for name, values in fitted.table_.drop(columns="rank").items()}
