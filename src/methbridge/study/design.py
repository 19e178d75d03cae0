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
from methbridge.study.columns import SUBJECT, describe_covariate, encode_all, subject_codes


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
    table
        The columns of the sheet that the covariates were built from, by sample id.
    """

    tested: Array
    covariates: Array
    subjects: Index
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    has_intercept: bool = True

    @classmethod
    def build(cls, classes: ArrayLike, table: pd.DataFrame | None = None) -> Self:
        """`classes` number the groups from 0, the controls. In `table`, all but `subject` are covariates."""
        classes = np.asarray(classes, dtype=np.intp)
        if table is None:
            table = pd.DataFrame(index=range(len(classes)))
        covariates = table.drop(columns=SUBJECT, errors="ignore")
        return cls(
            tested=(classes[:, None] == np.arange(1, max(classes.max(), 1) + 1)).astype(np.float64),
            covariates=encode_all(covariates),
            subjects=subject_codes(table.index, table.get(SUBJECT)),
            table=covariates,
        )._checked()

    def take(self, rows: Index) -> Self:
        covariates = self.covariates[rows]
        return replace(
            self,
            tested=self.tested[rows],
            covariates=covariates[:, np.ptp(covariates, axis=0) > 0],
            subjects=np.unique(self.subjects[rows], return_inverse=True)[1],
            table=self.table.iloc[rows],
        )._checked()

    def joining(self, sets: Index) -> Self:
        """With one subject for all subjects that have samples in the same one of `sets`."""
        graph = sparse.coo_array((np.ones(len(sets)), (self.subjects, sets))).tocsr()
        joined = sparse.csgraph.connected_components(graph @ graph.T, directed=False)[1]
        return replace(self, subjects=joined[self.subjects].astype(np.intp))._checked()

    def against_the_rest(self, number: int) -> Self:
        """Of several groups, the contrast of one with all others."""
        return replace(self, tested=(self.classes == number)[:, None].astype(np.float64))._checked()

    @cached_property
    def classes(self) -> Index:
        return (self.tested @ np.arange(1, self.n_classes)).astype(np.intp)

    @property
    def n_classes(self) -> int:
        return self.tested.shape[1] + 1

    @cached_property
    def is_case(self) -> NDArray[np.bool_]:
        return self.classes > 0

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.table))

    @property
    def covariates_read_as(self) -> dict[str, str]:
        return {str(name): describe_covariate(values) for name, values in self.table.items()}

    def _checked(self) -> Self:
        for number in reversed(range(self.n_classes)):
            members = self.classes == number
            if len(np.unique(self.subjects[members])) < 2:
                group = "One group" if self.n_classes > 2 else f"The {'case' if number else 'control'} group"
                what = "only one sample" if members.sum() == 1 else "samples of only one subject"
                raise InputError(f"{group} has {what}; each group needs at least two subjects.")
        if np.abs(self.adjust(self.tested)).max(axis=0).min() < 1e-8:
            raise InputError(
                f"The condition is confounded with the covariates ({listing(self.covariate_names)}): "
                "they predict it exactly, so no difference is left to test."
            )
        return self

    @cached_property
    def nuisance_basis(self) -> Array:
        """Orthonormal columns that span the intercept and the covariates."""
        return column_basis(
            np.hstack([np.ones((len(self.tested), int(self.has_intercept))), self.covariates])
        )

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
        """Whether the sample's subject has both a case and a control sample."""
        has_both = (self.membership @ self.is_case > 0) & (self.membership @ ~self.is_case > 0)
        return has_both[self.subjects]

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
