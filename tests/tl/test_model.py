import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, with_holes
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app
from methbridge.tl._model.explanation import shapley_values
from methbridge.tl._outcomes.classes import Calibration

TUMOUR = {"case": "tumor", "control": "normal"}


def train(adata, **options):
    return mb.tl.train(adata, **{"method": "moderated_t", "classifier": "logistic", "top_k": 10, **options})


@pytest.fixture(scope="module")
def pan_cancer(shared):
    folder = shared / "data/cohorts/hansen2011_pancancer"
    return mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv")


@pytest.mark.parametrize("name", ["mlp", "logistic", "svm", "random_forest"])
def test_a_saved_model_predicts_the_same_for_each_sample_alone(cohort, tmp_path, name):
    classifier = mb.classify.make_classifier(name, **({"max_epochs": 3} if name == "mlp" else {}))
    model, new = (
        train(cohort, **CONTRAST, classifier=classifier, features=["age", "batch"], folds=2),
        with_holes(cohort),
    )
    expected = mb.tl.predict(new, model=model)
    loaded = mb.tl.load_model(model.save(tmp_path / "model.npz"))
    pd.testing.assert_frame_equal(loaded.evaluation, model.evaluation)
    pd.testing.assert_frame_equal(
        mb.tl.predict(mb.pp.impute(new, copy=True)[::-1, ::-1], model=loaded)[::-1], expected
    )
    pd.testing.assert_frame_equal(mb.tl.predict(new[3], model=loaded), expected[3:4])
    assert mb.tl.evaluate(expected, truth=cohort.obs["condition"])["accuracy"].item() > 0.9


def test_another_platform_and_missing_markers(cohort):
    model = train(cohort, **CONTRAST)
    expected, markers = mb.tl.predict(cohort, model=model), model.panel.markers
    table = cohort.to_df().T
    replicated = pd.concat(
        [(table - 1e-3).rename(index="{}_TC21".format), (table + 1e-3).rename(index="{}_BC11".format)]
    )
    np.testing.assert_allclose(
        mb.tl.predict(as_cohort(replicated), model=model)["p_case"], expected["p_case"], atol=1e-5
    )

    table = table.drop(markers[:2])
    table.loc[markers[2], cohort.obs_names[0]] = np.nan
    with pytest.warns(mb.MethbridgeWarning, match="lacks 2 of the model's 10 markers"):
        partial = mb.tl.predict(as_cohort(table), model=model)
    assert partial["missing_markers"].tolist()[:2] == [3, 2]
    assert partial["p_case"].isna().tolist()[:2] == [True, False]
    with pytest.raises(mb.InputError, match="lacks 3 .* at most 20%"):
        mb.tl.predict(as_cohort(table.drop(markers[2])), model=model)


def test_files_that_are_no_model_are_refused_and_never_unpickled(cohort, tmp_path):
    path = train(cohort, **CONTRAST, classifier="random_forest").save(tmp_path / "model.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    newer = json.dumps(json.loads(arrays["record"].tobytes()) | {"format_version": 99}).encode()
    for changed, cause in (
        ({"record": np.array([{}], dtype=object)}, "no methbridge model"),
        ({"nodes_": arrays["nodes_"] * 1000}, "trees are not whole"),
        ({"record": np.frombuffer(newer, np.uint8)}, "upgrade methbridge"),
    ):
        np.savez(path, **arrays | changed)
        with pytest.raises(mb.InputError, match=cause):
            mb.tl.load_model(path)
    path.write_bytes(whole[:2000])
    with pytest.raises(mb.InputError, match="model.npz"):
        mb.tl.load_model(path)


def test_shuffled_labels_give_chance_and_no_confidence(cohort):
    areas = []
    for seed in range(20):
        cohort.obs["condition"] = np.random.default_rng(seed).permutation(cohort.obs["condition"])
        model = train(cohort, **CONTRAST, folds=3)
        areas.append(model.evaluation["auroc"].item())
    assert 0.35 < np.mean(areas) < 0.55
    mb.pp.filter_by_test(cohort, **CONTRAST)
    with pytest.raises(mb.InputError, match="has used the labels"):
        train(cohort, **CONTRAST)


def test_the_threshold_and_the_probabilities_hold_on_new_samples():
    adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=3000, effect=0.35, exposure_effect=0, seed=4)[
        :, :150
    ]
    old, new = adata[np.arange(3000) % 3 == 0], adata[np.arange(3000) % 3 > 0]
    predictions = mb.tl.predict(new, model=train(old, **CONTRAST, specificity=0.95, classifier="svm"))
    assert mb.tl.evaluate(predictions, truth=new.obs["condition"])["specificity"].item() == pytest.approx(
        0.95, abs=0.025
    )
    points = predictions.assign(true=new.obs["condition"] == "case").groupby(
        pd.qcut(predictions["p_case"], 4), observed=True
    )
    np.testing.assert_allclose(points["true"].mean(), points["p_case"].mean(), atol=0.07)
    with pytest.raises(mb.InputError, match="needs 999 controls"):
        train(old, **CONTRAST, specificity=0.999)


@given(st.integers(0, 10**6), st.floats(0.3, 3), st.floats(-1, 1))
def test_calibration_finds_the_true_slope(seed, slope, offset):
    rng = np.random.default_rng(seed)
    logits = np.column_stack([np.zeros(20_000), rng.normal(size=20_000)])
    truth = expit(slope * logits[:, 1] + offset)
    calibration = Calibration.learn(logits, (rng.random(20_000) < truth).astype(int), None)
    assert np.abs(calibration.outputs(logits)[:, 1] - truth).mean() < 0.015


def test_by_tissue_leaving_tissues_out_and_tissue_of_origin(pan_cancer):
    model = train(pan_cancer, **TUMOUR, tissue="tissue", hold_out="tissue")
    assert (model.held_out.groupby("fold")["tissue"].nunique() == 1).all()
    assert len(model.evaluation) == 6
    assert model.evaluation["auroc"].iloc[1:].mean() > 0.7
    origin = train(pan_cancer[pan_cancer.obs["condition"] == "tumor"], classes="all", condition="tissue")
    assert origin.evaluation["accuracy"].iloc[0] > 0.8
    probabilities = mb.tl.predict(pan_cancer, model=origin, call_unlike=True).filter(like="p_")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_robustness(pan_cancer):
    table = mb.tl.robustness(pan_cancer, **TUMOUR, method="moderated_t", classifier="logistic", draws=10)
    assert table["auroc"].mean() > 0.85
    assert table["overlap"].mean() == pytest.approx(0.28, abs=0.03)


def test_a_promoter_model_reads_sites_and_agrees_with_the_cpg_model(cohort, tmp_path):
    cohort.var["promoter"] = [f"P{number // 4}" for number in range(cohort.n_vars)]
    averages = mb.read(mb.write(mb.pp.promoters(holed := with_holes(cohort)), tmp_path / "promoters.h5ad"))
    model = train(averages, **CONTRAST)
    from_sites = mb.tl.predict(holed, model=model)
    pd.testing.assert_frame_equal(from_sites, mb.tl.predict(averages, model=model), atol=1e-5)
    with pytest.raises(mb.InputError, match="filled from the other samples"):
        mb.tl.predict(mb.pp.promoters(holed[:10]), model=model)
    with pytest.raises(mb.InputError, match="lacks 10 of"):
        mb.tl.predict(cohort[:, ::4], model=model)
    assert mb.tl.agreement(model.held_out, second=train(cohort, **CONTRAST).held_out)["kappa"] > 0.7


def test_the_papers_list_is_a_panel(cohort):
    listed = mb.datasets.MARKER_LISTS["pan_cancer_cpgs"]
    cohort.var_names = [*listed[:11], *(f"x{number}" for number in range(389))]
    with pytest.warns(mb.MethbridgeWarning, match="1 of the 12 listed"):
        assert train(cohort, **CONTRAST, sites="pan_cancer_cpgs").panel.markers == list(listed[:11])


@given(st.integers(0, 10**6))
def test_over_all_orders_the_values_are_shapleys(seed):
    sample, background, weights = np.random.default_rng(seed).normal(size=(3, 4))

    def function(x):
        return np.tanh(x @ weights) * x[..., 0]

    def gain(i, others):
        inside = np.isin(np.arange(4), others)
        return function(np.where(inside | (np.arange(4) == i), sample, background)) - function(
            np.where(inside, sample, background)
        )

    expected = [
        sum(
            gain(i, others) / 4 / math.comb(3, n)
            for n in range(4)
            for others in itertools.combinations({0, 1, 2, 3} - {i}, n)
        )
        for i in range(4)
    ]
    orders = np.array(list(itertools.permutations(range(4))))
    np.testing.assert_allclose(
        shapley_values(function, sample, np.tile(background, (24, 1)), orders, np.arange(4)),
        expected,
        atol=1e-12,
    )


def test_shap_values_add_up(cohort):
    model = train(cohort, **CONTRAST, classifier="svm")
    values = mb.tl.explain(cohort, model=model, n_orders=10)
    np.testing.assert_allclose(
        values.sum(axis=1) + values.attrs["base"]["case"], mb.tl.predict(cohort, model=model)["p_case"]
    )


def test_the_commands(cohort, tmp_path):
    data = mb.write(cohort, tmp_path / "cohort.h5ad")
    for arguments in (
        [
            "train",
            data,
            "--case=case",
            "--control=control",
            "--classifier-set=max_epochs=3",
            "--specificity=0.9",
            "-o",
            tmp_path / "model",
        ],
        [
            "predict",
            data,
            "--model",
            tmp_path / "model",
            "--condition=condition",
            "--tissue=batch",
            "-o",
            tmp_path / "out",
        ],
    ):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert "no diagnostic device" in (arguments[-1] / "report.html").read_text()
    expected = mb.tl.predict(cohort, model=tmp_path / "model/model.npz")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/predictions.csv")["p_case"], expected["p_case"])
