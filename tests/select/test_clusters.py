from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, fit_info, is_case, select, with_holes
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score

import methbridge as mb
from methbridge._runtime.compiled import quick_exp
from methbridge.select._clusters import blocks, classes
from methbridge.select._clusters.additive import StandardisedData
from methbridge.select._clusters.chain import ENTER, FRESH, LEAVE, STAY, Chain, Track, forward_backward
from methbridge.select._clusters.evidence import t_to_z

confounded = mb.datasets.confounded_cohort
SEEDS = st.integers(0, 2**32 - 1)
PROBABILITIES = ["p_run", "p_lone", "p_isolated", "p_confounded", "p_noise"]


def clusters(adata, **options):
    return select(adata, "clusters", **options).loc[adata.var_names]


def auprc(adata, method="clusters", truth=None):
    truth = adata.var["truth"] if truth is None else truth
    return average_precision_score(truth, -select(adata, method)["rank"][adata.var_names])


def false_share(adata, markers):
    return 1 - adata.var["truth"][markers["selected"]].mean()


def random_chain(rng, n_sites):
    """Two phases of a run and of an isolated site, with any densities at all."""
    densities = rng.uniform(0.1, 0.9, (2, 3, 4, 10))
    start, entry = rng.uniform(0.01, 0.4, (3, 2)), rng.dirichlet([1, 1], 2).T.copy()
    shape = np.array([0.9, 0.4, 0.0]), np.array([1.0, 0.0]), *rng.uniform(0.1, 0.9, 2)
    track = Track(
        rng.normal(size=(n_sites, 2)),
        rng.integers(3, size=(n_sites, 2)),
        rng.integers(3, size=n_sites),
        rng.uniform(0.3, 1, n_sites),
    )
    return track, Chain(densities, start, entry, *shape, np.array([classes.RUN_UP, classes.ISOLATED_DOWN]))


def step_weights(track, chain, site):
    """From each state to each, with the site's density. State 0 is noise, and 1 + 2 · phase + group."""
    intercept, slope, half_precision, log_scale = chain.densities[[0, 1], track.noise[site]].swapaxes(0, 1)
    error = track.z[site, :, None] - intercept - slope * track.z[max(site - 1, 0), :, None]
    density = np.exp(track.tempering[site] * (log_scale - half_precision * error**2).sum(axis=0))
    block, (calm, fresh_calm) = density[:8].reshape(4, 2), density[8:]
    start, sharp = chain.start[track.bins[site]], chain.sharp
    weights, quiet = np.zeros((5, 5)), 1 - start.sum()
    weights[0, 0] = quiet * calm
    weights[0, 1:] = (chain.entry * start * (sharp * block[ENTER] + (1 - sharp) * block[FRESH])).ravel()
    for phase, group in product(range(2), range(2)):
        state, survives = 1 + 2 * phase + group, chain.link[track.bins[site]] * chain.persists[group]
        ends = 1 - survives * (chain.stay if phase else 1)
        weights[state, 0] = ends * quiet * (sharp * block[LEAVE, group] + (1 - sharp) * fresh_calm)
        weights[state, 1:] = ends * (chain.entry * start * block[FRESH]).ravel()
        weights[state, state] += survives * chain.stay * block[STAY, group]
        if not phase:
            weights[state, state + 2] += survives * (1 - chain.stay) * block[STAY, group]
    return weights


@given(SEEDS, st.integers(1, 4))
def test_forward_backward_equals_the_sum_over_all_paths(seed, n_sites):
    track, chain = random_chain(np.random.default_rng(seed), n_sites)
    steps = np.array([step_weights(track, chain, site) for site in range(n_sites)])
    class_of, sites = np.array([classes.NOISE, *chain.classes, *chain.classes]), np.arange(n_sites)
    expected = np.zeros((n_sites, classes.N_CLASSES))
    for path in product(range(5), repeat=n_sites):
        expected[sites, class_of[list(path)]] += steps[sites, (0, *path[:-1]), path].prod()

    posterior, _, likelihood = forward_backward(track, chain, np.array([[0, n_sites]]))
    np.testing.assert_allclose(posterior, expected / expected[0].sum(), atol=1e-6)
    assert likelihood == pytest.approx(np.log(expected[0].sum()), abs=1e-5)


@given(SEEDS)
def test_expected_counts_are_the_gradient_of_the_likelihood(seed):
    track, chain = random_chain(np.random.default_rng(seed), 30)
    pieces, weights = np.array([[0, 11], [11, 30]]), np.array([1.0, 2.5])
    _, counts, likelihood = forward_backward(track, chain, pieces, weights)

    def slope(name, direction):
        nudged = chain._replace(**{name: getattr(chain, name) * (1 + 1e-7 * direction)})
        return pytest.approx(
            (forward_backward(track, nudged, pieces, weights)[2] - likelihood) / 1e-7, abs=1e-3
        )

    assert counts.entries[0, 0] == slope("entry", np.array([[1, 0], [0, 0]]))
    odds = chain.start[1].sum() / (1 - chain.start[1].sum())
    assert counts.starts[1].sum() - odds * counts.gaps[1, 0] == slope("start", np.array([[0], [1], [0]]))


def test_the_sampler_draws_a_block_as_often_as_its_posterior_says():
    rng = np.random.default_rng(0)
    sites = rng.normal(size=(3, 30)).astype(np.float32)
    condition = 0.3 * sites[:2].sum(axis=0) + rng.normal(size=30)
    size, priors = 0.3, np.full((2, blocks.LONGEST), 0.1, dtype=np.float32)
    expected = {None: 1.0}
    for first, length, kind in product(range(3), (1, 2, 3), (0, 1)):
        if first + length <= 3:
            x = sites[first : first + length].sum(axis=0) * (np.arange(30) >= 10 * kind)
            b = stats.norm.ppf(np.linspace(0, 1, 2001)[1:-1], size, blocks.SCATTER * size)
            expected[first, length, kind] = 0.05 * np.exp(b * abs(x @ condition) - b**2 * (x @ x) / 2).mean()

    squares = blocks._block_squares(StandardisedData(sites, condition, 10, 30))
    lengths, kinds, labels = np.zeros((3, 3), dtype=np.intp)
    fixed = sites, 10, squares, np.array([3, 2, 1]), priors, size, 1.0, np.array([0, 3])
    state, drawn = (lengths, kinds, np.zeros(3), labels, condition.astype(np.float32)), []
    for uniform in np.linspace(0, 1, 2001)[1:-1]:
        blocks._resample(*fixed, np.array([uniform]), rng.normal(size=1), *state)
        first = lengths.argmax()
        drawn.append((first, lengths[first], kinds[first]) if lengths.any() else None)
    for block, odds in expected.items():
        assert drawn.count(block) / len(drawn) == pytest.approx(odds / sum(expected.values()), abs=0.01)


@given(st.floats(-40, 40))
def test_quick_exp_is_exp(x):
    assert quick_exp(x) == pytest.approx(np.exp(x), rel=1e-6)


@given(st.floats(-30, 30), st.integers(3, 500))
def test_z_has_the_tail_area_of_t(t, df):
    exact = np.sign(t) * stats.norm.isf(stats.t.sf(abs(t), df))
    assert t_to_z(np.array(t), df) == pytest.approx(exact, rel=0.03, abs=1e-6)


@given(SEEDS)
def test_the_stated_rate_is_at_least_what_the_model_expects(seed):
    rng = np.random.default_rng(seed)
    found = classes.Classes.of(rng.dirichlet(np.full(classes.N_CLASSES, 0.2), 50), rng.random(50))
    fdr, order = classes.false_discovery_rates(found, rng.random(200)), np.argsort(found.error)
    np.testing.assert_allclose(np.sum(found, axis=0), 1)
    assert (np.diff(fdr[order]) >= 0).all()
    assert (fdr[order] >= np.cumsum(found.error[order]) / np.arange(1, 51) - 1e-12).all()


def test_pairs_expose_confounded_runs():
    adata = confounded(seed=1)
    markers, kind = clusters(adata), adata.var["kind"]
    assert average_precision_score(adata.var["truth"], markers["score"]) > 0.9
    assert (markers["verdict"][kind == "subject_specific"] == "confounded").mean() > 0.95
    assert fit_info(markers)["additive_risk"] < 0.01
    assert fit_info(markers)["run_length"] == pytest.approx(10, abs=2.5)


def test_additive_risk_is_noticed_and_used():
    adata = mb.datasets.cdreg_simulation(2, seed=2)
    markers = clusters(adata)
    assert fit_info(markers)["additive_risk"] > 0.9
    assert average_precision_score(adata.var["truth"], markers["score"]) > 0.7


@pytest.mark.parametrize(
    ("n_pairs", "n_unpaired", "effect", "run_length"),
    [(0, 8, 2, None), (4, 0, 1.5, None), (3, 20, 1, None), (0, 60, 0.8, 3), (30, 0, 0.5, (3, 30))],
    ids=["4+4", "4 pairs", "few pairs", "no pairs", "only pairs"],
)
def test_every_design_beats_the_site_wise_test(n_pairs, n_unpaired, effect, run_length):
    adata = confounded(
        n_pairs=n_pairs, n_unpaired=n_unpaired, effect=effect, exposure_effect=0, run_length=run_length
    )
    assert auprc(adata) > max(0.85, auprc(adata, "moderated_t"))


def test_false_discoveries_stay_below_the_stated_rate():
    cohorts = [confounded(n_pairs=20, n_unpaired=40, effect=0.6, seed=seed) for seed in range(6)]
    assert np.mean([false_share(adata, clusters(adata)) for adata in cohorts]) <= 0.05


def test_shuffled_labels_select_nothing_in_real_data(real_cohort):
    adata = real_cohort("tcga_luad_450k")
    shuffles = [mb.datasets.plant_runs(adata, n_runs=0, seed=seed) for seed in range(20)]
    assert sum(clusters(each)["selected"].any() for each in shuffles) <= 2


def test_runs_planted_in_real_data_are_found(real_cohort):
    adata = real_cohort("dmseg_chr10")
    planted = mb.datasets.plant_runs(adata, n_runs=8, run_length=5, effect=0.8)
    truth = planted.var["truth"].to_numpy()
    assert truth.sum() == 40
    np.testing.assert_array_equal(planted.X[:, ~truth], adata.X[:, ~truth])
    assert auprc(planted) > max(0.9, auprc(planted, "moderated_t"))
    with pytest.raises(mb.InputError, match="no room"):
        mb.datasets.plant_runs(adata, n_runs=500)


def test_the_direction_of_the_contrast_has_no_say(cohort):
    forward, reverse = clusters(cohort), clusters(cohort, case="control", control="case")
    columns = ["score", *PROBABILITIES]
    pd.testing.assert_frame_equal(forward[columns], reverse[columns], atol=1e-3)
    np.testing.assert_allclose(forward["z_within"], -reverse["z_within"], atol=1e-3)


def test_the_order_of_columns_has_no_say_even_where_positions_tie(cohort):
    cohort.var["pos"] //= 300
    shuffled = cohort[:, np.random.default_rng(0).permutation(400)]
    pd.testing.assert_frame_equal(clusters(shuffled).loc[cohort.var_names], clusters(cohort), atol=1e-4)


@pytest.mark.parametrize("n_pairs", [0, 30])
def test_z_scores_agree_with_the_moderated_t_given_holes_covariates_and_depth(n_pairs):
    adata = with_holes(confounded(n_pairs=n_pairs, n_unpaired=60 - 2 * n_pairs, effect=1)[:, :600], 0.1)
    rng = np.random.default_rng(0)
    adata.obs["age"] = rng.normal(size=60) + is_case(adata)
    depth = adata.layers["coverage"] = rng.choice([2, 60], adata.shape)
    adata.X = (rng.binomial(depth, np.nan_to_num(adata.X)) / depth + 0 * adata.X).astype(np.float32)

    z = clusters(adata, covariates="age", hidden_factors=False).filter(regex="^z_").iloc[:, 0]
    assert z.corr(select(adata, "moderated_t", covariates="age")["t"]) > 0.97
    weighted = auprc(adata)
    del adata.layers["coverage"]
    assert z.corr(select(adata, "moderated_t", covariates="age")["t"]) < 0.9
    assert weighted > auprc(adata)


def test_a_covariate_removes_the_runs_that_it_explains():
    adata = confounded(n_pairs=0, n_unpaired=120, effect=1)
    specific = adata.var["kind"] == "subject_specific"
    assert clusters(adata)["selected"][specific].mean() > 0.5
    assert clusters(adata, covariates="exposed")["selected"][specific].mean() < 0.05


def test_without_positions_it_is_a_site_wise_test():
    adata = confounded(n_pairs=0, n_unpaired=60, effect=1, exposure_effect=0)
    adata.var = adata.var.drop(columns=["chrom", "pos", "gene"])
    truth = adata.var["kind"].isin(["marker", "isolated"])
    with pytest.warns(mb.MethbridgeWarning, match="No site has a position"):
        markers = clusters(adata)
    assert set(markers["verdict"]) == {"lone", "noise"}
    assert markers["selected"].sum() > 0.8 * (markers["q_value"] <= 0.05).sum()
    assert auprc(adata, truth=truth) > auprc(adata, "moderated_t", truth) - 0.01


def test_a_strong_isolated_site_stays_visible(cohort):
    adata = cohort[:, cohort.var["kind"] == "null"].copy()
    adata.X[:, 50] = adata.X[:, 50] / 5 + 0.7 * is_case(adata)
    with pytest.warns(mb.MethbridgeWarning, match="'isolated' of 1 strong site"):
        site = clusters(adata).iloc[50]
    assert (site["rank"], site["verdict"], site["selected"]) == (1, "isolated", False)


def test_where_every_site_differs_the_strongest_come_first(cohort):
    shifts = np.random.default_rng(0).uniform(0.3, 0.7, 400)
    cohort.X = (cohort.X * 0.25 + 0.02 + is_case(cohort)[:, None] * shifts).astype(np.float32)
    markers = clusters(cohort)
    assert markers["selected"].all()
    assert stats.spearmanr(markers["rank"], markers["p_value"]).statistic > 0.8


@given(SEEDS, st.sampled_from([1, 2, 5, 70]), st.sampled_from([8, 13, 40]), st.sampled_from([0, 0.2]))
def test_small_cohorts_give_probabilities(seed, n_sites, n_samples, missing):
    rng = np.random.default_rng(seed)
    betas = np.where(rng.random((n_samples, n_sites)) < missing, np.nan, rng.beta(1, 1, (n_samples, n_sites)))
    betas[:6] = rng.random((6, n_sites))
    sites = pd.DataFrame({"chrom": "chr1", "pos": rng.integers(1, 100 * n_sites, n_sites)})
    subjects = pd.DataFrame({"subject": np.maximum(np.arange(n_samples), rng.integers(2))})
    table = mb.select.Clusters().fit(betas, np.arange(n_samples) % 2, sites=sites, design=subjects).table_
    np.testing.assert_allclose(table[PROBABILITIES].sum(axis=1), 1, atol=1e-6)
    assert table[["score", "fdr"]].stack().between(0, 1).all()


def test_regions_are_the_stretches_of_selected_sites(cohort):
    regions, markers = mb.tl.regions(cohort, method="clusters", **CONTRAST), clusters(cohort)
    members = markers.groupby("region", observed=True)["pos"].agg(["min", "max", "size"]).loc[regions.index]
    assert len(regions) == 3
    assert members.to_numpy().tolist() == regions[["start", "end", "n_sites"]].to_numpy().tolist()
    assert markers["selected"][markers["region"].notna()].all()

    null = cohort[:, cohort.var["kind"] == "null"]
    assert list(mb.tl.regions(null, method="clusters", **CONTRAST).index) == []
    with pytest.raises(mb.InputError, match="finds no regions"):
        mb.tl.regions(cohort, method="ttest", **CONTRAST)


def test_threads_give_the_same_answer(cohort):
    expected = clusters(cohort)
    with ThreadPoolExecutor(4) as pool:
        for markers in pool.map(clusters, [cohort] * 4):
            pd.testing.assert_frame_equal(markers, expected, atol=1e-6)


@pytest.mark.parametrize("option", [{"fdr": 5}, {"max_gap": -1}, {"isolated_weight": "high"}])
def test_impossible_options_are_refused(cohort, option):
    with pytest.raises(mb.InputError, match=f"{next(iter(option))}.* must be a float in the range"):
        clusters(cohort, **option)
