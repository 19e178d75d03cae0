import json
import shutil

import pytest
from helpers import run

import methbridge as mb

CONTRAST = ["--case", "case", "--control", "control"]
QUICK = ["--method", "moderated_t", "--folds", 0]


@pytest.fixture
def study(cohort, tmp_path, monkeypatch):
    (folder := tmp_path / "study").mkdir()
    monkeypatch.chdir(folder)
    mb.write(cohort, "cohort.h5ad")
    return folder


def edit(path, change):
    change(record := json.loads(path.read_text()))
    path.write_text(json.dumps(record))


@pytest.mark.parametrize(
    "words",
    [
        ["discover", *CONTRAST, "--folds", 2, "--covariates", "age", "--set", "fdr=0.2", "--no-clean"],
        ["ewas", "--formula", "~ age + condition", "--contrast", "condition,case,control"],
        ["compare", *CONTRAST, "--methods", "ttest,moderated_t", "--folds", 2, "--repeats", 1],
        ["assay", *CONTRAST, "--folds", 2, "--max-level", 0.6],
        ["preprocess", "--impute", "mean"],
    ],
    ids=lambda words: words[0],
)
def test_a_colleague_repeats_a_run_from_its_record_alone(study, tmp_path, monkeypatch, words):
    assert run(*words, study / "cohort.h5ad", "-o", "out").exit_code == 0
    monkeypatch.chdir(tmp_path)
    shutil.copy(study / "out/run.json", "run.json")
    shutil.rmtree(study / "out")
    study.rename("elsewhere")

    missing = run("rerun", "run.json")
    assert missing.exit_code == 1
    assert "cohort.h5ad, the data of the recorded run, was not found" in missing.output
    result = run("rerun", "run.json", "--inputs", "elsewhere", "--threads", 1)
    assert result.exit_code == 0, result.output
    assert "All versions are the same.\nThe result is the same" in result.output
    assert (tmp_path / "rerun/run.json").exists()


def test_training_and_prediction_are_repeated_in_a_copied_study(study, tmp_path, monkeypatch):
    run("train", "cohort.h5ad", *CONTRAST, "--method=ttest", "--classifier=svm", "--folds=2", "-o", "model")
    run("predict", "cohort.h5ad", "--model", "model", "-o", "calls")
    monkeypatch.chdir(tmp_path)
    study.rename("copy")
    # The model's folder is an input of the prediction, and by then holds a rerun of its own.
    for name, file in (("model", "model.npz"), ("calls", "predictions.csv")):
        result = run("rerun", f"copy/{name}")
        assert result.exit_code == 0, result.output
        assert file in result.output.splitlines()[-1]


def test_other_versions_and_another_result_are_named(study):
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "-o", "out")
    edit(study / "out/run.json", lambda record: record["versions"].update(numpy="1.0"))
    result = run("rerun", "out")
    assert result.exit_code == 0
    assert "These versions differ: numpy 1.0 then" in result.output

    for change, said in (
        ({"settings": ["fdr=0.5"]}, "markers.csv differs in 'selected'"),
        ({"covariates": "age"}, "markers.csv"),
    ):
        edit(
            study / "out/run.json",
            lambda record, change=change: record["invocation"]["options"].update(change),
        )
        result = run("rerun", "out")
        assert result.exit_code == 3
        assert said in result.output.partition("The result differs")[2]


def test_a_changed_held_out_figure_is_another_result(study):
    run("discover", "cohort.h5ad", *CONTRAST, "--method", "moderated_t", "--folds", 2, "-o", "out")
    edit(study / "out/run.json", lambda record: record["held_out"].update(auroc=0.61))
    result = run("rerun", "out")
    assert result.exit_code == 3
    assert "The held-out auroc is" in result.output


@pytest.mark.parametrize("place", ["out/rerun", "linked"])
def test_an_unrelated_result_is_replaced_only_with_force(study, place):
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "-o", "out")
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "--covariates", "age", "-o", place)
    if place == "linked":
        (study / "out/rerun").symlink_to(study / place)
    before = (study / place / "markers.csv").read_bytes()
    result = run("rerun", "out")
    assert (result.exit_code, "--force" in result.output) == (1, True)
    assert (study / place / "markers.csv").read_bytes() == before
    assert run("rerun", "out", "--force").exit_code == 0


def test_a_link_to_the_recorded_run_is_no_place_for_its_rerun(study):
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "-o", "out")
    (study / "out/rerun").symlink_to(study / "out")
    assert "holds the recorded run" in run("rerun", "out", "--force").output


def test_a_changed_input_stops_it_before_any_work(study, cohort):
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "-o", "out")
    mb.write(cohort[1:], "cohort.h5ad", force=True)
    result = run("rerun", "out")
    assert result.exit_code == 1
    assert "cohort.h5ad is not the data of the recorded run: its checksum differs" in result.output
    assert not (study / "out/rerun").exists()


def test_results_inside_an_input_folder_do_not_change_its_checksum(study, cohort):
    (study / "calls").mkdir()
    for name, betas in cohort.to_df().iterrows():
        meth = (betas * 50).round().astype(int)
        calls = cohort.var[["chrom", "pos"]].assign(
            end=cohort.var["pos"], percent=2 * meth, m=meth, u=50 - meth
        )
        calls.to_csv(f"calls/{name}.cov", sep="\t", header=False, index=False)
    cohort.obs.to_csv("sheet.csv", index_label="sample")
    assert (
        run("discover", "calls", "--samples", "sheet.csv", *CONTRAST, *QUICK, "-o", "calls/out").exit_code
        == 0
    )
    result = run("rerun", "calls/out", "-o", "again")
    assert result.exit_code == 0, result.output


def test_a_record_decides_neither_where_it_runs_nor_what_is_replaced(study):
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "-o", "out")
    edit(
        study / "out/run.json", lambda record: record["invocation"]["options"].update(out="kept", threads=-1)
    )
    assert run("rerun", "out").exit_code == 0
    assert not (study / "kept").exists()
    assert "holds the recorded run" in run("rerun", "out", "-o", "out", "--force").output


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda record: record.pop("invocation"), "names no command"),
        (lambda record: record["invocation"].update(command="fetch"), "is not the run.json"),
        (lambda record: record.update(inputs=[1]), "is not the run.json"),
        (lambda record: record.update(outputs=3), "is not the run.json"),
        (lambda record: record.update(held_out=[1]), "is not the run.json"),
        (lambda record: record["results"]["markers.csv"].update(first=[[]]), "is not the run.json"),
        (lambda record: record["results"]["markers.csv"]["parts"].update(t=[1]), "is not the run.json"),
        (lambda record: record["invocation"]["options"].update(speed=1), "has no option 'speed'"),
    ],
)
def test_a_record_that_cannot_be_repeated_is_refused(study, change, said):
    run("discover", "cohort.h5ad", *CONTRAST, *QUICK, "-o", "out")
    edit(study / "out/run.json", change)
    result = run("rerun", "out")
    assert result.exit_code == 1
    assert said in result.output
