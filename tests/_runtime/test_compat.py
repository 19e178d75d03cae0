"""Each private name of another library still does what we take it to do."""

import dask.array
import joblib
import numpy as np
import pytest

import methbridge as mb
from methbridge._runtime import compat
from methbridge.matrix.disk import DiskMatrix


def test_a_view_takes_other_contents_and_leaves_its_parent(cohort):
    view = cohort[:5]
    compat.replace_contents(view, cohort[:3, :7].copy())
    assert (view.is_view, view.shape, cohort.shape) == (False, (3, 7), (40, 400))


def test_the_array_beneath_dask_is_found_until_it_is_computed_on():
    matrix = DiskMatrix(np.ones((4, 4)))
    assert compat.wrapped_by_dask(matrix.lazy()) is matrix
    assert compat.wrapped_by_dask(matrix.lazy() + 1) is None
    assert compat.wrapped_by_dask(dask.array.ones((4, 4))) is None


def test_joblibs_configuration_is_seen():
    assert compat.joblib_configuration() == (True, None)
    with joblib.parallel_config(n_jobs=3):
        assert compat.joblib_configuration() == (True, 3)
    with joblib.parallel_config("loky", n_jobs=2):
        assert compat.joblib_configuration() == (False, 2)


@pytest.mark.parametrize("value", [0, 1.5, np.inf, np.nan, "b"])
def test_a_value_outside_its_constraints_is_an_input_error(value):
    constraints = {"n": [compat.interval(1, None, whole=True), compat.one_of("a")]}
    for allowed in (1, "a"):
        compat.check_constraints(constraints, {"n": allowed}, "f")
    with pytest.raises(mb.InputError, match="'n' parameter of f must be"):
        compat.check_constraints(constraints, {"n": value}, "f")
