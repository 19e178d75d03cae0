import anndata
import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import NATIVE, select
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from methbridge.core import blocks
from methbridge.core.blocks import MatrixView
from methbridge.core.parallel import parallel_map


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 2000)
    monkeypatch.setattr(blocks, "TILE_CELLS", 700)


@given(st.integers(1, 60), st.integers(1, 200), st.integers(0, 99), st.booleans())
def test_every_walk_covers_the_chosen_rows_once(n_samples, n_sites, seed, is_sparse):
    rng = np.random.default_rng(seed)
    store = rng.random((n_samples, n_sites))
    rows = rng.permutation(n_samples)[: rng.integers(1, n_samples + 1)]
    view = MatrixView(sparse.csr_matrix(store) if is_sparse else store, pd.RangeIndex(n_sites)).take_rows(
        rows
    )
    expected = store[rows]

    np.testing.assert_array_equal(np.hstack([values for _, values in view.site_blocks()]), expected)
    np.testing.assert_array_equal(np.vstack([values for _, values in view.sample_blocks()]), expected)
    np.testing.assert_array_equal(view.map_sites(lambda values, at: values - expected[:, at]), 0 * expected)
    genes = rng.integers(0, 9, n_sites)
    parts = list(view.gene_blocks(genes))
    assert sorted(np.concatenate([columns for columns, _ in parts])) == list(range(n_sites))
    assert sum(len(set(genes[columns])) for columns, _ in parts) == len(set(genes))
    for columns, values in parts:
        np.testing.assert_array_equal(values, expected[:, columns])


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_map_keeps_order(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        assert parallel_map(lambda number: number**2, range(9)) == [number**2 for number in range(9)]


@pytest.mark.parametrize("method", NATIVE)
def test_a_backed_cohort_and_any_number_of_workers_give_the_same_table(cohort, method, tmp_path):
    cohort.write_h5ad(tmp_path / "cohort.h5ad")
    with joblib.parallel_config(n_jobs=1):
        expected = select(cohort, method)
    with joblib.parallel_config(n_jobs=3):
        pd.testing.assert_frame_equal(select(cohort, method), expected, check_exact=True)
        pd.testing.assert_frame_equal(
            select(anndata.read_h5ad(tmp_path / "cohort.h5ad", "r"), method), expected
        )
