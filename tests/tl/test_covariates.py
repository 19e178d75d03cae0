"""With covariates, a held-out figure is the skill beyond them."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, run
from scipy.special import expit

import methbridge as mb


def confounded(seed, covariate="plate", effect=0.0, n=200):
    """85% of the cases lie on one plate, or the cases are older. The covariate shifts every site."""
    rng, is_case = np.random.default_rng(seed), np.arange(n) % 2 == 0
    on_plate, age = rng.random(n) < np.where(is_case, 0.85, 0.15), rng.normal(50 + 12 * is_case, 8)
    shift = on_plate if covariate == "plate" else (age - 56) / 16
    logits = rng.normal(0, 0.5, (n, 150)) + np.outer(shift, np.random.default_rng(0).normal(0, 0.8, 150))
    logits[:, :10] += effect * is_case[:, None]
    obs = pd.DataFrame(
        {
            "condition": np.where(is_case, "case", "control"),
            "plate": np.where(on_plate, "A", "B"),
            "age": age,
        },
        [f"s{seed}_{number}" for number in range(n)],
    )
    return anndata.AnnData(expit(logits).astype(np.float32), obs)


def figures(workflow, adata, covariate):
    study = {**CONTRAST, "covariates": covariate}
    if workflow == "train":
        return mb.tl.train(adata, method="moderated_t", classifier="logistic", **study).evaluation.iloc[0]
    if workflow == "discover":
        # At this rate, sites are selected even where there is no signal.
        return mb.tl.discover(adata, method="moderated_t", fdr=0.999, **study).summary.iloc[0]
    test = confounded(99, covariate) if workflow == "test" else None
    return mb.tl.compare(
        adata, methods="moderated_t", repeats=1, panel_sizes=[], test=test, **study
    ).summary.iloc[0]


@pytest.mark.parametrize("covariate", ["plate", "age"])
@pytest.mark.parametrize("workflow", ["discover", "compare", "test", "train"])
def test_a_confounder_gives_no_skill(workflow, covariate):
    found = pd.DataFrame([figures(workflow, confounded(seed, covariate), covariate) for seed in range(4)])
    for name in found.columns.intersection(["auroc", "rf_auroc", "balanced_accuracy"]):
        assert found[name].mean() == pytest.approx(0.5, abs=0.08), name
    assert (found["auroc_low"] < 0.5).all()
    assert found["covariates_auroc"].mean() == pytest.approx(0.85, abs=0.04)


@pytest.mark.parametrize("workflow", ["discover", "train"])
def test_true_markers_keep_their_skill(workflow):
    assert figures(workflow, confounded(0, effect=0.5), "plate")["auroc"] > 0.85


@pytest.mark.parametrize("classifier", ["mlp", "logistic", "svm", "random_forest"])
def test_the_saved_model_has_not_learnt_the_plate(classifier):
    def plate_auroc(**options):
        model = mb.tl.train(
            confounded(1),
            sites=list(map(str, range(8))),
            classifier=classifier,
            folds=2,
            **CONTRAST,
            **options,
        )
        scores = np.diff(model.classifier.logits(new.X[:, :8]))[:, 0]
        return np.mean(scores[on_plate, None] > scores[~on_plate])

    new = confounded(2)
    on_plate = (new.obs["plate"] == "A").to_numpy()
    assert plate_auroc() > 0.9
    assert plate_auroc(covariates="plate") < 0.85


def test_covariates_that_part_the_groups_leave_no_figure():
    adata = confounded(0, n=40)
    adata.obs["age"] += 60 * (adata.obs["condition"] == "case") + np.arange(40) ** 2 / 40
    with pytest.raises(mb.InputError, match="all but part the groups"):
        mb.tl.train(adata, covariates="age", **CONTRAST)


def test_the_command_and_its_report_give_both_figures(tmp_path):
    data = mb.write(confounded(0), tmp_path / "cohort.h5ad")
    options = ["--covariates=plate", "--method=moderated_t", "--set=fdr=0.999"]
    output = run(
        "discover", data, "--case=case", "--control=control", *options, "-o", tmp_path / "out"
    ).output
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert f"beyond plate: {record['held_out']['auroc']:.3f}" in output
    assert f"alone reach {record['covariates_auroc']:.3f}" in output
    assert record["held_out"]["auroc"] < 0.65 < 0.8 < record["covariates_auroc"]
    assert (
        f"alone reach an <b>AUROC of {record['covariates_auroc']:.3f}"
        in (tmp_path / "out/report.html").read_text()
    )
