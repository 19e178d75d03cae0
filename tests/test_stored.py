"""What earlier releases have stored must open whole. These files are simulated, and are never rewritten."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import methbridge as mb
from methbridge.cohort.state import State, state_of

STORED = Path(__file__).parent / "stored/format_1"
FORMAT_2, FORMAT_3, FORMAT_4 = (STORED.with_name(f"format_{version}") for version in (2, 3, 4))


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("name", ["cohort.h5ad", "cohort.zarr"])
def test_a_cohort(name, on_disk, tmp_path):
    subprocess.run(["tar", "-xzf", STORED / "cohort.zarr.tar.gz", "-C", tmp_path], check=True)
    adata = mb.read((tmp_path if name.endswith("zarr") else STORED) / name, on_disk=on_disk)
    assert np.nansum(np.asarray(adata.X), dtype=float) == pytest.approx(345.39602)
    assert adata.shape == (20, 29)
    assert [step["step"] for step in mb.pp.history(adata)] == ["simulate", "filter_sites", "impute", "read"]
    assert mb.pp.removed(adata)["reason"].tolist() == ["in the mask list"]
    assert adata.layers["imputed"].sum() == 1


@pytest.mark.parametrize("name", ["mlp", "logistic", "svm", "random_forest"])
def test_a_model_predicts_what_it_did(name):
    predictions = mb.tl.predict(mb.read(STORED / "cohort.h5ad"), model=STORED / f"{name}.npz")
    np.testing.assert_allclose(predictions["p_case"], pd.read_csv(STORED / "p_case.csv")[name], atol=1e-9)


@pytest.mark.parametrize("folder", [STORED, FORMAT_2], ids=lambda path: path.name)
def test_a_cohort_has_its_state(folder):
    state = state_of(mb.read(folder / "cohort.h5ad"))
    assert state == State(imputation={"method": state.imputation["method"], "options": {}})


def test_a_model_of_format_1_says_that_its_figures_may_not_hold(tmp_path):
    with pytest.warns(mb.MethbridgeWarning, match="Train it again"):
        model = mb.tl.load_model(STORED / "mlp.npz")
    assert "sensitivity" in repr(model)
    adata = mb.read(STORED / "cohort.h5ad")
    assert mb.report.write_predictions(adata, model, mb.tl.predict(adata, model=model), tmp_path).exists()


@pytest.mark.parametrize("name", ["mlp", "logistic", "svm", "random_forest"])
def test_a_model_of_format_2_predicts_what_it_did(name):
    predictions = mb.tl.predict(mb.read(FORMAT_2 / "cohort.h5ad"), model=FORMAT_2 / f"{name}.npz")
    np.testing.assert_allclose(predictions["p_case"], pd.read_csv(FORMAT_2 / "p_case.csv")[name], atol=1e-9)


@pytest.mark.parametrize("name", ["sites", "windows"])
def test_a_model_of_format_3_predicts_what_it_did(name):
    """Format 3 changed only models, so its cohort is that of format 2."""
    predictions = mb.tl.predict(mb.read(FORMAT_2 / "cohort.h5ad"), model=FORMAT_3 / f"{name}.npz")
    np.testing.assert_allclose(predictions["p_case"], pd.read_csv(FORMAT_3 / "p_case.csv")[name], atol=1e-6)


@pytest.mark.parametrize("name", ["two_classes", "three_classes", "mlp", "number", "survival"])
def test_a_model_of_format_4_predicts_what_it_did(name):
    """The cohort has training samples, new ones, shallow ones, incomplete ones, and one of noise."""
    predictions = mb.tl.predict(
        mb.read(FORMAT_4 / "cohort.h5ad"), model=FORMAT_4 / f"{name}.npz", clean=False
    )
    expected = pd.read_csv(FORMAT_4 / f"{name}.csv", index_col=0)
    found = pd.read_csv(io.StringIO(predictions.to_csv()), index_col=0)
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-6)


@pytest.mark.parametrize("folder", [STORED, FORMAT_2], ids=lambda path: path.name)
def test_an_earlier_model_is_saved_again_in_the_present_format(folder, tmp_path):
    adata, old = mb.read(folder / "cohort.h5ad"), mb.tl.load_model(folder / "logistic.npz")
    path = old.save(tmp_path / "model.npz")
    assert json.loads(np.load(path)["record"].tobytes())["format_version"] == 4
    pd.testing.assert_frame_equal(mb.tl.predict(adata, model=path), mb.tl.predict(adata, model=old))
