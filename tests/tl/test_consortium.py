import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import methbridge as mb
from methbridge.study.trimming import quartiles


@pytest.fixture(scope="module")
def blood():
    adata = mb.datasets.blood_cohort(60)[:, :400].copy()
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.002] = np.nan
    adata.X[3, :50] = 1 - adata.X[3, :50].round()
    return adata


def betas_of(adata):
    return adata.to_df().astype(float)


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_the_quartiles_are_those_of_pandas(seed, n_samples):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((n_samples, 9)) < 0.3, np.nan, rng.random((n_samples, 9)))
    np.testing.assert_allclose(quartiles(values), pd.DataFrame(values).quantile([0.25, 0.75]))


@pytest.mark.parametrize("method", ["moderated_t", "robust"])
@pytest.mark.parametrize("on_disk", [False, True])
def test_trimming_is_the_analysis_without_the_outliers(blood, method, on_disk, tmp_path):
    betas, by_hand = betas_of(blood), blood.copy()
    low, high = betas.quantile(0.25), betas.quantile(0.75)
    by_hand.X[((betas < low - 3 * (high - low)) | (betas > high + 3 * (high - low))).to_numpy()] = np.nan
    adata = mb.read(mb.write(blood, tmp_path / "blood.zarr"), on_disk=True) if on_disk else blood
    options = {"formula": "~ age + sex", "test": "age", "method": method, "clean": False}
    found, expected = mb.tl.ewas(adata, trim=3, **options), mb.tl.ewas(by_hand, **options)
    figures = ["effect", "p_value", "delta_beta", "n", "sd_beta"]
    np.testing.assert_allclose(found.loc[expected.index, figures], expected[figures], rtol=1e-5)
    assert found["n"].sum() < mb.tl.ewas(adata, **options)["n"].sum() - 20 == betas.count().sum() - 20


@pytest.mark.parametrize("trim", [-1, 0.05, "three"])
def test_a_trim_that_cannot_be_meant_is_refused(blood, trim):
    with pytest.raises(mb.InputError, match="interquartile ranges"):
        mb.tl.ewas(blood, "~ age", trim=trim)


def test_each_site_has_its_spread_and_its_corrected_statistics(blood):
    markers = mb.tl.ewas(blood, "~ age", clean=False)
    np.testing.assert_allclose(markers["sd_beta"], betas_of(blood).std()[markers.index], rtol=1e-4)
    null = markers.attrs["methbridge"]["inflation"]
    z = (np.sign(markers["effect"]) * norm.isf(markers["p_value"] / 2) - null["bias"]) / null["inflation"]
    np.testing.assert_allclose(markers["corrected_p_value"], 2 * norm.sf(z.abs()))
    wald = (markers["t"] - null["bias"]) / null["inflation"]
    np.testing.assert_allclose(markers["corrected_effect"] / markers["corrected_se"], wald)
    assert "corrected_p_value" not in mb.tl.ewas(blood[:, :100], "~ age")


def test_the_characteristics_describe_the_samples_that_were_used(blood):
    (adata := blood.copy()).obs.loc[blood.obs_names[:5], "age"] = np.nan
    table = mb.tl.association(adata, "~ sex + age", test="sex", surrogates=1, clean=False).characteristics
    used = adata.obs[5:]
    assert list(table.index.unique()) == ["samples", "sex", "age"]
    ages = table.loc["age"].set_index("group")
    assert ages.loc["all", ["n", "mean", "q3"]].tolist() == pytest.approx(
        [55, used["age"].mean(), used["age"].quantile(0.75)]
    )
    for level, part in used.groupby("sex", observed=True):
        assert ages.loc[f"sex: {level}", "sd"] == pytest.approx(part["age"].std())
        assert table.query("group == 'all' and level == @level")["n"].item() == len(part)


def test_an_effect_is_found_in_the_cell_type_that_has_it():
    rng, adata = np.random.default_rng(0), mb.datasets.blood_cohort(200)[:, :60].copy()
    shares, is_case = rng.dirichlet([4, 3, 2], 200), np.arange(200) % 2
    adata.obs[["fraction_A", "fraction_B", "fraction_C"]] = shares
    adata.obs["condition"] = np.where(is_case, "case", "control")
    adata.X = (shares @ rng.uniform(0.2, 0.6, (3, 60)) + rng.normal(0, 0.01, adata.shape)).astype(np.float32)
    adata.X[:, 0] += 0.2 * shares[:, 1] * is_case
    model = "~ `fraction_*` + `fraction_*`:condition"
    best = mb.tl.ewas(adata, model, test="`fraction_*`:condition", scale="beta", clean=False).iloc[0]
    effects = [best[f"effect[case vs control in fraction_{name}]"] for name in "ABC"]
    assert effects == pytest.approx([0, 0.2, 0], abs=0.03)
