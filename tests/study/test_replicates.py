import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, select
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.study.replicates import _largest, replicate_sets


def measured_again(adata, times, noise, seed=0):
    """Each sample `times` over, under new ids and new subjects."""
    rng, again = np.random.default_rng(seed), anndata.concat([adata] * times, index_unique="_", merge="same")
    again.X = (again.X + rng.normal(0, noise, again.shape)).clip(0, 1).astype(np.float32)
    again.obs["subject"] = again.obs_names
    return again


@pytest.fixture(scope="module")
def blood(real_cohort):
    """Real samples with random labels."""
    adata = real_cohort("arthritis_gse42861")[:60, :1500].copy()
    adata.obs["condition"] = np.random.default_rng(0).permutation(["case", "control"] * 30)
    return adata


@given(st.integers(0, 10**6), st.integers(8, 40), st.floats(0, 0.03), st.floats(0, 0.15))
def test_any_replicates_are_found_and_nobody_else_is_joined(seed, n_people, noise, missing):
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(n_people), rng.integers(1, 4, n_people)))
    betas = rng.uniform(0.2, 0.8, (n_people, 600))[person] + rng.normal(0, noise, (len(person), 600))
    betas[rng.random(betas.shape) < missing] = np.nan
    np.testing.assert_array_equal(pd.factorize(replicate_sets(betas))[0], pd.factorize(person)[0])


@pytest.mark.parametrize(("times", "noise"), [(2, 0), (3, 0.02)])
def test_replicates_under_other_ids_give_neither_markers_nor_skill(blood, times, noise):
    adata = measured_again(blood, times, noise)
    with pytest.warns(mb.MethbridgeWarning, match="60 sets of samples .* are replicates"):
        result = mb.tl.discover(adata, method="moderated_t", **CONTRAST)
    assert result.run["samples"]["subjects"] == len(result.run["replicates"]) == 60
    # Replicates add no evidence: the p-values are those of the samples measured once.
    once, again = mb.tl.select(blood, method="moderated_t", **CONTRAST), result.markers["moderated_t"]
    assert (again["p_value"] < 0.05).mean() < (once["p_value"] < 0.05).mean() + 0.01
    assert again["selected"].sum() <= once["selected"].sum() <= 1
    assert result.summary["auroc"].item() < 0.65
    model = mb.tl.train(adata, method="moderated_t", classifier="svm", **CONTRAST)
    assert model.evaluation["auroc"].item() < 0.65
    assert mb.select.ModeratedT().fit(adata.X, adata.obs["condition"] == "case").get_support().sum() <= 1
    apart = mb.tl.discover(adata, method="moderated_t", join_replicates=False, **CONTRAST)
    assert apart.summary["auroc"].item() > 0.75


@pytest.mark.parametrize("change", [lambda betas: betas, lambda betas: 0.03 + 0.9 * betas**1.2])
def test_a_renamed_copy_is_no_independent_cohort(blood, change):
    copy = measured_again(blood, 1, 0.01)[::-1, ::-1].copy()
    copy.X = change(copy.X)
    with pytest.raises(mb.InputError, match="not independent"):
        mb.tl.compare(blood, methods="moderated_t", test=copy, **CONTRAST)
    with pytest.warns(mb.MethbridgeWarning, match="replicates of training samples"):
        result = mb.tl.compare(blood[:40], methods="moderated_t", test=copy, panel_sizes=[], **CONTRAST)
    assert "independent cohort of 20 samples" in result.run["design"]


def test_of_all_real_cohorts_only_a_known_replicate_is_joined(shared):
    joined = {}
    for folder in (shared / "data/cohorts").iterdir():
        adata = mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv")
        labels = adata.obs["condition"].unique()
        joined[folder.name] = mb.select.Study.from_anndata(adata, labels=labels).description.replicates
    assert {name: sets for name, sets in joined.items() if sets} == {
        "sorted_blood_epic": [["201869680030_R01C01", "201869680030_R06C01"]]
    }


def test_cultures_of_one_cell_line_stay_apart():
    rng = np.random.default_rng(0)
    betas = rng.uniform(0.2, 0.8, (2, 400))[[0, 0, 0, 1, 1, 1]] + rng.normal(0, 0.01, (6, 400))
    adata = anndata.AnnData(
        betas, pd.DataFrame({"condition": ["case"] * 3 + ["control"] * 3}, list("abcdef"))
    )
    assert select(adata, "moderated_t").attrs["methbridge"]["samples"]["subjects"] == 6


def test_one_genotype_is_one_subject(cohort):
    rng, person = np.random.default_rng(0), pd.factorize(cohort.obs["subject"])[0]
    cohort.X[:, :50] = rng.choice([0.05, 0.5, 0.95], (person.max() + 1, 50))[person]
    cohort.var_names = [f"rs{n}" if n < 50 else name for n, name in enumerate(cohort.var_names)]
    with pytest.warns(mb.MethbridgeWarning, match="In 10 of them the labels differ"):
        assert select(cohort, "ttest", subject=None).attrs["methbridge"]["samples"]["pairs"] == 10


@pytest.mark.parametrize("width", [30, 1000, 1013])
def test_the_nearest_samples_are_those_of_a_full_sort(width):
    values = np.random.default_rng(width).permuted(
        np.tile(np.arange(width, dtype=np.float32), (50, 1)), axis=1
    )
    np.testing.assert_array_equal(_largest(values, 24), np.argsort(-values, axis=1)[:, :24])
