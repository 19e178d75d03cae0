import hashlib
import json
import re

import pandas as pd
import pytest
from helpers import run, select

import methbridge as mb
from methbridge.report import _discovery

FILES = ["markers.bed", "markers.csv", "report.html", "run.json"]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def discover(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def discover(*extra):
        cohort.to_df().T.to_csv("betas.csv")
        cohort.obs.to_csv("sheet.csv")
        cohort.var.to_csv("sites.csv")
        inputs = ["betas.csv", "--samples", "sheet.csv", "--annotation", "sites.csv"]
        return run("discover", *inputs, "--case", "case", "--control", "control", "-o", "out", *extra)

    return discover


@pytest.mark.parametrize("name", ["tcga_coad_450k", "tcga_coad_chr21", "tcga_luad_450k"])
@pytest.mark.slow
def test_discover_on_real_cohorts(shared, tmp_path, name):
    folder = shared / "data/cohorts" / name
    result = run(
        *("discover", folder / "betas.tsv.gz", "--samples", folder / "samples.csv", "--method", "cdreg"),
        *("--annotation", shared / "data/annotation/hm450_sites.tsv.gz"),
        *("--case", "tumor", "--control", "normal", "-o", tmp_path),
    )
    assert result.exit_code == 0
    assert names(tmp_path) == FILES
    markers, record = pd.read_csv(tmp_path / "markers.csv"), json.loads((tmp_path / "run.json").read_text())
    assert record["fit"]["converged"]
    assert (
        record["inputs"]["data"]["sha256"]
        == hashlib.sha256((folder / "betas.tsv.gz").read_bytes()).hexdigest()
    )
    assert (markers["q_value"][:25] < 0.01).all()
    page = (tmp_path / "report.html").read_text()
    assert markers["site"][0] in page
    assert 'id="manhattan"' in page
    # The page loads nothing: its scripts are inline, and its pictures are data.
    markup = re.sub(r"(<script[^>]*>).*?</script>", r"\1", page, flags=re.DOTALL)
    assert markup.count("src=") == markup.count('src="data:')


def test_the_command_gives_the_python_result(discover, cohort, tmp_path):
    assert discover("--method", "cdreg", "--covariates", "age, batch", "--set", "lambda_c=0.5").exit_code == 0
    expected = select(cohort, "cdreg", covariates=["age", "batch"], lambda_c=0.5)
    written = pd.read_csv(tmp_path / "out/markers.csv", index_col=0)
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, check_categorical=False)


def test_r_versions_are_recorded(r, discover, tmp_path):
    assert discover("--method", "r.lasso").exit_code == 0
    assert {"R", "glmnet", "python"} <= set(json.loads((tmp_path / "out/run.json").read_text())["versions"])


def test_demo(tmp_path):
    result = run("demo", "-o", tmp_path / "demo")
    assert str(tmp_path / "demo/report.html") in result.stdout
    assert names(tmp_path / "demo") == sorted([*FILES, "regions.bed", "regions.csv"])


@pytest.mark.parametrize(
    "extra",
    [
        ["--case", "tumour"],
        ["--method", "magic"],
        ["--samples", "absent.csv"],
        ["--set", "x"],
        ["--set", "case=1"],
    ],
    ids=str,
)
def test_bad_input_gets_one_line_and_no_output(discover, tmp_path, extra):
    result = discover(*extra)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1
    assert names(tmp_path) == ["betas.csv", "sheet.csv", "sites.csv"]


def test_an_earlier_result_is_replaced_only_on_request_and_only_whole(discover, tmp_path, monkeypatch):
    discover("--method", "ttest")
    (tmp_path / "out/notes.txt").write_text("mine")
    before = (tmp_path / "out/markers.csv").read_text()
    assert "--force" in discover().stderr

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(_discovery, "write_page", full_disk)
        assert discover("--force").exit_code == 1
    assert (tmp_path / "out/markers.csv").read_text() == before
    assert discover("--force").exit_code == 0
    assert (tmp_path / "out/markers.csv").read_text() != before
    assert names(tmp_path / "out") == sorted([*FILES, "regions.bed", "regions.csv", "notes.txt"])


def test_users_text_stays_text(cohort, tmp_path):
    label = r"<script>$\oops$</script>"
    cohort.obs["condition"] = cohort.obs["condition"].cat.rename_categories({"case": label})
    cohort.var["gene"] = "=HYPERLINK(<b>)"
    report = mb.report.write_discovery(cohort, select(cohort, "ttest", case=label), tmp_path, notes=[label])
    assert "<script>" not in report.read_text()
    assert "HYPERLINK(&lt;b&gt;)" in report.read_text()
    assert set(pd.read_csv(tmp_path / "markers.csv")["gene"]) == {"'=HYPERLINK(<b>)"}
