"""How a cohort's `obs` records the quality of its samples."""

import pandas as pd

from methbridge.cohort.contract import FAILED
from methbridge.cohort.names import find_column
from methbridge.cohort.sites import marked

# The columns of `obs` with this prefix measure a sample's quality, and say nothing of the study.
PREFIX = "qc_"
# Why a sample has failed the quality checks, or missing if it has passed.
QC_FAILED = "qc_failed"


class SampleFinding(str):
    """The text of a warning that a report need not show, since its table of samples says the same."""

    def __str__(self) -> str:
        return self


def measures_quality(column: object) -> bool:
    return str(column).startswith(PREFIX) or column in ("sex_score", "cell_fit_error")


def failure_causes(obs: pd.DataFrame) -> pd.Series:
    """Why each sample takes part in no analysis, or None."""
    causes = obs[QC_FAILED].astype(object) if QC_FAILED in obs else pd.Series(None, obs.index, dtype=object)
    return causes.mask(marked(obs, FAILED) & causes.isna(), "normalisation failed")


def own_names(obs: pd.DataFrame) -> pd.Series:
    """What the lab calls each sample, where its id is that of a file or a chip position."""
    ids = obs.index.to_series().astype(str)
    column = find_column(obs.columns, "Sample_Name", "sample", "Sample_ID")
    return ids if column is None else obs[column].astype(object).where(obs[column].notna(), ids).map(str)


def full_names(obs: pd.DataFrame) -> pd.Series:
    """The lab's name, with the id after it if that is another."""
    names, ids = own_names(obs), obs.index.astype(str)
    return names.where(names == ids, names + " (" + ids + ")")
