"""Differentially methylated regions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge.core.errors import InputError
from methbridge.select import Problem, make_selector


def regions(
    adata: AnnData,
    *,
    method: str = "r.dmrcate",
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """The regions that `r.dmrcate` or `clusters` finds. The arguments are those of `mb.tl.select`.

    Returns
    -------
    One row a region, with `chrom`, `start`, `end` (1-based, inclusive) and the method's own columns.
    It is empty if there is no region.
    """
    selector = make_selector(method, seed=seed, **options)
    contrast = {"case": case, "control": control, "condition": condition}
    _, problem = Problem.pose(adata, **contrast, subject=subject, covariates=covariates)
    if not hasattr(selector.fit_problem(problem), "regions_"):
        raise InputError(f"{method!r} finds no regions; clusters and r.dmrcate do.")
    return selector.regions_
