"""No classifier may take read depth for a signal."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import CONTRAST
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import methbridge as mb
from methbridge.study.equal_depth import at_equal_depth, depth_differs


def sequenced(seed, depths=(15, 5), missing=(0, 0), effect=0.0, n_samples=80, n_sites=300):
    rng, classes = np.random.default_rng(seed), np.arange(n_samples) % 2
    shape = n_samples, n_sites
    levels = rng.choice([-2, 0, 2], n_sites) + effect * classes[:, None] * (np.arange(n_sites) < 20)
    depth = rng.poisson(np.take(depths, classes)[:, None], shape)
    depth *= rng.random(shape) >= np.take(missing, classes)[:, None]
    betas = rng.binomial(depth, expit(levels + rng.normal(0, 0.3, shape))) / np.where(depth, depth, np.nan)
    obs = pd.DataFrame({"condition": np.where(classes, "case", "control")}).rename(index="s{}".format)
    var = pd.DataFrame(index=[f"chr1:{1000 * number + 1}" for number in range(n_sites)])
    return AnnData(betas.astype(np.float32), obs=obs, var=var, layers={"coverage": depth.astype(np.uint16)})


def held_out_areas(adata):
    method = mb.select.TTest(scale="beta")
    options = {"methods": [method], "panel_sizes": [], "repeats": 1, "baselines": False}
    compared = mb.tl.compare(adata, **options, **CONTRAST).summary[["auroc", "rf_auroc"]]
    model = mb.tl.train(adata, method=method, classifier="svm", max_missing=0.6, **CONTRAST)
    return [*compared.iloc[0], model.evaluation["auroc"].item()]


@pytest.mark.parametrize("study", [{}, {"missing": (0, 0.15)}, {"depths": (8, 8), "missing": (0.15, 0)}])
def test_depth_alone_gives_chance(study):
    with pytest.warns(mb.MethbridgeWarning, match="thinned to the same depth"):
        areas = np.mean([held_out_areas(sequenced(seed, **study)) for seed in range(4)], axis=0)
    np.testing.assert_allclose(areas, 0.5, atol=0.1)


def test_a_real_signal_outlasts_the_thinning():
    assert min(held_out_areas(sequenced(0, effect=1.3))) > 0.95


def differs(adata):
    study = mb.select.Study.from_anndata(adata, labels=("control", "case"))
    return depth_differs(study, study.design.classes)


def test_studies_at_equal_depth_and_arrays_are_left_alone(cohort):
    studies = [sequenced(seed, depths=(10, 10), missing=(0.1, 0.1)) for seed in range(20)]
    assert sum(differs(each) for each in studies) <= 3
    assert not differs(cohort)


@given(st.integers(0, 10**6))
def test_thinning_keeps_the_means_and_gives_the_classes_the_same_gaps(seed):
    adata = sequenced(seed, missing=(0, 0.2), n_sites=100)
    classes = np.arange(adata.n_obs) % 2
    thinned, _ = at_equal_depth(adata.X, adata.layers["coverage"], classes)
    gaps = [np.isnan(thinned[classes == label]).sum(axis=0) for label in (0, 1)]
    np.testing.assert_array_equal(*gaps)
    assert abs(np.nanmean(thinned - adata.X)) < 0.01
