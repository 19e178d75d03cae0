"""A short summary of each site's residuals, from which a window's variance and its permutations follow.

Neighbours seldom lie in neighbouring columns, so the one pass over the matrix cannot see them together.
Up to `WIDTH` samples the sketch is the residuals themselves. Past that, each of its entries sums several
samples of one group with random signs (a count sketch), so that its size does not grow with the cohort.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge.matrix.algebra import sums_and_squares
from methbridge.matrix.compiled_sums import centred
from methbridge.stats.whitening import WhitenedModel

WIDTH = 64
# Sketches are kept as 16-bit integers, which convert far faster than half-precision numbers.
UNIT = 32_000
# With the cohort itself, one in forty: a study without any difference then has a region in 2.5% of cases.
PERMUTATIONS = 39


@dataclass(frozen=True, eq=False)
class Sketcher:
    """
    Attributes
    ----------
    sums, directions, loadings
        The sketch of a site's values y is `sums @ y - loadings @ directions @ y`: a few sums, less what the
        model explains of them. It has `df` degrees of freedom.
    contrasts
        A row for each permutation. It takes a sketch to the permuted effect, in units of the noise.
    is_case
        Each entry's group: under the true labels in row 0, and then under each permutation. All false where
        a trait is tested.
    """

    tested: Array
    sums: sparse.csr_array
    directions: Array
    loadings: Array
    df: float
    contrasts: NDArray[np.float32]
    is_case: NDArray[np.bool_]

    @classmethod
    def of(cls, model: WhitenedModel, permuted: Array, order: Index, rng: np.random.Generator) -> Self:
        """Random draws follow `order`, so that the order of the cohort's rows has no say.

        `permuted` is what the covariates leave of the tested column. If they leave the effect to a few
        samples, each permutation then does so too.
        """
        design = model.design
        order = order[np.argsort(design.tested[order, 0], kind="stable")]
        width, places = min(len(order), WIDTH), np.argsort(order)
        entries, is_exact = places * width // len(order), width == len(order)
        sums = np.zeros((len(order), width))
        sums[np.arange(len(order)), entries] = 1 if is_exact else rng.choice([-1, 1], len(order))[places]
        sums /= np.sqrt(np.bincount(entries))
        residuals = model.residuals(sums)
        directions, loadings = model.whiten(model.basis).T, sums.T @ model.basis
        if len(directions) > width:
            directions, loadings = loadings @ directions, np.eye(width)

        # A subject that has both labels keeps both, as long as the entries are samples.
        blocks = np.where(design.is_paired & is_exact, design.subjects, -1)[order][:width]
        by_block = np.argsort(blocks, kind="stable")
        firsts = order[np.unique(entries[order], return_index=True)[1]]
        shuffles = np.tile(np.arange(width), (1 + PERMUTATIONS, 1))
        for shuffle in shuffles[1:]:
            shuffle[by_block] = np.lexsort((rng.random(width), blocks))
        tested = permuted[firsts][shuffles[1:]]
        tested = (tested - tested.mean(axis=1, keepdims=True)) / max(tested.std(), 1e-300)
        # The jitter is for a shuffle that changes nothing, of which the residuals would hold no part.
        contrasts = tested + 0.01 * rng.standard_normal(tested.shape)
        if is_exact:
            contrasts = contrasts @ (residuals.T @ residuals)
        contrasts /= np.linalg.norm(residuals @ contrasts.T, axis=0).clip(1e-300)[:, None]
        return cls(
            design.tested[:, 0],
            sparse.csr_array(model.whiten(sums).T),
            directions,
            np.ascontiguousarray(loadings),
            float(np.square(residuals).sum()),
            contrasts.astype(np.float32),
            (design.is_case[firsts] & design.has_two_groups)[shuffles],
        )

    def sketch(
        self, values: Array, effects: Array, weights: Array | None, *, is_complete: bool
    ) -> NDArray[np.int16]:
        """A row a site, of length `UNIT`. A missing value is as the model expects it."""
        if not is_complete or weights is not None:
            # Gaps and weights would otherwise leave part of a site's effect in its residuals.
            values = values - np.outer(self.tested, np.nan_to_num(effects))
            if weights is None:
                values = centred(values)
            else:
                weights, values = np.where(np.isnan(values), 0, weights), np.nan_to_num(values)
                values -= np.einsum("is,is->s", weights, values) / weights.sum(axis=0).clip(1e-300)
                values *= np.sqrt(weights)
        values, sums = np.ascontiguousarray(values), self.sums
        explained = self.loadings @ sums_and_squares(self.directions, values, compiled=True)[0]
        return _unit_sketches(values, sums.indptr, sums.indices, sums.data, explained)


@compiled
def _unit_sketches(
    values: Array, starts: Index, samples: Index, factors: Array, explained: Array
) -> NDArray[np.int16]:
    """The sparse sums of `values` less `explained`, which is used up."""
    (width, n_sites), scales = explained.shape, np.zeros(explained.shape[1])
    for entry in range(width):
        opposite = explained[entry]
        for at in range(starts[entry], starts[entry + 1]):
            row, factor = values[samples[at]], factors[at]
            for site in range(n_sites):
                opposite[site] -= factor * row[site]
        for site in range(n_sites):
            scales[site] += opposite[site] * opposite[site]
    scales = -UNIT / np.sqrt(scales + 1e-24)
    sketches = np.empty((width, n_sites), np.int16)
    for entry in range(width):
        for site in range(n_sites):
            sketches[entry, site] = np.int32(explained[entry, site] * scales[site])
    return np.ascontiguousarray(sketches.T)
