import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from methbridge.stats.metrics import auroc, call_metrics, rate_interval
from methbridge.stats.propensity import overlap_weights


@given(st.integers(0, 10**6), st.integers(2, 30), st.booleans())
def test_metrics_equal_scikit_learns(seed, size, weighted):
    rng = np.random.default_rng(seed)
    truth, scores = np.append([True, False], rng.random(size) < 0.4), rng.integers(-2, 3, size + 2)
    weights = rng.random(size + 2) if weighted else None
    ours = {"roc_auc": auroc(truth, scores, weights), **call_metrics(truth, scores > 0, weights)}
    assert ours["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores, sample_weight=weights))
    assert ours["mcc"] == pytest.approx(metrics.matthews_corrcoef(truth, scores > 0, sample_weight=weights))
    for name in ("accuracy", "balanced_accuracy", "f1"):
        assert ours[name] == pytest.approx(
            getattr(metrics, f"{name}_score")(truth, scores > 0, sample_weight=weights)
        )


@given(st.integers(0, 30), st.integers(1, 30), st.integers(1, 3))
def test_a_rates_interval_is_clopper_and_pearsons_on_the_subjects(hits, misses, times):
    called, subjects = (
        np.repeat(np.arange(hits + misses) < hits, times),
        np.repeat(np.arange(hits + misses), times),
    )
    expected = stats.binomtest(hits, hits + misses).proportion_ci()
    assert rate_interval(called, subjects, np.ones(len(called))) == pytest.approx(tuple(expected), abs=1e-9)


@given(st.integers(0, 10**6), st.integers(2, 3))
def test_overlap_weights_give_the_classes_the_same_levels(seed, n_classes):
    rng = np.random.default_rng(seed)
    classes = np.arange(400) % n_classes
    levels = np.eye(4)[np.where(rng.random(400) < 0.5, classes, rng.integers(4, size=400))]
    weights = overlap_weights(classes, levels)
    shares = [
        np.average(levels[classes == k], axis=0, weights=weights[classes == k]) for k in range(n_classes)
    ]
    assert np.ptp(shares, axis=0).max() < 0.01
    np.testing.assert_allclose(np.bincount(classes, weights), np.bincount(classes))
