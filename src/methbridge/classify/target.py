"""What a model learns from, whatever the kind of outcome, and how the sites rank for it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import evenly_spaced
from methbridge.study.splits import SubjectSplitter, fewest_subjects

# Inner folds are fitted only until they have tested so many samples.
_ENOUGH_TESTED = 300
_MOST_PAIRED = 500


class Target(NamedTuple):
    """One row a sample. `responses` are what least squares fits, and `strata` are the classes or the like.

    `by_region` may have the best inputs as ranked together with their neighbours in the genome: by all
    samples, and then by each inner fold.
    """

    responses: Array
    strata: Index
    subjects: Index
    weights: Array | None = None
    by_region: tuple[Index, ...] = ()

    @property
    def sample_weights(self) -> Array:
        return np.ones(len(self.strata)) if self.weights is None else self.weights

    def inner_splits(self, seed: int) -> list[tuple[Index, Index]]:
        strata = self.strata * (fewest_subjects(self.strata, self.subjects) > 1)
        splits = list(SubjectSplitter(random_state=seed).split(None, strata, self.subjects))
        tested = np.cumsum([len(test) for _, test in splits])
        return splits[: np.searchsorted(tested, _ENOUGH_TESTED) + 1]


class SiteRanker:
    """Ranks sites by their correlation with each response, within each of several parts of the samples."""

    def __init__(self, target: Target, parts: list[Index]) -> None:
        weights = np.zeros((len(parts), len(target.strata)))
        for row, part in zip(weights, parts, strict=True):
            row[part] = target.sample_weights[part] / target.sample_weights[part].sum()
        centred = target.responses.T - (weights @ target.responses)[..., None]
        self._weights = weights.astype(np.float32)
        self._contrasts = (centred * weights[:, None]).reshape(-1, weights.shape[1]).astype(np.float32)

    def relevance(self, values: NDArray[Any], _: slice | None = None) -> NDArray[np.float32]:
        """Parts by responses by sites, with their signs. A missing value counts as its site's mean."""
        values = values.astype(np.float32)
        if np.isnan(means := values.mean(axis=0)).any():
            values = np.nan_to_num(values - column_means(values).astype(np.float32), copy=False)
        else:
            values -= means
        covariances = (self._contrasts @ values).reshape(len(self._weights), -1, values.shape[1])
        squared_means = np.square(self._weights @ values)
        variances = self._weights @ np.square(values, out=values) - squared_means
        return covariances / np.sqrt(variances.clip(1e-8))[:, None]


def best_sites(relevance: NDArray[np.float32], most: int) -> Index:
    """From responses by sites: each response's best site in turn, then each one's second, and so on."""
    most, relevance = min(most, relevance.shape[1]), np.abs(relevance)
    best = np.argpartition(-relevance, most - 1, axis=1)[:, :most]
    order = np.lexsort((best, -np.take_along_axis(relevance, best, axis=1)))
    return pd.unique(np.take_along_axis(best, order, axis=1).T.ravel())[:most]


def misordering(responses: Array, scores: Array, weights: Array) -> Array:
    """Each sample's part in the share of pairs that the scores put in the wrong order, summed over responses.

    Pairs count by how far their responses differ, so for one class the parts add up to 1 − AUROC.
    """
    rows = evenly_spaced(np.arange(len(weights)), _MOST_PAIRED)
    parts, pair_weights = np.zeros(len(rows)), np.outer(weights[rows], weights[rows])
    for response, score in zip(responses[rows].T, scores[rows].T, strict=True):
        gaps = (response[:, None] - response) * pair_weights
        sizes = np.abs(gaps).sum(axis=1)
        parts += (sizes - (gaps * np.sign(score[:, None] - score)).sum(axis=1)) / (2 * sizes.sum() or 1)
    return parts
