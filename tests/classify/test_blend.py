import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from methbridge.classify.blend import _RIDGE_PENALTIES, ELASTIC_NET, RIDGE, Blend, _ridge_path
from methbridge.classify.target import SiteRanker, Target, best_sites, misordering
from methbridge.stats.metrics import auroc


def two_classes(effects, n_samples=1200, seed=0):
    is_case = np.arange(n_samples) % 2
    noise = np.random.default_rng(seed).normal(size=(n_samples, len(effects)))
    return 0.5 + 0.05 * (noise + is_case[:, None] * effects), is_case


def target_of(classes):
    return Target(classes[:, None] * 1.0, classes, np.arange(len(classes)))


def judged(values, classes, n_training=200):
    blend = Blend(tolerance=0.005).learn(values[:n_training], target_of(classes[:n_training]))
    scores = blend.alternatives(values[n_training:]) | {"blend": blend.scores(values[n_training:])}
    areas = {name: auroc(classes[n_training:] == 1, each[:, 0]) for name, each in scores.items()}
    return areas, len(blend.columns_)


def test_a_sparse_signal_gets_a_small_panel_that_beats_a_ridge_regression():
    areas, size = judged(*two_classes(1.5 * (np.arange(1000) < 3)))
    assert size <= 10
    assert areas["blend"] > areas[RIDGE] + 0.1


def test_a_diffuse_signal_gets_all_sites_and_beats_an_elastic_net():
    areas, size = judged(*two_classes(np.full(600, 0.12)))
    assert size == 600
    assert areas["blend"] > max(areas[RIDGE] - 0.01, areas[ELASTIC_NET] + 0.05)


def test_it_learns_what_no_line_can():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1200, 2))
    values = 0.5 + 0.03 * (factors @ rng.normal(size=(2, 60)) + rng.normal(size=(1200, 60)))
    areas, _ = judged(values, (factors.prod(axis=1) > 0) * 1, 400)
    assert areas[RIDGE] < 0.6 < 0.85 < areas["blend"]


def test_narrowing_keeps_the_scores_and_the_sheets_columns():
    values, classes = two_classes(3.0 * (np.arange(300) % 100 == 7), 100)
    inputs = np.column_stack([values, 50 + 10 * classes + np.arange(100) % 7])
    blend = Blend(n_features=1, tolerance=0.005).learn(inputs, target_of(classes))
    expected, sites = blend.scores(inputs), blend.narrow()
    assert sorted(sites) == [7, 107, 207]
    np.testing.assert_allclose(blend.scores(inputs[:, [*sites, -1]]), expected)


@given(st.integers(0, 10**6), st.sampled_from([(30, 8), (12, 40)]))
def test_the_ridge_path_is_scikit_learns(seed, shape):
    rng = np.random.default_rng(seed)
    inputs, responses = (rng.normal(size=(shape[0], width)).astype(np.float32) for width in (shape[1], 2))
    for penalty, found in zip(_RIDGE_PENALTIES, _ridge_path(inputs, responses), strict=True):
        alpha = penalty * np.square(inputs).sum() / len(inputs)
        np.testing.assert_allclose(
            found, Ridge(alpha, fit_intercept=False).fit(inputs, responses).coef_.T, atol=1e-4
        )


@given(st.integers(0, 10**6))
def test_sites_rank_by_their_correlation_within_each_part_alone(seed):
    values, classes = two_classes(np.zeros(20), 30, seed)
    part = np.arange(6, 30)
    relevance = SiteRanker(target_of(classes), [np.arange(30), part]).relevance(values)[1]
    relevance = np.abs(relevance)
    expected = np.abs(np.corrcoef(classes[part], values[part].T)[0, 1:])
    np.testing.assert_allclose(relevance[0] / classes[part].std(), expected, atol=1e-4)
    np.testing.assert_array_equal(best_sites(relevance, 5), np.argsort(-relevance[0])[:5])


@given(st.integers(0, 10**6))
def test_the_misordered_pairs_of_a_class_are_one_less_its_auroc(seed):
    rng, truth = np.random.default_rng(seed), np.arange(25) % 3 == 0
    scores, weights = rng.integers(5, size=25) * 1.0, rng.random(25)
    parts = misordering(truth[:, None] * 1.0, scores[:, None], weights)
    assert parts.sum() == pytest.approx(1 - auroc(truth, scores, weights))
