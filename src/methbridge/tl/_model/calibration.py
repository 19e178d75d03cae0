"""From a classifier's logits to probabilities and calls, learnt on samples that it had not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from methbridge.core.arrays import Array


@dataclass(frozen=True)
class Calibration:
    """Probabilities are the softmax of `slope` times the logits plus `offsets`.

    With two classes, a probability of the second above `threshold` is a case.
    """

    slope: float
    offsets: list[float]
    threshold: float = 0.5

    @classmethod
    def learn(cls, logits: Array, labels: NDArray[np.intp], specificity: float | None) -> Self:
        n_classes, sizes = logits.shape[1], np.bincount(labels, minlength=logits.shape[1])
        # Platt's targets. Short of 0 and 1, they keep a perfect split of few samples from claiming certainty.
        doubt = (1 / (sizes + 2))[labels, None]
        targets = np.where(labels[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

        def loss(parameters: Array) -> tuple[float, Array]:
            logs = special.log_softmax(parameters[0] * logits + parameters[1:], axis=1)
            excess = np.exp(logs) - targets
            return -(targets * logs).sum(), np.append((excess * logits).sum(), excess.sum(axis=0))

        bounds = [(1e-3, None), *[(None, None)] * n_classes]
        slope, *offsets = optimize.minimize(
            loss, np.append(0.5, np.zeros(n_classes)), jac=True, bounds=bounds
        ).x.tolist()
        if specificity is None:
            return cls(slope, offsets)
        controls = cls(slope, offsets).probabilities(logits[labels == 0])[:, 1]
        # A new control falls at or below the k-th of n with probability k / (n + 1), as this method has it.
        return cls(slope, offsets, float(np.quantile(controls, specificity, method="weibull")))

    def probabilities(self, logits: Array) -> Array:
        return special.softmax(self.slope * logits + self.offsets, axis=1)

    def calls(self, probabilities: Array) -> NDArray[np.intp]:
        if probabilities.shape[1] == 2:
            return (probabilities[:, 1] > self.threshold).astype(np.intp)
        return probabilities.argmax(axis=1)
