"""The study's model with independent rows, in which factors and permutations can ignore the subjects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge.matrix.algebra import column_basis
from methbridge.stats.linear_model import FIXED_SUBJECTS, fit_sites
from methbridge.study.design import Design


@dataclass(frozen=True, eq=False)
class WhitenedModel:
    """Shrinking each subject's mean by √((1 - ρ) / (1 + (m - 1) ρ)) leaves its m samples uncorrelated."""

    design: Design
    correlation: float

    def whiten(self, values: Array, power: int = 1) -> Array:
        """A `power` of -1 undoes it, but for the means that fixed effects have taken out."""
        if not (self.design.has_repeats and self.correlation):
            return values
        within = self.design.within_subjects(values)
        if self.correlation == FIXED_SUBJECTS:
            return within
        sizes = np.bincount(self.design.subjects)[self.design.subjects, None]
        shrinkage = (1 - self.correlation) / (1 + (sizes - 1) * self.correlation)
        return within + shrinkage ** (power / 2) * (values - within)

    @cached_property
    def nuisance(self) -> Array:
        basis = self.design.nuisance_basis
        return column_basis(self.whiten(basis)) if self.design.has_repeats else basis

    @cached_property
    def contrasts(self) -> Array:
        """Orthonormal columns that span what the covariates leave of the tested ones, and point their way."""
        tested = self.whiten(self.design.tested)
        left = tested - self.nuisance @ (self.nuisance.T @ tested)
        left /= np.linalg.norm(left, axis=0).clip(1e-300)
        return left if left.shape[1] == 1 else column_basis(left)

    @cached_property
    def basis(self) -> Array:
        return np.column_stack([self.nuisance, self.contrasts])

    @property
    def df(self) -> int:
        absorbed = self.design.n_subjects if self.correlation == FIXED_SUBJECTS else 0
        return len(self.basis) - absorbed - self.basis.shape[1]

    def residuals(self, whitened: Array) -> Array:
        if self.correlation == FIXED_SUBJECTS:
            whitened = self.design.within_subjects(whitened)
        explained = self.basis @ (self.basis.T @ whitened)
        return np.subtract(whitened, explained, out=explained)

    def fit_sites(
        self, values: Array, complete: NDArray[np.bool_], weights: Array | None, *, compiled: bool = False
    ) -> Array:
        return fit_sites(values, complete, self.design, self.correlation, weights, compiled=compiled)
