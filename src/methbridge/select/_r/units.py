"""Independent units for R packages that have no model of repeated samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, warn
from methbridge.matrix.algebra import column_basis
from methbridge.study.design import Design
from methbridge.study.study import Study


class Units(NamedTuple):
    """`members` is units by samples. `model` has subjects' effects, other nuisance columns, and the tested.

    The first `n_subject_columns` are the contrasts between subjects.
    """

    members: sparse.csr_array
    model: Array
    n_subject_columns: int

    def means(self, values: Array) -> Array:
        """Sites by units, from samples by sites. A unit is missing only where all its samples are."""
        observed = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return (self.members @ np.where(observed, values, 0) / (self.members @ observed)).T

    def read_counts(self, study: Study, columns: Index) -> tuple[Array, Array]:
        """The methylated and all reads, sites by units."""
        assert study.coverage is not None
        betas = study.matrix.take_sites(columns)
        depth = np.where(np.isnan(betas), 0, np.nan_to_num(study.coverage.take_sites(columns)))
        return (self.members @ np.nan_to_num(np.round(betas * depth))).T, (self.members @ depth).T


def independent_units(design: Design, method: str) -> Units:
    """Pool a subject's samples that share their tested value. Units follow the subjects' names.

    Subjects get fixed effects if the tested value varies within every one. Otherwise pairs of a case and a
    control stay apart, which costs only power, and a subject's samples of any other trait are pooled.
    """
    tested = design.tested[:, 0]
    keys, unit = np.unique(np.column_stack([design.subjects, tested]), axis=0, return_inverse=True)
    subjects = keys[:, 0].astype(np.intp)
    per_subject = np.bincount(subjects)
    is_paired = per_subject.min() > 1
    if not is_paired and per_subject.max() > 1:
        if len(np.unique(tested)) > 2:
            unit = design.subjects
        else:
            warn(f"{method} ignores that some samples are paired; r.limma uses it.")
    members = sparse.csr_array((np.ones(len(tested)), (unit.ravel(), np.arange(len(tested)))))
    pooled = members @ np.column_stack([design.covariates, tested]) / members.sum(axis=1)[:, None]
    covariates, intercept = pooled[:, :-1], np.ones((len(pooled), int(design.has_intercept)))
    indicators = np.eye(len(per_subject))[subjects] if is_paired else np.empty((len(pooled), 0))
    held = np.hstack([indicators[:, intercept.shape[1] :], intercept])
    # Covariates that the other columns hold already drop out.
    covariates = covariates / np.abs(covariates).max(axis=0, initial=0).clip(1e-300)
    rest = covariates - held @ np.linalg.lstsq(held, covariates)[0]
    basis = column_basis(rest[:, np.abs(rest).max(axis=0, initial=0) > 1e-8])
    model = np.column_stack([held, basis, pooled[:, -1]])
    if np.linalg.matrix_rank(model) < model.shape[1] or len(model) <= model.shape[1]:
        raise InputError(f"{method} has no degrees of freedom left: use fewer covariates, or more subjects.")
    return Units(members, model, held.shape[1] - intercept.shape[1])


def observed_ranks(has_reads: NDArray[np.bool_], model: Array) -> Index:
    """For each site, the rank of `model` on the units that have reads."""
    patterns, of_site = np.unique(has_reads, axis=0, return_inverse=True)
    return np.array([np.linalg.matrix_rank(model * pattern[:, None]) for pattern in patterns])[of_site]
