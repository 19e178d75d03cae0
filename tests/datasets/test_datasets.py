import numpy as np
import pytest
from helpers import is_case, m_values

import methbridge as mb


@pytest.mark.parametrize("setting", [1, 2])
def test_paper_simulation_has_the_published_shape_and_correlation(setting):
    adata = mb.datasets.cdreg_simulation(setting)
    assert adata.shape == (500, 3000)
    assert adata.var["kind"].value_counts().to_dict() == {
        "null": 2754, "marker": 180, "isolated": 36, "subject_specific": 30
    }  # fmt: skip
    assert adata.var["gene"].value_counts().value_counts().to_dict() == {150: 10, 100: 10, 50: 10}
    assert is_case(adata).sum() == 250
    assert (adata.obs.groupby("subject")["condition"].nunique() == 2).sum() == 125
    markers, isolated = (np.flatnonzero(adata.var["kind"] == kind) for kind in ("marker", "isolated"))
    assert np.abs(isolated[:, None] - markers).min() > 10
    assert np.diff(isolated).min() > 4

    logits = np.log(adata.X[:, :150] / (1 - adata.X[:, :150]))
    gaps = np.diff(adata.var["pos"][:150]) / np.diff(adata.var["pos"][:150]).std()
    expected = np.exp(-(gaps**2) / 2) if setting == 1 else 2 ** (-gaps / 2)
    assert np.abs(np.diag(np.corrcoef(logits.T), 1) - expected).mean() < 0.04
    assert logits.std() == pytest.approx(2, abs=0.05)


def test_subject_specific_sites_differ_between_unpaired_samples_only():
    adata = mb.datasets.confounded_cohort(n_pairs=300, n_unpaired=600, effect=0.5)
    logits = m_values(adata).mul(adata.var["direction"], axis=0) * np.log(2)
    paired, unpaired = (
        (part.iloc[:, ::2].mean(axis=1) - part.iloc[:, 1::2].mean(axis=1))
        .groupby(adata.var["kind"], observed=True)
        .mean()
        for part in (logits.iloc[:, :600], logits.iloc[:, 600:])
    )
    assert paired[["marker", "subject_specific"]].tolist() == pytest.approx([0.5, 0], abs=0.05)
    assert unpaired[["marker", "subject_specific"]].tolist() == pytest.approx([0.5, 1.5 * 0.7], abs=0.12)


def test_pairs_runs_and_size_are_adjustable_and_seeded():
    options = {"n_pairs": 0, "n_unpaired": 10, "run_length": 30, "n_sites": 3333}
    adata = mb.datasets.confounded_cohort(**options)
    assert (adata.shape, adata.var["truth"].sum()) == ((10, 3333), 18 * 30)
    np.testing.assert_array_equal(adata.X, mb.datasets.confounded_cohort(**options).X)
    assert not np.array_equal(adata.X, mb.datasets.confounded_cohort(**options, seed=1).X)
    assert mb.datasets.cdreg_simulation(n_pairs=4, n_unpaired=0).obs["subject"].nunique() == 4
