from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run

import methbridge as mb

MODELS = sorted((Path(__file__).parents[1] / "stored/format_2").glob("*.npz"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_model_that_lacks_an_array_or_holds_nan_is_refused_as_it_loads(path, tmp_path):
    whole = dict(np.load(path))
    expected = mb.tl.load_model(path).probabilities(inputs := np.full((1, whole["n_features_in_"]), 0.3))
    for name, values in whole.items():
        damaged = [{key: each for key, each in whole.items() if key != name}]
        damaged += [whole | {name: values * np.nan}] if values.dtype.kind == "f" and values.size else []
        for arrays in damaged:
            np.savez(tmp_path / "model.npz", **arrays)
            try:
                model = mb.tl.load_model(tmp_path)
            except mb.InputError:
                continue
            # Only an array that plays no part in a prediction may be lost.
            assert name not in arrays
            np.testing.assert_array_equal(model.probabilities(inputs), expected, err_msg=name)


def test_a_blend_that_lacks_any_array_is_refused_as_it_loads(tmp_path):
    whole = dict(np.load(MODELS[0].parents[1] / "format_4/three_classes.npz"))
    for name in whole:
        np.savez(tmp_path / "model.npz", **{key: each for key, each in whole.items() if key != name})
        with pytest.raises(mb.InputError, match="is damaged"):
            mb.tl.load_model(tmp_path)


def test_a_prediction_shows_the_threshold_that_made_its_call(tmp_path):
    cohort, model = MODELS[0].with_name("cohort.h5ad"), mb.tl.load_model(MODELS[0])
    model.calibration = replace(model.calibration, threshold=0.987)
    result = run("predict", cohort, "--model", model.save(tmp_path / "model.npz"), "-o", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    assert "probability of case is above the threshold of 0.987" in result.output
    assert (table["threshold"] == 0.987).all()
    assert ((table["p_case"] > table["threshold"]) == (table["prediction"] == "case")).all()
