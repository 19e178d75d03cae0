"""The samples, tumours and controls at their shared sites, with the references dealt into folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.names import find_column
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.record import Preparation
from methbridge.cohort.shared_sites import CohortValues, Readings, shared_sites
from methbridge.cohort.sites import on_sex_chromosomes
from methbridge.matrix.blocks import evenly_spaced
from methbridge.pp.cleaning import cleaned_copy
from methbridge.pp.studies import preparation_of
from methbridge.study.columns import as_levels, as_text, require_column, subject_ids

SAMPLES, TUMORS, CONTROLS = "the samples", "the tumours", "the controls"
FOLDS = 10
# A sample whose values at so many sites are another's is that sample, whatever its name.
_FINGERPRINT_SITES, _FEWEST_LEVELS = 500, 10


@dataclass(frozen=True, eq=False)
class Group:
    """A cohort's samples that pass the quality checks. `members` is the shared sites by its columns."""

    obs: pd.DataFrame
    values: CohortValues
    members: sparse.csr_array
    kinds: pd.Categorical
    subjects: pd.Series
    purities: Array
    preparation: Preparation

    @classmethod
    def of(
        cls,
        adata: AnnData,
        name: str,
        members: sparse.csr_array,
        *,
        condition: str | None,
        subject: str | None,
        purity: str | float,
    ) -> Self:
        """A reference without a kind, or a tumour without a purity, is left out."""
        column = condition and _column(adata.obs, condition, "condition")
        kinds = as_text(adata.obs[column]) if column else pd.Series(name, adata.obs_names)
        kinds = kinds.groupby(as_levels(kinds)).transform("first")
        purities = _purities(adata.obs, purity)
        causes = failure_causes(adata.obs).mask(kinds.isna(), f"no {column}")
        causes = causes.mask(np.isnan(purities), f"no {purity}")
        rows, subjects = usable_samples(adata.obs, name, subject, causes)
        values, kinds = CohortValues.of(adata, name).take_rows(rows), pd.Categorical(kinds.iloc[rows])
        return cls(
            adata.obs.iloc[rows], values, members, kinds, subjects, purities[rows], preparation_of(adata)
        )

    @property
    def is_sequenced(self) -> bool:
        return self.values.coverage is not None

    def read(self, sites: Index | slice) -> Readings:
        return self.values.pooled(self.members[sites])

    def identities(self) -> list[set[str | bytes]]:
        """What each sample is known by: its name, its subject and its values."""
        betas = self.read(evenly_spaced(np.arange(self.members.shape[0]), _FINGERPRINT_SITES)).betas
        return [
            {
                name.casefold(),
                subject.casefold(),
                *([row.tobytes()] if len(np.unique(row)) >= _FEWEST_LEVELS else []),
            }
            for (name, subject), row in zip(self.subjects.rename(str).items(), betas.round(3), strict=True)
        ]


def usable_samples(
    obs: pd.DataFrame, name: str, subject: str | None, causes: pd.Series | None = None
) -> tuple[Index, pd.Series]:
    """The rows without a cause to leave them out, and their subjects. A sample without one is its own."""
    causes = failure_causes(obs) if causes is None else causes
    for cause, left_out in causes.groupby(causes):
        warn(f"Left out of {name} ({cause}): {listing(left_out.index)}.")
    if not len(rows := np.flatnonzero(causes.isna())):
        raise InputError(f"None of {name} can be used: {listing(causes.unique())}.")
    column, names = subject and _column(obs, subject, "subject"), obs.index.to_series().astype(object)
    return rows, (subject_ids(obs[column]).fillna(names) if column else names).iloc[rows]


def _column(obs: pd.DataFrame, name: str, argument: str) -> str | None:
    """A cohort may lack a column, unless it is asked for by another name than the default."""
    return find_column(obs.columns, name) if name == argument else require_column(obs, name, argument)


def _purities(obs: pd.DataFrame, purity: str | float) -> Array:
    given = obs[require_column(obs, purity, "purity")] if isinstance(purity, str) else purity
    purities = pd.to_numeric(pd.Series(given, obs.index, dtype=object), errors="coerce").to_numpy(np.float64)
    if (odd := (purities <= 0) | (purities > 1)).any():
        raise InputError(f"A purity is a share above 0 and up to 1, and {purities[odd][0]:g} is not.")
    return purities


def read_groups(
    cohorts: Mapping[str, AnnData], *, condition: str, subject: str | None, purity: str | float, clean: bool
) -> dict[str, Group]:
    """X and Y are left out, since they would tell the sexes of the references apart."""
    for name, adata in cohorts.items():
        check_cohort(adata, name)
    cohorts = {name: cleaned_copy(adata, clean, judges_missing=False) for name, adata in cohorts.items()}
    sites, members = shared_sites(cohorts, reliable=clean)
    if not len(autosomal := np.flatnonzero(~on_sex_chromosomes(sites))):
        raise InputError("The cohorts share no reliable site outside X and Y.")
    return {
        name: Group.of(
            adata,
            name,
            own[autosomal],
            condition=None if name == SAMPLES else condition,
            subject=subject,
            purity=purity if name == TUMORS else 1,
        )
        for (name, adata), own in zip(cohorts.items(), members, strict=True)
    }


@dataclass(frozen=True, eq=False)
class Folds:
    """Each reference's fold. A subject has one fold, and the subjects of each kind are dealt out in turn."""

    tumors: Index
    controls: Index

    @classmethod
    def of(cls, tumors: Group, controls: Group) -> Self:
        ordered = [
            group.subjects.iloc[np.lexsort((group.subjects, group.kinds.codes))]
            for group in (controls, tumors)
        ]
        subjects = pd.Index(pd.concat(ordered).unique())
        return cls(*(subjects.get_indexer(group.subjects) % FOLDS for group in (tumors, controls)))

    def holding(self, samples: Group, tumors: Group, controls: Group) -> list[frozenset[int]]:
        """For each sample, the folds that hold it or its subject."""
        known = dict[str | bytes, set[int]]()
        for group, folds in ((tumors, self.tumors), (controls, self.controls)):
            for identities, fold in zip(group.identities(), folds.tolist(), strict=True):
                for identity in identities:
                    known.setdefault(identity, set()).add(fold)
        return [frozenset().union(*(known.get(each, ()) for each in own)) for own in samples.identities()]

    def kept(self, left_out: frozenset[int]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which tumours and which controls are in the other folds."""
        return ~np.isin(self.tumors, list(left_out)), ~np.isin(self.controls, list(left_out))

    def others(self, left_out: frozenset[int]) -> list[int]:
        return sorted({*self.tumors.tolist(), *self.controls.tolist()} - left_out)

    def require_enough(self, left_out: frozenset[int]) -> None:
        """Calibration holds out one more fold, and must still have a tumour and the controls' spread."""
        for name, folds, fewest in ((TUMORS, self.tumors, 2), (CONTROLS, self.controls, 3)):
            if (found := len(set(folds.tolist()) - left_out)) < fewest:
                besides = ", besides those of the sample that is estimated" if left_out else ""
                raise InputError(
                    f"There must be at least {fewest} subjects among {name}{besides}. They have "
                    f"{count(found, 'subject')}."
                )
