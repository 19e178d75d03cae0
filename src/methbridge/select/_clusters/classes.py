"""What a site can be, and how sure a list of sites is."""

from typing import NamedTuple, Self

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge.matrix.blocks import spans

# The columns of a posterior. Each falling class follows its rising one.
NOISE, CONFOUNDED, RUN_UP, RUN_DOWN, ISOLATED_UP, ISOLATED_DOWN, FAINT_UP, FAINT_DOWN = range(8)
N_CLASSES = FAINT_DOWN + 1
# Noise that drifts over a long stretch looks just like a run of the least size, so those count in part.
FAINT_WORTH = 0.5
# The model expects too few errors in runs: it was fitted to them, and real noise blurs their edges.
RUN_ERROR_MARGIN = 3


class Classes(NamedTuple):
    """Probabilities that add up to 1. `lone` is a difference at a site with no neighbour to confirm it."""

    run: Array
    lone: Array
    isolated: Array
    confounded: Array
    noise: Array

    @classmethod
    def of(cls, posterior: Array, link: Array) -> Self:
        """A site is isolated only so far as it has neighbours, and they do not share its difference."""
        next_link, fields = np.append(link[1:], 0), [np.empty(len(link)) for _ in cls._fields]
        for part in spans(len(link), 2**16):
            # With a site to either side, whose difference may support one in the part.
            around = posterior.take(np.arange(part.start - 1, part.stop + 1), axis=0, mode="wrap").T
            runs, singles, faint = (around[up : up + 2] for up in (RUN_UP, ISOLATED_UP, FAINT_UP))
            differs = runs + singles + FAINT_WORTH * faint
            support = np.maximum(link[part] * differs[:, :-2], next_link[part] * differs[:, 2:])
            alone, differs = (1 - link[part]) * (1 - next_link[part]), differs[:, 1:-1].sum(axis=0)
            lone = alone * differs
            isolated = (singles[:, 1:-1] * np.maximum(1 - alone - support, 0)).sum(axis=0)
            noise = posterior[part, NOISE] + (1 - FAINT_WORTH) * faint[:, 1:-1].sum(axis=0)
            found = (
                np.maximum(differs - lone - isolated, 0),
                lone,
                isolated,
                posterior[part, CONFOUNDED],
                noise,
            )
            for field, values in zip(fields, found, strict=True):
                field[part] = values
        return cls(*fields)

    @property
    def marker(self) -> Array:
        return np.minimum(self.run + self.lone, 1)

    @property
    def error(self) -> Array:
        """The chance of being no marker. Summed from its parts, it keeps its digits near 0."""
        return np.minimum(self.isolated + self.confounded + self.noise, 1)


def directions(posterior: Array) -> Array:
    """Each site's chance of rising with the condition, less its chance of falling."""
    return (posterior[:, RUN_UP::2] - posterior[:, RUN_DOWN::2]).sum(axis=1)


def false_discovery_rates(classes: Classes, permutation_errors: Array) -> Array:
    """For each site, the least estimated share of errors in a list that has it.

    The model's own expectation covers the edges of true runs, and the permutations cover noise that the model
    does not describe, so the two are added. Lone sites have no edges, and for them the larger one counts.
    """
    order = np.argsort(classes.error)
    ascending = classes.error[order]
    last = np.searchsorted(ascending, ascending, side="right") - 1
    in_runs = np.cumsum(ascending * (classes.run / classes.marker.clip(1e-300)).clip(0, 1)[order])[last]
    by_permutations = np.searchsorted(np.sort(permutation_errors), ascending, side="right") / len(
        permutation_errors
    )
    errors = np.maximum(
        np.cumsum(ascending)[last], RUN_ERROR_MARGIN * in_runs + by_permutations * (1 - classes.marker).sum()
    )
    result = np.empty(len(order))
    result[order] = np.minimum.accumulate((errors / (last + 1))[::-1])[::-1].clip(0, 1)
    return result
