"""One logistic regression on a panel."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.core.errors import InputError
from methbridge.core.sites import loci
from methbridge.select import Problem
from methbridge.select._logistic import coefficient_table
from methbridge.tl._model.recipe import listed_sites


def coefficients(
    adata: AnnData,
    *,
    sites: str | Path | Collection[str],
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
) -> pd.DataFrame:
    """One logistic regression on a panel: each site's `coefficient` per unit of beta, `se`, `z` and `wald_p`.

    Where the panel parts the groups perfectly, the estimates are Firth's and `attrs["estimate"]` says so. If
    the panel was chosen on these samples, the p-values are too small.
    """
    _, problem = Problem.pose(
        adata, case=case, control=control, condition=condition, subject=subject, covariates=covariates
    )
    wanted = listed_sites(adata, sites)
    places = wanted.get_indexer(loci(adata.var_names))
    columns = np.flatnonzero(places >= 0)
    if len(columns) >= len(problem.design.is_case):
        raise InputError(f"A regression on {len(columns):,} sites needs more than that many samples.")
    return coefficient_table(problem.take_sites(columns[np.argsort(places[columns], kind="stable")]))
