"""sva's surrogate variables (Leek and Storey 2007), through the R worker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, warn
from methbridge._runtime.memory import require_memory
from methbridge._runtime.options import as_list, choice
from methbridge.cohort.contract import check_betas, check_cohort
from methbridge.cohort.record import with_record
from methbridge.cohort.scale import m_values
from methbridge.matrix.blocks import MatrixView
from methbridge.r.client import r_provenance, run_r
from methbridge.study.columns import (
    CATEGORY,
    NUMBER,
    expand_wildcards,
    require_column,
)
from methbridge.study.samples import resolve_samples
from methbridge.study.specification import Specification


def surrogate_variables(
    adata: AnnData,
    *,
    method: str = "r.sva",
    condition: str = "condition",
    covariates: str | Sequence[str] = (),
    n: int | None = None,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Estimate hidden sources of variation with `sva` (Leek and Storey 2007).

    They come from the M-values of the sites without missing values. They are fitted with every sample's
    label, so they serve as covariates of a test on these samples. Held-out figures that adjust for them are
    not wholly held out.

    Parameters
    ----------
    adata
        The cohort, which is not changed.
    method
        `"r.sva"` is the only one. `mb.tl.ewas(..., surrogates=)` estimates surrogates without R.
    condition
        The column of `obs` whose effect is to be tested: groups, or a number.
    covariates
        The known columns that the test adjusts for.
    n
        How many to estimate. By default sva's permutation test decides, and may find none.
    seed
        Seeds sva's permutations.
    **options
        Further arguments of `sva`, such as `vfilter=10000`.

    Returns
    -------
    One row a sample, with the columns `sv_1`, `sv_2` and so on. They are missing for a sample that lacks a
    variable or has failed the quality checks.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)
    >>> adata.obs = adata.obs.join(mb.tl.surrogate_variables(adata, n=2))
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control", covariates="sv_*")
    """
    method = choice(method, ["r.sva"])
    check_cohort(adata)
    condition = require_column(adata.obs, condition, "condition")
    names = expand_wildcards(adata.obs, as_list(covariates))
    specification = Specification(
        formula=f"~ {' + '.join(map(_term, (condition, *names)))}", test=_term(condition), subject=None
    )
    rows, design, _ = resolve_samples(adata.obs, specification)
    null, tested = design.nuisance_basis, design.tested_basis
    most = len(rows) - null.shape[1] - tested.shape[1] - 1
    if most < 1 or not (n is None or (isinstance(n, int | np.integer) and 1 <= n <= most)):
        raise InputError(f"This design has room for {max(most, 0)} surrogate variables, and n is {n}.")

    require_memory(method, adata.shape, 12)
    matrix = MatrixView.of(adata).take_rows(rows)
    check_betas(*matrix.extremes(), "the cohort")
    values = m_values(np.asarray(matrix))
    usable = np.flatnonzero(np.ptp(values, axis=0) > 0)
    if len(usable) <= len(rows):
        raise InputError(f"sva needs more complete, varying sites than samples, and there are {len(usable)}.")
    # Its permutations would otherwise depend on the order of the sites.
    usable = usable[adata.var_names[usable].argsort()]
    found = run_r("sva/surrogates", values[:, usable].T, null, tested, n, options, seed=seed)["variables"]
    if not found.size:
        warn("sva finds no surrogate variable.")
    table = pd.DataFrame(found, adata.obs_names[rows], [f"sv_{k + 1}" for k in range(found.shape[1])])
    details = {"condition": condition, "covariates": names, "sites": len(usable), "seed": seed}
    record = {"method": method, **details, "options": options, **r_provenance(["sva"])}
    return with_record(table.reindex(adata.obs_names), record)


def _term(name: str) -> str:
    """A covariate's name, which may declare its kind, as a term of a formula."""
    plain, _, kind = name.rpartition(":")
    return {NUMBER: f"I(`{plain}`)", CATEGORY: f"C(`{plain}`)"}.get(kind, f"`{name}`")
