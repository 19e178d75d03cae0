"""Folds that keep each subject's samples together, and the classes in proportion."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def deal_folds(
    labels: ArrayLike, subjects: ArrayLike, n_folds: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Each sample's fold. Subjects with the same classes are shuffled and dealt out in turn."""
    subject, label = (pd.factorize(np.asarray(values), sort=True)[0] for values in (subjects, labels))
    has = np.zeros((subject.max() + 1, label.max() + 1), dtype=bool)
    has[subject, label] = True
    # In Gray-code order the subjects of either of two classes form one run, so that each is spread evenly.
    kinds = np.logical_xor.accumulate(has, axis=1)
    order = np.lexsort([rng.random(len(has)), *kinds.T[::-1]])
    folds = np.empty(len(has), dtype=np.intp)
    folds[order] = (np.arange(len(has)) + rng.integers(n_folds)) % n_folds
    return folds[subject]


def fewest_subjects(labels: ArrayLike, subjects: ArrayLike) -> int:
    """How many subjects the rarest class has, which bounds the number of folds."""
    return int(pd.Series(np.asarray(subjects)).groupby(np.asarray(labels)).nunique().min())
