"""From a classifier's logits to probabilities and calls, learnt on samples that it had not seen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from methbridge._runtime.arrays import Array
from methbridge.tl._held_out.logit_scale import LogitScale


@dataclass(frozen=True)
class Calibration:
    """Probabilities are the softmax of `slope` times the logits plus `offsets`.

    With two classes, a probability of the second above `threshold` is a case.
    """

    slope: float
    offsets: list[float]
    threshold: float = 0.5

    @classmethod
    def learn(cls, logits: Array, labels: NDArray[np.intp], weights: Array | None = None) -> Self:
        counted = np.ones((len(labels), 1)) if weights is None else weights[:, None]
        n_classes, sizes = logits.shape[1], np.bincount(labels, minlength=logits.shape[1])
        # Platt's targets. Short of 0 and 1, they keep a perfect split of few samples from claiming certainty.
        doubt = (1 / (sizes + 2))[labels, None]
        targets = np.where(labels[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

        def loss(parameters: Array) -> tuple[float, Array]:
            logs = special.log_softmax(parameters[0] * logits + parameters[1:], axis=1)
            excess = counted * (np.exp(logs) - targets)
            return -(counted * targets * logs).sum(), np.append((excess * logits).sum(), excess.sum(axis=0))

        bounds = [(1e-3, None), *[(None, None)] * n_classes]
        slope, *offsets = optimize.minimize(
            loss, np.append(0.5, np.zeros(n_classes)), jac=True, bounds=bounds
        ).x.tolist()
        return cls(slope, offsets)

    def for_logits_on(self, scale: LogitScale) -> Self:
        """This calibration is of standardised logits, and the result does the same with a fit's own."""
        slope = self.slope / scale.unit
        return replace(self, slope=slope, offsets=(self.offsets - slope * scale.centre).tolist())

    def probabilities(self, logits: Array) -> Array:
        return special.softmax(self.slope * logits + self.offsets, axis=1)

    def calls(self, probabilities: Array) -> NDArray[np.intp]:
        if probabilities.shape[1] == 2:
            return (probabilities[:, 1] > self.threshold).astype(np.intp)
        return probabilities.argmax(axis=1)


def specificity_threshold(
    probabilities: Array, is_control: NDArray[np.bool_], weights: Array, n_controls: float, specificity: float
) -> tuple[float, float, float]:
    """The threshold that new controls stay below so often, and the one to judge these controls by.

    A new control lies above the m-th highest of n with probability m / (n + 1). That control has set the
    threshold, and would have been called a case by the one that the others give, which is the second. The
    third is that control's own probability, the lowest threshold that would do.
    """
    order = np.argsort(-probabilities[is_control], kind="stable")
    controls, shares = (
        probabilities[is_control][order],
        weights[is_control][order] / weights[is_control].sum(),
    )
    allowed = (np.floor((1 - specificity) * (n_controls + 1) + 1e-9) - 1) / n_controls
    last = int(np.searchsorted(np.cumsum(shares), allowed + 1e-9, side="right"))
    # Up to the next sample the threshold can rise at no cost, and is then less at the mercy of one fit.
    above = probabilities[probabilities > controls[last]]
    threshold = (controls[last] + above.min()) / 2 if len(above) else controls[last]
    return float(threshold), float(controls[min(last + 1, len(controls) - 1)]), float(controls[last])
