"""Clinical tables as their sources give them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app
from methbridge.io._samples.cells import typed_columns
from methbridge.study.columns import covariate_values, trait_values
from methbridge.study.levels import as_factor

PATIENTS = ["TCGA-AB-0001", "TCGA-AB-0002", "TCGA-AB-0003"]
BARCODES = [f"{PATIENTS[0]}-01A", f"{PATIENTS[0]}-11A", f"{PATIENTS[1]}-01A", f"{PATIENTS[2]}-01A"]


def read(folder, sheet, samples="abcd", **options):
    """`sheet` is a path, a DataFrame, or text in which bars stand for tabs."""
    pd.DataFrame(0.5, ["cg001", "cg002"], list(samples)).to_csv(folder / "betas.csv")
    if isinstance(sheet, str):
        (path := folder / "sheet.txt").write_text(sheet.replace("|", "\t").format(*PATIENTS))
        sheet = path
    return mb.read(folder / "betas.csv", samples=sheet, **options)


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


DOWNLOADS = {
    "cBioPortal": "#Patient Identifier|Age|Subject\n#Code, own|Y|Sex\n#STRING|NUMBER|STRING\n#1|1|1\n"
    "PATIENT_ID|age|sex\n{0}|58|male\n{1}|[Not Available]|female\n{2}|61|\n",
    "Biotab": "bcr_patient_uuid|bcr_patient_barcode|age|sex\n"
    "bcr_patient_uuid|bcr_patient_barcode|years|gender\n"
    "CDE_ID:|CDE_ID:2003301|CDE_ID:2006657|CDE_ID:2200604\n"
    "A1|{0}|58|male\nB2|{1}|[Not Applicable]|female\nC3|{2}|61|[Unknown]\n",
    "GDC": "case_id|case_submitter_id|age|sex|treatment\n1a|{0}|58|male|x\n1a|{0}|'--|male|y\n"
    "2b|{1}|'--|female|x\n2b|{1}|'--|female|y\n3c|{2}|61|not reported|x\n4d|TCGA-AB-0004|1|male|x\n",
    "GDC by table": "cases.submitter_id|age|sex|diagnoses.diagnosis_is_primary_disease\n{0}|44|male|false\n"
    "{0}|58|male|true\n{0}|58|male|true\n{1}|'--|female|'--\n{2}|61|'--|true\n",
}


@pytest.mark.parametrize("source", DOWNLOADS)
def test_downloads_are_read_as_they_come(tmp_path, source):
    adata = read(tmp_path, DOWNLOADS[source], BARCODES)
    assert cells(adata.obs["age"]) == [58, 58, None, 61]
    assert cells(adata.obs["sex"]) == ["male", "male", "female", None]
    assert "treatment" not in adata.obs
    assert ("Left out" in mb.io.summary(adata)) == (source == "GDC")


def test_only_a_patients_rows_count_as_one(tmp_path):
    rows = "|age|status\na|50|alive\na|50|dead\nb|60|alive\n"
    with pytest.warns(mb.MethbridgeWarning, match="differ among a patient's rows: columns 'status'"):
        assert read(tmp_path, "patient" + rows, "ab").obs["age"].tolist() == [50, 60]
    with pytest.raises(mb.InputError, match="Duplicate sample ids"):
        read(tmp_path, "sample" + rows, "ab")


@pytest.mark.parametrize("suffix", ["dta", "sav", "zsav", "xpt"])
def test_files_of_statistical_programs_keep_their_labels(tmp_path, suffix):
    table = pd.DataFrame(
        {"id": [104.0, 103, 102, 101], "smoker": [2, 1, 9, 3], "age": [61.5, 90, np.nan, 999]}
    )
    labels = {
        "smoker": {1: "never", 2: "former", 3: "current", 9: "Unknown"},
        "age": {90: "90+", 999: "Missing"},
    }
    path = tmp_path / f"sheet.{suffix}"
    if suffix == "xpt":
        pyreadstat.write_xport(table, path)
    else:
        write = pyreadstat.write_dta if suffix == "dta" else pyreadstat.write_sav
        write(table, path, variable_value_labels=labels, **{"compress": True} if suffix == "zsav" else {})
    obs = read(tmp_path, path, ["101", "102", "103", "104"]).obs
    if suffix == "xpt":
        assert cells(obs["age"]) == [999, None, 90, 61.5]
    else:
        assert cells(obs["age"]) == [None, None, 90, 61.5]
        assert cells(obs["smoker"]) == ["current", None, "never", "former"]
        assert list(obs["smoker"].cat.categories) == ["never", "former", "current"]
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(mb.InputError, match="Cannot read .*sheet"):
        read(tmp_path, path)


CODED = "sample|subject|age|dose|arm\na|999|999|-9.0|x\nb|1|40|999|-9\nc|2|Refused|2|none\nd|3|５０|3|ｙ\n"


def test_missing_values_apply_to_every_column_or_to_one(tmp_path):
    obs = read(tmp_path, CODED, missing_values=[-9, 999, "refused"]).obs
    assert {name: cells(obs[name]) for name in obs} == {
        "subject": [999, 1, 2, 3],
        "age": [None, 40, None, 50],
        "dose": [None, None, 2, 3],
        "arm": ["x", None, "none", "y"],
    }
    assert cells(read(tmp_path, CODED, missing_values={"Dose": -9}).obs["dose"]) == [None, 999, 2, 3]
    with pytest.raises(mb.InputError, match="names the column 'bmi'"):
        read(tmp_path, CODED, missing_values={"bmi": -9})
    with pytest.warns(mb.MethbridgeWarning, match="No cell of the sheet holds the missing value -99"):
        read(tmp_path, CODED, missing_values=-99)
    files = [str(tmp_path / "betas.csv"), "--samples", str(tmp_path / "sheet.txt")]
    shown = CliRunner().invoke(app, ["inspect", *files, "--missing-values", "-9,age=refused,999"]).output
    assert "numbers from 40 to 50" in shown
    assert "1 cell of 'dose', 1 cell of 'arm', 2 cells of 'age'" in " ".join(shown.split())


@given(st.lists(st.integers(0, 10**7), min_size=1), st.sampled_from([".,", ",.", " ,", "'."]))
def test_thousands_follow_the_sheets_decimal_mark(days, marks):
    table = pd.DataFrame(
        {"days": [f"{each:,}".replace(",", marks[0]) for each in days], "bmi": f"28{marks[1]}4"}
    )
    assert typed_columns(table).to_dict("list") == {"days": days, "bmi": [28.4] * len(days)}


def test_a_point_that_may_part_thousands_is_refused_and_plain_decimals_are_not():
    with pytest.raises(mb.InputError, match="2.250 beside 232"):
        typed_columns(pd.DataFrame({"time": ["232", "2.250", "1.732"]}))
    for texts in (["2.250", "1.732", "5"], ["232", "2.250", "0.732"], ["232", "1.5"], ["250.125", "232"]):
        assert typed_columns(pd.DataFrame({"time": texts}))["time"].tolist() == list(map(float, texts))


@pytest.mark.parametrize("suffix", ["h5ad", "zarr", "csv"])
def test_columns_are_read_alike_before_and_after_saving(tmp_path, suffix):
    sheet = pd.DataFrame(
        {
            "stage": pd.Categorical(["low", "high", "mid", None], ["low", "mid", "high"]),
            "arm": pd.Categorical(["a", "control", "a", "control"], ["a", "control"], ordered=True),
            "wave": pd.Categorical([10, 25, 31, 47]),
            "grade": pd.Categorical(["1", "0", "0", "1"]),
            "slide": [200144450019, 200144450019, 200144450020, None],
            "well": ["007", "010", "007", "011"],
            "smokes": [True, False, None, True],
            "age": ["41", "unknown", "52", "60"],
            "dose": [1.732, 2.251, 232, 4.125],
            "day": pd.to_datetime(["2020-01-02", "2020-01-02", None, "2021-03-04"]),
        },
        list("abcd"),
    )
    adata = read(tmp_path, sheet)
    assert list(as_factor(adata.obs["stage"]).cat.categories) == ["low", "mid", "high"]
    path = mb.write(adata, tmp_path / f"saved.{suffix}")
    saved = mb.read(path, samples=tmp_path / "saved.samples.csv" if suffix == "csv" else None)
    for name in sheet:
        for reading in (covariate_values, trait_values, as_factor):
            before, after = reading(adata.obs[name]), reading(saved.obs[name])
            pd.testing.assert_series_equal(before, after)
