"""The cleaning that every workflow starts with, unless it is told not to."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from methbridge._runtime.errors import InputError, listing, quiet, warn
from methbridge.cohort.contract import MOST_MISSING, check_cohort, record_step
from methbridge.cohort.names import find_column
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.quality import QC_FAILED, failure_causes, full_names
from methbridge.cohort.sites import EXTREME_DEPTH, OFTEN_UNDETECTED, marked
from methbridge.cohort.state import set_state, state_of
from methbridge.matrix.layers import sharing_values
from methbridge.pp._detection import Undetected, mask_undetected
from methbridge.pp._findings import check_identities, finding_notes, findings
from methbridge.pp._step import editable
from methbridge.pp.sample_quality import mark_failures

__all__ = [
    "clean",
    "cleaned_copy",
    "finding_notes",
    "findings",
    "for_prediction",
    "for_study",
    "warn_of_failures",
]


def clean(adata: AnnData, *, copy: bool = False) -> AnnData | None:
    """Mask undetected values, and mark failed samples and unreliable probes. Nothing is removed.

    The workflows of `mb.tl` do this themselves, to a copy, unless they get `clean=False`. A cohort that has
    been cleaned stays as it is.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `obs["qc_failed"]` gives the cause for each sample that
    analyses leave out. In `var`, `snp`, `cross_reactive`, `masked`, `often_undetected` and `extreme_depth`
    mark the sites that they do not select.

    Examples
    --------
    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", samples="idats/sheet.csv", annotation=annotation)
    >>> mb.pp.clean(adata)
    >>> int(adata.obs["qc_failed"].count())
    1

    To keep a sample that has failed, clear its cause.

    >>> adata.obs["qc_failed"] = None
    """
    adata = editable(adata, copy)
    _clean(adata, against_others=True)
    return adata if copy else None


def _clean(adata: AnnData, *, against_others: bool) -> None:
    if (flagged := with_published_flags(adata.var)) is not adata.var:
        adata.var = flagged
    if state_of(adata).cleaned:
        return
    mark_failures(adata, against_others=against_others)
    if (undetected := Undetected(adata)).views:
        passed = np.flatnonzero(adata.obs[QC_FAILED].isna())
        adata.var[OFTEN_UNDETECTED] = undetected.site_counts(passed) > MOST_MISSING * len(passed)
        mask_undetected(adata)
    set_state(adata, replace(state_of(adata), cleaned=True))
    record_step(
        adata,
        "clean",
        failed_samples=adata.obs[QC_FAILED].dropna().to_dict(),
        extreme_depth_sites=int(marked(adata.var, EXTREME_DEPTH).sum()),
    )


def for_study(adata: AnnData, *, clean: bool = True, subject: str | None = "subject") -> AnnData:
    """The cohort as a workflow is to see it, with a warning of the findings. `adata` is not changed."""
    adata = cleaned_copy(adata, clean, judges_missing=True)
    if clean and (causes := failure_causes(adata.obs)).notna().all():
        raise InputError(
            f"Every sample fails the quality checks, for {listing(causes.unique())}. To analyse them all "
            "the same, pass clean=False (--no-clean)."
        )
    return _checked(adata, subject) if clean else adata


def for_prediction(adata: AnnData, *, clean: bool = True) -> AnnData:
    """As `for_study`, but a model has its own limit for missing values, and there may be no subjects."""
    adata = cleaned_copy(adata, clean, judges_missing=False)
    subject = find_column(adata.obs.columns, "subject")
    return _checked(adata, subject, genotypes=subject is not None) if clean else adata


def warn_of_failures(adata: AnnData) -> None:
    """For a model that must go on reading the values as they are."""
    with quiet():
        mark_failures(adata := sharing_values(adata, obs=adata.obs, var=adata.var), against_others=False)
    if len(failed := adata.obs[QC_FAILED].dropna()):
        told = full_names(adata.obs)[failed.index] + ": " + failed.astype(str)
        warn(
            "The model is older than the quality checks and still calls every sample. Do not trust its calls "
            f"for {listing(told, 10, 120)}. Train it again to have such samples left out."
        )


def _checked(adata: AnnData, subject: str | None, *, genotypes: bool = True) -> AnnData:
    check_identities(adata, subject, genotypes=genotypes)
    for note in finding_notes(adata.obs):
        warn(note)
    return adata


def cleaned_copy(adata: AnnData, clean: bool, *, judges_missing: bool) -> AnnData:
    """Without cleaning the flags are still shown, but they decide nothing."""
    check_cohort(adata)
    adata = sharing_values(adata, obs=adata.obs, var=with_published_flags(adata.var))
    if clean:
        _clean(adata, against_others=judges_missing)
    else:
        adata.obs = adata.obs.drop(columns=QC_FAILED, errors="ignore")
        set_state(adata, replace(state_of(adata), cleaned=False))
    return adata
