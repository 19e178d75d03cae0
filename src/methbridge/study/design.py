"""The study design on plain arrays: what is tested, what is adjusted for, and who shares a subject."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, listing
from methbridge.matrix.algebra import column_basis
from methbridge.study.columns import SUBJECT, encode_all, subject_codes

# Sparse products pay for columns that are nonzero in at most this share of the samples, if there are enough.
_SPARSE_SHARE, _FEWEST_SPARSE = 0.1, 16
# Of a normally distributed trait, so few subjects give over half of the information in under 1% of studies.
_MOST_DOMINANT, _DOMINANT_SHARE = 5, 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """A linear model with one row a sample.

    Attributes
    ----------
    tested
        The columns whose coefficients are tested. For groups, an indicator of each but the first.
    covariates
        The other columns, without the intercept.
    subjects
        Codes from 0 up. They follow the subjects' names, so that the order of the samples has no say.
    classes
        Each sample's group, from 0 up. Where a trait is tested, all samples are in one.
    compares_classes
        Whether `tested` is just the groups' indicators, as every classifier and most selectors need.
    contrasts
        The effects to report, one a row, as weights of the tested coefficients.
    survival
        For a Cox model, each sample's time and whether it ends with the event, and then any stratum.
    blocks
        Their codes where the formula gives the subjects fixed effects. `subjects` are then all different.
    replicate_sets
        A code that the samples share which are one DNA, if there are any.
    table
        The columns of the sheet that the covariates were built from, by sample id.
    """

    tested: Array
    covariates: Array
    subjects: Index
    classes: Index
    compares_classes: bool = False
    contrasts: Array = field(default_factory=lambda: np.eye(1))
    survival: Array | None = None
    blocks: Index | None = None
    replicate_sets: Index | None = None
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    has_intercept: bool = True

    @classmethod
    def build(cls, classes: ArrayLike, table: pd.DataFrame | None = None, n_classes: int = 2) -> Self:
        """`classes` number the groups from 0, the controls. In `table`, all but `subject` are covariates."""
        classes = np.asarray(classes, dtype=np.intp)
        if table is None:
            table = pd.DataFrame(index=range(len(classes)))
        covariates, n_tested = table.drop(columns=SUBJECT, errors="ignore"), max(classes.max(), n_classes - 1)
        return cls(
            tested=(classes[:, None] == np.arange(1, n_tested + 1)).astype(np.float64),
            classes=classes,
            compares_classes=True,
            contrasts=np.eye(n_tested),
            covariates=encode_all(covariates),
            subjects=subject_codes(table.index, table.get(SUBJECT)),
            table=covariates,
        ).checked()

    def take(self, rows: Index) -> Self:
        covariates = self.covariates[rows]
        return replace(
            self,
            tested=self.tested[rows],
            covariates=covariates[:, np.ptp(covariates, axis=0) > 0],
            subjects=np.unique(self.subjects[rows], return_inverse=True)[1],
            classes=self.classes[rows],
            survival=None if self.survival is None else self.survival[rows],
            blocks=None if self.blocks is None else self.blocks[rows],
            replicate_sets=None if self.replicate_sets is None else self.replicate_sets[rows],
            table=self.table.iloc[rows],
        ).checked()

    def averaging_replicates(self) -> tuple[Self, sparse.csr_array | None]:
        """One row for each set of replicates that are alike in what is tested, and the matrix that averages.

        They differ only by technical noise, which would pass for the noise between people.
        """
        if self.replicate_sets is None:
            return self, None
        traits = np.column_stack([self.replicate_sets, self.classes, self.tested])
        _, firsts, unit, sizes = np.unique(
            traits, axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        if len(firsts) == len(unit):
            return self, None
        means = sparse.csr_array((1 / sizes[unit], (unit, np.arange(len(unit)))))
        averaged = replace(self, covariates=(means @ self.covariates)[unit], replicate_sets=None)
        return averaged.take(firsts), means

    def against_the_rest(self, number: int) -> Self:
        """Of several groups, the contrast of one with all others."""
        classes = (self.classes == number).astype(np.intp)
        return replace(self, tested=classes[:, None] * 1.0, classes=classes, contrasts=np.eye(1)).checked()

    def adjusted_for(self, factors: Array) -> Self:
        """With hidden factors. They stay out of the list of covariates, which is the user's."""
        return replace(self, covariates=np.hstack([self.covariates, factors])) if factors.size else self

    @property
    def n_tested(self) -> int:
        return self.tested.shape[1]

    @property
    def n_classes(self) -> int:
        return self.n_tested + 1 if self.compares_classes else int(self.classes.max()) + 1

    @property
    def has_one_effect(self) -> bool:
        return self.contrasts.shape == (1, 1)

    @property
    def has_two_groups(self) -> bool:
        return self.compares_classes and self.n_tested == 1

    @cached_property
    def tests_only_classes(self) -> bool:
        """Unlike a trait, or its product with a factor, which also varies within a class."""
        return len(np.unique(np.c_[self.tested, self.classes], axis=0)) <= self.n_classes

    @property
    def tests_one_trait(self) -> bool:
        return self.n_tested == 1 and not self.tests_only_classes

    @cached_property
    def is_case(self) -> NDArray[np.bool_]:
        return self.classes > 0

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.table))

    def checked(self) -> Self:
        for number in reversed(range(self.n_classes if self.compares_classes else 0)):
            members = self.classes == number
            if len(np.unique(self.subjects[members])) < 2:
                group = "One group" if self.n_classes > 2 else f"The {'case' if number else 'control'} group"
                sizes = {0: "no sample left", 1: "only one sample"}
                what = sizes.get(members.sum(), "samples of only one subject")
                raise InputError(f"{group} has {what}; each group needs at least two subjects.")
        is_confounded = np.abs(self.adjust(self.tested)).max(axis=0) <= 1e-8 * np.ptp(self.tested, axis=0)
        if is_confounded.any() if self.compares_classes else is_confounded.all():
            raise InputError(
                f"{'The condition' if self.compares_classes else 'What is tested'} is confounded with the "
                f"covariates ({listing(self.covariate_names)}): "
                "they predict it exactly, so no difference is left to test."
            )
        return self

    @cached_property
    def nuisance_basis(self) -> Array:
        """Orthonormal columns that span the intercept and the covariates."""
        return column_basis(
            np.hstack([np.ones((len(self.tested), int(self.has_intercept))), self.covariates])
        )

    @cached_property
    def nuisance_parts(self) -> tuple[sparse.csr_array, Array]:
        """The same span as sparse columns of unit length, such as slides', and a basis of the others."""
        # A standardised indicator is sparse again once its usual value is taken off.
        shifted = self.covariates - self.has_intercept * np.median(self.covariates, axis=0)
        is_sparse = shifted.any(axis=0) & (np.count_nonzero(shifted, axis=0) <= _SPARSE_SHARE * len(shifted))
        if is_sparse.sum() < _FEWEST_SPARSE:
            return sparse.csr_array((len(shifted), 0)), self.nuisance_basis
        levels = sparse.csr_array(shifted[:, is_sparse] / np.linalg.norm(shifted[:, is_sparse], axis=0))
        intercept = np.ones((len(shifted), int(self.has_intercept)))
        return levels, column_basis(np.hstack([intercept, self.covariates[:, ~is_sparse]]))

    @cached_property
    def tested_basis(self) -> Array:
        """Orthonormal columns that span what the intercept and the covariates leave of the tested ones."""
        ranges = np.ptp(self.tested, axis=0)
        return column_basis(self.adjust(self.tested / np.where(ranges > 0, ranges, 1)))

    @property
    def dominant_samples(self) -> Index:
        """Those of the few subjects, if any, whose extreme trait gives over half of the information."""
        if not self.tests_one_trait or self.survival is not None:
            return np.empty(0, np.intp)
        shares = self.membership @ np.square(self.tested_basis[:, 0])
        few = np.argsort(-shares)[: min(_MOST_DOMINANT, int(_DOMINANT_SHARE * len(shares)))]
        return np.flatnonzero(np.isin(self.subjects, few) & (shares[few].sum() > 0.5))

    def adjust(self, values: NDArray[Any]) -> Array:
        """What the intercept and the covariates leave of `values`."""
        return values - self.nuisance_basis @ (self.nuisance_basis.T @ values)

    @cached_property
    def model_matrix(self) -> Array:
        """The nuisance columns, then the tested ones."""
        return np.hstack([self.nuisance_basis, self.tested])

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Subjects by samples: multiplying by it sums over each subject's samples."""
        n_samples = len(self.subjects)
        return sparse.csr_array((np.ones(n_samples), (self.subjects, np.arange(n_samples))))

    @cached_property
    def is_paired(self) -> NDArray[np.bool_]:
        """Whether the subject's samples differ in what is tested, as a case and a control do."""
        first = np.unique(self.subjects, return_index=True)[1][self.subjects]
        traits = np.column_stack([self.tested, self.classes])
        return (self.membership @ (traits != traits[first]).any(axis=1) > 0)[self.subjects]

    @cached_property
    def is_within_subjects(self) -> bool:
        """Whether each subject can have a fixed effect, at little cost to the test."""
        if not self.is_paired.all() or self.has_two_groups:
            return bool(self.is_paired.all())
        # Age differs between a subject's visits too, but far more between subjects.
        return bool(np.linalg.svd(self.within_subjects(self.tested_basis), compute_uv=False).min() ** 2 > 0.5)

    def within_subjects(self, values: NDArray[Any]) -> Array:
        """Each sample's difference from the mean of its subject."""
        return values - (self.subject_means(np.ones(len(values), dtype=bool)) @ values)[self.subjects]

    @cached_property
    def pairs(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows of the case and of the control, for every two such samples of one subject."""
        cases, controls = np.flatnonzero(self.is_case), np.flatnonzero(~self.is_case)
        case_at, control_at = (self.membership[:, cases].T @ self.membership[:, controls]).nonzero()
        return cases[case_at], controls[control_at]

    @property
    def n_subjects(self) -> int:
        return self.membership.shape[0]

    @property
    def n_pairs(self) -> int:
        """The number of subjects seen in both conditions."""
        return len(np.unique(self.subjects[self.is_paired]))

    @property
    def has_repeats(self) -> bool:
        return self.n_subjects < len(self.subjects)

    def subject_means(self, among: NDArray[np.bool_]) -> sparse.csr_array:
        """`membership`, weighted to average the samples in `among`, for the subjects that have one."""
        counts = self.membership @ among
        return self.membership.multiply(among / np.maximum(counts, 1)[self.subjects]).tocsr()[counts > 0]
