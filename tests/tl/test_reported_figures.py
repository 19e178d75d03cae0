"""The model that is saved is the one that the report describes."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.tl._outcomes.classes import _of_class, specificity_threshold

RATES = ("sensitivity", "specificity")


def rates(model, adata):
    return mb.tl.evaluate(mb.tl.predict(adata, model=model), truth=adata.obs["condition"]).iloc[0]


@pytest.mark.parametrize(("top_k", "seed"), [(3, 0), (25, 2)])
def test_a_saved_network_calls_its_own_cohort_as_reported(real_cohort, tmp_path, top_k, seed):
    adata = real_cohort("tcga_coad_450k")
    model = mb.tl.train(adata, case="tumor", control="normal", top_k=top_k, specificity=0.95, seed=seed)
    found, reported = rates(model.save(tmp_path / "model.npz"), adata), model.evaluation.iloc[0]
    for rate in RATES:
        assert reported[f"{rate}_low"] < reported[rate] <= reported[f"{rate}_high"]
        assert found[rate] > max(reported[rate] - 0.03, 0.9)


@pytest.mark.parametrize("classifier", ["mlp", "logistic", "svm", "random_forest"])
def test_new_samples_get_the_reported_rates(classifier):
    adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=1200, effect=0.9, exposure_effect=0)[:, :300]
    errors, widths, misses = [], [], 0
    for seed, specificity in enumerate((None, 0.9, None, 0.9)):
        old = np.random.default_rng(seed).random(adata.n_obs) < 0.12
        options = {"method": "moderated_t", "top_k": 8, "specificity": specificity, "seed": seed, "folds": 4}
        model = mb.tl.train(adata[old], classifier=classifier, **options, **CONTRAST)
        found, reported = rates(model, adata[~old]), model.evaluation.iloc[0]
        errors.append([reported[rate] - found[rate] for rate in RATES])
        for rate in RATES:
            low, high = reported[f"{rate}_low"], reported[f"{rate}_high"]
            misses += found[f"{rate}_high"] < low
            widths.append(high - low)
    # The model may fall short of one 95% interval in eight. A mean of four errors has a standard error of
    # 0.03.
    assert misses <= 1
    assert np.median(widths) < 0.35
    assert np.abs(np.mean(errors, axis=0)).max() < 0.09


def test_folds_below_chance_do_not_show_that_the_saved_model_is_below_it():
    truth = pd.Series(["control"] * 30 + ["case"] * 30)
    chances = np.random.default_rng(0).uniform(0.3, 0.7, 60) - 0.12 * (truth == "case")
    calls = np.where(chances > 0.5, "case", "control")
    table = pd.DataFrame({"truth": truth, "prediction": calls, "p_case": chances, "subject": range(60)})
    assert _of_class(table, "case")["auroc_high"] < 0.5
    assert _of_class(table.assign(fold=1), "case")["auroc_high"] > 0.6


@given(st.integers(0, 10**6), st.integers(19, 120), st.sampled_from([0.8, 0.9, 0.95]))
def test_new_controls_are_expected_to_reach_the_specificity(seed, n, specificity):
    controls = np.random.default_rng(seed).random(n)
    threshold, own, _ = specificity_threshold(controls, np.ones(n, bool), np.ones(n), n, specificity)
    below = np.count_nonzero(controls <= threshold)
    assert (below - 1) / (n + 1) < specificity <= below / (n + 1) + 1e-9
    assert np.count_nonzero(controls <= own) == below - 1


def test_training_gives_no_call_where_predicting_gives_none(cohort):
    cohort.X[[3, 30], 5:] = np.nan
    with pytest.warns(mb.MethbridgeWarning, match="no call for 2 samples"):
        model = mb.tl.train(cohort, method="moderated_t", classifier="logistic", clean=False, **CONTRAST)
    refused = mb.tl.predict(cohort, model=model)["prediction"].isna()
    pd.testing.assert_series_equal(model.held_out["prediction"].isna(), refused)
    assert model.evaluation[["samples", "no_call"]].iloc[0].tolist() == [38, 2]
