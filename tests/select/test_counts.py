"""Read counts are tested as counts: depth is no signal, and clear differences are found."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from count_studies import KINDS, agreement_with_reads, planted, real_counts, recovery, simulated
from helpers import CONTRAST, is_case, run, select
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import methbridge as mb
from methbridge.study.depth import common_dispersion, effective_reads
from methbridge.study.equal_depth import thinned
from methbridge.study.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::methbridge.MethbridgeWarning")
SEEDS, CELL_LINES = st.integers(0, 2**32 - 1), {"case": "imr90", "control": "h1"}


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data"


def beta_binomial(rng, depths, dispersion, n_sites):
    """Samples without a difference, of which every second is a case. `depths` has each one's mean."""
    level, size = rng.beta(0.8, 0.8, n_sites).clip(0.02, 0.98), 1 / dispersion - 1
    depth = 1 + rng.poisson(np.array(depths)[:, None] - 1, (len(depths), n_sites))
    betas = rng.binomial(depth, rng.beta(level * size, (1 - level) * size, depth.shape)) / depth
    obs = pd.DataFrame({"condition": np.resize(["control", "case"], len(depths))}).rename(index="s{}".format)
    var = pd.DataFrame({"chrom": "chr1", "pos": 50 * np.arange(1, n_sites + 1)}).rename(index="c{}".format)
    return AnnData(betas.astype(np.float32), obs, var, layers={"coverage": depth})


@given(SEEDS, st.sampled_from([0.01, 0.05, 0.2]), st.sampled_from([4, 15, 80]))
def test_the_dispersion_is_recovered_and_gives_the_variance_of_a_share(seed, dispersion, depth):
    adata = beta_binomial(np.random.default_rng(seed), [depth] * 12, dispersion, 3000)
    found = common_dispersion(adata.X, adata.layers["coverage"], np.arange(12) % 2)
    assert found == pytest.approx(dispersion, abs=0.012, rel=0.1)
    variance = stats.betabinom.var(depth, *[(1 / dispersion - 1) / 2] * 2) / depth**2
    assert 0.25 / effective_reads(np.array(depth), dispersion) == pytest.approx(variance)


@given(SEEDS, st.sampled_from([2, 3, 10]), st.sampled_from([(5, 5), (3, 30), (60, 60)]), st.floats(0.01, 0.1))
def test_p_values_hold_their_level_at_any_depths(seed, size, depths, dispersion):
    adata = beta_binomial(np.random.default_rng(seed), depths * size, dispersion, 3000)
    markers = select(adata, "moderated_t")
    assert 0.015 < (markers["p_value"] < 0.05).mean() < 0.075
    assert (markers["p_value"] < 0.001).mean() < 0.005
    assert abs(markers["effect"].mean()) < 0.012


@pytest.mark.parametrize("method", ["moderated_t", "diffvar"])
@pytest.mark.parametrize("test", ["crp", "condition:crp"])
def test_a_rare_read_at_an_extreme_of_a_trait_is_no_find(data, method, test):
    adata, finds = real_counts(data, "rrbs_counts_lts_sts")[:, :3000].copy(), 0
    for rng in map(np.random.default_rng, range(8)):
        adata.obs["crp"] = rng.lognormal(size=adata.n_obs)
        markers = mb.tl.ewas(adata, f"~ {test.replace(':', '*')}", test=test, method=method)
        finds += markers["selected"].any()
    assert finds <= 2


def test_the_few_samples_that_part_a_batch_from_the_groups_make_no_finds(data):
    adata, finds, regions = real_counts(data, "rrbs_counts_lts_sts")[:, :4000].copy(), 0, 0
    for rng in map(np.random.default_rng, range(8)):
        order = rng.permutation(adata.n_obs)
        adata.obs["condition"] = np.where(order % 2, "case", "control")
        adata.obs["batch"] = np.where(order % 2 != (order < 4), "A", "B")
        finds += select(adata, "moderated_t", covariates="batch")["selected"].any()
        adata.obs["batch"] = np.where(order % 2 != (order < 1), "A", "B")
        regions += len(mb.tl.regions(adata, covariates="batch", **CONTRAST))
    assert finds <= 2
    assert regions <= 2


@given(SEEDS, st.sampled_from([3, 30]))
def test_a_trait_of_two_values_is_tested_much_as_two_groups_are(seed, depth):
    adata = beta_binomial(np.random.default_rng(seed), [depth] * 16, 0.05, 500)
    adata.obs["dose"] = 2.5 * is_case(adata)
    along = mb.tl.ewas(adata, "~ I(dose)", method="moderated_t")["t"]
    between = select(adata, "moderated_t")["t"]
    assert (along - between).abs().quantile(0.99) < 0.2


@pytest.mark.parametrize("method", ["clusters", "moderated_t", "ttest", "robust", "diffvar", "r.limma"])
def test_depth_is_no_signal(method, request):
    if method == "r.limma":
        request.getfixturevalue("needs")("limma")
    rng = np.random.default_rng(0)
    studies = [select(beta_binomial(rng, (4, 40) * 15, 0.03, 1000), method) for _ in range(4)]
    assert sum((each["q_value"] <= 0.05).any() for each in studies) <= 1
    assert (pd.concat(studies)["p_value"] < 0.01).mean() < 0.02


@pytest.mark.parametrize("method", ["cdreg", "sgl", "stability_lasso"])
def test_a_regression_does_not_rank_the_extreme_sites_first_when_depths_differ(method):
    adata = beta_binomial(np.random.default_rng(0), (4, 40) * 20, 0.03, 1000)
    is_extreme = pd.Series(np.abs(adata.X.mean(axis=0) - 0.5) > 0.4, adata.var_names)
    assert is_extreme[select(adata, method).index[:50]].mean() < is_extreme.mean() + 0.15


def test_reads_are_thinned_only_where_depths_differ():
    rng, labels = np.random.default_rng(0), ("control", "case")
    equal, unequal = (
        Study.from_anndata(beta_binomial(rng, depths * 10, 0.03, 500), labels=labels)
        for depths in ((9, 9), (4, 40))
    )
    assert thinned(equal) is equal
    assert np.asarray(thinned(unequal).coverage).mean(axis=1) == pytest.approx(4, abs=0.4)


def test_clear_differences_of_two_cell_lines_are_selected_and_others_are_not(data):
    adata = real_counts(data, "wgbs_h1_imr90_chr21")
    result = mb.tl.discover(adata, **CELL_LINES)
    selected, regions = result.markers["clusters"]["selected"], result.regions["clusters"]
    obvious, doubtful = agreement_with_reads(adata, selected)
    assert obvious >= 0.98
    assert doubtful <= 0.05
    assert selected[["chr21:9738006", "chr21:31972507"]].tolist() == [True, False]
    # IMR90 has lost methylation in blocks of megabases.
    lengths = (regions["end"] - regions["start"])[regions["delta_beta"] < 0]
    assert lengths[lengths > 100_000].sum() > 0.6 * lengths.sum()


def test_a_regions_p_value_rests_on_the_samples_and_not_on_the_reads(data):
    adata = real_counts(data, "rrbs_apl_chr1_2")
    regions = mb.tl.regions(adata, case="apl", control="remission", min_delta=0.2)
    # Ten samples and the windows' prior give under 20 degrees of freedom, where a site may have hundreds.
    assert (regions["p_value"] >= 2 * stats.t.sf((regions["effect"] / regions["se"]).abs(), 20)).all()
    assert len(regions) >= 10


@pytest.mark.parametrize(("kind", "floor"), list(zip(KINDS, (0.7, 0.9, 0.75, 0.75, 0.85), strict=False)))
def test_planted_regions_are_found_and_each_row_agrees_with_itself(data, kind, floor):
    studies = [planted(KINDS[kind](data, seed), seed) for seed in range(2)]
    tables = [mb.tl.regions(each, **CONTRAST) for each in studies]
    found, false, n_planted = np.sum(list(map(recovery, studies, tables)), axis=0)
    regions = pd.concat(tables)
    assert found >= floor * n_planted
    assert false <= 0.12 * len(regions)
    assert (regions["p_value"] <= regions["q_value"]).all()
    assert (regions["ci_low"] * regions["ci_high"] > 0).all()
    assert (regions["effect"] * regions["delta_beta"] > 0).all()
    # Separate regions are not joined into blocks.
    assert regions["n_sites"].quantile(0.95) < 60


@pytest.mark.parametrize("depths", [(5, 15), (2, 40)])
def test_depth_makes_no_regions(data, depths):
    studies = [planted(simulated(3, depths, data, seed, 10_000), seed, 0) for seed in range(10)]
    assert sum(mb.tl.regions(each, **CONTRAST).empty for each in studies) >= 9


def test_min_delta_keeps_the_regions_with_a_larger_difference(data):
    adata = planted(simulated(3, (15, 15), data, 0, 20_000), 0)
    regions, large = (mb.tl.regions(adata, min_delta=least, **CONTRAST) for least in (0, 0.2))
    assert 0 < len(large) < len(regions)
    assert set(large.index) == set(regions.index[regions["delta_beta"].abs() >= 0.2])


@given(SEEDS, st.floats(0.1, 0.4))
def test_planting_turns_whole_reads_and_keeps_the_depths(seed, delta_beta):
    adata = beta_binomial(np.random.default_rng(seed), [30] * 20, 0.01, 400)
    adata.X = (np.random.default_rng(seed).binomial(depth := adata.layers["coverage"], 0.2) / depth).astype(
        "f"
    )
    result = mb.datasets.plant_runs(adata, n_runs=5, run_length=10, delta_beta=delta_beta, seed=seed)
    np.testing.assert_array_equal(result.layers["coverage"], depth)
    np.testing.assert_allclose(reads := result.X * depth, reads.round(), atol=1e-4)
    change, truth = result.X - adata.X, result.var["truth"].to_numpy()
    assert change[is_case(result)][:, truth].mean() == pytest.approx(delta_beta, abs=0.02)
    assert not change[~is_case(result)].any()


def test_regions_of_the_same_samples_give_no_held_out_figure_and_those_of_others_do(data):
    adata = planted(simulated(12, (15, 15), data, 0, 5000), 0)
    first, second = (
        adata[adata.obs.groupby("condition", observed=True).cumcount() % 2 == k].copy() for k in (0, 1)
    )
    regions = mb.tl.regions(first, **CONTRAST)
    with pytest.raises(mb.InputError, match="aggregate"):
        mb.tl.compare(mb.pp.aggregate(first, regions), methods=["moderated_t"], folds=2, **CONTRAST)
    result = mb.tl.compare(mb.pp.aggregate(second, regions), methods=["moderated_t"], folds=2, **CONTRAST)
    assert result.summary["auroc"].iloc[0] > 0.9


@pytest.mark.parametrize(
    "command", [("discover", "--case", "case", "--control", "control"), ("ewas", "--formula", "~ condition")]
)
def test_the_commands_test_given_regions(data, tmp_path, command):
    adata = planted(simulated(3, (15, 15), data, 0, 5000), 0)
    blocks = adata.var.groupby(np.arange(5000) // 10).agg(
        chrom=("chrom", "first"), start=("pos", "min"), end=("pos", "max"), truth=("truth", "all")
    )
    blocks.iloc[:, :3].assign(start=blocks["start"] - 1).to_csv(
        bed := tmp_path / "given.bed", sep="\t", header=False, index=False
    )
    result = run(
        command[0],
        mb.write(adata, tmp_path / "cohort.h5ad"),
        *command[1:],
        "--regions",
        bed,
        "-o",
        tmp_path / "out",
    )
    assert result.exit_code == 0, result.output
    markers = pd.read_csv(tmp_path / "out/markers.csv").set_index("pos")
    assert len(markers) == 500
    assert markers["selected"][blocks["start"][blocks["truth"]]].mean() > 0.7


def test_a_row_of_counts_has_one_difference_in_beta_and_it_lies_in_its_interval(data):
    adata = planted(simulated(3, (5, 15), data, 0, 5000), 0)
    for table in (mb.tl.regions(adata, **CONTRAST), select(adata, "clusters").query("selected")):
        assert len(table) > 5
        np.testing.assert_allclose(table["delta_beta"], table["effect"], atol=1e-5)
        assert table["delta_beta"].between(table["ci_low"], table["ci_high"]).all()
