"""The default selector leaves alone what is not a batch, and keeps up with the textbook in every design."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import fit_info, select
from study_grid import CELLS, Cell, Outcome, run_study
from varying_signals import (
    real_plasmas,
    with_graded_shift,
    with_paired_shift,
    with_subtype,
    with_tumour_mixed_in,
)

import methbridge as mb

pytestmark = pytest.mark.filterwarnings("ignore::methbridge.MethbridgeWarning")


def n_selected(adata):
    return np.array([select(adata, method)["selected"].sum() for method in ("clusters", "moderated_t")])


def test_a_diluted_tumour_is_not_adjusted_away(real_cohort):
    colon = real_cohort("tcga_coad_450k")
    normals, tumours = (colon[colon.obs["condition"] == each] for each in ("normal", "tumor"))
    own, floor = np.transpose([n_selected(with_tumour_mixed_in(normals, tumours, k)) for k in range(10)])
    assert own.sum() >= 0.95 * floor.sum() > 100
    assert (own >= floor // 2).all()


def test_a_subtype_is_adjusted_away_neither_by_default_nor_by_surrogates(real_cohort):
    blood = real_cohort("arthritis_gse42861_658")
    for adata in (with_subtype(blood, seed) for seed in range(3)):
        own, floor = n_selected(adata)
        with_surrogates = mb.tl.ewas(adata, "~ condition", surrogates="auto")["selected"].sum()
        assert min(own, with_surrogates) >= 0.9 * floor > 35
        assert fit_info(select(adata, "clusters"))["hidden_factors"]["own"] >= 1


def test_within_pairs_a_response_is_kept_and_a_batch_removed(shared):
    folder = shared / "data/more_cohorts/tcga_brca_purity_survival"
    tumours = mb.read(folder / "betas.tsv.gz")
    own, floor = np.transpose([n_selected(with_paired_shift(tumours, seed, 0, 0.5)) for seed in range(4)])
    assert (own >= 0.9 * floor).all()
    assert floor.min() > 100
    own, plain = np.transpose([n_selected(with_paired_shift(tumours, seed, 0.3, 0.7)) for seed in range(4)])
    assert own.sum() <= 2
    assert plain.sum() > 100


@pytest.mark.parametrize("formula", ["~ dose", "~ stage"])
def test_surrogates_keep_a_response_to_a_trait_and_remove_a_batch(real_cohort, formula):
    def n_found(*, is_batch, **options):
        studies = (
            with_graded_shift(real_cohort("arthritis_gse42861_658"), k, is_batch=is_batch) for k in range(3)
        )
        return sum(mb.tl.ewas(each, formula, **options)["selected"].sum() for each in studies)

    assert n_found(is_batch=False, surrogates="auto") >= 0.9 * n_found(is_batch=False) > 80
    assert n_found(is_batch=True, surrogates="auto") <= 0.05 * n_found(is_batch=True)
    assert n_found(is_batch=True) > 30


def test_real_plasmas_keep_their_markers(shared):
    own, floor = n_selected(real_plasmas(shared / "data"))
    assert own >= 0.95 * floor > 70


@pytest.fixture(scope="module")
def some_studies(shared):
    """Every eleventh cell with a signal and every fourth without, which meets each level of each axis."""
    cells = [cell for cell in CELLS if cell.signal != "none"][::11]
    cells += [cell for cell in CELLS if cell.signal == "none"][::4]
    rows = [(*cell, *run_study(shared / "data", cell, 0)) for cell in cells]
    return pd.DataFrame(rows, columns=[*Cell._fields, *Outcome._fields])


def test_no_valid_study_is_refused_and_no_sound_sample_dropped(some_studies):
    assert some_studies.query("refused or dropped > 0").empty


def test_studies_without_a_signal_stay_quiet(some_studies):
    assert (some_studies.query("signal == 'none'")["false"] > 0).mean() <= 0.1


@pytest.mark.parametrize("axis", Cell._fields)
def test_the_default_finds_what_the_textbook_finds(some_studies, axis):
    sums = some_studies.query("signal != 'none'").groupby(axis)[["found", "false", "textbook"]].sum()
    assert (sums["found"] >= 0.9 * sums["textbook"]).all(), sums
    assert (sums["false"] <= 0.12 * (sums["found"] + sums["false"])).all(), sums


def test_slides_that_hold_one_group_are_counted_and_a_mixed_covariate_is_not(real_cohort):
    blood = real_cohort("arthritis_gse42861_658")
    with pytest.warns(
        mb.MethbridgeWarning, match="72 levels of 'slide', 37 hold only one group. So 300 of the 658"
    ):
        mb.tl.ewas(blood, "~ condition + slide", test="condition")
    with warnings.catch_warnings(action="error", category=mb.MethbridgeWarning):
        select(blood, "moderated_t", covariates=["sexF:category", "smoking_ex:category"], clean=False)
