import numpy as np
import pandas as pd
import pytest
from helpers import fit_info, select, with_holes
from hypothesis import given
from hypothesis import strategies as st
from repeated_studies import KINDS, Kind, by_default, by_subject, repeated_study

import methbridge as mb


def gaussian_noise(n_sites=2000):
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(130, n_sites)) * np.sqrt(0.5 / rng.chisquare(8, n_sites))
    return rng.uniform(-2, 2, n_sites), residuals, pd.DataFrame(index=[f"cg{i:08}" for i in range(n_sites)])


NOISE = gaussian_noise()
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@each_kind
@pytest.mark.parametrize(("missing", "depth"), [(0, None), (0.05, None), (0, 60)])
def test_p_values_hold_where_sites_differ_in_their_correlation(kind, missing, depth):
    studies = [with_holes(repeated_study(NOISE, kind, seed, depth=depth), missing) for seed in range(3)]
    assert np.mean([by_default(each, kind)["p_value"] < 0.01 for each in studies]) < 0.015


@each_kind
def test_as_much_is_found_as_from_one_number_a_subject(kind):
    adata = repeated_study(NOISE, kind, 0, share=0.1)
    truth = adata.var["truth"].to_numpy()
    found, textbook = (test(adata, kind)["selected"][truth].sum() for test in (by_default, by_subject))
    assert found >= 0.9 * textbook > 10


@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans())
def test_a_balanced_study_gives_the_test_of_the_subjects_means(seed, half, is_paired):
    kind = Kind("~ after", (2 * half + 2,), "after") if is_paired else Kind("~ arm", (2 * half,))
    adata = repeated_study(gaussian_noise(300), kind, seed)
    table = by_default(adata, kind, join_replicates=False)
    np.testing.assert_allclose(table["t"], by_subject(adata, kind)["t"], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("correlation", [0, 0.5])
@pytest.mark.parametrize("kind", [each for each in KINDS.values() if not each.varies])
def test_one_correlation_for_all_sites_keeps_limmas_model(kind, correlation):
    assert "stratified_df" not in fit_info(
        by_default(repeated_study(NOISE, kind, 0, correlation=correlation), kind)
    )


def test_tumours_of_which_some_are_paired_keep_limmas_model_where_it_is_cautious(real_cohort):
    markers = mb.tl.select(
        real_cohort("tcga_coad_chr21"), method="moderated_t", case="tumor", control="normal"
    )
    assert fit_info(markers)["subjects"] == "random effects"
    assert "stratified_df" not in fit_info(markers)


def test_a_given_correlation_keeps_limmas_model():
    kind = KINDS["Four visits"]
    adata = repeated_study(NOISE, kind, 0)
    assert fit_info(by_default(adata, kind))["stratified_df"] == pytest.approx(14)
    limmas = by_default(adata, kind, correlation=0.4)
    assert "stratified_df" not in fit_info(limmas)
    assert (limmas["p_value"] < 0.01).mean() > 0.015


@pytest.mark.parametrize(
    "name", ["Four visits", "Before and after, with dropouts", "Three biopsies before and three after"]
)
def test_clusters_finds_nothing_among_repeats_without_a_signal(name):
    kind, false = KINDS[name], 0
    for seed in range(5):
        adata = repeated_study(NOISE, kind, seed)
        adata.obs["condition"] = np.where(adata.obs[kind.tested], "case", "control")
        false += select(adata, "clusters")["selected"].sum()
    assert false <= 1


@pytest.mark.parametrize("name", ["Four visits", "The same, blocked in the formula"])
def test_limma_gets_the_means_of_samples_that_it_would_count_as_subjects(needs, name):
    needs("limma")
    kind = KINDS[name]
    adata = repeated_study(NOISE, kind, 0)
    table = by_default(adata, kind, method="r.limma")
    np.testing.assert_allclose(table["t"], by_subject(adata, kind)["t"], rtol=2e-3, atol=2e-3)


def test_limma_warns_only_of_rates_that_differ_between_subjects(needs, recwarn):
    needs("limma")
    kind = KINDS["Change over five visits"]
    by_default(repeated_study(NOISE, kind._replace(varies=None), 0), kind, method="r.limma")
    assert not [each for each in recwarn if "same in all subjects" in str(each.message)]
    with pytest.warns(mb.MethbridgeWarning, match="same in all subjects"):
        by_default(repeated_study(NOISE, kind, 0), kind, method="r.limma")
