import numpy as np
import pandas as pd
import pytest
from helpers import as_cohort, assert_close, frame, in_r, m_values, rscript, with_holes

import methbridge as mb
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.r.client import run_r


@pytest.fixture
def unfiltered(reference):
    sites = reference("champ_filter/input_annotation")
    var = pd.DataFrame({"chrom": "chr" + sites["chr"].astype(str), "masked": sites["mask_general"]})
    adata = as_cohort(reference("champ_filter/input_beta"), reference("champ_filter/input_pheno"), var)
    adata.layers["detection_p"] = reference("champ_filter/input_detp").to_numpy().T
    adata.layers["beads"] = reference("champ_filter/input_beadcount").fillna(2).to_numpy().T
    return adata


@pytest.fixture
def filtered(reference):
    return as_cohort(reference("champ_filter/output_beta"), reference("champ_filter/input_pheno"))


def test_champ_filter(needs, unfiltered, reference):
    needs("ChAMP")
    expected = reference("champ_filter/output_beta")
    mb.pp.champ_filter(unfiltered, filterMultiHit=False)
    assert unfiltered.shape == expected.T.shape
    assert_close(frame(unfiltered), expected)
    assert mb.pp.removed(unfiltered).loc["s07", "kind"] == "sample"


def test_the_native_epic_recipe_filters_as_champ_does(unfiltered, reference):
    unfiltered.var["gene"], unfiltered.var["design"] = "A", "I"
    mb.pp.preprocess(unfiltered, "cdreg_epic", case="T", control="C", condition="Sample_Group")
    passed = unfiltered.var_names.union(
        mb.pp.removed(unfiltered).query("reason in ('t-test', 'small gene')").index
    )
    # The reference has a mask of its own, and the recipe also removes the probes on published lists.
    kept = with_published_flags(reference("champ_filter/output_beta")[[]])
    assert set(passed) == set(kept.index[~kept.any(axis=1)])
    assert "s07" not in unfiltered.obs_names


@pytest.mark.parametrize(("method", "package"), [("r.champ", "ChAMP"), ("r.knn", "impute")])
def test_imputation(needs, filtered, reference, method, package):
    needs(package)
    expected = reference("champ_filter/output_impute")
    cells = filtered.obs_names.get_indexer(expected["sample"]), filtered.var_names.get_indexer(expected.index)
    filtered.X[cells] = np.nan
    # The reference has ten neighbours. Bioconductor's ChAMP ignores `k`, and the author's build takes five.
    mb.pp.impute(filtered, method, k=10)
    np.testing.assert_allclose(filtered.X[cells], expected["imputed"], rtol=1e-6)
    assert filtered.layers["imputed"].sum() == len(expected)


def test_champs_delete_keeps_a_complete_cohort(needs, filtered):
    needs("ChAMP")
    assert mb.pp.impute(filtered, "r.champ", champ_method="Delete", copy=True).shape == filtered.shape


@pytest.mark.parametrize(("method", "package"), [("r.champ_combat", "ChAMP"), ("r.combat", "sva")])
def test_combat(needs, filtered, reference, method, package):
    needs(package)
    mb.pp.correct_batch(filtered, method, batch="Slide", condition="Sample_Group")
    assert_close(frame(filtered), reference("champ_filter/output_combat"), atol=1e-8)
    assert mb.pp.history(filtered)[-1]["uses_labels"]


def test_combat_takes_missing_values_and_betas_of_one(needs, cohort):
    needs("sva")
    adata = with_holes(cohort)
    adata.X[(adata.obs["batch"] == 1).to_numpy()] **= 2
    adata.X[0, 0], adata.X[:, 1], adata.X[:, 2] = 1, np.nan, 0.5
    corrected = mb.pp.correct_batch(adata, batch="batch", copy=True)
    np.testing.assert_array_equal(np.isnan(corrected.X), np.isnan(adata.X))
    before, after = (
        each.to_df().groupby(each.obs["batch"]).mean().std().mean() for each in (adata, corrected)
    )
    assert after < before / 4
    with pytest.warns(mb.MethbridgeWarning, match="correct_batch has used the labels"):
        mb.tl.select(corrected, method="moderated_t", case="case", control="control")


@pytest.mark.parametrize(("method", "package"), [("r.champ_combat", "ChAMP"), ("r.combat", "sva")])
def test_combat_with_missing_values_equals_svas(needs, cohort, method, package):
    needs(package)
    adata = with_holes(cohort, 0.1)
    adata.X[0, 0] = 1e-4
    code = "plogis(sva::ComBat(qlogis(as.matrix(betas)), obs$batch, model.matrix(~ condition + age, obs)))"
    expected = in_r(code, betas=frame(adata), obs=adata.obs)
    mb.pp.correct_batch(adata, method, batch="batch", covariates="age")
    assert_close(frame(adata), expected)
    assert mb.pp.history(adata)[-1]["versions"]["sva"] == mb.r.versions()["sva"]


def test_surrogate_variables_equal_svas_and_find_a_hidden_batch(needs, cohort):
    needs("sva")
    hidden = (cohort.obs["batch"] == 1).to_numpy()
    cohort.X[hidden, ::2] **= 2
    code = """set.seed(3)
        sva::sva(as.matrix(m), model.matrix(~ condition + age, obs), model.matrix(~ age, obs), n.sv = 2)$sv"""
    expected = in_r(code, m=m_values(cohort), obs=cohort.obs)
    found = mb.tl.surrogate_variables(cohort[:, ::-1], covariates="age", n=2, seed=3)
    np.testing.assert_allclose(found.abs(), np.abs(expected), atol=1e-5)
    assert abs(np.corrcoef(found["sv_1"], hidden)[0, 1]) > 0.9
    with pytest.raises(mb.InputError, match="room for 37"):
        mb.tl.surrogate_variables(cohort, n=38)


def test_combat_refuses_a_batch_that_follows_the_condition(cohort):
    cohort.obs["plate"] = (cohort.obs["condition"] == "case").astype(int)
    for strays in (0, 2):
        cohort.obs.iloc[:strays, -1] = 1 - cohort.obs.iloc[:strays, -1]
        with pytest.raises(mb.InputError, match="'plate' is confounded with 'condition'"):
            mb.pp.correct_batch(cohort, batch="plate")


@pytest.mark.parametrize(
    ("method", "package", "options", "output"),
    [
        ("r.bmiq", "wateRmelon", {"nfit": 5000, "seed": 101}, "bmiq/output_watermelon_type2"),
        ("r.champ_bmiq", "ChAMP", {}, "champ_norm/output_bmiq_type2"),
        ("r.pbc", "ChAMP", {}, "champ_norm/output_pbc_every10th"),
    ],
)
def test_probe_type_corrections(needs, two_designs, reference, method, package, options, output):
    needs(package)
    adata = mb.pp.normalize(two_designs, method, copy=True, **options)
    assert_close(frame(adata), reference(output), atol=2e-6)


def test_a_sample_that_r_cannot_fit_is_named_and_the_rest_is_kept(needs, two_designs):
    needs("wateRmelon")
    adata = two_designs[:2].copy()
    adata.X[1] = 0.5
    with pytest.warns(mb.MethbridgeWarning, match="could not fit 'S2'"):
        mb.pp.normalize(adata, "r.bmiq", nfit=2000)
    assert adata.obs["normalization_failed"].tolist() == [False, True]
    assert np.abs(adata.X[0] - two_designs.X[0]).max() > 0.05


def test_champs_default_pipeline(needs, shared):
    needs("ChAMP")
    sites = mb.io.read_annotation(shared / "data/annotation/hm450_sites.tsv.gz").sites[:480_000:9]
    rng = np.random.default_rng(0)
    shapes = np.array([[2, 30], [4, 4], [30, 3]])[rng.choice(3, len(sites))]
    adata = as_cohort(
        pd.DataFrame(rng.beta(*shapes.T, (2, len(sites))).T, sites.index, ["a", "b"]), var=sites
    )
    expected = rscript(
        """suppressMessages(library(ChAMP))
        result <- champ.norm(champ.filter(as.matrix(betas), pd = NULL)$beta, cores = 1)""",
        betas=frame(adata),
    )
    mb.pp.preprocess(adata, "r.champ")
    assert adata.n_vars == len(expected)
    assert_close(frame(adata), expected)


EPIC = 'if (any(grepl("EPICv1", deparse(champ.filter)))) "EPICv1" else "EPIC"'


def test_champ_filter_on_epic_keeps_what_plain_champ_keeps(needs, shared):
    needs("ChAMP")
    path = shared / "data/cohorts/prostate_epic_chr7/betas.tsv.gz"
    code = f"""suppressMessages(library(ChAMP))
        result <- champ.filter(as.matrix(betas), pd = NULL, arraytype = {EPIC})$beta"""
    expected = rscript(code, betas=frame(mb.read(path)))
    for platform in ("epic", None):
        adata = mb.pp.champ_filter(mb.read(path, platform=platform), copy=True)
        assert list(adata.var_names) == list(expected.index)


def test_champ_filter_on_epicv2_removes_snps_or_says_that_it_cannot(needs, shared):
    needs("ChAMP")
    sites = mb.io.read_annotation(shared / "data/annotation/msa_manifest_hg38.tsv.gz").sites[::10]
    adata = as_cohort(
        pd.DataFrame(0.5, sites.index, ["a", "b"]), var=sites.dropna(subset="chrom").reindex(sites.index)
    )
    adata.uns["methbridge"] = {"platform": "epicv2"}
    if (mask := run_r("champ/snp_mask", "epicv2")) is None:
        with pytest.raises(mb.InputError, match="no SNP mask for these epicv2"):
            mb.pp.champ_filter(adata)
        return
    adata = adata[:, adata.var_names.isin(mask.index)].copy()
    code = """suppressMessages(library(ChAMP))
        result <- champ.filter(as.matrix(betas), pd = NULL, arraytype = "EPICv2", filterXY = FALSE)$beta"""
    expected = rscript(code, betas=frame(adata))
    assert len(expected) < adata.var_names.str.startswith("cg").sum()
    assert list(mb.pp.champ_filter(adata, filterXY=False, copy=True).var_names) == list(expected.index)


@pytest.mark.parametrize("method", ["RPC", "CBS"])
def test_epidish_gives_what_plain_r_gives(needs, method):
    needs("EpiDISH")
    betas, cells = (
        mb.r.eval('get(data(list = name, package = "EpiDISH"))', name=name)
        for name in ("LiuDataSub.m", "centDHSbloodDMC.m")
    )
    adata = as_cohort(betas.iloc[:, :5])
    code = f'result <- EpiDISH::epidish(as.matrix(betas), as.matrix(cells), method = "{method}")$estF'
    # A reference is held in single precision, and CBS's choice among its fits can turn on the last digit.
    held = cells.sort_index().astype(np.float32).astype(np.float64)
    expected = rscript(code, betas=frame(adata), cells=held).add_prefix("fraction_")
    mb.pp.cell_fractions(adata, reference=cells, method="r.epidish", epidish_method=method)
    assert_close(adata.obs, expected, atol=1e-6)
    assert "EpiDISH" in mb.pp.history(adata)[-1]["versions"]
