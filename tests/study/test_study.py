import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import methbridge as mb
from methbridge.study.study import Study


@pytest.fixture
def obs():
    return pd.DataFrame(
        {
            "condition": ["tumor", "normal", "tumor", "tumor", "normal", "adenoma", "normal", None, "tumor"],
            "subject": ["a", "a", "a", "b", "c", "d", None, "e", None],
            "age": [50, 50, 50, 61, 72, 40, 45, 33, 58],
        },
        index=list("stuvwxyzq"),
    )


def study(obs, case="tumor", control="normal", **options):
    return Study.from_anndata(
        AnnData(np.random.default_rng(0).random((len(obs), 3)), obs), labels=(control, case), **options
    )


def counts(study):
    design = study.design
    return {
        "cases": design.is_case.sum(),
        "controls": (~design.is_case).sum(),
        "subjects": design.n_subjects,
        "pairs": design.n_pairs,
        "left_out": study.description.left_out,
    }


def test_any_mix_of_pairs_repeats_and_singles_is_counted(obs):
    with pytest.warns(mb.MethbridgeWarning, match="Left out 2 samples"):
        found = counts(study(obs))
    assert found == {
        "cases": 4,
        "controls": 3,
        "subjects": 5,
        "pairs": 1,
        "left_out": {"labelled adenoma": ["x"], "no label": ["z"]},
    }


def test_names_and_labels_match_as_typed(obs):
    typed = obs.rename(columns=str.upper)
    typed.loc["s", ["CONDITION", "SUBJECT"]] = " Tumor", "a "
    assert counts(study(typed, covariates=["Age"])) == counts(study(obs))


def test_numeric_labels_match_their_text(obs):
    obs["condition"] = obs["condition"].map({"tumor": 1.0, "normal": 0.0})
    assert counts(study(obs, case="1", control=0))["cases"] == 4


@pytest.mark.parametrize("name", ["Patient", "donor_id", "Subject ID", "bcr_patient_barcode"])
def test_a_column_that_looks_like_subjects_is_never_ignored(obs, name):
    obs = obs.rename(columns={"subject": name})
    with pytest.raises(mb.InputError, match=f"{name}.*subject="):
        study(obs)
    assert study(obs, subject=name).design.n_pairs == 1
    assert study(obs, subject=None).design.n_pairs == 0


def test_without_subjects_the_samples_are_unrelated(obs):
    assert study(obs.drop(columns="subject").assign(patient_age=1)).design.n_pairs == 0


def test_numbered_batches_are_categories(obs):
    obs["Slide"] = [1, 2, 3, 1, 2, 3, 1, 2, 3]
    assert study(obs, covariates="Slide").design.nuisance_basis.shape[1] == 3
    assert study(obs, covariates="age").design.nuisance_basis.shape[1] == 2


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"case": "tumour"}, "case label 'tumour'.*'tumor', 'normal'"),
        ({}, {"control": "tumor"}, "both 'tumor'"),
        ({"condition": "tumor"}, {}, "only one class"),
        ({}, {"case": "adenoma"}, "only one sample"),
        ({"subject": "a"}, {}, "only one subject"),
        ({}, {"condition": "group"}, "no column 'group'"),
        ({}, {"subject": "patient"}, "no column 'patient'"),
        ({}, {"covariates": ["sex"]}, "no column 'sex'"),
        ({}, {"covariates": ["condition"]}, "confounded"),
        ({"age": [">89", *"12345678"]}, {"covariates": ["age"]}, "mixes numbers with text.*>89"),
    ],
)
def test_an_unusable_design_names_its_cause(obs, change, options, message):
    with pytest.raises(mb.InputError, match=message):
        study(obs.assign(**change), **options)
