"""A selector that sees only the sites which pass a moderated t-test."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from methbridge._runtime.compat import interval
from methbridge.select._base import Columns, Selector, SelectorMethod
from methbridge.select._moderated_t import ModeratedT
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class _AfterScreening(Selector):
    n_screened: int = 2000

    _parameter_constraints: ClassVar = {
        "n_screened": [interval(1, None, whole=True)],
    }

    @abstractmethod
    def _score_screened(self, study: Study) -> Columns:
        """As `_score`, for testable sites that come best first."""

    def _score(self, study: Study) -> Columns:
        test = ModeratedT(scale=self.scale).fit_study(study)
        kept = test.order_[: min(self.n_screened, int(study.testable.sum()))]
        self.info_["screened"], narrow = len(kept), study.take_sites(kept)
        if self.record.chooses_panel:
            # These methods draw samples at random, so the samples get an order of their own.
            narrow = narrow.take_rows(
                np.lexsort((narrow.imputed(np.arange(1))[:, 0], narrow.design.subjects))
            )
        wide = pd.DataFrame(self._score_screened(narrow), kept).reindex(range(len(study.sites)))
        # The other sites rank below, by the test.
        score = np.where(wide["score"].isna(), 0.009 * test.table_["score"], 0.01 + 0.99 * wide["score"])
        own = {name: values.to_numpy() for name, values in wide.items()}
        return own | {"score": score, "selected": wide["selected"].eq(True).to_numpy()}


@dataclass(kw_only=True, eq=False, repr=False)
class PanelSelector(_AfterScreening):
    """Chooses a panel among the `n_screened` best sites of `ModeratedT`, as the pan-cancer paper does."""

    random_state: int | None = 0


@dataclass(kw_only=True, eq=False, repr=False)
class Screened(_AfterScreening):
    """Run a slow selector on only the best sites of `ModeratedT`, so that it can take a whole array.

    The other sites rank below those, by that test. The screen has used the labels, so the selector's own
    error rate no longer holds.

    Parameters
    ----------
    selector
        The selector to run.
    n_screened
        The number of sites that it gets.
    top_k, scale
        As for every `Selector`. The scale is also that of the screening test.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> selector = mb.select.Screened(selector=mb.select.TTest(), n_screened=100)
    >>> selector.fit(adata, adata.obs["condition"] == "case").info_["screened"]
    100
    """

    selector: Selector | None = None

    _parameter_constraints: ClassVar = {"selector": [Selector]}

    @property
    def record(self) -> SelectorMethod:  # type: ignore[override]
        """That of `selector`, which needs little memory here and can state no error rate."""
        inner = Selector.record if self.selector is None else self.selector.record
        return replace(inner, memory_copies=0, states_error_rate=False)

    @property
    def method_name(self) -> str | None:
        return None if self.selector is None else self.selector.method_name

    def _score_screened(self, study: Study) -> Columns:
        fitted = clone(self.selector).fit_study(study)
        self.info_ |= fitted.info_
        self.converged_, self.regions_ = fitted.converged_, fitted.regions_
        self.hidden_factors_ = fitted.hidden_factors_
        self.embedding_, self.start_embedding_ = fitted.embedding_, fitted.start_embedding_
        return {name: values.to_numpy() for name, values in fitted.table_.drop(columns="rank").items()}
