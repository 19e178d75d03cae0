"""The AnnData contract: what methbridge keeps in a cohort, and where."""

import json
from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import pandas as pd
import pyarrow
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.genome import UNKNOWN
from methbridge.cohort.names import require_unique

KEY = "methbridge"
FORMAT_VERSION = 2
# What a cohort passes on to one that is made from it, in Python or in R.
TRAVELLING = ("format_version", "platform", "genome", "context", "modification", "steps", "state", "reading")
# The column of `obs` that marks samples whose values are not comparable with the others'.
FAILED = "normalization_failed"
# The entry of `uns["methbridge"]` that lists the sites behind promoter averages.
PROMOTER_SITES = "promoter_sites"
# The column of `var` that marks, after an outer merge, the sites which every part has.
IN_ALL_COHORTS = "in_all_cohorts"
# A sample that misses a larger share of the sites is a poor one.
MOST_MISSING = 0.3
# Rounding and smoothing leave real betas a hair outside the unit interval.
BETA_SLACK = 1e-3


def new_cohort(betas: Any, obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    """Wrap a samples by sites matrix."""
    # A renamed index would be a new one, of which nothing is known yet.
    obs, var = (table if table.index.name is None else table.rename_axis(None) for table in (obs, var))
    # `check_cohort` finds duplicate ids, and AnnData's own search takes gigabytes for a genome's.
    with anndata.settings.override(check_uniqueness=False):
        adata = AnnData(betas.astype(np.float32, copy=False), obs=obs, var=var)
    # AnnData has made a passing copy of the ids, and Arrow would keep its memory.
    pyarrow.default_memory_pool().release_unused()
    metadata(adata)
    return adata


def derived_cohort(source: AnnData, betas: Any, var: pd.DataFrame) -> AnnData:
    """The samples and the history of `source`, with other columns."""
    adata = new_cohort(betas, source.obs.copy(), var)
    inherit(adata, source.uns.get(KEY, {}))
    return adata


def inherit(adata: AnnData, info: Mapping[str, Any]) -> None:
    metadata(adata).update({name: info[name] for name in TRAVELLING if name in info})


def metadata(adata: AnnData) -> dict[str, Any]:
    """`uns["methbridge"]`, which is created for a cohort made elsewhere."""
    if KEY not in adata.uns:
        adata.uns[KEY] = {"format_version": FORMAT_VERSION, "platform": UNKNOWN, "genome": UNKNOWN}
    return adata.uns[KEY]


def check_cohort(adata: AnnData, where: str = "the cohort") -> None:
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, as mb.read returns, and got {type(adata).__name__}.")
    version = adata.uns.get(KEY, {}).get("format_version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise InputError(f"The format version of {where} is {version}; upgrade methbridge to open it.")
    if 0 in adata.shape or (not adata.isbacked and adata.X is None):
        raise InputError(f"There are no values in {where}.")
    require_unique(adata.obs_names, "sample", where)
    require_unique(adata.var_names, "site", where)


def are_betas(lowest: float, highest: float) -> bool:
    return bool(lowest >= -BETA_SLACK and highest <= 1 + BETA_SLACK)


def check_betas(lowest: float, highest: float, where: str) -> None:
    """Refuse a matrix whose range shows that it does not hold betas."""
    if np.isnan(lowest):
        raise InputError(f"Every value in {where} is missing.")
    if are_betas(lowest, highest):
        return
    if lowest >= 0 and highest <= 100:
        advice = "For percentages, read the file with values='percent' (--values percent)."
    elif lowest >= 0:
        advice = "They look like intensities or counts."
    elif max(-lowest, highest) <= 1:
        advice = (
            "They look centred, which cannot be undone; use the original betas. For bisulfite minus "
            "oxidative bisulfite, read the file with modification='5hmC' (--modification 5hmC)."
        )
    else:
        advice = "For M-values, read the file with values='m' (--values m)."
    raise InputError(
        f"The values in {where} run from {lowest:.4g} to {highest:.4g}, so they are not betas (0 to 1). "
        + advice
    )


def record_step(adata: AnnData, name: str, **details: Any) -> None:
    """Append to the cohort's history. Each step is JSON text, which every storage format can hold."""
    info = metadata(adata)
    step = json.dumps({"step": name, **details}, default=str)
    # A new dict, since slices of one cohort share the old one.
    adata.uns[KEY] = {**info, "steps": [*info.get("steps", []), step]}


def steps(adata: AnnData) -> list[dict[str, Any]]:
    """The steps applied to a cohort, oldest first."""
    return [json.loads(step) for step in adata.uns.get(KEY, {}).get("steps", [])]


def genome_of(adata: AnnData) -> str:
    return adata.uns.get(KEY, {}).get("genome", UNKNOWN)
