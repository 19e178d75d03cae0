"""Labels that have reached the values, or the inputs, never pass for skill."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, is_case, with_holes
from scipy.special import logit
from scipy.stats import ttest_ind

import methbridge as mb
from methbridge.pp.studies import build_study
from methbridge.study.specification import Specification
from methbridge.tl._held_out.fold import Experiment, run_fold
from methbridge.tl._held_out.leaks import _looks_screened


def train(adata, **options):
    return mb.tl.train(adata, method="moderated_t", classifier="logistic", folds=2, **CONTRAST, **options)


@pytest.mark.parametrize("protected", ["condition", "Group", "stage"])
def test_combat_that_protects_the_condition_under_any_name(cohort, needs, protected, tmp_path):
    needs("sva")
    cohort.obs["Group"] = is_case(cohort).astype(int)
    cohort.obs["stage"] = np.where(is_case(cohort), np.where(np.arange(40) % 4, "I", "II"), "none")
    mb.pp.correct_batch(cohort, batch="batch", condition=None, covariates=protected)
    for adata in (cohort, mb.read(mb.write(cohort, tmp_path / "a.csv"), samples=tmp_path / "a.samples.csv")):
        with pytest.raises(mb.InputError, match=f"protected '{protected}' has used the labels"):
            train(adata)


def test_combat_that_protects_an_ordinary_covariate_is_allowed(cohort, needs):
    needs("sva")
    mb.pp.correct_batch(cohort, batch="batch", condition=None, covariates="age")
    with pytest.warns(mb.MethbridgeWarning, match="without their labels"):
        assert train(cohort).evaluation["auroc"].item() > 0.9


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.parquet", "a.h5ad", "a.zarr", "a.rds"])
def test_the_use_of_labels_survives_every_format(cohort, name, tmp_path, request):
    if name.endswith("rds"):
        request.getfixturevalue("needs")("SummarizedExperiment")
    mb.pp.filter_by_test(cohort, **CONTRAST)
    adata = mb.read(mb.write(cohort, tmp_path / name), samples=cohort.obs)
    np.testing.assert_allclose(adata.X, cohort.X, rtol=1e-6)
    for derived in (adata, mb.pp.by_locus(adata), mb.pp.merge([adata[:20], adata[20:]])):
        with pytest.raises(mb.InputError, match="filter_by_test has used the labels"):
            train(derived)


def test_sites_that_another_program_has_screened_are_recognised():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2 == 0
    table = pd.DataFrame(rng.beta(5, 5, (4000, 40))).rename(index=str, columns=str)
    obs = pd.DataFrame({"condition": np.where(labels, "case", "control")}, table.columns)
    best = mb.select.TTest().fit(table.T, labels).order_[:100]
    with pytest.raises(mb.InputError, match="evidently chosen by a test"):
        train(as_cohort(table.iloc[best], obs))
    # A panel of true markers, each of which is significant, is not taken for that.
    for effect in (0.1, 0.15, 0.2, 0.3):
        assert (
            train(as_cohort((table[:100] + effect * (labels - 0.5)).clip(0, 1), obs))
            .evaluation["auroc"]
            .item()
            > 0.9
        )


@pytest.mark.parametrize("feature", ["condition", "Code", "stage"])
def test_a_feature_that_is_the_label_is_refused(cohort, feature):
    cohort.obs["Code"] = np.where(is_case(cohort), 1.0, 11.0)
    cohort.obs["stage"] = np.where(is_case(cohort), np.where(np.arange(40) % 4, "I", "II"), "none")
    with pytest.raises(mb.InputError, match=f"feature '{feature}' gives the labels away"):
        train(cohort, features=["age", feature])


def test_what_a_feature_reaches_alone_is_reported(cohort):
    cohort.obs["psa"] = is_case(cohort) + np.random.default_rng(0).normal(0, 0.6, 40)
    assert 0.75 < train(cohort, features="psa").evaluation["covariates_auroc"].item() < 0.97


def test_a_held_out_sample_has_no_say_in_what_fills_the_gaps(cohort):
    cohort = with_holes(cohort, 0.1)
    adata, study = build_study(cohort, Specification(labels=("control", "case")))
    experiment = Experiment.of(adata, study, classifiers={"svm": mb.classify.SVM()}, sizes=[10])
    split = experiment.splits(mb.tl.SubjectSplitter(2))[0]
    panel = run_fold(experiment, {"test": mb.select.ModeratedT()}, split)["test"].panel
    betas = cohort.to_df()[panel.markers]
    np.testing.assert_allclose(panel.means, betas.iloc[split.train].mean(), rtol=1e-5)
    assert not np.allclose(panel.means, betas.mean(), rtol=1e-3)


def cohort_of(betas, labels):
    table = pd.DataFrame(betas.T.clip(0, 1)).rename(index=str, columns=str)
    return as_cohort(table, pd.DataFrame({"condition": np.where(labels, "case", "control")}, table.columns))


def looks_screened(adata):
    return _looks_screened(mb.select.Study.from_anndata(adata, labels=("control", "case")))


@pytest.mark.parametrize("seed", range(5))
def test_real_sites_are_refused_once_filtered_but_not_once_sorted(real_cohort, seed):
    betas = real_cohort("arthritis_gse42861").X
    labels = np.random.default_rng(seed).permutation(100) < 50
    for values in (betas, logit(betas.clip(0.001, 0.999))):
        order = np.argsort(ttest_ind(values[labels], values[~labels]).pvalue)
        assert looks_screened(cohort_of(betas[:, order[:60]], labels))
        assert not looks_screened(cohort_of(betas[:, order], labels))
        assert not looks_screened(cohort_of(betas[:, order[::-1]], labels))


@pytest.mark.parametrize("n_amplicons", [3, 6, 60])
@pytest.mark.parametrize("carriers", ["all", "some", "diluted"])
def test_a_targeted_panel_of_true_markers_is_not_taken_for_filtered(n_amplicons, carriers):
    labels = np.arange(60) < 30
    for seed in range(8):
        rng = np.random.default_rng(seed)
        strength = {"all": 0.4, "some": rng.random((60, n_amplicons)) < 0.4, "diluted": rng.random((60, 1))}
        levels = rng.normal(0.2, 0.05, (60, n_amplicons)) + 0.12 * strength[carriers] * labels[:, None]
        betas = levels[:, np.arange(60) % n_amplicons] + rng.normal(0, 0.01, (60, 60))
        assert not looks_screened(cohort_of(betas, labels))
