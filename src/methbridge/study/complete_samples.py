"""The one rule for which samples take part in a study."""

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.quality import failure_causes


def complete_samples(
    obs: pd.DataFrame, variables: pd.DataFrame, unwanted: pd.Series | None = None
) -> tuple[Index, dict[str, list[str]]]:
    """The rows that pass the quality checks and have all `variables`, and by reason the ids of the others.

    `unwanted` has a reason for each sample that the user has not asked for.
    """
    causes = failure_causes(obs)
    reasons = causes.copy() if unwanted is None else causes.where(causes.notna(), unwanted)
    for name, values in variables.items():
        reasons[reasons.isna() & values.isna()] = f"no {name}"
    left_out = {str(reason): list(map(str, ids)) for reason, ids in reasons.groupby(reasons).groups.items()}
    told = {reason: f"{reason}: {listing(ids)}" for reason, ids in left_out.items()}
    if left_out and reasons.isna().sum() < 3:
        raise InputError(f"Fewer than three samples can be used ({'; '.join(told.values())}).")
    # The quality checks name their failures themselves.
    if len(untold := reasons[causes.isna()].dropna()):
        warn(
            f"Left out {count(len(untold), 'sample')} ({'; '.join(map(told.__getitem__, untold.unique()))})."
        )
    return np.flatnonzero(reasons.isna()), left_out
