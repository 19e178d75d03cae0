"""Each check of a sample catches its fault, and leaves sound samples of every kind alone."""

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import run, select
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.pp._depth import is_extreme
from methbridge.pp._profiles import agreement
from methbridge.pp.sample_quality import UNLIKE


@pytest.fixture
def betas():
    rng = np.random.default_rng(0)
    return (rng.beta(0.5, 0.5, 2000) + rng.normal(0, 0.04, (40, 2000))).clip(0, 1).astype(np.float32)


def failed(values, **parts):
    causes = mb.pp.clean(anndata.AnnData(values, **parts), copy=True).obs["qc_failed"]
    return causes.reset_index(drop=True).dropna().to_dict()


def sequenced(betas, depths):
    rng = np.random.default_rng(0)
    coverage = rng.poisson(depths, betas.shape)
    values = rng.binomial(coverage, betas) / np.where(coverage, coverage, np.nan)
    obs = pd.DataFrame({"condition": ["case", "control"] * (len(betas) // 2)}).rename(index="s{}".format)
    var = pd.DataFrame(index=[f"chr1:{100 * n}" for n in range(betas.shape[1])])
    return anndata.AnnData(values.astype(np.float32), obs, var, layers={"coverage": coverage.astype("u4")})


@pytest.mark.parametrize("n_older", [2, 10, 30])
@pytest.mark.parametrize("kept", [0.52, 0.06])
def test_a_smaller_array_in_a_merged_table_is_judged_on_its_own_sites(betas, n_older, kept):
    rng = np.random.default_rng(1)
    betas[:n_older, rng.random(2000) > kept] = np.nan
    betas[rng.random(betas.shape) < 0.01] = np.nan
    assert failed(betas) == {}
    betas[-1, rng.random(2000) < 0.6] = np.nan
    assert failed(betas) == {39: "too many missing values"}


def test_poorer_material_stays_and_a_failure_among_it_goes(betas):
    rng = np.random.default_rng(1)
    shares = np.r_[0.85, rng.uniform(0.2, 0.45, 14), np.zeros(25)][:, None]
    gaps = np.where(rng.random(betas.shape) < shares, np.nan, betas)
    assert failed(gaps) == {0: "too many missing values"}
    p_values = (rng.random(betas.shape) < shares / 2).astype(np.float32)
    assert failed(betas, layers={"detection_p": p_values}) == {0: "many undetected probes"}


def test_on_a_small_panel_gaps_by_chance_fail_no_sample(betas):
    betas[0, :34] = betas[1, :60] = np.nan
    assert failed(betas[:, :100]) == {1: "too many missing values"}


def test_shallow_libraries_stay_and_an_empty_one_goes(betas):
    adata = sequenced(betas, np.r_[0.01, np.geomspace(0.3, 20, 39)][:, None])
    assert failed(adata.X, layers={"coverage": adata.layers["coverage"]}) == {0: "too many missing values"}


def test_noise_constants_and_shuffled_values_are_left_out_and_named(betas):
    rng = np.random.default_rng(1)
    betas[:6] = [
        rng.random(2000),
        rng.permutation(betas[1]),
        *np.zeros((2, 2000)),
        *rng.normal(0.5, 0.1, (2, 2000)),
    ]
    assert failed(betas) == dict.fromkeys(range(6), UNLIKE)
    obs = pd.DataFrame({"condition": ["case", "control"] * 20}).rename(index="s{}".format)
    with pytest.warns(mb.MethbridgeWarning, match="s1: values that resemble no other"):
        select(anndata.AnnData(betas, obs), "ttest")


@pytest.mark.parametrize("n_healthy", [3, 20, 37])
def test_on_a_panel_flat_controls_and_rare_cases_stay(n_healthy):
    rng = np.random.default_rng(0)
    shares = np.r_[np.zeros(n_healthy), rng.uniform(0.2, 0.8, 40 - n_healthy)]
    assert failed(rng.binomial(500, 0.002 + np.outer(shares, rng.random(200))) / 500) == {}


def test_a_sequenced_sample_that_is_flat_in_a_region_stays_and_a_shuffled_one_goes(shared, betas):
    folder = shared / "data/cohorts/wgbs_h1_imr90_chr21"
    adata = mb.read(folder / "methylated.tsv.gz", coverage=folder / "coverage.tsv.gz")
    flat, wide = adata[:, 250_000:251_000].copy(), sequenced(betas, 5)
    assert failed(flat.X, layers={"coverage": flat.layers["coverage"]}) == {}
    wide.X[0] = np.random.default_rng(0).permutation(wide.X[0])
    assert failed(wide.X, layers={"coverage": wide.layers["coverage"]}) == {0: UNLIKE}


def test_no_real_cohort_loses_a_sample_or_a_site(shared):
    for folder in (shared / "data").glob("*cohorts/*"):
        if (counts := folder / "coverage.tsv.gz").exists():
            adata = mb.read(folder / "methylated.tsv.gz", coverage=counts)
        else:
            adata = mb.read(folder / "betas.tsv.gz")
        mb.pp.clean(adata)
        assert adata.obs["qc_failed"].isna().all(), folder.name
        assert not np.any(adata.var.get("extreme_depth", False)), folder.name


@given(st.integers(0, 10**6), st.floats(0, 0.3))
def test_agreement_is_the_correlation_with_the_others_mean(seed, missing):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random(300) + rng.random((6, 300))).mask(rng.random((6, 300)) < missing) / 2
    expected = [table.loc[row].corr(table.drop(row).mean()) for row in table.index]
    np.testing.assert_allclose(agreement(table.to_numpy(np.float32)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("rates", "fails"),
    [
        ([0.9, *[0.995] * 7], [0]),
        ([0.94] * 3 + [0.99] * 5, []),
        ([0.7] * 3 + [0.99] * 5, [0, 1, 2]),
        ([0.8] * 8, []),
    ],
    ids=["one library", "neurons and glia", "a batch", "a plant"],
)
def test_conversion_is_judged_against_the_tissues_own_methylation(betas, rates, fails):
    adata = sequenced(betas[:8], 10)
    adata.obs["qc_conversion"] = rates
    mb.pp.qc(adata)
    assert np.flatnonzero(adata.obs["qc_failed"] == "poor bisulfite conversion").tolist() == fails
    assert adata.obs["qc_problems"].notna().tolist() == [rate < 0.98 for rate in rates]


def test_piled_up_reads_are_no_marker_and_are_reported_with_the_depths(betas, tmp_path):
    depths = np.outer([10, 30] * 4, np.r_[np.full(3, 100), np.ones(1997)])
    betas[::2, :6], betas[1::2, :6] = 0.9, 0.1
    adata = sequenced(betas[:8], depths)
    markers = select(adata, "moderated_t").loc[adata.var_names[:6]]
    assert (
        markers["set_aside"].tolist()
        == (markers["flag"] == "extreme depth").tolist()
        == [True] * 3 + [False] * 3
    )
    assert run("preprocess", mb.write(adata, tmp_path / "a.h5ad"), "-o", tmp_path / "out").exit_code == 0
    samples = pd.read_csv(tmp_path / "out/samples.csv")
    np.testing.assert_allclose(samples["qc_coverage"], adata.layers["coverage"].mean(axis=1))
    page = (tmp_path / "out/qc.html").read_text()
    assert "3 sites of extreme depth" in page
    assert f">{samples['qc_coverage'][1::2].median():.1f}<" in page


def test_targets_among_stray_reads_and_uneven_amplicons_are_not_extreme():
    rng = np.random.default_rng(0)
    assert not is_extreme(np.r_[rng.gamma(2, 250, 500), rng.gamma(2, 0.5, 200_000)]).any()
    assert not is_extreme(rng.lognormal(7, 1.2, 30).repeat(10)).any()
