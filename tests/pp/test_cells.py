import json

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import CONTRAST, as_cohort, run, select, with_holes
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge._runtime.tables import shipped_table


def fractions_of(adata):
    return adata.obs.filter(like="fraction_").rename(columns=lambda name: name.removeprefix("fraction_"))


def blood(name, fractions, rng):
    profiles = pd.DataFrame(shipped_table(name).to_dict(as_series=False)).set_index("id")
    betas = profiles @ fractions.T + rng.normal(0, 0.02, (len(profiles), len(fractions)))
    return betas.clip(0, 1).rename(columns=str).rename_axis(None)


@given(st.integers(0, 10**6), st.integers(2, 7), st.sampled_from(["rpc", "projection"]))
def test_cell_fractions_are_recovered(seed, n_types, method):
    rng = np.random.default_rng(seed)
    reference = pd.DataFrame(rng.beta(0.5, 0.5, (200, n_types)), [f"cg{n}" for n in range(200)])
    fractions = rng.dirichlet(np.full(n_types, 0.5), 4)
    adata = with_holes(as_cohort((reference @ fractions.T).rename(columns=str)))
    mb.pp.cell_fractions(adata, reference=reference[::-1], method=method)
    np.testing.assert_allclose(fractions_of(adata), fractions, atol=1e-5)


def test_real_blood_gives_epidishs_fractions(shared):
    folder = shared / "reference/epidish"
    adata, expected = (
        mb.read(folder / "input_betas.tsv.gz"),
        pd.read_csv(folder / "output_rpc.csv", index_col=0),
    )
    mb.pp.cell_fractions(adata, reference=folder / "input_reference.tsv.gz")
    np.testing.assert_allclose(fractions_of(adata), expected.loc[adata.obs_names], atol=1e-5)
    with pytest.warns(mb.MethbridgeWarning, match="rest on only 39 sites"):
        mb.pp.cell_fractions(adata, reference="blood")
    assert fractions_of(adata).shape == (50, 6)
    assert fractions_of(adata)["neutrophil"].corr(expected["Neutro"]) > 0.9


@pytest.mark.parametrize(
    ("name", "suffixes", "source"),
    [
        ("blood_450k", [""], "Reinius"),
        ("blood_epic", [""], "Salas"),
        ("blood_epic", ["_TC21", "_BC11"], "Salas"),
    ],
)
def test_each_array_gets_its_own_blood_reference(name, suffixes, source):
    rng = np.random.default_rng(0)
    betas = blood(name, fractions := rng.dirichlet([12, 1, 1, 3, 2, 2], 5), rng)[40:]
    adata = as_cohort(pd.concat([betas.add_suffix(suffix, axis=0) for suffix in suffixes]))
    mb.pp.cell_fractions(adata, reference="blood")
    np.testing.assert_allclose(fractions_of(adata), fractions, atol=0.02)
    assert source in mb.pp.history(adata)[-1]["reference"]


@pytest.mark.parametrize("depth", [2, 50])
def test_reads_are_pooled_over_the_regions_of_an_atlas_of_tissues(depth):
    rng, starts = np.random.default_rng(0), 1000 * np.arange(1, 301)
    profiles, fractions = rng.beta(0.4, 0.4, (3, 300)), rng.dirichlet([4, 2, 1], 6)
    regions = pd.DataFrame({"chrom": "chr1", "pos": starts, "end": starts + 200}).rename("region{}".format)
    obs = pd.DataFrame({"condition": ["blood", "liver", "lung"] * 2}, list("abcdef"))
    atlas = AnnData(np.tile(profiles, (2, 1)), obs=obs, var=regions)
    cpgs = pd.DataFrame({"chrom": "1", "pos": (starts[:, None] + [10, 60, 150]).ravel()}).rename(
        "cpg{}".format
    )
    reads = rng.poisson(depth, (6, 900))
    betas = rng.binomial(reads, np.repeat(fractions @ profiles, 3, axis=1)) / np.where(reads, reads, np.nan)
    adata = AnnData(betas, var=cpgs, layers={"coverage": reads})
    mb.pp.cell_fractions(adata, reference=atlas)
    np.testing.assert_allclose(
        fractions_of(adata)[["blood", "liver", "lung"]], fractions, atol=0.12 / depth**0.5
    )
    assert adata.obs["cell_fit_error"].max() < 0.08
    adata.X = adata.X[:, ::-1]
    with pytest.raises(mb.InputError, match="another tissue"):
        mb.pp.cell_fractions(adata, reference=atlas)


def test_other_tissues_are_refused(shared):
    adata = mb.read(shared / "data/cohorts/adipose_brainstem_chr17_18/betas.tsv.gz")
    with pytest.raises(mb.InputError, match="does not fit 12 of 12 samples.*another tissue"):
        mb.pp.cell_fractions(adata, reference="blood")
    assert adata.obs.columns.empty


def test_cell_types_as_covariates_remove_a_false_signal(tmp_path):
    rng, is_case = np.random.default_rng(0), np.arange(60) < 30
    betas = blood(
        "blood_450k", np.array([rng.dirichlet([20 + 20 * case, 4, 4, 8, 6, 6]) for case in is_case]), rng
    )
    adata = as_cohort(betas, pd.DataFrame({"condition": np.where(is_case, "case", "control")}, betas.columns))
    assert select(adata, "moderated_t")["selected"].sum() > 200
    options = [
        f"--{name}={value}" for name, value in {**CONTRAST, "method": "moderated_t", "folds": 0}.items()
    ]
    data = mb.write(adata, tmp_path / "blood.h5ad")
    assert run("discover", data, *options, "--cell-types", "blood", "-o", tmp_path / "out").exit_code == 0
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["sites"]["selected"] < 3
    assert "fraction_neutrophil" in record["covariates"]
