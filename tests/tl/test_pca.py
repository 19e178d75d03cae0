import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import select
from sklearn.decomposition import PCA

import methbridge as mb


def test_the_components_are_scikit_learns_on_the_marked_sites(cohort):
    mb.pp.variable_sites(cohort, top=12)
    variances, marked = cohort.to_df().var(), cohort.var["highly_variable"].to_numpy()
    assert list(cohort.var["highly_variable_rank"].dropna().sort_values().index) == list(
        variances.nlargest(12).index
    )
    mb.tl.pca(cohort, n_comps=4)
    expected = PCA(4).fit(betas := cohort.X[:, marked])
    np.testing.assert_allclose(np.abs(cohort.obsm["X_pca"]), np.abs(expected.transform(betas)), atol=1e-4)
    np.testing.assert_allclose(
        (cohort.X - cohort.X.mean(axis=0)) @ cohort.varm["PCs"], cohort.obsm["X_pca"], atol=1e-4
    )
    np.testing.assert_allclose(cohort.uns["pca"]["variance"], expected.explained_variance_, rtol=1e-3)
    np.testing.assert_allclose(
        cohort.uns["pca"]["variance_ratio"], expected.explained_variance_ratio_, rtol=1e-3
    )
    drawn = np.concatenate([layer.x for layer in mb.pl.pca.chart(cohort).layers])
    assert sorted(drawn) == sorted(cohort.obsm["X_pca"][:, 0])


def test_sex_chromosomes_unreliable_probes_and_sparse_sites_do_not_compete(cohort):
    cohort.X[:, :4] = np.resize([0.0, 1.0], 40)[:, None]
    cohort.X[:20, 2] = np.nan
    cohort.var["sex_linked"], cohort.var["snp"] = (np.arange(cohort.n_vars) == at for at in (0, 1))
    mb.pp.variable_sites(cohort, top=5)
    assert list(cohort.var["highly_variable"][:4]) == [False, False, False, True]


def test_shallow_sites_do_not_win_by_their_noise():
    rng, depth = np.random.default_rng(0), np.tile(np.repeat([2, 60], [400, 100]), (60, 1))
    shares = np.where(np.arange(500) < 480, 0.5, np.resize([0.25, 0.75], 60)[:, None])
    adata = AnnData((rng.binomial(depth, shares) / depth).astype(np.float32), layers={"coverage": depth})
    mb.pp.variable_sites(adata, top=20, clean=False)
    assert adata.var["highly_variable"][480:].sum() >= 18
    assert (pd.DataFrame(adata.X).var().nlargest(20).index < 400).all()


def test_a_failed_sample_does_not_shape_the_components(cohort):
    sound = mb.tl.pca(cohort[1:], n_comps=2, copy=True)
    cohort.X[0] = np.where(np.arange(cohort.n_vars) < 150, 1, np.nan)
    mb.tl.pca(cohort, n_comps=2)
    np.testing.assert_allclose(np.abs(cohort.obsm["X_pca"][1:]), np.abs(sound.obsm["X_pca"]), atol=1e-3)
    assert np.isfinite(cohort.obsm["X_pca"]).all()
    assert "qc_failed" not in cohort.obs


@pytest.mark.parametrize("options", [{"n_comps": 0}, {}])
def test_nothing_to_compute_is_refused(cohort, options):
    cohort.var["highly_variable"] = bool(options)
    with pytest.raises(mb.InputError, match="n_comps|marks no site"):
        mb.tl.pca(cohort, **options)


def test_a_store_gives_the_same_components_and_plots_and_keeps_them(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("methbridge.tl._pca._MOST_DENSE_SITES", 100)
    stored = mb.read(mb.write(cohort, tmp_path / "cohort.zarr"), on_disk=True)
    assert not isinstance(stored.X, np.ndarray)
    markers = select(cohort, "moderated_t")
    for each in (cohort, stored):
        mb.pp.variable_sites(each, top=50)
        mb.tl.pca(each, n_comps=3)
    np.testing.assert_allclose(stored.obsm["X_pca"], cohort.obsm["X_pca"], atol=1e-5)
    for plot, more in (
        (mb.pl.heatmap, ()),
        (mb.pl.locus, (markers,)),
        (mb.pl.pca, ()),
        (mb.pl.densities, ()),
    ):
        for one, other in zip(*(plot.chart(each, *more).layers for each in (cohort, stored)), strict=True):
            np.testing.assert_allclose(one.y, other.y, atol=1e-5)
    again = mb.read(mb.write(stored, tmp_path / "again.zarr"))
    assert again.varm["PCs"].nnz == 150
    np.testing.assert_array_equal(again.uns["pca"]["variance"], stored.uns["pca"]["variance"])
