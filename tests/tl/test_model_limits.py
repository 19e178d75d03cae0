"""A model knows when it does not know, and makes do with part of a sample."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, run
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.classify.target import Target
from methbridge.tl._model.reference import Reference
from methbridge.tl._panel import Reads

TUMOUR = {"case": "tumor", "control": "normal"}


@pytest.fixture(scope="module")
def brain(shared):
    folder = shared / "data/more_cohorts/brain_tumours_9_classes"
    return mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv")


@pytest.fixture(scope="module")
def brain_model(brain):
    """Trained without one class and without a third of the samples."""
    is_new = (np.arange(brain.n_obs) % 3 == 0) | (brain.obs["condition"] == "MB_WNT")
    return mb.tl.train(brain[~is_new], classes="all"), brain[is_new]


def thinned(adata, share, depth=None):
    rng, adata = np.random.default_rng(0), adata.copy()
    is_kept = rng.random(adata.shape) < share
    if depth:
        adata.X = (rng.binomial(depth, adata.X) / depth).astype(np.float32)
        adata.layers["coverage"] = (depth * is_kept).astype(np.uint16)
    adata.X[~is_kept] = np.nan
    return adata


def test_a_class_that_was_left_out_gets_no_call_and_the_others_get_one(brain_model):
    model, new = brain_model
    with pytest.warns(mb.MethbridgeWarning, match="unlike the training samples"):
        table = mb.tl.predict(new, model=model)
    is_unknown = new.obs["condition"] == "MB_WNT"
    assert (table["reason"][is_unknown] == "unlike the training samples").mean() > 0.9
    assert table["prediction"][~is_unknown].notna().mean() > 0.95
    assert (table["prediction"].isna() == table["reason"].notna()).all()
    assert mb.tl.predict(new, model=model, call_unlike=True)["prediction"].notna().all()


@pytest.mark.parametrize("depth", [3, 30])
def test_the_noise_of_reads_neither_hides_an_unknown_class_nor_makes_one(brain_model, depth):
    model, new = brain_model
    is_unlike = mb.tl.predict(thinned(new, 1, depth), model=model)["reason"] == "unlike the training samples"
    is_unknown = new.obs["condition"] == "MB_WNT"
    assert is_unlike[is_unknown].mean() > 0.8
    assert is_unlike[~is_unknown].mean() < 0.05


def test_a_training_sample_is_recognised_from_half_of_its_sites(brain, brain_model):
    model, new = brain_model
    is_known = mb.tl.predict(thinned(brain, 0.5), model=model)["in_training"]
    assert is_known.drop(new.obs_names).mean() > 0.95
    # Some tumours were deposited by two studies, under different names.
    likeness = brain.to_df().T.corr().drop(new.obs_names)[new.obs_names].max()
    assert (likeness[is_known[new.obs_names]] > 0.99).all()


def test_a_class_that_lies_far_out_along_a_known_ones_axes_gets_no_call(brain):
    is_unknown = brain.obs["condition"] == "Ependymoma"
    model = mb.tl.train(brain[~is_unknown], classes="all")
    assert mb.tl.predict(brain[is_unknown], model=model)["prediction"].isna().mean() > 0.8


@pytest.mark.parametrize(("share", "depth", "least"), [(0.5, None, 0.94), (0.5, 1, 0.9), (0.1, 1, 0.78)])
def test_part_of_a_sample_is_called_with_an_honest_confidence(brain_model, share, depth, least):
    model, new = brain_model
    new = new[new.obs["condition"] != "MB_WNT"]
    table = mb.tl.predict(thinned(new, share, depth), model=model)
    is_right = table["prediction"].astype(object) == new.obs["condition"].astype(object)
    confidence = table.filter(regex="^p_").max(axis=1)
    assert is_right.mean() > least
    assert is_right[confidence > 0.9].mean() > 0.9
    assert confidence.mean() == pytest.approx(is_right[confidence.notna()].mean(), abs=0.06)


def test_next_to_nothing_gets_no_call_and_other_sites_are_refused(brain_model):
    model, new = brain_model
    new = new[:3].copy()
    new.X[0] = np.nan
    assert mb.tl.predict(new, model=model, clean=False)["reason"].iloc[0] == "too few sites or reads"
    new.var_names = "x" + new.var_names
    with pytest.raises(mb.InputError, match="no site that could stand in"):
        mb.tl.predict(new, model=model)


@pytest.mark.parametrize("options", [{}, {"top_k": 25, "classifier": "logistic", "max_missing": 0.5}])
def test_a_colon_model_calls_no_liver_and_does_call_another_hospitals_colons(real_cohort, options):
    colon, liver = real_cohort("tcga_coad_450k"), real_cohort("liver_hcv_450k")
    is_other = colon.obs["subject"].astype(str).str[5:7] == "AA"
    model = mb.tl.train(colon[~is_other], **TUMOUR, **options)
    assert len(model.panel.markers) <= 25
    with pytest.warns(mb.MethbridgeWarning, match="cohort is shifted"):
        assert mb.tl.predict(liver, model=model)["prediction"].isna().mean() >= 0.8
    for new in (colon[is_other], colon[is_other][:, model.panel.markers]):
        with mb._runtime.errors.quiet() as notes:
            assert mb.tl.predict(new, model=model)["prediction"].notna().mean() > 0.94
        assert not any("shifted" in note for note in notes)


def test_training_samples_do_not_pass_for_validation(cohort, tmp_path):
    model = mb.tl.load_model(mb.tl.train(cohort[:30], **CONTRAST).save(tmp_path / "model.npz"))
    renamed = as_cohort(cohort.to_df().T.round(3).rename(columns="x{}".format))
    truth = cohort.obs["condition"].rename(index="x{}".format)
    with pytest.warns(mb.MethbridgeWarning, match="trained on 30 of these 40 samples"):
        table = mb.tl.predict(renamed, model=model)
    assert table["in_training"].tolist() == [True] * 30 + [False] * 10
    assert mb.tl.evaluate(table, truth=truth)["samples"].to_dict() == {
        "all samples": 10,
        "training samples (no validation)": 30,
    }
    page = mb.report.write_predictions(
        renamed[:30], model, table[:30], tmp_path / "out", truth=truth
    ).read_text()
    assert "no validation" in page
    assert "Against the sheet, it" not in page


@given(st.integers(0, 10**6))
def test_missing_and_shallow_values_are_the_gaussian_conditional_mean(seed):
    rng = np.random.default_rng(seed)
    betas = 0.5 + 0.03 * (rng.normal(size=(41, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(41, 12)))
    target = Target(betas[1:, :1], np.zeros(40, np.intp), np.arange(40))
    reference = Reference.of(Reads(betas[1:]), target, 1, 12)
    known, depth = np.arange(12) >= 4, rng.integers(1, 50, (1, 12)) * 1.0
    covariance = reference.loadings.T @ reference.loadings + np.diag(reference.noise)
    noisy = (covariance + np.diag(reference.read_variance / depth[0]))[known][:, known]
    mean = reference.mean + reference.centres[0]
    expected = mean + covariance[:, known] @ np.linalg.solve(noisy, (betas[0] - mean)[known])
    found = reference.examine(Reads(np.where(known, betas[:1], np.nan), depth)).betas[0]
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_class_with_one_or_two_samples_is_named(cohort):
    labels = cohort.obs["condition"].astype(str)
    for rows, cause in (([0], "only one sample of 'rare'"), ([0, 30], "'rare' has 2")):
        cohort.obs["condition"] = labels.mask(np.isin(np.arange(cohort.n_obs), rows), "rare")
        with pytest.raises(mb.InputError, match=cause):
            mb.tl.train(cohort, classes="all")


def test_a_model_refuses_another_modification(cohort):
    model = mb.tl.train(cohort, **CONTRAST)
    cohort.uns["methbridge"]["modification"] = "5hmC"
    with pytest.raises(mb.InputError, match="the model has 5mC in CG; the cohort has 5hmC"):
        mb.tl.predict(cohort, model=model)


@pytest.mark.parametrize("levels", [["aa", "unknown"], ["AA", "Unknown"]])
def test_a_features_levels_are_found_as_the_model_spells_them(levels):
    """Earlier releases stored them in lower case, and took 'unknown' for a level."""
    panel = mb.tl._panel.Panel(markers=[], means=[], features={"genotype": levels})
    inputs = panel.inputs(np.empty((2, 0)), pd.DataFrame({"genotype": ["AA", "Unknown"]}))
    np.testing.assert_array_equal(inputs, np.eye(2))


def test_the_report_names_mistakes_genes_and_directions(cohort, tmp_path):
    cohort.obs["Sample_Name"] = [f"Tube {number}" for number in range(cohort.n_obs)]
    assert cohort.obs["condition"].iloc[37] == "control"
    cohort.obs.loc[cohort.obs_names[37], "condition"] = "case"
    data = mb.write(cohort, tmp_path / "cohort.h5ad")
    assert run("train", data, "--case=case", "--control=control", "-o", tmp_path / "model").exit_code == 0
    page, panel = (
        (tmp_path / "model/report.html").read_text(),
        pd.read_csv(tmp_path / "model/panel.csv", index_col=0),
    )
    assert "Tube 37" in page.partition('id="mistakes"')[2].partition("</table>")[0]
    means = cohort.to_df()[panel.index].groupby(cohort.obs["condition"], observed=True).mean()
    np.testing.assert_allclose(panel["delta_beta"], means.loc["case"] - means.loc["control"], atol=1e-5)
    assert ((panel["direction"] == "higher in case") == (panel["delta_beta"] > 0)).all()
    assert (panel["gene"] == cohort.var["gene"][panel.index]).all()
    assert run("predict", data, "--model", tmp_path / "model", "-o", tmp_path / "new").exit_code == 0
    assert "Tube 17" in (tmp_path / "new/report.html").read_text()
