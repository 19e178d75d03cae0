"""A common scale for the logits of different fits.

Two networks that are trained alike can give the same samples logits that differ threefold. A threshold from
one means the same in the other only once both are measured against their own training classes.
"""

from typing import NamedTuple, Self

import numpy as np

from methbridge._runtime.arrays import Array, Index


class LogitScale(NamedTuple):
    """For each class, the logit midway between its samples and the others, and their mean distance."""

    centre: Array
    unit: float

    @classmethod
    def of(cls, logits: Array, classes: Index, weights: Array | None) -> Self:
        logits = logits - logits.mean(axis=1, keepdims=True)
        members = (classes[:, None] == np.arange(logits.shape[1])).astype(np.float64)
        counted = np.ones((len(classes), 1)) if weights is None else weights[:, None]
        inside, outside = (
            np.average(logits, axis=0, weights=side * counted) for side in (members, 1 - members)
        )
        # A fit that has learnt next to nothing must not have its noise blown up.
        unit = max((inside - outside).mean(), logits.std(axis=0).mean(), 1e-12)
        return cls((inside + outside) / 2, float(2 * unit))

    def standardise(self, logits: Array) -> Array:
        """Of two classes, the training means then lie at log-odds of -1/2 and 1/2."""
        return (logits - logits.mean(axis=1, keepdims=True) - self.centre) / self.unit
