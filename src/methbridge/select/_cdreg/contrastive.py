"""The contrastive scheme: an encoder, and the loss of Eq. 9 that parts a subject's case from its control."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import iv
from torch import Tensor

from methbridge.study.design import Design

# exp(cos a) = I₀(1) + 2 Σ Iₖ(1) cos(k a), and the terms after these are below 1e-13.
_HARMONICS = np.arange(13.0)


class Encoder:
    """A small network from a sample's score xᵀβ to its embedding, a point on the unit circle.

    Its parameters are shared by all sites, so that it can neither absorb β nor part the pairs on noise.
    They stay within `RADIUS` of their start, which keeps the embedding from becoming a step.
    """

    RADIUS = 0.5

    @staticmethod
    def start(device: torch.device) -> Tensor:
        """Slopes, biases and output weights of four tanh units that map scores to a half circle."""
        rows = [[0.25, 0.5, 1.0, 2.0], [0.0] * 4, [np.pi / 8] * 4]
        return torch.tensor(rows, dtype=torch.float64, device=device)

    @staticmethod
    def angles(scores: Tensor, parameters: Tensor) -> Tensor:
        slopes, biases, outputs = parameters
        return torch.tanh(torch.addcmul(biases, scores[:, None], slopes)) @ outputs


class ContrastiveLoss:
    """Eq. 9 at temperature 1, over the samples of subjects that are seen in both conditions.

    Scores are centred over those samples and divided by `spread` before they are encoded.
    """

    def __init__(self, design: Design, spread: float, device: torch.device) -> None:
        members = np.flatnonzero(design.is_paired)
        cases, controls = (np.searchsorted(members, rows) for rows in design.pairs)
        share = 1 / np.bincount(cases)[cases] / len(np.unique(cases))
        series = iv(_HARMONICS, 1) * np.where(_HARMONICS > 0, 2, 1)
        self._members, self._cases, self._controls, self._share, self._harmonics, self._series = (
            torch.tensor(values, device=device)
            for values in (members, cases, controls, share, _HARMONICS, series)
        )
        self._spread = spread
        self._start = Encoder.start(device)

    def angles(self, scores: Tensor, shift: Tensor) -> Tensor:
        """The embedding of every sample, paired or not. `shift` is the encoder's move from its start."""
        centred = (scores - scores[self._members].mean()) / self._spread
        return Encoder.angles(centred, self._start + shift.view_as(self._start))

    def __call__(self, scores: Tensor, shift: Tensor) -> Tensor:
        angles = self.angles(scores, shift)[self._members]
        # The series turns the sum over all other samples into sums over all, so the cost is linear.
        phases = angles[:, None] * self._harmonics
        cosines, sines = phases.cos(), phases.sin()
        others = (cosines * cosines.sum(0) + sines * sines.sum(0)) @ self._series - math.e
        similarity = torch.cos(angles[self._cases] - angles[self._controls])
        return (similarity - others[self._cases].log()) @ self._share

    def gradient(self, scores: Tensor, shift: Tensor) -> tuple[Tensor, ...]:
        inputs = scores.detach().requires_grad_(), shift.detach().requires_grad_()
        with torch.enable_grad():
            return torch.autograd.grad(self(*inputs), inputs)


def disagreement(columns: NDArray[np.float64], design: Design) -> NDArray[np.float64]:
    """For each column, the squared z-score of its contrast in all samples less that within pairs.

    It averages one where the unpaired samples tell the same story as the pairs, and more where they are
    confounded. It is zero where every sample is paired.
    """
    if design.is_paired.all():
        return np.zeros(columns.shape[1])
    labels = design.adjust(design.is_case.astype(np.float64))
    overall = labels / (labels @ labels)
    cases, controls = (
        design.subject_means(design.is_paired & side) for side in (design.is_case, ~design.is_case)
    )
    difference = overall - (cases - controls).mean(axis=0)
    residuals = columns - np.outer(labels, overall @ columns)
    variance = np.square(design.membership @ (difference[:, None] * residuals)).sum(axis=0)
    return np.square(difference @ residuals) / np.maximum(variance, 1e-30)
