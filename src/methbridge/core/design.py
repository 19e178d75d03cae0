"""The study design on plain arrays: who is a case, who shares a subject, and what to adjust for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from methbridge.core.arrays import column_basis
from methbridge.core.errors import InputError, listing

SUBJECT = "subject"


@dataclass(frozen=True, eq=False)
class Design:
    """One entry a sample: `is_case`, a subject code from 0 up, and numeric covariate columns.

    `table` is what they were built from.
    """

    is_case: NDArray[np.bool_]
    subjects: NDArray[np.intp]
    covariates: NDArray[np.float64]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def build(cls, is_case: NDArray[np.bool_], table: pd.DataFrame | None = None) -> Self:
        """From a table whose column `subject`, if any, names subjects, and whose others are covariates."""
        if table is None:
            table = pd.DataFrame(index=range(len(is_case)))
        if len(table) != len(is_case):
            raise InputError(f"The design has {len(table)} rows for {len(is_case)} samples.")
        subjects = np.full(len(table), -1)
        if SUBJECT in table:
            subjects = pd.factorize(table[SUBJECT], sort=True)[0]
        unknown = subjects < 0
        subjects[unknown] = subjects.max() + 1 + np.arange(unknown.sum())
        covariates = table.drop(columns=SUBJECT, errors="ignore")
        columns = [np.empty((len(table), 0)), *(encode(covariates[name]) for name in covariates)]
        design = cls(is_case, subjects, np.hstack(columns), table)
        design._check_estimable()
        return design

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(str(name) for name in self.table if name != SUBJECT)

    def _check_estimable(self) -> None:
        for role, members in (("case", self.is_case), ("control", ~self.is_case)):
            if len(np.unique(self.subjects[members])) < 2:
                what = "only one sample" if members.sum() == 1 else "samples of only one subject"
                raise InputError(f"The {role} group has {what}; each group needs at least two subjects.")
        if np.abs(self.adjust(self.is_case.astype(np.float64))).max() < 1e-8:
            raise InputError(
                f"The condition is confounded with the covariates ({listing(self.covariate_names)}): "
                "they predict it exactly, so no difference is left to test."
            )

    @cached_property
    def nuisance_basis(self) -> NDArray[np.float64]:
        """Orthonormal columns that span the intercept and the covariates."""
        return column_basis(np.column_stack([np.ones(len(self.is_case)), self.covariates]))

    def adjust(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """What the intercept and the covariates leave of `values`."""
        return values - self.nuisance_basis @ (self.nuisance_basis.T @ values)

    @cached_property
    def model_matrix(self) -> NDArray[np.float64]:
        """The nuisance columns, then the case indicator."""
        return np.column_stack([self.nuisance_basis, self.is_case])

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


def encode(covariate: pd.Series) -> NDArray[np.float64]:
    """A standardised column for numbers, and one indicator a level for anything else."""
    numeric = pd.api.types.is_numeric_dtype(covariate)
    missing = ~np.isfinite(covariate.astype(float)) if numeric else covariate.isna()
    if missing.any():
        raise InputError(
            f"Covariate {covariate.name!r} is missing for {listing(covariate.index[missing])}; "
            "fill it in or leave those samples out."
        )
    if not numeric:
        return pd.get_dummies(covariate).to_numpy(dtype=np.float64)
    values = covariate.to_numpy(dtype=np.float64)[:, None]
    return (values - values.mean()) / (values.std() or 1)
