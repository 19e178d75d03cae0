"""What holds of a cohort's values now, whatever was done to them on the way."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, with_holes

import methbridge as mb
from methbridge.cohort.state import state_of

TUMOUR = {"case": "tumor", "control": "normal", "method": "moderated_t", "classifier": "logistic", "folds": 2}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state") / "idats"
    return mb.read(folder, annotation=mb.datasets.write_arrays(folder), normalize="raw")[:10].copy()


def after(adata, *steps):
    adata = adata.copy()
    for step in steps:
        mb.pp.normalize(adata, step) if isinstance(step, str) else step(adata)
    return adata


def test_noob_after_bmiq_discards_it_for_the_model_too(raw):
    with pytest.warns(mb.MethbridgeWarning, match="undoes 'bmiq'"):
        both = after(raw, "bmiq", "noob")
    only = after(raw, "noob")
    np.testing.assert_array_equal(both.X, only.X)
    model = mb.tl.train(both, **TUMOUR)
    assert model.panel.normalization == ["noob"]
    assert mb.tl.predict(only, model=model).equals(mb.tl.predict(both, model=model))


def test_masked_values_stay_away_through_imputation_and_noob(raw):
    raw = raw.copy()
    raw.layers["detection_p"][0, :50] = 0.5
    adata = after(raw, lambda a: mb.pp.mask(a, detection_p=0.01), lambda a: mb.pp.impute(a, "mean"), "noob")
    np.testing.assert_array_equal(np.isnan(adata.X), raw.layers["detection_p"] > 0.01)
    assert "imputed" not in adata.layers
    assert state_of(adata).imputation is None


def test_a_bmiq_model_takes_a_cohort_of_only_its_panel(raw, tmp_path):
    noob, adata = after(raw, "noob"), after(raw, "noob", "bmiq")
    model = mb.tl.train(adata, top_k=300, **TUMOUR)
    expected = mb.tl.predict(adata, model=model)
    for markers in (model.panel.markers, model.panel.markers[:260]):
        table = mb.write(adata[:, markers], tmp_path / "panel.csv", force=True)
        with pytest.warns(mb.MethbridgeWarning, match="'bmiq', and these are not known"):
            found = mb.tl.predict(mb.read(table, annotation=adata.var), model=model)
        # The table has no detection p-values to be masked by.
        unmasked = mb.tl.predict(adata[:, markers], model=model, clean=False)
        np.testing.assert_allclose(found["p_tumor"], unmasked["p_tumor"])
    # Here the undetected values are masked before BMIQ, which moves its fit a little.
    pd.testing.assert_frame_equal(mb.tl.predict(noob, model=model), expected, atol=1e-3)


def test_folds_impute_with_the_users_options(cohort, needs):
    needs("impute")
    holed, seen = with_holes(cohort), []
    holed.X[:, 0] = np.arange(cohort.n_obs) / 64

    def spy(X, y):
        seen.append(X)
        return X.std()

    filled = mb.pp.impute(holed, "r.knn", k=2, copy=True)
    mb.pp.impute(filled, "mean")  # which finds nothing left to fill
    mb.tl.compare(filled, methods=spy, folds=2, repeats=1, panel_sizes=[], **CONTRAST)
    part = holed[(seen[0].iloc[:, 0] * 64).astype(int).to_numpy()]
    np.testing.assert_allclose(seen[0], mb.pp.impute(part, "r.knn", k=2, copy=True).X, atol=1e-6)


def test_the_state_of_a_format_1_cohort_follows_from_its_history(raw):
    def unversioned(adata):
        info = {name: value for name, value in adata.uns["methbridge"].items() if name != "state"}
        adata.uns["methbridge"] = {**info, "format_version": 1}
        return adata

    small = after(raw, "noob")[:, :500]
    screened = after(small[:6], lambda a: mb.pp.filter_by_test(a, case="tumor", control="normal"))
    for adata in (
        after(raw, "bmiq", "noob"),
        after(with_holes(small), "bmiq", lambda a: mb.pp.impute(a, "mean")),
        mb.pp.merge([screened, after(small[6:], "bmiq")]),
    ):
        expected = state_of(adata)
        assert state_of(unversioned(adata)) == expected
    assert (list(expected.normalization), expected.labels_used_by) == (["noob"], ["filter_by_test"])
