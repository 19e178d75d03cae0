import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pybtex.database
import pytest
from helpers import run, select
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app
from methbridge.cli._methods import registries
from methbridge.report._bibliography import Citations, entries


def gene_set_file(cohort, folder, name):
    """One set, which is large enough to be tested once each run of five sites is a gene."""
    cohort.var["gene"] = [f"G{number // 5}" for number in range(cohort.n_vars)]
    (path := folder / "sets.gmt").write_text(
        "\t".join([name, "", *cohort.var["gene"][cohort.var["truth"]].unique()])
    )
    return path


def test_the_command_compares_methods(cohort, tmp_path):
    data, out = mb.write(cohort, tmp_path / "cohort.h5ad"), tmp_path / "out"
    options = ["--case=case", "--control=control", "--covariates=age", "--repeats=1", "--folds=2"]
    result = run("compare", data, *options, "--methods=clusters,cdreg,ttest", "-o", out)
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cohort.h5ad", "out"]
    assert pd.read_csv(out / "summary.csv")["auroc"].notna().tolist() == [True, True, False]
    assert len(pd.read_csv(out / "methods/cdreg/markers.csv")) == cohort.n_vars
    assert "cannot adjust for covariates" in (out / "report.html").read_text()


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
    assert "Held-out AUROC of the best 25 of the sites that each fold selected" in result.output
    assert json.loads((out / "run.json").read_text())["held_out"]["auroc"] > 0.9
    assert pd.read_csv(out / "enrichment.csv", index_col=0).loc["planted", "q_value"] < 0.01
    assert re.search(
        r'id="gene-sets" class="sortable">.*>planted', (out / "report.html").read_text(), re.DOTALL
    )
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
    result.planted = pd.DataFrame(
        {"method": ["cdreg"], "carriers": 0.5, "found": 0.25, "false_share": np.nan}
    )
    page = mb.report.write_comparison(adata, result, tmp_path).read_text()
    assert "Manhattan" not in page
    assert '50%</td><td class="number">25%</td><td class="number">–' in page
    assert pd.read_csv(tmp_path / "planted.csv")["found"].tolist() == [0.25]


def text_of(report, element):
    return re.search(f'id="{element}">(.*?)</(p|table|div)>', report.read_text(), re.DOTALL)[1]


@pytest.mark.slow
def test_the_command_writes_its_report_without_loading_what_it_does_not_use(cohort, tmp_path):
    code = "import sys; from methbridge.cli import app; app(standalone_mode=False); print(list(sys.modules))"
    arguments = ["--case=case", "--control=control", "--method=ttest", "--folds=2", "-o", tmp_path / "out"]
    cohort.obs["subject"] = cohort.obs_names
    data = mb.write(cohort, tmp_path / "c.h5ad")
    loaded = subprocess.check_output([sys.executable, "-c", code, "discover", data, *arguments], text=True)
    assert "'jinja2'" in loaded
    assert not [each for each in ("matplotlib", "plotly", "numba", "formulaic") if f"'{each}'" in loaded]


def test_doubts_the_model_and_the_samples_left_out_come_first(cohort, tmp_path):
    cohort.obs["condition"] = ["unsure", *cohort.obs["condition"].iloc[1:]]
    cohort.X[5, :300] = np.nan
    markers = select(cohort, "moderated_t", covariates="age", scale="beta")
    markers.attrs["methbridge"]["fit"] |= {
        "hidden_factors": {"found": 3, "adjusted_for": 2},
        "cautions": ["Of the fit."],
    }
    report = mb.report.write_discovery(cohort, markers, tmp_path)
    assert "Of the fit." in text_of(report, "doubts")
    assert "adjusted for 2 hidden factors" in text_of(report, "methods")
    assert "adjusted for the covariates and the hidden factors." in report.read_text()
    model = text_of(report, "model")
    assert "Covariate age</th><td>Read as numbers from" in model
    assert f"Left out: labelled unsure</th><td>{cohort.obs_names[0]}<" in model
    assert f"Left out: too many missing values</th><td>{cohort.obs_names[5]}<" in model
    assert "(a moderated t-test of each site; Smyth 2004)" in text_of(report, "methods")
    assert "P-values come from that test, on beta values" in text_of(report, "methods")
    places = [report.read_text().index(f'id="{name}"') for name in ("doubts", "model", "markers")]
    assert places == sorted(places)


def test_a_report_needs_only_the_columns(cohort, tmp_path):
    cohort.obs["group"] = cohort.obs.pop("condition").map({"case": "ill", "control": "well"})
    markers = select(cohort, "moderated_t", condition="group", case="well", control="ill")
    first = mb.report.write_discovery(cohort, markers, tmp_path / "first").with_name("markers.csv")
    again = mb.report.write_discovery(cohort, first, tmp_path / "again")
    assert "<h1>Markers of well against ill</h1>" in again.read_text()
    pd.testing.assert_frame_equal(pd.read_csv(again.with_name("markers.csv")), pd.read_csv(first))
    few = pd.read_csv(first).head(30)[["site", "effect", "p_value", "q_value"]]
    assert "holds only 30 sites" in text_of(
        mb.report.write_association(cohort, few, tmp_path / "few"), "doubts"
    )


def test_the_bibliography_reads_as_bibtex_does():
    parsed = pybtex.database.parse_file(Path(__file__).parents[2] / "docs/references.bib").entries
    assert list(entries()) == list(parsed)
    for key, entry in parsed.items():
        assert set(entries()[key]) == {"author", *entry.fields}
        assert entries()[key]["title"] == entry.fields["title"].strip("{}")
    cite = Citations()
    assert cite("nadeau2003", "vaniterson2017", "smyth2004", None, "Doe 1999. A method.") == (
        " (Nadeau and Bengio 2003; van Iterson et al. 2017; Smyth 2004; Doe 1999)"
    )
    assert cite.references[1].startswith("Nadeau, C. and Bengio, Y. (2003). Inference for the generalization")


def test_every_key_that_is_cited_is_in_the_bibliography():
    sources = "".join(path.read_text() for path in Path(mb.__file__).parent.rglob("*.py"))
    cited = {record.citation or "" for registry in registries().values() for record in registry.values()}
    cited |= {key for call in re.findall(r"cite\((.*?)\)", sources) for key in re.findall(r"\w+", call)}
    keys = {each for each in cited if re.fullmatch(r"[a-z]+\d{4}", each)}
    assert "benjamini1995" in keys
    assert keys <= set(entries())


def test_the_methods_name_the_test_that_read_counts_got(cohort, tmp_path):
    cohort.layers["coverage"] = np.full(cohort.shape, 20)
    cohort.X = (cohort.X * 20).round() / 20
    for method, is_binomial in (("clusters", True), ("moderated_t", True), ("diffvar", False)):
        report = mb.report.write_discovery(cohort, select(cohort, method), tmp_path / method)
        assert ("come from a beta-binomial score test" in text_of(report, "methods")) == is_binomial
        assert "moderated t-test" not in text_of(report, "methods")


def test_an_ordinary_cohort_has_no_sample_to_look_at(cohort, tmp_path):
    mb.pp.qc(cohort)
    report = mb.report.write_qc(cohort, cohort, tmp_path)
    assert "None of the 40 samples failed the checks that could run." in text_of(report, "answer")
    assert not pd.read_csv(tmp_path / "samples.csv")["stands_apart"].any()
    assert 'id="suspects"' not in report.read_text()


def test_the_quality_page_warns_against_adjusting_for_a_copy_of_the_condition(cohort, tmp_path):
    cohort.obs["code"] = np.where(cohort.obs["condition"] == "case", "01", "11")
    cohort.X[:, 0] = np.nan
    mb.pp.qc(cohort)
    report = mb.report.write_qc(cohort, mb.pp.filter_sites(cohort, max_missing=0.3, copy=True), tmp_path)
    assert "the groups that you compare (condition, code)." in report.read_text()
    assert "We removed 1 site (too often missing: 1)." in text_of(report, "methods")


def test_a_meta_analysis_shows_its_selected_sites_first(tmp_path):
    first, second = (mb.tl.ewas(mb.datasets.blood_cohort(n, seed=n), "~ age") for n in (200, 20))
    pooled = mb.tl.meta_analyze({"large": first, "small": second.drop(first.index[:10])})
    best = pooled.index[pooled["selected"]][0]
    assert best == pooled.index[0] not in first.index[:10]
    assert f"The best is {best}." in text_of(mb.report.write_meta_analysis(pooled, tmp_path), "answer")
    assert mb.pl.forest.chart(pooled).title.startswith(best)


def test_fractions_are_listed_by_the_sheets_names(tmp_path):
    adata = mb.datasets.blood_cohort(30)
    adata.obs["Sample_Name"] = [f"patient {number}" for number in range(30)]
    adata.X[:10, :200] = 1 - adata.X[:10, :200]
    fractions = mb.tl.tumor_fraction(adata[25:], tumors=adata[:10], controls=adata[10:25])
    assert "patient 27 (sample0027)" in mb.report.write_fractions(adata[25:], fractions, tmp_path).read_text()
