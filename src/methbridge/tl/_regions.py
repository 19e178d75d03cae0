"""Differentially methylated regions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import InputError
from methbridge.select import METHODS
from methbridge.select.registry import DEFAULT_METHOD
from methbridge.study.specification import Specification
from methbridge.tl._analysis import Analysis
from methbridge.tl._keep import check_key, kept_in
from methbridge.tl._methods import named_selector


def regions(
    adata: AnnData,
    formula: str | None = None,
    *,
    method: str = DEFAULT_METHOD,
    case: object = None,
    control: object = None,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    min_delta: float = 0.0,
    join_replicates: bool = True,
    clean: bool = True,
    seed: int = 0,
    key_added: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Find the stretches of neighbouring sites that differ between two groups, or with a trait.

    Parameters
    ----------
    adata
        A cohort whose sites have `chrom` and `pos`.
    formula
        A model as in `mb.tl.ewas`, with its `test=` or `contrast=`, in place of `case` and `control`.
    method
        `clusters`, `r.dmrcate`, `r.dmrff`, `r.bumphunter`, or for read counts `r.dss` or `r.dmrseq`.
    case, control, condition, subject, covariates, join_replicates, clean, seed, key_added
        As in `mb.tl.select`.
    min_delta
        Keep only the regions whose mean `delta_beta` is at least this large. Their error rates are those from
        before this cut.
    **options
        Passed to the method's estimator, such as `fdr` or `max_gap`.

    Returns
    -------
    One row a region, best first, named like `chr1:100-900`. Every method gives `chrom`, `start`, `end`
    (1-based, inclusive), `gene`, `n_sites`, the mean `delta_beta`, its error rate `fdr`, and the `score` of
    the best site. The method's own columns follow. Those of `clusters` are the mean `effect` with its `se`,
    `ci_low`, `ci_high` and `p_value`, and the region's own `q_value`. Last, `effect_scale`, `contrast` and
    `variable` state the unit and the direction. Without a region, the table is empty.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=1)
    >>> regions = mb.tl.regions(cohort, case="case", control="control")
    >>> rising = regions.query("ci_low > 0")
    """
    check_key(key_added)
    check_constraints({"min_delta": [interval(0, 1)]}, {"min_delta": min_delta}, "regions")
    if not METHODS.find(method).gives_regions:
        others = [name for name, record in METHODS.items() if record.gives_regions]
        raise InputError(f"{method!r} finds no regions; {', '.join(others)} do.")
    specification, options = Specification.split(
        labels=() if case is None or control is None else (control, case),
        condition=condition,
        covariates=covariates,
        formula=formula,
        subject=subject,
        join_replicates=join_replicates,
        clean=clean,
        **options,
    )
    table = Analysis.run(adata, specification, named_selector(method, seed=seed, **options), seed).regions()
    assert table is not None
    return kept_in(adata, key_added, table[~(table["delta_beta"].abs() < min_delta)])
