import json

import numpy as np
import pandas as pd
import pytest
from helpers import select

import methbridge as mb
from methbridge.study.columns import covariate_values, describe_covariate, trait_values

AGES = [41, 44, 38, 57, 63, 70, 29, 38]


@pytest.mark.parametrize(
    "cells",
    [
        AGES,
        [f"{age} years" for age in AGES],
        [f"{age}{('y', ' Yrs', '')[at % 3]}" for at, age in enumerate(AGES)],
        [f"age: {age}" for age in AGES],
        [f"{age},0" for age in AGES],
        [*map(str, AGES[:-1]), "38.0"],
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_quantity_is_a_number_however_it_is_typed(cells, dtype):
    column = pd.Series(cells, name="x") if cells is AGES else pd.Series(cells, name="x", dtype=dtype)
    assert covariate_values(column).tolist() == AGES


@pytest.mark.parametrize(
    ("values", "is_number"),
    [
        (np.repeat([200144450019, 200144450021, 201868500150], 2), False),
        (np.repeat([101, 205, 310], 4), False),
        (np.repeat(np.arange(1, 31), 8), False),
        (np.repeat(np.arange(1, 13), [3, 9, 4, 6, 2, 8, 5, 5, 12, 3, 7, 4]), False),
        (np.repeat(np.arange(101, 126), 4), False),
        (np.random.default_rng(0).choice(np.arange(2001, 2031), 90), False),
        (np.random.default_rng(0).poisson(5, 300), True),
        (np.random.default_rng(0).normal(60, 4, 300).round(), True),
        (np.random.default_rng(0).normal(170, 9, 300).round(), True),
        (np.repeat([0, 10, 20, 50], 6), True),
        (np.repeat(np.arange(20) ** 2 + 100, 5), False),
        (np.repeat(np.arange(18, 70), 12), True),
        (np.repeat(AGES[:-1], 2), True),
        (np.arange(12) * 1_234_567 + 20_000_000, True),
        (np.repeat([0.5, 1.5, 4], 9), True),
    ],
)
def test_codes_are_told_from_quantities_under_any_heading(values, is_number):
    column = pd.Series(values, name="x")
    assert describe_covariate(covariate_values(column)).startswith("numbers") == is_number
    assert covariate_values(column, "number").tolist() == list(values)
    assert covariate_values(column, "category").dtype == object


@pytest.mark.parametrize(
    "values", [np.repeat(np.arange(50, 70), 5), np.r_[1:13, 1:9], np.repeat(range(25), 4)]
)
def test_an_even_run_of_whole_numbers_needs_a_word_from_the_user(values):
    with pytest.raises(mb.InputError, match="'x:category' or 'x:number'"):
        covariate_values(pd.Series(values, name="x"))
    assert covariate_values(pd.Series(values, name="Plate")).dtype == object
    for column in (pd.Series(values, name="Age at visit"), pd.Series(values, name="x").astype(str) + " mg"):
        assert covariate_values(column).tolist() == list(values)
    assert trait_values(pd.Series(values, name="x")).tolist() == list(values)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [("6 months", "mixes units"), (">89", "mixes numbers with text"), ("inf", "inf for '8'")],
)
def test_a_doubtful_cell_is_named(odd, cause):
    with pytest.raises(mb.InputError, match=cause):
        covariate_values(pd.Series([*(f"{age} years" for age in AGES), odd], name="age"))


def test_the_result_shows_the_reading_and_the_user_overrules_it(cohort, tmp_path):
    cohort.obs["code"] = cohort.obs["batch"] ** 2 + 7
    as_read, as_batch, as_slope = (
        select(cohort, "moderated_t", covariates=[name]) for name in ("code", "batch", "code:number")
    )
    np.testing.assert_allclose(as_read["p_value"], as_batch["p_value"][as_read.index])
    assert not np.allclose(as_read["p_value"], as_slope["p_value"][as_read.index])
    assert as_read.attrs["methbridge"]["read_as"]["code"].startswith("3 categories")
    assert "numbers from 7 to 11" in mb.report.write_discovery(cohort, as_slope, tmp_path).read_text()
    assert json.loads((tmp_path / "run.json").read_text())["covariates"] == ["code"]
