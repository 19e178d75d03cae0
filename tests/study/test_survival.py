import numpy as np
import pandas as pd
import pytest

import methbridge as mb
from methbridge.study.samples import resolve_samples
from methbridge.study.specification import Specification
from methbridge.study.survival import survival_outcome

BOTH = ("days_to_death", "days_to_last_follow_up")


@pytest.fixture
def sheet():
    rng = np.random.default_rng(0)
    days, dead = rng.integers(10, 3000, 30).astype(float), np.arange(30) % 2 == 0
    columns = {
        "days": days,
        "status": np.where(dead, "Dead", "Alive"),
        "days_to_death": np.where(dead, days, np.nan),
        "days_to_last_follow_up": np.where(dead, days // 2, days),
        "subject": [f"TCGA-AB-{1000 + number}" for number in range(30)],
    }
    return pd.DataFrame(columns, [f"s{number}" for number in range(30)])


def resolved(sheet, survival=("days", "status"), formula="~ 1"):
    return resolve_samples(sheet, Specification(formula=formula, survival=survival))


def with_second_samples(sheet, first, second, column="condition"):
    return pd.concat(
        [sheet.assign(**{column: first}), sheet[:10].assign(**{column: second}).add_suffix("b", axis=0)]
    )


@pytest.mark.parametrize(
    "labels",
    [
        ("tumor", "normal"),
        ("Primary Tumor", "Solid Tissue Normal"),
        ("carcinoma", "non-tumor"),
        ("cancer", "para-cancer"),
    ],
)
def test_normal_tissues_are_left_out(sheet, labels):
    with pytest.warns(mb.MethbridgeWarning, match="Left out 10 samples .normal tissue"):
        assert list(resolved(with_second_samples(sheet, *labels, column="tissue")).rows) == list(range(30))


@pytest.mark.parametrize("code", ["11", "10", "06"])
def test_a_barcode_tells_which_sample_is_the_primary_tumour(sheet, code):
    both = with_second_samples(sheet, "-01A", f"-{code}A", "code")
    both.index = both["subject"] + both.pop("code")
    assert list(resolved(both).rows) == list(range(30))
    assert len(resolved(both[30:]).rows) == 10


@pytest.mark.parametrize(
    "cells", [["cancer", "normal"], ["Normal-like", "luminal carcinoma", "basal carcinoma"], ["normal"]]
)
def test_a_diagnosis_or_a_subtype_is_no_normal_tissue(sheet, cells):
    assert len(resolved(sheet.assign(group=np.resize(cells, 30))).rows) == 30


def test_other_kinds_of_sample_need_a_word_from_the_user(sheet):
    both = with_second_samples(sheet, "T", "N")
    with pytest.raises(mb.InputError, match="10 subjects have samples that differ in 'condition'"):
        resolved(both)
    assert len(resolved(both, formula="~ condition").rows) == 40
    assert resolved(with_second_samples(sheet, "T", "T")).design.n_subjects == 30


def test_names_that_end_in_t_and_n_tell_the_tissues(sheet):
    both = with_second_samples(sheet, "_T", "_N", "ending")
    both.index = both["subject"] + both.pop("ending")
    assert list(resolved(both).rows) == list(range(30))
    assert len(resolved(sheet.add_suffix("_N", axis=0)).rows) == 30


def test_without_ids_a_second_kind_of_sample_is_known_by_its_outcomes(sheet):
    with pytest.raises(mb.InputError, match="10 subjects have samples that differ in 'condition'"):
        resolved(with_second_samples(sheet, "CRC", "NAT").drop(columns="subject"))
    # Whole years tie by chance, and a trial's end censors many at once.
    unrelated = sheet.drop(columns="subject").assign(stage=np.resize(["I", "I", "II"], 30))
    for days in (sheet["days"], sheet["days"] // 365, sheet["days"].clip(None, 1000)):
        assert len(resolved(unrelated.assign(days=days)).rows) == 30


@pytest.mark.parametrize("times", [BOTH, BOTH[::-1]])
def test_two_columns_of_times_are_joined_by_the_status(sheet, times):
    np.testing.assert_array_equal(survival_outcome(sheet, (times, "status")).iloc[:, 0], sheet["days"])


def test_a_model_that_has_lost_its_censored_samples_is_refused(sheet):
    with pytest.raises(mb.InputError, match="15 of the 15 censored samples have no 'days_to_death'"):
        resolved(sheet, ("days_to_death", "status"))
    with pytest.raises(mb.InputError, match="censored samples have no value for a covariate"):
        resolved(sheet, formula="~ days_to_death")
    with pytest.raises(mb.InputError, match="marks only events"):
        resolved(sheet.replace("Alive", None))
    assert len(resolved(sheet.assign(status="Dead")).rows) == 30
    assert len(resolved(sheet.assign(days=sheet["days"].shift(3))).rows) == 27


@pytest.mark.parametrize(
    ("cells", "labels", "expected"),
    [
        (["DECEASED", "LIVING"], (), [1, 0]),
        (["1:Recurred/Progressed", "0:DiseaseFree"], (), [1, 0]),
        (["Dead", "Alive", "Not Reported", "deceased"], ("Dead",), [1, 0, np.nan, 1]),
        ([True, False], (), [1, 0]),
        ([2, 1], (2,), [1, 0]),
        ([0, 1], (0,), [1, 0]),
        (["DOD", "DOC", "NED", "AWD"], (["DOD", "DOC"], ["NED", "AWD"]), [1, 1, 0, 0]),
    ],
)
def test_a_status_is_read_by_its_meaning(cells, labels, expected):
    outcome = survival_outcome(pd.DataFrame({"t": 5, "status": cells}), ("t", "status", *labels))
    np.testing.assert_array_equal(outcome["status"], expected)


@pytest.mark.parametrize(
    ("name", "cells", "labels", "message"),
    [
        ("status", [1, 2], (), "'2' may mark an event or censoring"),
        ("status", ["Dead", "Alive", "Dead of disease"], ("Dead",), "'Dead of disease' may mark"),
        ("status", ["dead", "relapse", "alive"], (), "'dead', 'relapse' may mark"),
        ("status", ["DECEASED", "LIVING"], ("LIVING",), "marks censored samples"),
        ("status", ["Dead", "Dead of disease"], ("Dead",), "'Dead of disease' may mark"),
        ("status", [1, -9], (1,), "'-9' may mark"),
        ("censored", [0, 1], (), "may mark"),
        ("CNSR", [0, 1], (), "may mark"),
        ("Censored (1=yes)", [0, 1], (), "may mark"),
        ("alive_status", [0, 1], (), "may mark"),
        ("survived", ["yes", "no"], (), "may mark"),
    ],
)
def test_a_status_is_never_guessed(name, cells, labels, message):
    with pytest.raises(mb.InputError, match=message):
        survival_outcome(pd.DataFrame({"t": 5, name: cells}), ("t", name, *labels))


def test_a_missing_code_among_the_times_is_refused(sheet):
    sheet.loc["s3", "days"] = 9999
    with pytest.raises(mb.InputError, match="has 9999 for 1 sample"):
        resolved(sheet)
    assert len(resolved(sheet, ("days:number", "status")).rows) == 30
