"""Layouts that users of other tools have reported, each with its right result."""

import pytest

import methbridge as mb

ARRAY, CALLS = ("cg00000003", 0.292), ("chr2:1080", 0.7)


def ranked(shared, case, data, **options):
    folder = shared / "cases" / case
    files = {name: folder / file for name, file in (("samples", "sheet.csv"), ("annotation", "anno.csv"))}
    adata = mb.read(
        [folder / name for name in data.split()],
        **{name: path for name, path in files.items() if path.exists()},
    )
    return adata, mb.tl.select(adata, case="tumor", control="normal", method="moderated_t", **options)


@pytest.mark.parametrize(
    ("case", "data", "best", "pos"),
    [
        ("annotation-probe-start", "betas.csv", ARRAY, 1128),
        ("bismark-paired-end-names", "calls", CALLS, 1080),
        ("control-probe-as-marker", "betas.csv", ("cg00000003_TC21", 0.292), None),
        ("csv-annotation-with-semicolons", "betas.csv", ARRAY, 1080),
        ("csv-annotation-with-semicolons", "betas_with_genes.csv", ARRAY, 1080),
        ("csv-sheet-with-semicolon", "betas.csv", ARRAY, None),
        ("dss-with-row-names", "calls", CALLS, 1080),
        ("entrez-id-column", "betas.csv", ("GENE2", 0.292), None),
        ("firehose-table", "merged.txt", ARRAY, 1080),
        ("gdc-file-id-sheet", "gdc", ARRAY, None),
        ("matrix-in-parts", "part1.csv part2.csv", ARRAY, None),
        ("methylkit-fractions", "calls", CALLS, 1080),
        ("modbam2bed-coverage", "calls", CALLS, 1080),
        ("modkit-combined-mods", "calls", CALLS, 1080),
        ("tcga-patient-sheet", "betas.csv", ARRAY, None),
        *(
            ("unsupported-call-formats", name, CALLS, 1080)
            for name in ("five_columns", "pacbio", "cgmap", "nanopolish")
        ),
    ],
)
def test_the_marker_is_found(shared, case, data, best, pos):
    adata, markers = ranked(shared, case, data)
    assert (adata.n_obs, markers.index[0]) == (6, best[0])
    assert markers["delta_beta"].iloc[0] == pytest.approx(best[1], abs=1e-5)
    assert pos is None or markers["pos"].iloc[0] == pos


@pytest.mark.parametrize(
    ("case", "data", "cause"),
    [
        ("annotation-without-ids", "betas.csv", "anno.csv has no ids"),
        ("infinite-covariate", "betas.csv", "'age' is inf for 'S1'"),
        ("methyldackel-counts", "calls", "Column 4 .* read depths"),
        ("methylkit-united-table", "united.tsv", "read counts whose samples are only numbered"),
        ("sheet-without-header", "betas.csv", "no header row"),
    ],
)
def test_the_cause_is_named(shared, case, data, cause):
    with pytest.raises(mb.InputError, match=cause):
        ranked(shared, case, data, covariates=["age"])


@pytest.mark.parametrize("column", ["age", "age_mixed"])
def test_an_age_is_a_number(shared, column):
    _, markers = ranked(shared, "age-with-unit", "betas.csv", covariates=[column])
    assert markers["p_value"]["cg00000003"] == pytest.approx(8.7e-5, rel=0.01)


@pytest.mark.parametrize("case", ["bismark-merged-beside-report", "methyldackel-contexts"])
def test_a_samples_several_files_are_one_sample(shared, case):
    assert list(mb.read(shared / "cases" / case / "calls").obs_names) == ["S1", "S2"]


def test_a_united_table_is_counts(shared):
    betas = mb.read(shared / "cases/methylkit-united-table/united.tsv").to_df()["chr2:1080"]
    assert betas[:3].mean() - betas[3:].mean() == pytest.approx(0.7)


def test_a_manifest_with_lists_in_its_cells(shared):
    sites = mb.io.read_annotation(shared / "cases/manifests/epic_b5_layout.csv").sites
    assert sites.loc["cg12409226", ["pos", "gene", "snp"]].tolist() == [100076985, "TSC22D4", True]


def test_a_report_without_any_p_value(shared, tmp_path):
    adata, markers = ranked(shared, "qq-plot-traceback", "betas.csv")
    assert markers["p_value"].isna().all()
    assert mb.report.write_discovery(adata, markers, tmp_path).exists()
