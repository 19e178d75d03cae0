"""The default model reads only the best of many sites, wherever they lie and wherever its folds run."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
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


@pytest.mark.parametrize("is_region", [True, False])
def test_faint_neighbours_are_found_together_and_lone_sites_alone(is_region):
    rng, classes = np.random.default_rng(0), np.arange(100) % 2
    true = np.arange(500, 530) if is_region else np.arange(500, 20_000, 4000)
    betas = rng.normal(0.5, 0.05, (100, 20_000)).astype(np.float32)
    betas[:, true] += classes[:, None] * (0.03 if is_region else 0.06)
    sites = pd.DataFrame({"chrom": "chr1", "pos": 200 * np.arange(1, 20_001), "truth": False})
    sites.loc[true, "truth"] = True
    sheet = pd.DataFrame({"condition": np.where(classes, "case", "control")})
    adata = AnnData(betas, sheet.rename(index="s{}".format), sites.rename(index="site{}".format))
    model = mb.tl.train(adata[:, rng.permutation(20_000)].copy(), **CONTRAST, folds=4)
    assert model.evaluation["auroc"].item() > 0.88
    assert adata.var["truth"][model.panel.markers[:4]].all()


def test_a_large_model_is_explained_by_its_best_markers_and_the_rest():
    adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=0.3)[:, :600].copy()
    model = mb.tl.train(adata, **CONTRAST, sites=adata.var_names, classifier="logistic", folds=2)
    values = mb.tl.explain(adata, model=model, n_orders=4)
    assert list(values) == [*model.panel.markers[:50], "all other markers"]
    predicted = mb.tl.predict(adata, model=model)["p_case"]
    np.testing.assert_allclose(values.sum(axis=1) + values.attrs["base"]["case"], predicted, atol=1e-6)
