"""The sparse group lasso penalty λ₁ ‖β‖₁ + λ₂ Σ √d ‖β_g‖₂."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Shrinkage:
    """The penalty's proximal operator on some sites: a soft threshold for each site, then for each gene."""

    def __init__(self, lambda_1: float, groups: Tensor, limits: Tensor) -> None:
        self._lambda_1, self._groups, self._limits = lambda_1, groups, limits

    def __call__(self, values: Tensor, step: float) -> Tensor:
        values = torch.nn.functional.softshrink(values, step * self._lambda_1)
        norms = torch.zeros_like(self._limits).scatter_add_(0, self._groups, values.square()).sqrt_()
        kept = (1 - step * self._limits / norms.clamp_(min=1e-300)).clamp_(min=0)
        return values * kept.take(self._groups)


@dataclass(frozen=True, eq=False)
class SparseGroupPenalty:
    lambda_1: float
    lambda_2: float
    groups: NDArray[np.intp]

    @property
    def limits(self) -> NDArray[np.float64]:
        return self.lambda_2 * np.sqrt(np.bincount(self.groups))

    def value(self, weights: NDArray[np.float64]) -> float:
        norms = np.sqrt(np.bincount(self.groups, weights**2))
        return float(self.lambda_1 * np.abs(weights).sum() + self.limits @ norms)

    def shrinkage(self, sites: NDArray[np.intp], device: torch.device) -> Shrinkage:
        present, groups = np.unique(self.groups[sites], return_inverse=True)
        limits = torch.as_tensor(self.limits[present], device=device)
        return Shrinkage(self.lambda_1, torch.as_tensor(groups, device=device), limits)

    def nearness(self, weights: NDArray[np.float64], gradient: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each site's gradient as a share of what it would take to enter the model (Eq. 14 and 15).

        A site must pass λ₁, and if its gene is not in the model, also make up what the gene's other sites
        lack. So a zero weight is optimal exactly where the share is at most one.
        """
        size = np.abs(gradient)
        excess = np.maximum(size - self.lambda_1, 0) ** 2
        lacking = self.limits**2 - np.bincount(self.groups, excess)
        closed = np.bincount(self.groups, weights != 0) == 0
        needed = self.lambda_1 + np.sqrt(np.maximum(lacking[self.groups] + excess, 0)) * closed[self.groups]
        return size / np.maximum(needed, 1e-12)
