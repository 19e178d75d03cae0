import json

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import CONTRAST, run
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import methbridge as mb
from methbridge.cohort.sites import locations
from methbridge.tl._assay.candidates import SiteLine
from methbridge.tl._assay.levels import Negatives

# Each run has four sites 20 bp apart. These are the runs that cases methylate, and who carries them.
COMMON, RARE, LOUD = "chr1:5000-5060", "chr1:10000-10060", "chr1:15000-15060"
CARRIERS = {0: (0, 0.7), 1: (0.6, 1), 2: (0, 1)}
ASSAY = {**CONTRAST, "method": "assay", "classifier": "logistic", "folds": 3}


def tumors(n=60, seed=0, n_sites=200, planted=True, genome="hg19", noise=0.3):
    rng, number = np.random.default_rng(seed), np.arange(n_sites)
    is_case, place = np.arange(n) % 2 == 1, np.arange(n) / n
    betas = expit(rng.normal(-3.5, noise, (n, n_sites)))
    betas[:, 8:12] += 0.3
    betas[:, -80:] = rng.uniform(0.3, 0.9, (n, 80))
    for first, (low, high) in CARRIERS.items() if planted else ():
        betas[is_case & (low <= place) & (place < high), 4 * first : 4 * first + 4] += 0.5
    var = pd.DataFrame(
        {
            "chrom": "chr1",
            "pos": 5000 * (number // 4 + 1) + 20 * (number % 4),
            "gene": [f"G{n // 4}" for n in number],
        },
        [f"probe{n}" for n in number],
    )
    obs = pd.DataFrame(
        {"condition": np.where(is_case, "case", "control")}, [f"s{seed}_{row}" for row in range(n)]
    )
    return AnnData(
        betas.astype(np.float32),
        obs=obs,
        var=var,
        uns={"methbridge": {"genome": genome, "platform": "unknown"}},
    )


def sequenced(adata, depth=30, shift=0):
    rng, adata = np.random.default_rng(0), adata.copy()
    adata.layers["coverage"] = reads = 1 + rng.poisson(depth, adata.shape)
    adata.X = (rng.binomial(reads, adata.X) / reads).astype(np.float32)
    adata.var["pos"] += shift
    adata.var_names = "chr1:" + adata.var["pos"].astype(str).to_numpy(object)
    return adata


def windows_of(adata, **options):
    return mb.tl.assay_markers(adata, **{**CONTRAST, "folds": 0, **options})


@pytest.fixture(scope="module")
def windows():
    return windows_of(tumors(), folds=5, n_windows=20)


@pytest.fixture(scope="module")
def model():
    return mb.tl.train(tumors(), **ASSAY, top_k=2)


def test_quiet_windows_come_first_with_their_held_out_figures(windows):
    assert list(windows.index[:2]) == list(windows.index[windows["selected"]]) == [COMMON, RARE]
    best = windows.iloc[0]
    assert best[["chrom", "start", "end", "gene", "n_sites"]].tolist() == ["chr1", 5000, 5060, "G0", 4]
    assert best["sensitivity_low"] < best["sensitivity"] == pytest.approx(0.7)
    assert best["specificity"] == best["stability"] == 1
    assert best["control_level"] == pytest.approx(tumors().X[::2, :4].mean(), abs=1e-6)
    assert not windows.loc[LOUD, "quiet"]
    assert windows["score"].is_monotonic_decreasing
    assert windows["sites"].str.split(";").explode().is_unique


def test_a_panel_passes_over_a_window_that_catches_the_same_cases():
    adata = tumors()
    adata.X[:, 20:24] = adata.X[:, :4]
    found = windows_of(adata, folds=3, n_windows=1)
    assert found["rank"].tolist() == [1, 3]
    assert found["panel"].tolist() == [1, 2]
    assert found["panel_sensitivity"].tolist() == pytest.approx([0.7, 1])


def test_the_best_of_many_null_windows_is_not_flattered():
    with pytest.warns(mb.MethbridgeWarning, match="none is selected"):
        top = windows_of(tumors(30, n_sites=3000, planted=False, noise=0.9), folds=5, n_windows=10).head(10)
    assert top["apparent_sensitivity"].mean() > 0.25
    assert top["sensitivity"].mean() < 0.15


def test_a_windows_figures_are_its_own_whatever_its_neighbours_in_rank(real_cohort):
    found = mb.tl.assay_markers(real_cohort("tcga_luad_450k"), case="tumor", control="normal").head(25)
    assert (found["apparent_sensitivity"] - found["sensitivity"]).between(0, 0.1).all()
    assert found.loc[found["quiet"] & (found["apparent_sensitivity"] > 0.8), "selected"].all()


def test_the_table_and_its_report_state_the_build_the_direction_and_the_limit(windows, tmp_path):
    stated = windows.iloc[0][["genome", "contrast", "direction", "effect_scale"]].tolist()
    assert stated == ["hg19", "case vs control", "hyper", "beta"]
    assert 0.01 < windows["panel_limit"].dropna().item() < 0.2
    page = mb.report.write_assay(tumors(), windows.head(2), tmp_path).read_text()
    assert f"{COMMON} (hg19), with probe0, probe1, probe2, probe3" in page
    assert "This is a simulation" in page
    table = pd.read_csv(tmp_path / "windows.csv", index_col=0)
    with pytest.raises(mb.InputError, match="genome build is in dispute"):
        mb.tl.window_betas(sequenced(tumors(genome="hg38")), windows=table)


def test_the_reverse_direction_mirrors_the_default(windows):
    adata = tumors()
    adata.X = 1 - adata.X
    mirrored = windows_of(adata, direction="hypo", folds=5).head(2)
    assert mirrored["sensitivity"].equals(windows["sensitivity"].head(2))
    for column in ("cutoff", "control_level", "case_level", "panel_cutoff"):
        np.testing.assert_allclose(1 - mirrored[column], windows[column].head(2), atol=1e-5)


def test_no_window_holds_or_spans_a_flagged_probe():
    adata = tumors()
    adata.var["snp"] = adata.var_names == "probe1"
    found = windows_of(adata)
    assert found.index[0] == "chr1:5040-5060"
    assert not ((found["start"] <= 5020) & (found["end"] >= 5020)).any()
    assert windows_of(adata, clean=False).index[0] == COMMON


def test_replicate_probes_are_one_site_and_a_flagged_one_is_passed_over():
    adata = tumors()
    adata.var_names = [f"{name}_TC21" for name in adata.var_names]
    adata.var_names = adata.var_names.where(adata.var_names != "probe1_TC21", "probe0_TC22")
    adata.var.loc["probe0_TC22", "pos"] = 5000
    assert windows_of(adata).iloc[0][["n_sites", "sites"]].tolist() == [3, "probe0;probe2;probe3"]
    adata.var["masked"], adata.X[:, 1] = adata.var_names == "probe0_TC22", 0.9
    assert windows_of(adata).index[0] == COMMON


@pytest.mark.parametrize("platform", [lambda each: each, sequenced], ids=["array", "sequencing"])
def test_a_window_that_is_loud_or_unmeasured_in_the_background_is_not_quiet(platform):
    blood = tumors(20, 1, planted=False)
    blood.X[:, :4] = 0.6
    found = windows_of(tumors(), background=platform(blood), n_windows=1000)
    assert found.index[0] == RARE
    assert not found.loc[found["gene"] == "G0", "quiet"].any()
    assert "G0" not in found["gene"].head(20).tolist()
    with pytest.warns(mb.MethbridgeWarning, match="does not measure"):
        found = windows_of(tumors(), background=platform(blood[:, 4:]), folds=2)
    assert found.index[0] == RARE
    assert found.loc[COMMON, ["quiet", "selected", "background_sites"]].tolist() == [False, False, 0]


def test_a_background_on_another_build_or_without_the_sites_is_refused():
    with pytest.raises(mb.InputError, match="genome build is in dispute"):
        windows_of(tumors(), background=sequenced(tumors(10, genome="hg38")))
    with pytest.raises(mb.InputError, match="different genome builds"):
        windows_of(tumors(), background=sequenced(tumors(10, genome="unknown"), shift=7))
    with pytest.raises(mb.InputError, match="background has none"):
        windows_of(tumors(), background=sequenced(tumors(10), shift=700))


def test_reads_are_pooled_and_too_few_are_no_value(windows):
    adata = sequenced(tumors(), depth=3)
    assert set(windows_of(adata, min_sites=3)["gene"].head(2)) == {"G0", "G1"}
    adata.layers["coverage"][0, :4] = 1
    reads = adata.layers["coverage"][:, :4]
    expected = np.where(reads.sum(axis=1) < 5, np.nan, np.average(adata.X[:, :4], axis=1, weights=reads))
    np.testing.assert_allclose(mb.tl.window_betas(adata, windows=windows)[COMMON], expected, atol=1e-6)


def test_a_subject_counts_once_however_many_samples_it_has(windows):
    adata = tumors()
    adata.obs["subject"] = adata.obs_names
    with pytest.warns(UserWarning, match="not unique"):
        repeated = adata[[*range(60), *[1] * 20, *[0] * 20]].copy()
    repeated.obs_names = [f"s{n}" for n in range(100)]
    columns = ["score", "cutoff", "case_level", "sensitivity"]
    found = windows_of(repeated, folds=5).head(2)
    pd.testing.assert_frame_equal(found[columns], windows[columns].head(2), atol=1e-5)


def test_a_store_on_disk_in_any_order_gives_the_same_windows(tmp_path):
    rng = np.random.default_rng(0)
    path = mb.write(tumors()[rng.permutation(60), rng.permutation(200)].copy(), tmp_path / "cohort.zarr")
    found, expected = (windows_of(each).head(3) for each in (mb.read(path, on_disk=True), tumors()))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_sites_without_positions_and_too_few_subjects_still_rank():
    adata = tumors(4)
    adata.var = adata.var[[]]
    with pytest.warns(mb.MethbridgeWarning, match="no held-out figures"):
        found = windows_of(adata, folds=5)
    assert (found["n_sites"] == 1).all()
    assert found["sensitivity"].isna().all()
    assert not found["selected"].any()
    np.testing.assert_allclose(mb.tl.window_betas(adata, windows=found), adata[:, found.index].X)


@pytest.mark.parametrize(
    "options", [{"direction": "up"}, {"specificity": 95}, {"width": 0}, {"folds": 1}], ids=str
)
def test_bad_options_are_refused(options):
    with pytest.raises(mb.InputError, match=next(iter(options))):
        windows_of(tumors(), **options)


@given(st.integers(0, 10**6), st.integers(1, 300))
def test_candidates_fit_the_width_and_hold_no_blocked_site(seed, width):
    rng = np.random.default_rng(seed)
    sites = locations(
        pd.DataFrame({"chrom": rng.choice(["1", "2", None], 60), "pos": rng.integers(1, 900, 60)})
    )
    line, blocked = SiteLine.of(sites, np.arange(60), width), rng.random(60) < 0.1
    for first, stop in zip(*line.candidates(rng.random(60), blocked), strict=True):
        own = sites.iloc[columns := line.columns[first:stop]]
        assert not blocked[columns].any()
        assert len(own) == 1 or (own["chrom"].nunique() == 1 and np.ptp(own["pos"].to_numpy()) < width)


@pytest.mark.parametrize("n_controls", [4, 19, 60])
def test_new_controls_stay_under_the_cutoff(n_controls):
    rng = np.random.default_rng(0)
    known, new = np.split(expit(rng.normal(-1, 0.35, (n_controls + 50, 2000))), [n_controls])
    assert 0.945 < np.mean(new <= Negatives(known, np.ones(n_controls)).cutoff(0.95)) < 0.99


def test_a_model_reads_its_windows_from_any_platform(model, tmp_path):
    assert model.panel.markers == [COMMON, RARE]
    assert model.evaluation["auroc"].iloc[0] > 0.99
    loaded, new = mb.tl.load_model(model.save(tmp_path / "model.npz")), tumors(seed=1)
    moved = tumors(seed=1, genome="hg38")
    moved.var["pos"] += 777
    for cohort in (
        new,
        new[:, ::2],
        moved,
        sequenced(new),
        sequenced(tumors(seed=1, genome="unknown"), shift=1),
    ):
        predictions = mb.tl.predict(cohort, model=loaded)
        assert (predictions["prediction"] == new.obs["condition"]).all()


def test_positions_on_another_build_are_not_read(model):
    with pytest.raises(mb.InputError, match="genome build is in dispute"):
        mb.tl.predict(sequenced(tumors(genome="hg38")), model=model)
    with pytest.raises(mb.InputError, match="lacks 2 of"):
        mb.tl.predict(sequenced(tumors(genome="unknown"), shift=10), model=model)


def test_a_models_windows_are_chosen_inside_each_fold():
    null = tumors(40, n_sites=3000, planted=False, noise=0.9)
    model = mb.tl.train(null, **ASSAY)
    assert model.evaluation["auroc"].iloc[0] < 0.7
    assert (
        mb.tl.evaluate(mb.tl.predict(null, model=model), truth=null.obs["condition"])["auroc"].iloc[0] > 0.9
    )


def test_training_refuses_what_an_assay_cannot_use():
    adata = tumors()
    adata.obs["age"] = np.arange(60.0) % 7
    for options, cause in (
        ({"covariates": "age"}, "covariates"),
        ({"method": "ttest", "background": adata}, "background"),
        ({"method": {"method": "assay", "wide": 3}}, "no option 'wide'"),
    ):
        with pytest.raises(mb.InputError, match=cause):
            mb.tl.train(adata, **ASSAY | options)


def test_the_command_writes_tables_that_can_be_used_again(tmp_path):
    adata, out = tumors(), tmp_path / "out"
    adata.var["gene"] = adata.var["gene"].replace("G0", "=<script>$")
    data, blood = (
        mb.write(adata, tmp_path / "a.h5ad"),
        mb.write(tumors(9, planted=False), tmp_path / "b.h5ad"),
    )
    options = ["--case=case", "--control=control", "--folds=2", "--n-windows=2", "--background", blood]
    result = run("assay", data, *options, "-o", out)
    assert COMMON in result.output
    assert (out / "windows.bed").read_text().split("\t")[:4] == ["chr1", "4999", "5060", COMMON]
    assert set(json.loads((out / "run.json").read_text())["inputs"]) == {"data", "background"}
    assert "=&lt;script&gt;$" in (out / "report.html").read_text()
    table = pd.read_csv(out / "windows.csv", index_col=0)
    assert table["gene"].iloc[0].startswith("'=")
    points = np.vstack([each.get_xydata() for each in mb.pl.assay(adata, table).lines[:2]])
    np.testing.assert_allclose(
        np.sort(points[points[:, 0] < 0, 1]), np.sort(adata.X[:, :4].mean(axis=1)), atol=1e-6
    )


def test_real_tumours_have_their_silent_sites_at_the_top(real_cohort):
    adata = real_cohort("tcga_coad_chr21")
    found = mb.tl.assay_markers(adata, case="tumor", control="normal", folds=0)
    means = adata.to_df().groupby(adata.obs["condition"], observed=True).mean()
    silent = adata.var_names[(means.loc["normal"] < 0.1) & (means.loc["tumor"] - means.loc["normal"] > 0.3)]
    assert silent.isin(found["sites"].head(25).str.split(";").explode()).sum() >= 13
    assert (found["control_level"].head(5) < 0.08).all()
