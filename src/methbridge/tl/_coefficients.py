"""One logistic regression on a panel."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.sites import loci
from methbridge.pp.studies import build_study
from methbridge.stats.logistic import coefficient_table
from methbridge.study.specification import Specification
from methbridge.tl._analysis import statement
from methbridge.tl._site_lists import listed_sites


def coefficients(
    adata: AnnData,
    *,
    sites: str | Path | Collection[str],
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    join_replicates: bool = True,
    clean: bool = True,
) -> pd.DataFrame:
    """One logistic regression on a panel: each site's `coefficient` per unit of beta, `se`, `z` and `wald_p`.

    Where the panel parts the groups perfectly, the estimates are Firth's and `attrs["estimate"]` says so. If
    the panel was chosen on these samples, the p-values are too small.

    Parameters
    ----------
    adata, case, control, condition, subject, covariates, join_replicates, clean
        As in `mb.tl.select`.
    sites
        The panel: site ids, a file that lists them, or a name in `mb.datasets.MARKER_LISTS`.

    Returns
    -------
    One row a term of the regression. `effect_scale` and `contrast` state the unit and the direction.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=100)
    >>> table = mb.tl.coefficients(cohort, sites=cohort.var_names[:3], case="case", control="control")
    """
    specification = Specification(
        labels=(control, case),
        condition=condition,
        covariates=covariates,
        subject=subject,
        join_replicates=join_replicates,
        clean=clean,
    )
    adata, study = build_study(adata, specification)
    wanted = listed_sites(adata, sites)
    places = wanted.get_indexer(loci(adata.var_names))
    columns = np.flatnonzero(places >= 0)
    if len(columns) >= len(study.design.is_case):
        raise InputError(f"A regression on {len(columns):,} sites needs more than that many samples.")
    table = coefficient_table(study.take_sites(columns[np.argsort(places[columns], kind="stable")]))
    return table.assign(**statement(study, "log odds per unit of beta", len(table)))
