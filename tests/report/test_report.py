import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import unavailable
from helpers import select
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app

HOSTILE = '<img src=x onerror="document.title=1">$x^'
PROBE = """<script>addEventListener("load", () => { document.body.dataset.seen = JSON.stringify({
  title: document.title,
  images: [...document.images].map(each => each.naturalWidth > 0 && each.width > 250),
  overflow: document.documentElement.scrollWidth - innerWidth,
  requests: performance.getEntriesByType("resource").length,
  methods: [...document.querySelectorAll("#summary tr")].slice(1).map(row => row.innerText),
  text: document.body.innerText,
}); });</script>"""


def in_browser(report, width):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("no Chromium on the PATH")
    (page := report.with_name("probed.html")).write_text(report.read_text() + PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags = [
        *flags.split(),
        "disable-component-update",
        "dump-dom",
        f"window-size={width},900",
        f"user-data-dir={report.parent}/.profile",
    ]
    flags += ["no-sandbox"] * (os.geteuid() == 0)
    result = subprocess.run(
        [browser, *(f"--{flag}" for flag in flags), page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    return json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', result.stdout)[1]))


def gene_set_file(cohort, folder, name):
    """One set, which is large enough to be tested once each run of five sites is a gene."""
    cohort.var["gene"] = [f"G{number // 5}" for number in range(cohort.n_vars)]
    (path := folder / "sets.gmt").write_text(
        "\t".join([name, "", *cohort.var["gene"][cohort.var["truth"]].unique()])
    )
    return path


def test_the_comparison_report_in_a_browser(cohort, tmp_path):
    cohort.obs["condition"] = cohort.obs["condition"].map({"case": HOSTILE, "control": "control"})
    gmt = gene_set_file(cohort, tmp_path, HOSTILE)
    data, out = mb.write(cohort, tmp_path / "cohort.h5ad"), tmp_path / "out"
    arguments = [
        "compare",
        data,
        "--case",
        HOSTILE,
        "--control",
        "control",
        "--covariates",
        "age",
        "--repeats",
        1,
        "-o",
        out,
    ]
    result = CliRunner().invoke(
        app, [*map(str, arguments), "--methods", "clusters,cdreg,ttest", f"--gene-sets={gmt}"]
    )
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cohort.h5ad", "out", "sets.gmt"]
    assert pd.read_csv(out / "summary.csv")["auroc"].notna().tolist() == [True, True, False]
    assert len(pd.read_csv(out / "methods/cdreg/markers.csv")) == cohort.n_vars
    for width in (500, 1400):
        seen = in_browser(out / "report.html", width)
        assert HOSTILE in seen["title"]
        assert len(seen["images"]) >= 11
        assert all(seen["images"])
        assert (seen["requests"], max(seen["overflow"], 0)) == (0, 0)
    assert "cannot adjust for covariates" in seen["methods"][-1]
    for words in (
        "What was done to the data",
        "adjusted for age",
        "Nadeau and Bengio",
        f"q\n{HOSTILE}",  # the first row of the gene sets
        f"methbridge {mb.__version__}",
    ):
        assert words in seen["text"]


def test_discover_reports_held_out_figures_and_clears_outdated_files(cohort, tmp_path):
    gmt = gene_set_file(cohort, tmp_path, "planted")
    arguments = [
        "discover",
        mb.write(cohort, tmp_path / "c.h5ad"),
        "--case=case",
        "--control=control",
        "-o",
        out := tmp_path / "out",
    ]
    result = CliRunner().invoke(app, [*map(str, arguments), f"--gene-sets={gmt}"])
    assert "Held-out AUROC of its top 25" in result.output
    assert json.loads((out / "run.json").read_text())["held_out"]["auroc"] > 0.9
    assert pd.read_csv(out / "enrichment.csv", index_col=0).loc["planted", "q_value"] < 0.01
    assert re.search(r'id="gene-sets">.*<td>planted', (out / "report.html").read_text(), re.DOTALL)
    assert {"markers.bed", "regions.csv"} <= {path.name for path in out.iterdir()}
    CliRunner().invoke(app, [*map(str, arguments), "--method=ttest", "--folds=0", "--force"])
    assert sorted(path.name for path in out.iterdir()) == [
        "markers.bed",
        "markers.csv",
        "report.html",
        "run.json",
    ]


def test_bed_counts_from_zero(cohort, tmp_path):
    markers = select(cohort, "ttest")
    bed = pd.read_csv(
        mb.io.write_bed(markers, tmp_path / "top.bed", top=7), sep="\t", header=None, index_col=3
    )
    assert len(bed) == 7
    assert (bed[1] + 1).tolist() == bed[2].tolist() == markers["pos"][bed.index].tolist()


def test_inflation_is_one_by_chance():
    assert mb.pl.inflation(pd.DataFrame({"p_value": np.linspace(0, 1, 1001)})) == pytest.approx(1)


@pytest.mark.parametrize(
    "shape", [(slice(None), slice(1)), ([0, 1, 2, 3, 20, 21, 22, 23, 38, 39], slice(30))]
)
def test_reports_of_tiny_cohorts_without_annotation(cohort, tmp_path, shape):
    adata = cohort[shape].copy()
    adata.var = adata.var[[]]
    result = mb.tl.compare(adata, methods=["clusters", "cdreg"], case="case", control="control", repeats=1)
    assert (result.summary["status"] == "ok").all(), result.summary["status"].tolist()
    assert "Manhattan" not in mb.report.write_comparison(adata, result, tmp_path).read_text()
