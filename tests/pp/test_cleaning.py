import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, run, select, write_idats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import methbridge as mb
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.sites import flags
from methbridge.io._per_sample.idat import read_idat
from methbridge.matrix.blocks import MatrixView
from methbridge.pl.plotted_samples import plotted_samples
from methbridge.study.design import Design
from methbridge.study.site_screen import _p_values_beyond

TUMOUR = {"case": "tumor", "control": "normal"}
FAILED = {
    "normal4": "poor bisulfite conversion",
    "normal5": "a mixture of two people's DNA",
    "tumor7": "many undetected probes",
}
# Listed by Chen et al. and by Zhou et al., and by Peters et al. for one of the locus's two probes.
CROSS_REACTIVE, NEAR_SNP, ONE_REPLICATE = "cg00021837", "cg00022264", "cg12495610_BC21"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays") / "idats"
    chroms = np.repeat(["chrX", "chrY", "chr1"], [60, 20, 2920])
    layout = pd.DataFrame({"chrom": chroms}, [f"cg9{n:07}" for n in range(3000)])
    faults = ["failed", "sex", "conversion", "mixture"]
    return {
        "path": folder,
        "annotation": mb.datasets.write_arrays(folder, n_pairs=7, layout=layout, faults=faults),
    }


@pytest.fixture(scope="module")
def arrays(files):
    return mb.read(**files)


def causes(adata):
    return adata.obs.set_index("Sample_Name")["qc_failed"].dropna().to_dict()


def test_qc_filters_and_workflows_fail_the_same_samples(arrays):
    before, names = arrays.copy(), arrays.obs["Sample_Name"]
    assert causes(mb.pp.qc(arrays, copy=True)) == causes(mb.pp.clean(arrays, copy=True)) == FAILED
    for step in (mb.pp.filter_samples, mb.pp.preprocess):
        removed = mb.pp.removed(step(arrays, copy=True)).query("kind == 'sample'")
        assert removed["reason"].rename(names).to_dict() == FAILED
    with pytest.warns(mb.MethbridgeWarning) as caught:
        run_record = select(arrays, "moderated_t", **TUMOUR).attrs["methbridge"]
    said = " ".join(str(each.message) for each in caught)
    assert all(name in said for name in [*FAILED, *FAILED.values(), "sex differs from the sheet"])
    assert {cause: len(ids) for cause, ids in run_record["left_out"].items()} == dict.fromkeys(
        FAILED.values(), 1
    )
    np.testing.assert_array_equal(arrays.X, before.X)
    assert arrays.obs.equals(before.obs)
    assert arrays.var.equals(before.var)
    assert mb.pp.history(arrays) == mb.pp.history(before)


def test_one_switch_turns_it_off_even_for_a_cleaned_cohort(arrays):
    for adata in (arrays, mb.pp.clean(arrays, copy=True)):
        markers = select(adata, "moderated_t", clean=False, **TUMOUR)
        assert markers.attrs["methbridge"]["left_out"] == {}
        assert not markers["set_aside"].any()


def test_a_cleaned_cohort_is_not_cleaned_twice(arrays, tmp_path):
    adata = mb.pp.clean(arrays, copy=True)
    undetected = (arrays.layers["poobah_p"] > 0.05) | (arrays.layers["detection_p"] > 0.01)
    np.testing.assert_array_equal(np.isnan(adata.X), undetected)
    assert set(adata.var["chrom"][adata.var["often_undetected"]]) == {"chrY"}
    mb.pp.impute(adata, "mean")
    adata.obs.loc[adata.obs["Sample_Name"] == "normal5", "qc_failed"] = None
    stored = mb.read(mb.write(adata, tmp_path / "clean.h5ad"))
    mb.pp.clean(stored)
    np.testing.assert_array_equal(stored.X, adata.X)
    assert [step["step"] for step in mb.pp.history(stored)].count("mask") == 1
    assert select(stored, "ttest", **TUMOUR).attrs["methbridge"]["samples"]["controls"] == 6

    lenient = mb.pp.mask(arrays, detection_p=1, copy=True)
    assert not np.isnan(mb.pp.clean(lenient, copy=True).X).any()


def test_on_disk_and_from_an_earlier_raw_store_it_is_the_same(files, arrays):
    expected = mb.pp.clean(arrays, copy=True)
    earlier = mb.read(**files, normalize="raw")
    del earlier.layers["poobah_p"]
    earlier.obs = earlier.obs.filter(regex="^(?!qc_)")
    for adata in (mb.read(**files, on_disk=True), earlier):
        mb.pp.clean(adata)
        np.testing.assert_array_equal(np.isnan(np.asarray(adata.X)), np.isnan(expected.X))
        np.testing.assert_array_equal(adata.obs["qc_conversion"], expected.obs["qc_conversion"])


def test_a_blank_array_is_left_out_and_a_failed_plate_is_refused(files, arrays, tmp_path):
    shutil.copytree(files["path"], tmp_path / "idats")
    addresses = read_idat(next(files["path"].glob("*.idat"))).addresses
    write_idats(tmp_path / "idats/200000000001_R02C01", addresses, *np.zeros((2, len(addresses))))
    adata = mb.pp.clean(mb.read(tmp_path / "idats", annotation=files["annotation"]), copy=True)
    assert causes(adata) == {**FAILED, "normal2": "too many missing values"}
    plate = arrays.copy()
    plate.obs["qc_conversion"] = 0.5
    with pytest.raises(mb.InputError, match="Every sample fails.*poor bisulfite conversion.*--no-clean"):
        select(plate, "ttest", **TUMOUR)


def test_failed_arrays_get_no_call_unless_the_model_is_older(arrays):
    model = mb.tl.train(arrays, method="moderated_t", classifier="logistic", folds=3, **TUMOUR)
    assert not arrays.obs["Sample_Name"][model.held_out.index].isin(FAILED).any()
    calls = mb.tl.predict(arrays, model=model)
    assert set(arrays.obs["Sample_Name"][calls["prediction"].isna()]) == set(FAILED)
    pd.testing.assert_frame_equal(mb.tl.predict(arrays[:1], model=model), calls[:1])
    as_they_are = mb.tl.predict(arrays, model=model, clean=False, call_unlike=True)
    assert as_they_are["prediction"].notna().all()
    del model.run["cleaning"]
    with pytest.warns(mb.MethbridgeWarning, match="Do not trust its calls for 'normal4"):
        pd.testing.assert_frame_equal(mb.tl.predict(arrays, model=model, call_unlike=True), as_they_are)


def test_the_quality_page_shows_the_arrays_under_their_own_names(files, tmp_path):
    annotation = [f"--annotation={path}" for path in files["annotation"]]
    assert run("preprocess", files["path"], *annotation, "-o", tmp_path / "out").exit_code == 0
    page = (tmp_path / "out/qc.html").read_text()
    assert "<td>normal4</td><td>200000000001</td><td>R04C01</td>" in page
    for title in (
        "Bisulfite conversion",
        "Contamination",
        "Median log2 intensity",
        "Probes with under 3 beads",
    ):
        assert f"<figcaption><b>{title}" in page
    assert page.count("<b>removed</b>") == 3
    assert "obs[" not in page.partition("<h2>Checks")[0]
    assert json.loads((tmp_path / "out/run.json").read_text())["samples"] == {"read": 14, "kept": 11}


def test_an_outer_merge_fails_nobody_for_the_sites_of_another_array(cohort):
    merged = mb.pp.merge([cohort[:30], cohort[30:, :150]], join="outer")
    assert mb.pp.clean(merged, copy=True).obs["qc_failed"].isna().all()


@pytest.fixture
def table():
    """Betas without an annotation, in which the unreliable probes part the groups best."""
    rng, is_case = np.random.default_rng(0), np.arange(24) < 12
    ids = [CROSS_REACTIVE, NEAR_SNP, "rs123", "ctl_1_NORM_T", "nv-GRCh38-chr1-5-5-A-C", ONE_REPLICATE]
    ids += ["cg12495610_BC22", *(f"cg9{n:07}" for n in range(93))]
    shifts = np.repeat([0.4, 0.2, 0], [6, 5, 89])[:, None]
    betas = pd.DataFrame(rng.normal(0.3, 0.03, (100, 24)) + shifts * is_case, ids).rename(columns=str)
    return as_cohort(betas, pd.DataFrame({"condition": np.where(is_case, "case", "control")}, betas.columns))


@pytest.mark.parametrize("method", ["clusters", "ttest", "cdreg"])
def test_unreliable_probes_keep_their_rows_and_flags_but_are_not_selected(table, method):
    markers = select(table, method)
    assert set(markers.index[-6:]) == set(table.var_names[:6])
    assert not markers["selected"][-6:].any()
    assert markers["flag"][table.var_names[:6]].tolist() == [
        *("cross-reactive", "SNP", "SNP", "control probe", "SNP", "cross-reactive")
    ]
    assert markers.index[0] in table.var_names[6:11]


def test_nor_do_they_enter_a_panel_an_estimator_or_a_promoter(table):
    sound = [name.partition("_")[0] for name in table.var_names[6:11]]
    model = mb.tl.train(table, method="ttest", top_k=5, classifier="logistic", folds=3, **CONTRAST)
    means = dict(zip(model.panel.markers, model.panel.means, strict=True))
    assert means == pytest.approx(dict(zip(sound, table.X[:, 6:11].mean(axis=0), strict=True)))
    labels = table.obs["condition"] == "case"
    for values in (table, table.to_df()):
        assert mb.select.TTest(top_k=5).fit(values, labels).get_support(True).tolist() == [6, 7, 8, 9, 10]
    assert mb.select.TTest(top_k=5).fit(table, labels, clean=False).get_support(True).max() < 6
    table.var["promoter"] = ["A"] * 7 + [None] * 93
    np.testing.assert_array_equal(mb.pp.promoters(table).X[:, 0], table.X[:, 6])
    assert mb.pp.filter_sites(table, flagged=True, non_cpg=True, copy=True).n_vars == 94


def test_a_later_annotation_does_not_undo_the_published_masks(table, tmp_path):
    stored = mb.write(mb.pp.clean(table, copy=True), tmp_path / "clean.h5ad")
    annotation = pd.DataFrame(
        {"chrom": "chr1", "cross_reactive": False}, table.var_names.drop("ctl_1_NORM_T")
    )
    assert select(mb.read(stored, annotation=annotation), "ttest")["set_aside"][CROSS_REACTIVE]


def test_the_published_masks_on_a_real_array(shared):
    sites = pd.read_csv(shared / "data/annotation/hm450_sites.tsv.gz", sep="\t", index_col=0, usecols=[0, 1])[
        ::5
    ]
    found = with_published_flags(sites[[]])
    assert 0.12 < found[["snp", "cross_reactive", "masked"]].any(axis=1).mean() < 0.17
    assert np.mean(found["sex_linked"] != sites["chrom"].isin(["chrX", "chrY"])) < 2e-4
    assert pd.Series(flags(found)).str.contains("sex").sum() == found["sex_linked"].sum()


def sexed_cohort(male_cases, male_controls, seed=0):
    """Sixty samples. Of 100 sites on X, each shows sex to another degree, and the first is a marker too."""
    rng, is_case = np.random.default_rng(seed), np.arange(60) < 30
    is_male = np.arange(60) % 30 < np.where(is_case, male_cases, male_controls)
    betas = rng.normal(0.3, 0.03, (300, 60))
    betas[:100] += np.linspace(0.01, 0.3, 100)[:, None] * is_male
    betas[[0, 100]] += 0.15 * is_case
    betas = pd.DataFrame(betas, [f"site{n}" for n in range(300)]).rename(columns=str)
    obs = {"condition": np.where(is_case, "case", "control"), "sex": np.where(is_male, "M", "F")}
    var = pd.DataFrame({"chrom": np.repeat(["chrX", "chr1"], [100, 200])}, betas.index)
    return as_cohort(betas, pd.DataFrame(obs, betas.columns), var)


def selected_on_x(adata, **options):
    return set(select(adata, "moderated_t", **options).query("selected and chrom == 'chrX'").index)


@pytest.mark.parametrize("sheet", ["spelt", "coded", "half", "silent"])
def test_no_site_is_selected_for_the_groups_sex_but_a_marker_on_x_is(sheet):
    adata = sexed_cohort(25, 6)
    sex = adata.obs.pop("sex")
    if sheet != "silent":
        adata.obs["sex"] = {"spelt": sex, "coded": 1 + (sex == "F"), "half": sex[::2]}[sheet]
    assert len(selected_on_x(adata, clean=False)) > 80
    assert selected_on_x(adata) == {"site0"}


def test_a_study_of_sex_finds_them_and_groups_that_are_each_of_one_sex_do_not():
    adata = sexed_cohort(30, 0)
    assert selected_on_x(adata) == set()
    assert len(selected_on_x(adata, condition="sex", case="M", control="F")) > 90
    model = mb.tl.train(adata, method="ttest", classifier="logistic", folds=3, **CONTRAST)
    assert (adata.var["chrom"][model.panel.markers] == "chr1").all()
    for same in (
        select(sexed_cohort(15, 15), "ttest"),
        select(sexed_cohort(25, 6), "moderated_t", covariates="sex"),
    ):
        assert not same["set_aside"].any()


def test_sites_that_are_set_aside_do_not_carry_others_past_the_false_discovery_rate():
    by_chance = {True: 0, False: 0}
    for seed in range(4):
        adata = sexed_cohort(28, 2, seed)[:, np.r_[1:100, 101:300]]
        for clean in by_chance:
            by_chance[clean] += len(select(adata, "ttest", clean=clean).query("selected and chrom == 'chr1'"))
    assert by_chance[False] > 8
    assert by_chance[True] <= 1


def test_ewas_has_the_same_defaults(arrays):
    adata = sexed_cohort(25, 6)
    adata.obs["dose"] = (adata.obs["sex"] == "M") + np.random.default_rng(0).normal(0, 0.5, 60)
    on_x = {
        term: mb.tl.ewas(adata[:, 1:], f"~ {term}", test=term).query("chrom == 'chrX'")["selected"].sum()
        for term in ("dose", "sex")
    }
    assert on_x["dose"] == 0
    assert on_x["sex"] > 90
    markers = mb.tl.ewas(arrays, "~ condition", test="condition")
    assert sorted(markers.attrs["methbridge"]["left_out"]) == sorted(FAILED.values())
    assert len(plotted_samples(arrays, markers).rows) == 11


def test_real_samples_grouped_by_sex(real_cohort):
    colon = real_cohort("tcga_coad_450k")
    colon = colon[(colon.obs["condition"] == "tumor") & colon.obs["sex"].notna()]
    is_male = colon.obs["sex"].str.lower().str.startswith("m")
    is_case = np.random.default_rng(0).random(colon.n_obs) < np.where(is_male, 0.85, 0.15)
    labels = pd.DataFrame({"condition": np.where(is_case, "case", "control")}, colon.obs_names)
    bare, on_x = anndata.AnnData(colon.X.copy(), labels, colon.var[[]]), colon.var["chrom"] == "chrX"
    assert select(bare, "moderated_t", clean=False)["selected"][on_x].sum() > 10
    assert not select(bare, "moderated_t")["selected"][on_x].any()


@given(st.integers(0, 10**6), st.integers(12, 40))
def test_the_test_beyond_sex_is_that_of_least_squares(seed, n):
    rng, classes = np.random.default_rng(seed), np.arange(n) % 2
    sexes, betas = rng.normal(classes, 1, (1, n)).T, rng.random((n, 5))
    model = np.column_stack([np.ones(n), sexes, classes])
    fit, squares = np.linalg.lstsq(model, betas)[:2]
    t = fit[2] / np.sqrt(squares / (n - 3) * np.linalg.inv(model.T @ model)[2, 2])
    found = _p_values_beyond(sexes, MatrixView(betas), Design.build(classes))
    np.testing.assert_allclose(found, 2 * stats.t.sf(np.abs(t), n - 3), rtol=1e-6)


def test_a_merge_keeps_what_was_measured_and_refuses_to_mix_it(cohort):
    first, second = cohort[:20].copy(), cohort[20:].copy()
    first.uns["methbridge"] = {**first.uns["methbridge"], "modification": "5hmC"}
    with pytest.raises(mb.InputError, match="measure different things"):
        mb.pp.merge([first, second])
    second.uns = first.uns
    assert mb.pp.merge([first, second]).uns["methbridge"]["modification"] == "5hmC"
