import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, select
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.study.replicates import replicate_sets


def measured_again(adata, times, noise, seed=0):
    """Each sample `times` over, under new ids and new subjects."""
    rng, again = np.random.default_rng(seed), anndata.concat([adata] * times, index_unique="_", merge="same")
    again.X = (again.X + rng.normal(0, noise, again.shape)).clip(0, 1).astype(np.float32)
    again.obs["subject"] = again.obs_names
    return again


@pytest.fixture(scope="module")
def blood(real_cohort):
    """Real samples with random labels."""
    adata = real_cohort("arthritis_gse42861")[:60, :1500].copy()
    adata.obs["condition"] = np.random.default_rng(0).permutation(["case", "control"] * 30)
    return adata


@given(st.integers(0, 10**6), st.integers(8, 40), st.floats(0, 0.03), st.floats(0, 0.15))
def test_any_replicates_are_found_and_nobody_else_is_joined(seed, n_people, noise, missing):
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(n_people), rng.integers(1, 4, n_people)))
    betas = rng.uniform(0.2, 0.8, (n_people, 600))[person] + rng.normal(0, noise, (len(person), 600))
    betas[rng.random(betas.shape) < missing] = np.nan
    np.testing.assert_array_equal(pd.factorize(replicate_sets(betas))[0], pd.factorize(person)[0])


@pytest.mark.parametrize(("times", "noise"), [(2, 0), (3, 0.02)])
def test_replicates_under_other_ids_give_neither_markers_nor_skill(blood, times, noise):
    adata = measured_again(blood, times, noise)
    with pytest.warns(mb.MethbridgeWarning, match="60 sets of samples .* are replicates"):
        result = mb.tl.discover(adata, method="moderated_t", **CONTRAST)
    assert result.run["samples"]["subjects"] == len(result.run["replicates"]) == 60
    # Replicates add no evidence: the p-values are those of the samples measured once.
    once, again = mb.tl.select(blood, method="moderated_t", **CONTRAST), result.markers["moderated_t"]
    assert (again["p_value"] < 0.05).mean() < (once["p_value"] < 0.05).mean() + 0.01
    assert again["selected"].sum() <= once["selected"].sum() <= 1
    assert result.summary["auroc"].item() < 0.65
    model = mb.tl.train(adata, method="moderated_t", classifier="svm", **CONTRAST)
    assert model.evaluation["auroc"].item() < 0.65
    assert mb.select.ModeratedT().fit(adata.X, adata.obs["condition"] == "case").get_support().sum() <= 1
    apart = mb.tl.discover(adata, method="moderated_t", join_replicates=False, **CONTRAST)
    assert apart.summary["auroc"].item() > 0.75


@pytest.mark.parametrize("change", [lambda betas: betas, lambda betas: 0.03 + 0.9 * betas**1.2])
def test_a_renamed_copy_is_no_independent_cohort(blood, change):
    copy = measured_again(blood, 1, 0.01)[::-1, ::-1].copy()
    copy.X = change(copy.X)
    with pytest.raises(mb.InputError, match="not independent"):
        mb.tl.compare(blood, methods="moderated_t", test=copy, **CONTRAST)
    with pytest.warns(mb.MethbridgeWarning, match="replicates of training samples"):
        result = mb.tl.compare(blood[:40], methods="moderated_t", test=copy, panel_sizes=[], **CONTRAST)
    assert "independent cohort of 20 samples" in result.run["design"]


def test_of_all_real_cohorts_only_a_known_replicate_is_joined(shared):
    joined = {}
    for folder in (shared / "data/cohorts").iterdir():
        adata = mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv")
        labels = adata.obs["condition"].unique()
        joined[folder.name] = mb.select.Study.from_anndata(adata, labels=labels).description.replicates
    assert {name: sets for name, sets in joined.items() if sets} == {
        "sorted_blood_epic": [["201869680030_R01C01", "201869680030_R06C01"]]
    }


def test_cultures_of_one_cell_line_stay_apart():
    rng = np.random.default_rng(0)
    betas = rng.uniform(0.2, 0.8, (2, 400))[[0, 0, 0, 1, 1, 1]] + rng.normal(0, 0.01, (6, 400))
    adata = anndata.AnnData(
        betas, pd.DataFrame({"condition": ["case"] * 3 + ["control"] * 3}, list("abcdef"))
    )
    assert select(adata, "moderated_t").attrs["methbridge"]["samples"]["subjects"] == 6


def test_one_genotype_is_one_subject(cohort):
    rng, person = np.random.default_rng(0), pd.factorize(cohort.obs["subject"])[0]
    cohort.X[:, :50] = rng.choice([0.05, 0.5, 0.95], (person.max() + 1, 50))[person]
    cohort.var_names = [f"rs{n}" if n < 50 else name for n, name in enumerate(cohort.var_names)]
    with pytest.warns(mb.MethbridgeWarning, match="In 10 of them the labels differ"):
        assert select(cohort, "ttest", subject=None).attrs["methbridge"]["samples"]["pairs"] == 10


def genotyped(betas, person, obs, alleles=(0.05, 0.5, 0.95)):
    """With 60 SNP probes, at which the samples of one `person` agree."""
    rng = np.random.default_rng(1)
    snps = rng.choice(alleles, (max(person) + 1, 60))[person]
    values = np.hstack([betas, snps + rng.normal(0, 0.01, snps.shape)]).clip(0, 1).astype(np.float32)
    ids = [*(f"site{n}" for n in range(betas.shape[1])), *(f"rs{n}" for n in range(60))]
    return anndata.AnnData(values, pd.DataFrame(obs).rename(index=str), pd.DataFrame(index=ids))


def design_of(adata, **options):
    return mb.select.Study.from_anndata(adata, labels=("control", "case"), **options).design


def labels(is_case):
    return np.where(is_case, "case", "control")


@pytest.mark.parametrize("named", [True, False])
def test_tissues_of_one_person_are_one_subject_and_are_not_averaged(named):
    rng, person, is_brain = np.random.default_rng(0), np.arange(40) // 2, np.arange(40) % 2
    betas = rng.uniform(0.2, 0.8, (2, 400))[is_brain] + rng.normal(0, 0.05, (40, 400))
    obs = {"condition": labels(person < 10), "tissue": np.where(is_brain, "brain", "blood")}
    design = design_of(genotyped(betas, person, obs | ({"subject": person} if named else {})))
    assert design.n_subjects == 20
    assert design.averaging_replicates()[1] is None


def test_a_trial_finds_its_effect_though_the_visits_are_as_alike_as_replicates():
    rng, person, is_after = np.random.default_rng(0), np.arange(48) // 2, np.arange(48) % 2
    betas = rng.uniform(0.2, 0.8, (24, 600))[person] + rng.normal(0, 0.01, (48, 600))
    betas[:, :10] += 0.08 * (is_after * (person < 12))[:, None]
    obs = {"arm": labels(person < 12), "visit": np.where(is_after, "post", "pre"), "subject": person}
    markers = mb.tl.ewas(genotyped(betas, person, obs), "~ arm * visit", test="arm:visit")
    assert markers["selected"][[f"site{n}" for n in range(10)]].all()
    assert markers["selected"].sum() <= 12


@pytest.mark.parametrize(
    ("n_strains", "alleles"), [(1, (0.05, 0.95)), (8, (0.05, 0.95)), (2, (0.05, 0.5, 0.95))]
)
def test_mice_of_one_strain_are_not_one_animal(n_strains, alleles):
    rng, strain = np.random.default_rng(0), np.arange(32) // 2 % n_strains
    betas = rng.uniform(0.2, 0.8, 400) + rng.normal(0, 0.03, (32, 400))
    mice = genotyped(betas, strain, {"condition": labels(np.arange(32) % 2)}, alleles)
    assert design_of(mice).n_subjects == 32
    assert mb.pp.check_genotypes(mice)["problem"].isna().all()


@pytest.mark.parametrize(("visits", "n_subjects", "n_pairs"), [(1, 10, 10), (3, 20, 0)])
def test_discordant_twins_are_pairs_unless_their_visits_would_pass_for_people(visits, n_subjects, n_pairs):
    rng, twin = np.random.default_rng(0), np.arange(20).repeat(visits)
    betas = rng.normal(0.5, 0.05, (20, 400))[twin] + rng.normal(0, 0.05, (len(twin), 400))
    design = design_of(genotyped(betas, twin // 2, {"condition": labels(twin % 2), "subject": twin}))
    assert (design.n_subjects, design.n_pairs) == (n_subjects, n_pairs)


def test_swapped_samples_are_named_as_such_and_join_no_subjects():
    rng, subject = np.random.default_rng(0), np.arange(20) // 2
    obs = {"condition": labels(np.arange(20) % 2), "subject": subject}
    obs["Sample_Name"] = [f"{kind}{n}" for n in range(10) for kind in ("normal", "tumor")]
    adata = genotyped(rng.normal(0.5, 0.05, (20, 400)), subject[[0, 3, 2, 1, *range(4, 20)]], obs)
    with pytest.warns(mb.MethbridgeWarning, match=r"tumor0 \(1\): looks swapped with 'tumor1'"):
        record = select(adata, "ttest").attrs["methbridge"]
    assert (record["replicates"], record["samples"]["pairs"]) == ([], 10)

    sexes = np.array(["female", "male"] * 5)
    adata.obs["sex"], adata.obs["predicted_sex"] = sexes[subject], sexes[subject[[0, 3, 2, 1, *range(4, 20)]]]
    with pytest.warns(mb.MethbridgeWarning, match="looks swapped with 'tumor1'") as notes:
        select(adata, "ttest")
    assert not any("swapped with 'normal" in str(each.message) for each in notes)


@pytest.mark.parametrize("effect", [0, 0.3])
def test_treated_cultures_of_several_lines_stay_apart(effect):
    rng, line, is_treated = np.random.default_rng(0), np.arange(18) // 6, np.arange(18) % 2
    betas = rng.uniform(0.2, 0.6, (3, 400))[line] + rng.normal(0, 0.01, (18, 400))
    betas[:, :80] += effect * is_treated[:, None]
    obs = pd.DataFrame({"condition": labels(is_treated), "line": np.array(list("abc"))[line]})
    design = design_of(anndata.AnnData(betas, obs.rename(index=str)), covariates=["line"] * bool(effect))
    assert design.n_subjects == 18


def test_healthy_plasmas_are_no_copies_of_each_other():
    rng, share = np.random.default_rng(0), np.r_[np.zeros(3), np.linspace(0.02, 0.4, 27)]
    betas = rng.binomial(2000, 0.001 + np.outer(share, rng.random(200)) * rng.random((30, 200))) / 2000
    assert len(set(replicate_sets(betas))) == 30


def test_a_column_of_subjects_is_noticed_under_any_heading(blood):
    visits = measured_again(blood[:20], 3, 0.1)
    visits.obs = visits.obs[["condition"]].assign(MRN=np.tile(np.arange(20) + 7000, 3))
    with pytest.raises(mb.InputError, match="value of 'MRN' are most like each other"):
        select(visits, "moderated_t")
    for subject, n_subjects in (("MRN", 20), (None, 60)):
        record = select(visits, "moderated_t", subject=subject).attrs["methbridge"]
        assert record["samples"]["subjects"] == n_subjects


@pytest.mark.parametrize("name", ["sorted_blood_epic", "arthritis_gse42861_658", "hansen2011_pancancer"])
def test_slides_ages_and_cell_types_do_not_pass_for_subjects(real_cohort, name):
    adata = real_cohort(name)[:100, :2000].copy()
    adata.obs = adata.obs.drop(columns="subject").assign(
        trait=np.random.default_rng(0).normal(size=adata.n_obs)
    )
    assert mb.tl.ewas(adata, "~ trait")["p_value"].notna().any()
