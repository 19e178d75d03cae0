"""What earlier releases have stored must open whole. These files are simulated, and are never rewritten."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import methbridge as mb

STORED = Path(__file__).parent / "stored/format_1"


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("name", ["cohort.h5ad", "cohort.zarr"])
def test_a_cohort(name, on_disk, tmp_path):
    with tarfile.open(STORED / "cohort.zarr.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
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
