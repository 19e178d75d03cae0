import numpy as np
import pytest
from helpers import frame, select
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.pp._normalizers.bmiq import bmiq


def test_it_agrees_with_bmiq_1_3(two_designs, reference):
    adata, expected = mb.pp.normalize(two_designs, "bmiq", copy=True), reference("bmiq/output_v1_3_type2")
    error = (frame(adata).loc[expected.index] - expected).abs()
    assert error.mean().max() < 0.005
    assert error.max().max() < 0.02
    is_one = (adata.var["design"] == "I").to_numpy()
    np.testing.assert_array_equal(adata.X[:, is_one], two_designs.X[:, is_one])


def test_order_and_company_have_no_say(two_designs):
    whole = mb.pp.normalize(two_designs, "bmiq", copy=True)
    order = np.random.default_rng(0).permutation(two_designs.n_vars)
    np.testing.assert_array_equal(
        mb.pp.normalize(two_designs[1:2, order], "bmiq", copy=True).X, whole.X[1:2, order]
    )


@given(st.integers(0, 10**6), st.floats(0.02, 0.12), st.floats(0.15, 0.6))
def test_it_keeps_the_order_of_values_and_undoes_a_compression(seed, squeeze, share_low):
    rng = np.random.default_rng(seed)
    shapes = np.array([[2, 30], [4, 4], [30, 3]])
    one, truth = (
        rng.beta(*shapes[rng.choice(3, 8000, p=[share_low, 0.2, 0.8 - share_low])].T) for _ in range(2)
    )
    two = (squeeze + (1 - 2 * squeeze) * truth).astype(np.float32)
    corrected = bmiq(one.astype(np.float32), two)
    assert np.diff(corrected[np.argsort(two)]).min() >= -1e-6
    assert 0 <= corrected.min() < corrected.max() <= 1
    assert np.abs(corrected - truth).mean() < np.abs(two - truth).mean()


def test_a_sample_that_cannot_be_fitted_is_named_and_left_out(real_cohort):
    adata = real_cohort("tcga_coad_chr21")
    before, name = adata.X.copy(), adata.obs_names[3]
    adata.X[3] = 0.45 + 0.1 * adata.X[3]
    with pytest.warns(mb.MethbridgeWarning, match=f"could not fit '{name}'"):
        mb.pp.normalize(adata, "bmiq")
    assert adata.obs_names[adata.obs["normalization_failed"]].tolist() == [name]
    np.testing.assert_array_equal(np.isnan(adata.X[:3]), np.isnan(before[:3]))
    run = select(adata, "ttest", case="tumor", control="normal").attrs["methbridge"]
    assert [(cause, len(ids)) for cause, ids in run["left_out"].items()] == [("normalisation failed", 1)]


def test_it_says_what_it_lacks(cohort, two_designs):
    with pytest.raises(mb.InputError, match="each probe's design"):
        mb.pp.normalize(cohort, "bmiq")
    with pytest.raises(mb.InputError, match="0 of type II"):
        mb.pp.normalize(two_designs[:, two_designs.var["design"] == "I"], "bmiq")
