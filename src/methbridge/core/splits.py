"""Folds that keep each subject's samples together, and the classes in proportion."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def deal_folds(
    labels: ArrayLike, subjects: ArrayLike, n_folds: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Each sample's fold. Subjects with the same classes are shuffled and dealt out in turn."""
    return (_places(labels, subjects, rng) + rng.integers(n_folds)) % n_folds


def subsample(
    labels: ArrayLike, subjects: ArrayLike, share: float, rng: np.random.Generator
) -> NDArray[np.intp]:
    """The samples of a share of the subjects, with each class in proportion and present."""
    places = _places(labels, subjects, rng)
    chosen = (places * share + rng.random()) % 1 < share
    for members in pd.Series(places).groupby(np.asarray(labels)).indices.values():
        if not chosen[members].any():
            chosen |= places == places[members].min()
    return np.flatnonzero(chosen)


def _places(labels: ArrayLike, subjects: ArrayLike, rng: np.random.Generator) -> NDArray[np.intp]:
    """The place of each sample's subject in a line, which is random among subjects with the same classes."""
    subject, label = (pd.factorize(np.asarray(values), sort=True)[0] for values in (subjects, labels))
    has = np.zeros((subject.max() + 1, label.max() + 1), dtype=bool)
    has[subject, label] = True
    # In Gray-code order the subjects of either of two classes stand together, so that each is spread evenly.
    kinds = np.logical_xor.accumulate(has, axis=1)
    return np.argsort(np.lexsort([rng.random(len(has)), *kinds.T[::-1]]))[subject]


def fewest_subjects(labels: ArrayLike, subjects: ArrayLike) -> int:
    """How many subjects the rarest class has, which bounds the number of folds."""
    return int(pd.Series(np.asarray(subjects)).groupby(np.asarray(labels)).nunique().min())
