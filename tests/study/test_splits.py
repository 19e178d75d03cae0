import numpy as np
import pandas as pd
import pytest
from helpers import is_case
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import methbridge as mb
from methbridge.study.splits import assign_folds


@given(
    st.lists(st.sampled_from(["0", "1", "01", "001"]), min_size=6, max_size=40),
    st.integers(2, 6),
    st.integers(0, 99),
)
def test_folds_spread_each_class_evenly(kinds, n_folds, seed):
    subjects, labels = np.array(
        [(number, int(label)) for number, kind in enumerate(kinds) for label in kind]
    ).T
    folds = assign_folds(labels, subjects, n_folds, np.random.default_rng(seed))
    assert (pd.Series(folds).groupby(subjects).nunique() == 1).all()
    for label in set(labels):
        dealt = pd.Series(folds[labels == label]).groupby(subjects[labels == label]).first()
        assert np.ptp(np.bincount(dealt, minlength=n_folds)) <= 1


@pytest.mark.parametrize(
    "options", [{}, {"n_rounds": 3, "one_fold_a_round": True, "share": 0.6}, {"leave_out": np.arange(40) % 3}]
)
def test_the_splitter_serves_scikit_learn_and_parts_no_subject(cohort, options):
    splitter, subjects = mb.tl.SubjectSplitter(3, **options), cohort.obs["subject"].to_numpy()
    assert (
        len(cross_val_score(LogisticRegression(), cohort.X, is_case(cohort), groups=subjects, cv=splitter))
        == 3
    )
    for train, test in splitter.split(cohort.X, is_case(cohort), subjects):
        assert not set(subjects[train]) & set(subjects[test])
