"""From a cohort and a contrast to the marker table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge.select.registry import DEFAULT_METHOD
from methbridge.study.specification import Specification
from methbridge.tl._analysis import Analysis
from methbridge.tl._keep import check_key, kept_in
from methbridge.tl._methods import named_selector


def select(
    adata: AnnData,
    *,
    method: str = DEFAULT_METHOD,
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    join_replicates: bool = True,
    clean: bool = True,
    seed: int = 0,
    key_added: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Rank every site of a cohort as a marker of `case` against `control`.

    Parameters
    ----------
    adata
        Betas in `X`, the sample sheet in `obs`, and `chrom`, `pos` and `gene` in `var` where known.
    method
        A name in `mb.select.METHODS`.
    case, control
        Two labels in `obs[condition]`. Samples with another label are left out.
    condition
        The column of `obs` that holds the labels.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated.
    covariates
        Columns of `obs` to adjust for. A sample that lacks one is left out.
        `"stage:number"` or `"clinic:category"` overrules how one is read.
    join_replicates
        Count samples whose values show them to be replicates as one subject, whatever the sheet says.
    clean
        Start with `mb.pp.clean`, and check sex and genotypes. Unreliable probes, and sites on X and Y that
        may only show the samples' sex, then rank last. False takes every value and site as it is.
    seed
        Seeds the methods that draw random numbers.
    key_added
        Also keep the table in `adata.uns` under this name. Otherwise `adata` is not changed.
    **options
        Passed to the method's estimator.

    Returns
    -------
    One row a site, best first, with `rank`, `score`, `delta_beta`, `p_value`, `q_value`, `selected`,
    `chrom`, `pos` and `gene`. The adjusted `effect` follows with its `se`, `ci_low` and `ci_high`, and
    `effect_scale`, `contrast` and `variable` state its unit and direction. Then come `n`, the groups' mean
    betas, the method's own columns, and `island` and `promoter` where the annotation has them. Last,
    `set_aside` marks sites that may not be markers, and `flag` names what makes one suspect.
    `attrs["methbridge"]` describes the run.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=1)
    >>> markers = mb.tl.select(cohort, case="case", control="control")
    >>> top = markers.loc[markers["selected"], ["gene", "delta_beta", "q_value"]]
    """
    check_key(key_added)
    selector = named_selector(method, seed=seed, **options)
    specification = Specification(
        labels=(control, case),
        condition=condition,
        covariates=covariates,
        subject=subject,
        join_replicates=join_replicates,
        clean=clean,
    )
    return kept_in(adata, key_added, Analysis.run(adata, specification, selector, seed).markers())
