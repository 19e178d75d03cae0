"""The default model reads only the best of many sites, wherever they lie and wherever its folds run."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, with_holes

import methbridge as mb
from methbridge.tl._model import screening

QUESTIONS = [CONTRAST, {"target": "age"}, {"survival": ("days", "died")}]


@pytest.fixture
def few_sites(monkeypatch):
    for name in ("_MOST_SITES", "_FEWEST_SITES", "_MOST_CONTEXT"):
        monkeypatch.setattr(screening, name, 100)


def test_screening_within_the_folds_leaves_noise_at_chance(few_sites):
    adata, figures = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=80, effect=0), []
    for seed in range(8):
        adata.obs["condition"] = np.random.default_rng(seed).permutation(adata.obs["condition"])
        model = mb.tl.train(adata, **CONTRAST)
        figures.append(
            [model.evaluation["auroc"].item(), model.panel_sizes["auroc"].mean(), model.beats_chance]
        )
    *areas, claims = np.mean(figures, axis=0)
    np.testing.assert_allclose(areas, 0.5, atol=0.07)
    assert claims <= 1 / 8


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("on_dask", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_store_and_a_cluster_give_what_memory_gives(cohort, few_sites, question, on_dask, tmp_path):
    cohort = with_holes(cohort, 0.02)
    cohort.obs["days"], cohort.obs["died"] = 10.0 * cohort.obs["age"], 1
    cohort.obs["subject"] = cohort.obs_names
    stored = mb.read(mb.write(cohort, tmp_path / "cohort.zarr"), on_disk=True)
    expected = mb.tl.train(cohort, **question)
    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with pytest.importorskip("distributed").Client(**workers) if on_dask else nullcontext():
        model = mb.tl.train(stored, **question)
        predictions = mb.tl.predict(stored, model=model)
    pd.testing.assert_frame_equal(model.held_out, expected.held_out, atol=1e-4)
    pd.testing.assert_frame_equal(predictions, mb.tl.predict(cohort, model=expected), atol=1e-4)
