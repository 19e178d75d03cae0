"""Differentially methylated regions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import KEY
from methbridge.pp.cleaning import for_study
from methbridge.select import METHODS
from methbridge.study.study import Study
from methbridge.tl._ewas import association
from methbridge.tl._methods import named_selector


def regions(
    adata: AnnData,
    formula: str | None = None,
    *,
    method: str = "r.dmrcate",
    case: object = None,
    control: object = None,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    join_replicates: bool = True,
    clean: bool = True,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """The regions that a method such as `r.dmrcate` or `clusters` finds.

    The arguments are those of `mb.tl.select`, or with a `formula` those of `mb.tl.ewas`.

    Returns
    -------
    One row a region, named like `chr1:100-900`. Every method gives `chrom`, `start`, `end` (1-based,
    inclusive), `gene`, `n_sites`, the mean `delta_beta`, and the `fdr` and `score` of the best site. Its own
    columns follow. The table is empty if there is no region.
    """
    if not METHODS.find(method).gives_regions:
        others = [name for name, record in METHODS.items() if record.gives_regions]
        raise InputError(f"{method!r} finds no regions; {' and '.join(others)} do.")
    if (formula is None) == (case is None or control is None) or (formula is not None and len(covariates)):
        raise InputError("Give either case=, control= and covariates=, or a formula with test= or contrast=.")
    if formula is not None:
        shared = {"subject": subject, "join_replicates": join_replicates, "clean": clean, "seed": seed}
        found = association(adata, formula, method=method, **shared, **options)
        assert found.regions is not None
        found.regions.attrs = found.markers.attrs
        return found.regions
    selector = named_selector(method, seed=seed, **options)
    adata = for_study(adata, clean=clean, subject=subject)
    study = Study.from_anndata(
        adata,
        labels=(control, case),
        condition=condition,
        subject=subject,
        covariates=covariates,
        join_replicates=join_replicates,
    )
    table = selector.fit_study(study).regions_
    assert table is not None
    table.attrs[KEY] = {
        "method": selector.method_name,
        **study.describe(),
        "seed": seed,
        "fit": selector.info_,
    }
    table.attrs[KEY]["versions"] = selector.info_.get("versions", {})
    return table
