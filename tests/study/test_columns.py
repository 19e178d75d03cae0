import json

import anndata as ad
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
    "values",
    [
        np.repeat(np.arange(50, 70), 5),
        np.r_[1:13, 1:9],
        np.repeat(range(25), 4),
        np.repeat(np.arange(20) ** 2 + 100, 5),
    ],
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


@pytest.mark.parametrize("values", [range(10), [0, 1, 2, 5, 10, 15, 20, 25, 30, 40]])
@pytest.mark.parametrize("name", ["years_smoked", "yrs_smoked", "SmokingYrs", "packyears"])
def test_a_duration_is_a_slope_however_it_is_abbreviated(name, values):
    assert covariate_values(pd.Series(np.repeat(values, 6), name=name)).dtype == float


@pytest.mark.parametrize("name", ["subject", "Patient ID", "donor_no"])
def test_subjects_are_never_a_slope(name):
    column = pd.Series(np.repeat([1003, 1017, 1366, 2001], 2), name=name)
    assert covariate_values(column).dtype == trait_values(column).dtype == object
    with pytest.raises(mb.InputError, match="names subjects"):
        covariate_values(column, "number")


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([0, 1], [-9]),
        ([1, 2, 3], [9]),
        (AGES, [-1]),
        (AGES, [998, 999]),
        (range(40, 70), [-3, -1]),
        ([21.5, 30.1, 44.0], [99.9]),
        ([-2.1, 0.3, 1.7], [-99]),
    ],
)
@pytest.mark.parametrize("read", [covariate_values, trait_values])
def test_a_missing_code_stops_the_run_until_it_is_settled(read, values, codes):
    column = pd.Series([*values, *values, *codes], name="x")
    with pytest.raises(mb.InputError, match=rf"missing_values=.'x': \[{', '.join(map(str, codes))}\]"):
        read(column)
    assert covariate_values(column, "number").tolist() == column.tolist()


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 77, 88, 99],
        [-1, 0, 1],
        [0, 3, 9],
        range(10),
        [-9, -7, -4, 0, 5],
        range(-3, 20),
        [30, 999, 2500],
        [94, 95, 99],
    ],
)
def test_a_real_value_that_looks_like_a_code_is_left_alone(values):
    assert trait_values(pd.Series([*values, *values], name="x")).tolist() == [*values, *values]


@pytest.mark.parametrize("slip", ["male.", "Male ", "MALE,", "\uff4d\uff41\uff4c\uff45"])
def test_a_slip_of_case_or_punctuation_joins_its_level(slip):
    assert covariate_values(pd.Series([slip, *["male", "female"] * 4], name="sex")).nunique() == 2


@pytest.mark.parametrize(
    "cells", [["mael"], ["femal"], ["M"], ["<b>male</b>"], ["ma le"], ["Ab", "Ab", "aB", "aB"]]
)
def test_a_doubtful_level_gets_a_question(cells):
    column = pd.Series([*cells, *["male", "female"] * 4], name="x")
    with pytest.raises(mb.InputError, match=r"C\(x\)"):
        covariate_values(column)
    assert covariate_values(column, "category").nunique() == 3


def test_words_beside_their_initials_get_a_question_and_other_letters_do_not():
    for cells in (["M", "F", "male", "Female"], ["Y", "N", "yes", "no"]):
        with pytest.raises(mb.InputError, match="initials"):
            covariate_values(pd.Series(cells * 3, name="x"))
    for cells in (["A", "B", "AB", "O"], ["A", "B", "C", "control"], ["I", "II", "III", "V"]):
        assert covariate_values(pd.Series(cells * 3, name="x")).nunique() == 4


@pytest.mark.parametrize(
    ("rare", "common"),
    [("male", "female"), ("IIIA", "III"), ("LumB", "LumA"), ("I-II", "III"), ("ER-", "ER+"), ("b11", "b1")],
)
def test_a_rare_level_is_left_alone(rare, common):
    assert covariate_values(pd.Series([rare, *[common] * 5], name="x")).nunique() == 2


@pytest.mark.parametrize("cells", [["1", "2", "3"], ["1", "2", "unknown", "7"], ["5 mg", "9 mg"], [1, 2, 3]])
@pytest.mark.parametrize("read", [covariate_values, trait_values])
def test_a_column_is_read_alike_after_saving(read, cells, tmp_path):
    sheet = pd.DataFrame({"x": cells * 4}).rename(index=str)
    ad.AnnData(obs=sheet.copy()).write_h5ad(tmp_path / "saved.h5ad")
    pd.testing.assert_series_equal(read(ad.read_h5ad(tmp_path / "saved.h5ad").obs["x"]), read(sheet["x"]))


def test_a_plot_reads_a_column_as_a_model_does():
    adata = mb.datasets.blood_cohort(48)
    adata.obs["slide"] = 200144450019 + np.arange(48) // 4
    adata.obs["condition"] = np.resize(["case", "Case", "control", "control"], 48)

    def legend(color):
        return mb.pl.pca(adata, color=color).get_legend_handles_labels()[1]

    assert legend("slide")[:2] == ["200144450019", "200144450020"]
    assert legend("condition") == ["control", "case"]
    assert len(legend("age")) == 4
