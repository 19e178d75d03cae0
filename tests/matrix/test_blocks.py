import anndata
import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import NATIVE, select
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from methbridge.matrix import blocks
from methbridge.matrix.blocks import MatrixView


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 2000)
    monkeypatch.setattr(blocks, "TILE_CELLS", 700)


@given(st.integers(1, 60), st.integers(1, 200), st.integers(0, 99), st.booleans())
def test_every_walk_covers_the_chosen_rows_once(n_samples, n_sites, seed, is_sparse):
    rng = np.random.default_rng(seed)
    store = rng.random((n_samples, n_sites))
    rows = rng.permutation(n_samples)[: rng.integers(1, n_samples + 1)]
    view = MatrixView(sparse.csr_matrix(store) if is_sparse else store).take_rows(rows)
    expected = store[rows]

    np.testing.assert_array_equal(np.hstack([values for _, values in view.site_blocks()]), expected)
    np.testing.assert_array_equal(view.map_samples(view.read_samples), expected)
    np.testing.assert_array_equal(view.map_sites(lambda values, at: values - expected[:, at]), 0 * expected)
    columns = rng.integers(n_sites, size=9)
    np.testing.assert_array_equal(view.take_sites(columns), expected[:, columns])
    np.testing.assert_array_equal(view.read_samples(slice(1, 4), columns), expected[1:4, columns])


@pytest.mark.parametrize("method", NATIVE)
def test_a_backed_cohort_and_any_number_of_workers_give_the_same_table(cohort, method, tmp_path):
    cohort.write_h5ad(tmp_path / "cohort.h5ad")
    with joblib.parallel_config(n_jobs=1):
        expected = select(cohort, method)
    with joblib.parallel_config(n_jobs=3):
        pd.testing.assert_frame_equal(select(cohort, method), expected, check_exact=True)
        backed = select(anndata.read_h5ad(tmp_path / "cohort.h5ad", "r"), method)
    pd.testing.assert_frame_equal(backed, expected, rtol=1e-4, atol=1e-6)
