"""Contrast-guided shrinkage, as accelerated proximal gradient descent on a working set of sites.

Each step majorises the smooth terms by a quadratic whose curvature grows until it is large enough
(Eq. 11 and 12), and minimises that with the penalty by shrinkage (Eq. 14 to 16). The encoder takes a
projected gradient step at the same time. Once the working set is solved, one pass over the whole matrix
finds the sites that should join it. When there are none, the optimality conditions hold at every site.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from methbridge._runtime.device import torch_threads
from methbridge._runtime.parallel import single_threaded_blas
from methbridge.select._cdreg.columns import StandardColumns
from methbridge.select._cdreg.contrastive import ContrastiveLoss, Encoder
from methbridge.select._cdreg.penalty import SparseGroupPenalty
from methbridge.select._cdreg.spatial import SiteLine

_FEWEST_CANDIDATES = 500
_CURVATURE_GROWTH = 1.6
_CURVATURE_DECAY = 0.95


@dataclass(eq=False)
class Objective:
    """The terms of Eq. 10. Without `contrast` it is convex."""

    columns: StandardColumns
    penalty: SparseGroupPenalty
    line: SiteLine
    lambda_s: float
    lambda_c: float = 0.0
    contrast: ContrastiveLoss | None = None


class _Point(NamedTuple):
    """The variables, and the two linear images of β that the smooth terms are made of."""

    weights: Tensor
    shift: Tensor
    scores: Tensor
    roughness: Tensor


class _WorkingSet:
    """The objective with the weights of all other sites held at zero."""

    def __init__(self, objective: Objective, sites: NDArray[np.intp], device: torch.device) -> None:
        self.objective = objective
        self.rows = torch.as_tensor(np.ascontiguousarray(objective.columns.take(sites).T), device=device)
        self.labels = torch.as_tensor(objective.columns.labels, device=device)
        self.laplacian = objective.line.laplacian(sites, device)
        self.shrink = objective.penalty.shrinkage(sites, device)

    def point(self, weights: Tensor, shift: Tensor) -> _Point:
        lambda_s = self.objective.lambda_s
        roughness = lambda_s * (self.laplacian @ weights) if lambda_s else torch.zeros_like(weights)
        return _Point(weights, shift, weights @ self.rows, roughness)

    def slopes(self, point: _Point) -> tuple[Tensor, Tensor]:
        """The gradient of the two losses in the samples' scores, and in the encoder."""
        residuals = point.scores - self.labels
        if self.objective.contrast is None:
            return residuals, torch.zeros_like(point.shift)
        by_score, by_shift = self.objective.contrast.gradient(point.scores, point.shift)
        return residuals + self.objective.lambda_c * by_score, self.objective.lambda_c * by_shift


class Solver:
    """Holds the solution so far, so that a later call of `solve` starts from it."""

    def __init__(self, objective: Objective, *, tol: float, max_iter: int, device: torch.device) -> None:
        self.objective, self._max_iter, self._device = objective, max_iter, device
        gradient = -objective.columns.label_products
        penalty = objective.penalty
        self._unit = max(penalty.lambda_1 + penalty.lambda_2, 1e-4 * np.abs(gradient).max(), 1e-12)
        self._tol, self._curvature = tol, 1.0
        self.weights = np.zeros(len(gradient))
        self.shift = torch.zeros_like(Encoder.start(device)).view(-1)
        self.scores = torch.zeros(len(objective.columns.labels), dtype=torch.float64, device=device)
        self.nearness = penalty.nearness(self.weights, gradient)
        self.smoothing = np.zeros(len(gradient))
        self.roughness = 0.0
        self.n_iter, self.violation = 0, np.inf

    @property
    def converged(self) -> bool:
        return self.violation <= self._tol

    def solve(self) -> None:
        tol = max(self._tol, 0.03)
        chosen = np.zeros(len(self.weights), dtype=bool)
        while True:
            # Rough rounds drop the sites that stayed out. Exact ones only add, so that they cannot cycle.
            chosen = self._candidates() | (chosen & (tol == self._tol))
            sites = self.objective.line.in_order(chosen)
            # On small tensors threads mostly wait for each other, and on a busy machine for very long.
            with torch_threads(1 + len(sites) * len(self.scores) // 2**22), single_threaded_blas():
                self._solve_on(sites, tol)
            outside = self.nearness[~chosen].max(initial=0) - 1
            self.violation = max(self.violation, outside)
            if self.converged or self.n_iter >= self._max_iter:
                return
            settled = (self.nearness[~chosen] > 1).sum() < 0.1 * len(sites)
            tol = self._tol if settled else max(self._tol, 0.7 * tol)

    def _candidates(self) -> NDArray[np.bool_]:
        """The sites in the model, and as many again of those nearest to it."""
        chosen = self.weights != 0
        nearness = np.where(chosen, 0, self.nearness)
        room = min(max(chosen.sum(), _FEWEST_CANDIDATES), len(chosen))
        chosen |= nearness >= np.partition(nearness, -room)[-room].clip(min=1e-12)
        # A gene enters on the joint strength of its sites, so all that pass λ₁ come together.
        groups = self.objective.penalty.groups
        return chosen | ((np.bincount(groups, chosen) > 0)[groups] & (nearness > 1))

    def _solve_on(self, sites: NDArray[np.intp], tol: float) -> None:
        objective = self.objective
        working_set = _WorkingSet(objective, sites, self._device)
        start = working_set.point(torch.as_tensor(self.weights[sites], device=self._device), self.shift)
        point = self._descend(working_set, start, tol)
        self.weights[sites], self.shift, self.scores = point.weights.cpu().numpy(), point.shift, point.scores
        self.smoothing[sites] = objective.lambda_s * working_set.laplacian.diagonal().cpu().numpy()
        self.roughness = float(point.weights @ point.roughness)
        gradient = objective.columns.products(working_set.slopes(point)[0].cpu().numpy())
        if objective.lambda_s:
            gradient -= objective.lambda_s * objective.line.similarity_to(self.weights)
        gradient[objective.columns.label_products == 0] = 0
        self.nearness = objective.penalty.nearness(self.weights, gradient)

    def _descend(self, working_set: _WorkingSet, point: _Point, tol: float) -> _Point:
        """FISTA, with its momentum dropped whenever it points uphill (O'Donoghue and Candès 2015)."""
        ahead, pace = point, 1.0
        self.violation = np.inf
        while self.violation > tol and self.n_iter < self._max_iter:
            self.n_iter += 1
            new = self._step(working_set, ahead)
            if (ahead.weights - new.weights) @ (new.weights - point.weights) > 0:
                pace = 1.0
            next_pace = (1 + (1 + 4 * pace**2) ** 0.5) / 2
            reach = 1 + (pace - 1) / next_pace
            ahead = _Point(*(torch.lerp(old, now, reach) for old, now in zip(point, new, strict=True)))
            point, pace = new, next_pace
        return point

    def _step(self, working_set: _WorkingSet, point: _Point) -> _Point:
        by_score, by_shift = working_set.slopes(point)
        gradient = torch.addmv(point.roughness, working_set.rows, by_score)
        # The encoder's curvature is of the order of λC, whatever the columns' may be.
        encoder_metric = max(self.objective.lambda_c, 1e-12) / 20
        self._curvature *= _CURVATURE_DECAY
        while True:
            step = 1 / self._curvature
            weights = working_set.shrink(point.weights - step * gradient, step)
            shift = point.shift - step / encoder_metric * by_shift
            new = working_set.point(
                weights, shift * (Encoder.RADIUS / shift.norm().clamp(min=Encoder.RADIUS))
            )
            move = _Point(*(now - old for now, old in zip(new, point, strict=True)))
            new_by_score, new_by_shift = working_set.slopes(new)
            curvature_term = (new_by_score - by_score) @ move.scores + move.roughness @ move.weights
            curvature_term += (new_by_shift - by_shift) @ move.shift
            length = move.weights @ move.weights + encoder_metric * (move.shift @ move.shift)
            if not curvature_term > self._curvature * length + 1e-26:
                largest = torch.cat([move.weights, encoder_metric**0.5 * move.shift]).abs().max()
                self.violation = float(largest) * self._curvature / self._unit
                return new
            self._curvature *= _CURVATURE_GROWTH

    def convex_value(self) -> float:
        """Eq. 10 without its contrastive term."""
        residuals = self.scores.cpu().numpy() - self.objective.columns.labels
        return float(residuals @ residuals + self.roughness) / 2 + self.objective.penalty.value(self.weights)
