"""Backward elimination with random forests, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from methbridge.r.client import run_r
from methbridge.select._base import Columns, Selector, SelectorMethod, relative
from methbridge.select._r.regression import columns_by_id
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RVarSelRF(Selector):
    """Backward elimination with random forests, by varSelRF (Díaz-Uriarte and Alvarez de Andrés 2006).

    The sites that varSelRF keeps are selected and rank first. Otherwise the sites rank by their `importance`
    in the first forest.

    Parameters
    ----------
    r_args
        Further arguments of `varSelRF`, such as `{"vars.drop.frac": 0.3}`.
    random_state
        Seeds the forests.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)[:, :100]
    >>> selector = mb.select.RVarSelRF(r_args={"ntree": 200, "ntreeIterat": 100})
    >>> panel = selector.fit(adata, adata.obs["condition"] == "case").get_feature_names_out()
    """

    random_state: int = 0
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="backward elimination with random forests",
        citation="diazuriarte2006",
        r_packages=("varSelRF",),
        memory_copies=10,
        adjusts_for_covariates=False,
    )

    def _score(self, study: Study) -> Columns:
        columns = columns_by_id(study)
        # The forests draw samples by their position.
        rows = study.design.table.index.argsort()
        values, is_case = study.imputed(columns)[rows], study.design.is_case[rows]
        fit = run_r(
            "varselrf/eliminate",
            values,
            is_case,
            self.r_args or {},
            seed=self.random_state,
            site_ids=study.sites.index[columns],
        )
        self.info_["oob_error"] = fit["oob_error"]
        table = fit["sites"].set_axis(columns).reindex(range(len(study.testable)))
        importance, selected = table["importance"].to_numpy(), table["selected"].eq(True).to_numpy()
        score = (selected + relative(importance - np.nanmin(importance))) / 2
        return {"score": score, "selected": selected, "importance": importance}
