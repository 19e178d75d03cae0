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
    **options: Any,
) -> pd.DataFrame:
    """DMRcate's region table, empty if there is no region. The arguments are those of `mb.tl.select`.

    Returns
    -------
    One row a region, with `chrom`, `start`, `end` (1-based, inclusive), DMRcate's own columns and `genes`.
    """
    if method.lower() != "r.dmrcate":
        raise InputError(f"{method!r} finds no regions; r.dmrcate does.")
    contrast = {"case": case, "control": control, "condition": condition}
    _, problem = Problem.pose(adata, **contrast, subject=subject, covariates=covariates)
    return make_selector(method, **options).fit_problem(problem).regions_
