import json

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, concat
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import methbridge as mb
from methbridge.cohort.shared_sites import Readings
from methbridge.stats.mixture import on_simplex
from methbridge.tl._dilution import Dilution, HeldOutTest, Sources, mix
from methbridge.tl._fraction import sites
from methbridge.tl._fraction.estimator import _fieller, _within_unit

N_SITES = 600
_rng = np.random.default_rng(0)
LEVELS = _rng.choice([-3.5, 2.5], N_SITES) + _rng.normal(0, 0.3, N_SITES)
# Each kind of tumour turns over the first 60 sites, and 60 of its own.
MARKS = {kind: np.isin(np.arange(N_SITES) // 60, [0, k + 1]) for k, kind in enumerate(["colon", "lung"])}
# A liver shares a third of those with both.
LIVER = np.arange(N_SITES) % 3 == 0


def cohort(name, shares, kinds="colon", depth=None, liver=0.0):
    """Healthy DNA with these shares of a tumour, each of which has 80% of its kind's marks."""
    rng, n = np.random.default_rng(list(name.encode())), len(shares)
    kinds, healthy = np.resize(kinds, n), expit(LEVELS + rng.normal(0, 0.15, (n, N_SITES)))
    carried = np.array([MARKS[kind] for kind in kinds]) & (rng.random((n, N_SITES)) < 0.8)
    turned = np.reshape(shares, (-1, 1)) * carried + np.reshape(liver, (-1, 1)) * LIVER
    adata = AnnData(
        (healthy + turned * (1 - 2 * healthy)).astype(np.float32),
        obs=pd.DataFrame(
            {"condition": np.where(np.array(shares) > 0, kinds, "healthy")}, [f"{name}{k}" for k in range(n)]
        ),
        var=pd.DataFrame(
            {"chrom": "chr1", "pos": 1000 * np.arange(1, N_SITES + 1)}, [f"probe{k}" for k in range(N_SITES)]
        ),
    )
    return adata if depth is None else sequenced(adata, depth, rng)


def sequenced(adata, depth, rng):
    adata.layers["coverage"] = reads = rng.poisson(depth, adata.shape)
    adata.X = (rng.binomial(reads, adata.X) / np.where(reads > 0, reads, np.nan)).astype(np.float32)
    return adata


def references(depth=None):
    return {
        "tumors": cohort("t", [1] * 12, ["colon", "lung"], depth),
        "controls": cohort("c", [0] * 30, depth=depth),
    }


@pytest.mark.parametrize("depth", [None, 3, 50])
def test_fractions_have_their_intervals_and_controls_their_specificity(depth):
    shares = np.append(np.zeros(200), np.tile([0.02, 0.1, 0.3, 0.7], 25))
    plasma = cohort("p", shares, ["colon", "lung", "lung"], depth)
    table = mb.tl.tumor_fraction(plasma, **references(depth))
    assert table.index.tolist() == plasma.obs_names.tolist()
    assert table["detected"][shares == 0].mean() <= 0.07
    assert table["detected"][shares >= 0.1].mean() > 0.9
    assert ((table["low"] <= shares) & (shares <= table["high"]))[shares > 0].mean() >= 0.92
    np.testing.assert_allclose(table["fraction"].groupby(shares).mean()[0.1:], [0.1, 0.3, 0.7], rtol=0.15)
    called = table["origin"].notna()
    assert (table["origin"].astype(object) == plasma.obs["condition"])[called & (shares > 0)].all()
    assert called[shares >= 0.3].all()
    assert not called[~table["detected"]].any()


def test_shallow_samples_keep_the_specificity_of_deep_controls():
    table = mb.tl.tumor_fraction(cohort("p", [0] * 200, depth=2), **references(200))
    assert table["detected"].mean() <= 0.07
    assert abs(table["estimate"].mean()) < 0.005


def test_deep_samples_keep_the_specificity_of_shallow_controls():
    plasma, tumors = cohort("p", [0] * 50, depth=1000), references(100)["tumors"]
    tables = pd.concat(
        mb.tl.tumor_fraction(plasma, tumors=tumors, controls=cohort(f"c{k}", [0] * 30, depth=0.3))
        for k in range(5)
    )
    assert not tables["detected"].any()
    assert abs(tables["estimate"].mean()) < 0.03


def test_incomplete_conversion_is_not_taken_for_tumour():
    plasma = cohort("p", [0] * 20)
    plasma.X = plasma.X + 0.015 * (1 - plasma.X)
    assert abs(mb.tl.tumor_fraction(plasma, **references())["estimate"].mean()) < 0.004


def test_a_healthy_kind_that_resembles_tumour_is_not_taken_for_it():
    plasma, given = cohort("p", [0] * 20, depth=100, liver=[0.15] * 20), references(100)
    assert mb.tl.tumor_fraction(plasma, **given)["estimate"].mean() > 0.015
    livers = cohort("l", [0] * 4, depth=100, liver=[1] * 4)
    livers.obs["condition"] = "liver"
    table = mb.tl.tumor_fraction(plasma, **given | {"controls": concat([given["controls"], livers])})
    assert abs(table["estimate"].mean()) < 0.005


@pytest.mark.parametrize("arrays", [["tumors"], ["tumors", "controls"]], ids="+".join)
def test_arrays_serve_as_references_for_reads_by_position(arrays):
    shares, given = np.repeat([0, 0.1, 0.4], 20), references(100)
    for name in arrays:
        given[name] = references()[name]
        given[name].X = 0.06 + 0.84 * given[name].X
    plasma = cohort("p", shares, depth=100)
    for each in (plasma, given["controls"])[: 3 - len(arrays)]:
        each.var_names = "chr1:" + each.var["pos"].astype(str).to_numpy(object)
    table = mb.tl.tumor_fraction(plasma[:, ::-1], **given)
    np.testing.assert_allclose(table["fraction"].groupby(shares).mean(), [0, 0.1, 0.4], atol=0.01, rtol=0.1)
    assert table["detected"].groupby(shares).mean().tolist() == pytest.approx([0, 1, 1], abs=0.1)


def test_references_are_pooled_over_the_samples_regions():
    single = cohort("p", [0, 0.2])
    regions = pd.DataFrame({"chrom": "1", "pos": np.arange(1, N_SITES, 2) * 1000 - 50})
    regions = regions.assign(end=regions["pos"] + 1100).rename("region{}".format)
    plasma = AnnData(single.X.reshape(2, -1, 2).mean(axis=2), obs=single.obs, var=regions)
    table = mb.tl.tumor_fraction(plasma, **references())
    np.testing.assert_allclose(table["fraction"], [0, 0.2], atol=0.03)
    assert (table["n_sites"] == N_SITES // 2).all()


@pytest.mark.parametrize("shared", ["name", "subject", "values"])
def test_no_sample_is_estimated_from_its_own_subject(shared, monkeypatch):
    monkeypatch.setattr(sites, "MOST_SITES", 550)
    given, plasma = references(), cohort("p", [0.3, 0.3])
    if shared == "name":
        plasma.obs_names = ["T0", "p1"]
    elif shared == "subject":
        plasma.obs["subject"], given["tumors"].obs["subject"] = ["s0", None], [f"s{k}" for k in range(12)]
    else:
        given["tumors"].X[0] = plasma.X[0]
    before = mb.tl.tumor_fraction(plasma, **given)["estimate"]
    # The tumour t7 is in the fold of the first.
    changed = [0] if shared != "values" else [7]
    given["tumors"].X[changed] = given["tumors"].X[changed, ::-1]
    after = mb.tl.tumor_fraction(plasma, **given)["estimate"]
    assert after.iloc[0] == pytest.approx(before.iloc[0], abs=1e-9)
    assert after.iloc[1] != pytest.approx(before.iloc[1], abs=1e-4)


def test_a_result_depends_on_neither_the_other_samples_nor_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr(sites, "MOST_SITES", 300)
    monkeypatch.setattr(sites, "_ORDINARY_SITES", 100)
    monkeypatch.setattr(sites, "BLOCK_CELLS", 10_000)
    given, plasma = references(30), cohort("p", [0, 0.1, 0.5], depth=30)
    table = mb.tl.tumor_fraction(plasma, **given)
    np.testing.assert_allclose(table["fraction"], [0, 0.1, 0.5], atol=0.02, rtol=0.15)
    assert (table["n_sites"] <= 300).all()
    stored = {
        name: mb.read(mb.write(each, tmp_path / f"{name}.zarr"), on_disk=True) for name, each in given.items()
    }
    pd.testing.assert_frame_equal(mb.tl.tumor_fraction(plasma[1], **stored), table.iloc[[1]], atol=1e-5)


def test_the_references_purity_sets_the_scale():
    purities = np.linspace(0.3, 0.9, 12)
    given, biopsies = references() | {"tumors": cohort("t", purities)}, cohort("p", [0.3, 0.9])
    with pytest.warns(mb.MethbridgeWarning, match="purity="):
        assert mb.tl.tumor_fraction(biopsies, **given)["fraction"].iloc[0] == pytest.approx(0.5, abs=0.06)
    given["tumors"].obs["purity"] = purities
    table = mb.tl.tumor_fraction(biopsies, **given, purity="purity")
    np.testing.assert_allclose(table["fraction"], [0.3, 0.9], rtol=0.12)


def test_a_sample_without_values_has_no_fraction_and_a_foreign_one_a_warning():
    plasma = cohort("p", [0.2] * 3, depth=50)
    plasma.X[0], plasma.X[1] = np.nan, plasma.X[1, ::-1]
    with pytest.warns(mb.MethbridgeWarning, match=r"fits 1 sample well \('p1'\)"):
        table = mb.tl.tumor_fraction(plasma, **references(50))
    assert table["fraction"].isna().tolist() == [True, False, False]
    assert not table["detected"].iloc[0]


def test_bad_input_is_refused():
    given, plasma = references(), cohort("p", [0.1])
    elsewhere = AnnData(plasma.X, var=pd.DataFrame(index="x" + plasma.var_names))
    for samples, options, cause in (
        (elsewhere, {}, "No site of the samples"),
        (plasma, {"controls": given["controls"][:2]}, "at least 3 subjects among the controls"),
        (plasma, {"tumors": cohort("u", [0] * 12)}, "cannot be told from the controls"),
        (plasma, {"specificity": 95}, "specificity"),
        (plasma, {"purity": 70}, "purity is a share"),
        (plasma, {"condition": "kind"}, "no column 'kind'"),
        (plasma.to_df(), {}, "Expected an AnnData"),
    ):
        with pytest.raises(mb.InputError, match=cause):
            mb.tl.tumor_fraction(samples, **given | options)


@given(st.floats(-0.5, 1.5), st.floats(0.01, 0.5), st.floats(0, 1.5))
def test_the_fraction_and_its_interval_follow_their_definitions(estimate, spread, relative):
    law = stats.truncnorm(-estimate / spread, (1 - estimate) / spread, estimate, spread)
    assert _within_unit(np.array(estimate), np.array(spread)) == pytest.approx(law.median(), abs=1e-6)
    shares, (low, high) = (
        np.linspace(0, 1, 1001),
        _fieller(np.array([estimate]), np.array([spread]), relative),
    )
    inside = shares[(estimate - shares) ** 2 < spread**2 + (relative * shares) ** 2 - 1e-9]
    assert ((low <= inside) & (inside <= high)).all()
    if len(inside) and relative < 1:
        assert (inside[0], inside[-1]) == pytest.approx((low[0], high[0]), abs=0.002)


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_no_shares_on_the_simplex_fit_better(seed, n_types):
    rng = np.random.default_rng(seed)
    profiles, betas = rng.random((n_types, 40)), rng.random(40)
    best = on_simplex(profiles @ profiles.T, profiles @ betas, None)
    others = 0.99 * best + 0.01 * rng.dirichlet(np.full(n_types, 0.3), 50)
    assert best.min() >= 0
    assert best.sum() == pytest.approx(1)
    assert (
        np.square(best @ profiles - betas).sum()
        <= np.square(others @ profiles - betas).sum(axis=1).min() + 1e-9
    )


@pytest.mark.parametrize("own_depth", [40, np.inf])
def test_a_mixture_has_the_noise_of_its_depth_once(own_depth):
    rng, shape = np.random.default_rng(0), (100, 200)
    tumors, controls = (
        Readings(
            rng.binomial(40, level, shape) / 40 if own_depth == 40 else np.full(shape, level),
            np.full(shape, own_depth),
        )
        for level in (0.8, 0.3)
    )
    betas = mix(tumors, controls, 0.2, 30, rng).betas
    assert (betas.mean(), betas.var()) == pytest.approx((0.4, 0.4 * 0.6 / 30), rel=0.03)


def study():
    adata = concat([cohort("a", [1] * 20), cohort("b", [0] * 20)], merge="same")
    return {"adata": adata, "case": "colon", "control": "healthy", "folds": 2}


@pytest.mark.parametrize("test", ["estimator", "panel", "model"])
def test_the_limit_falls_with_depth_at_the_stated_specificity(test, tmp_path):
    model = None if test == "estimator" else mb.tl.assay_markers(**study())
    if test == "model":
        model = mb.tl.train(**study(), method="ttest", classifier="logistic").save(tmp_path / "model.npz")
    given = references() | {
        "tumors": cohort("t", [1] * 12),
        "model": model,
        "n_mixtures": 100,
        "sensitivity": 0.8,
    }
    shallow, deep = (
        mb.tl.detection_limit(**given, depth=depth, fractions=np.geomspace(0.002, 1, 7))
        for depth in (10, 1000)
    )
    for rates in (shallow, deep):
        assert rates["fraction"].iloc[0] == 0
        assert rates["detection_rate"].iloc[0] <= 0.1
        assert (rates.loc[rates["fraction"] >= rates["limit"], "detection_rate"] >= 0.8).all()
    assert deep["limit"].iloc[0] < 0.5 * shallow["limit"].iloc[0]
    assert (
        f"{100 * deep['limit'].iloc[0]:.3g}%"
        in mb.pl.detection_limit(deep).get_legend_handles_labels()[1][-1]
    )


def test_the_simulated_limit_is_what_new_samples_show():
    limit = mb.tl.detection_limit(
        **references(30), depth=30, sensitivity=0.5, fractions=[0.005, 0.01, 0.02, 0.05]
    )["limit"].iloc[0]
    table = mb.tl.tumor_fraction(cohort("p", [limit] * 200, ["colon", "lung"], 30), **references(30))
    assert table["detected"].mean() == pytest.approx(0.5, abs=0.17)


def test_a_reference_without_values_is_not_a_missed_mixture():
    given = references(30)
    given["tumors"].X[1] = given["controls"].X[0] = np.nan
    rates = mb.tl.detection_limit(**given, depth=30, fractions=[0.5], n_mixtures=40)
    assert rates["detection_rate"].iloc[-1] == 1


def test_samples_that_chose_a_panel_are_not_mixed():
    known, given = (
        study()["adata"],
        {"model": mb.tl.assay_markers(**study()), "depth": 100, "controls": cohort("c", [0] * 9)},
    )
    with pytest.warns(mb.MethbridgeWarning, match="20 samples whose subject the test has seen"):
        found = mb.tl.detection_limit(tumors=concat([known[:20], cohort("t", [1] * 5)]), **given)
    pd.testing.assert_frame_equal(found, mb.tl.detection_limit(tumors=cohort("t", [1] * 5), **given))
    with pytest.warns(mb.MethbridgeWarning, match="flatters its limit"):
        mb.tl.detection_limit(tumors=known[:20], **given)


def test_the_command_takes_references_from_files_or_by_label(tmp_path):
    given, plasma = references(30), cohort("p", [0, 0.3], depth=30)
    plasma.obs_names, plasma.obs["condition"] = ["=<b>", "p1"], "unknown"
    files = [f"--{name}={mb.write(each, tmp_path / f'{name}.h5ad')}" for name, each in given.items()]
    result = run("fraction", mb.write(plasma, tmp_path / "p.h5ad"), *files, "-o", tmp_path / "a")
    assert "detected in 1 of 2 samples" in result.output
    assert set(json.loads((tmp_path / "a/run.json").read_text())["inputs"]) == {"data", "tumors", "controls"}
    assert "=&lt;b&gt;" in (tmp_path / "a/report.html").read_text()
    together = mb.write(concat([plasma, *given.values()]), tmp_path / "all.h5ad")
    assert (
        run(
            "fraction",
            together,
            "--tumors=Colon,lung",
            "--controls=healthy",
            "--depth=30",
            "-o",
            tmp_path / "b",
        ).exit_code
        == 0
    )
    first, second = (pd.read_csv(tmp_path / name / "fractions.csv", index_col=0) for name in "ab")
    np.testing.assert_allclose(first["fraction"], second["fraction"][:2], atol=1e-6)
    assert first["origin"].iloc[1] == "colon"
    assert "This is a simulation" in (tmp_path / "b/report.html").read_text()
    refusal = run("fraction", together, "--tumors=liver", "--controls=healthy", "-o", tmp_path / "c")
    assert "neither a file nor labels" in refusal.output


def test_published_dilutions_are_told_apart(shared):
    folder = shared / "data/more_cohorts/cfdna_cancer_3372_regions"
    adata = mb.read(
        folder / "methylated.tsv.gz", coverage=folder / "coverage.tsv.gz", samples=folder / "samples.csv"
    )
    kinds, dilutions = adata.obs["condition"], adata[adata.obs["tumor_fraction"].isin([0.001, 0.01])]
    tumors = adata[kinds.isin(["BRCA", "CEAD", "CESC", "COAD", "OV", "READ"])]
    found = mb.tl.tumor_fraction(dilutions, tumors=tumors, controls=adata[kinds == "wbc"])["fraction"]
    blank, low = (found[dilutions.obs["tumor_fraction"] == share].to_numpy() for share in (0.001, 0.01))
    assert (low[:, None] > blank).mean() > 0.9
    assert blank.max() < 0.01


@pytest.mark.parametrize(("n_positive", "has_limit"), [(0, True), (10, False)])
def test_a_test_that_calls_healthy_samples_has_no_limit_of_detection(n_positive, has_limit):
    def sources(levels):
        rows = np.arange(len(levels))
        return Sources(Readings(levels[:, None], np.full((len(rows), 1), np.inf)), rows, rows)

    tumors, controls = sources(np.ones(5)), sources(0.2 * (np.arange(20) < n_positive))
    test = HeldOutTest(tumors, controls, lambda mixtures, _: mixtures.betas - 0.1)
    assert Dilution(depth=1000).run([test])["limit"].notna().all() == has_limit
