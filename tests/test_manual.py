import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import methbridge as mb

ROOT = Path(__file__).parents[1]
VIGNETTES = sorted((ROOT / "vignettes").glob("*.py"))


def run_vignette(path):
    plt.close("all")
    runpy.run_path(str(path))
    drawn = len(plt.get_fignums())
    plt.close("all")
    return drawn


@pytest.mark.parametrize("path", VIGNETTES, ids=lambda path: path.stem)
def test_a_vignette_runs_and_draws(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run_vignette(path)
    assert capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", [VIGNETTES[1], VIGNETTES[7]], ids=lambda path: path.stem)
def test_without_r_a_vignette_says_so_and_the_rest_runs(path, tmp_path, monkeypatch, capsys):
    mb.r.shutdown()
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert run_vignette(path)
    assert "R was not found" in capsys.readouterr().out


@pytest.mark.slow
def test_the_manual_builds_without_warnings(tmp_path):
    """The vignettes have run above, so here they are only rendered."""
    options = ["--quiet", "--fail-on-warning", "--define", "nb_execution_mode=off"]
    # A notebook names its language only once it has run.
    options += ["--define", "suppress_warnings=myst-nb.lexer"]
    built = subprocess.run(
        [sys.executable, "-m", "sphinx", *options, ROOT / "docs", tmp_path], capture_output=True, text=True
    )
    assert built.returncode == 0, built.stderr
    assert "lambda_c" in (tmp_path / "api/select.html").read_text()
    assert "--scheduler" in (tmp_path / "generated/commands.html").read_text()


def test_the_readmes_figures_stand_in_the_tables_that_they_link_to():
    figures = re.findall(
        r"\[([+-]?[\d,.]+)[^\]]*\]\((docs/\w+\.md)#([\w-]+)\)", (ROOT / "README.md").read_text()
    )
    assert len(figures) >= 10
    for figure, page, anchor in figures:
        parts = re.split(r"(?m)^#+ (.*)\n", (ROOT / page).read_text())
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in parts[1::2]]
        rows = [line for line in parts[2::2][anchors.index(anchor)].splitlines() if line.startswith("|")]
        measured = re.findall(r"(?<= )[+-]?\d[\d,]*\.?\d*", " ".join(rows))
        digits = len(figure.partition(".")[2])
        rounded = {round(float(each.replace(",", "")), digits) for each in measured}
        assert float(figure.replace(",", "")) in rounded, f"{figure} is not under {page}#{anchor}"


def test_the_readmes_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], {})
    assert "GENE" in capsys.readouterr().out
