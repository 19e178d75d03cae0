"""However a question is put, and wherever its table has been, the answer is the same."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, is_case, run, select, with_holes
from hypothesis import given, settings
from hypothesis import strategies as st

import methbridge as mb
from methbridge.pp import cleaning
from methbridge.tl import _fit
from methbridge.tl.result_tables import as_markers

FIGURES = ["effect", "se", "p_value", "q_value", "selected"]
STATEMENT = ["contrast", "effect_scale", "variable"]


def assert_same(found, expected, columns=(*FIGURES, "delta_beta", *STATEMENT)):
    found, expected = (each.loc[expected.index, list(columns)].astype(object) for each in (found, expected))
    pd.testing.assert_frame_equal(
        found.infer_objects(), expected.infer_objects(), rtol=1e-4, atol=1e-7, check_names=False
    )


def with_a_batch(adata, rng):
    """One that is not recorded, and that most cases are in."""
    in_batch = rng.random(adata.n_obs) < np.where(is_case(adata), 0.7, 0.3)
    shifts = np.outer(in_batch, rng.normal(size=adata.n_vars))
    adata.X = (1 / (1 + (1 / adata.X.clip(0.01, 0.99) - 1) * np.exp(shifts))).astype(np.float32)
    return adata


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    sizes=st.sampled_from([(0, 40), (20, 0), (10, 20)]),
    labels=st.sampled_from([("case", "control"), ("adenoma", "normal"), ("tumor", "healthy")]),
    method=st.sampled_from(["clusters", "moderated_t"]),
    covariates=st.sampled_from([[], ["age"]]),
)
def test_all_entry_points_give_the_same_table(tmp_path_factory, seed, sizes, labels, method, covariates):
    rng, folder, (case, control) = np.random.default_rng(seed), tmp_path_factory.mktemp("paths"), labels
    adata = mb.datasets.confounded_cohort(n_pairs=sizes[0], n_unpaired=sizes[1], effect=1.5, seed=seed)
    adata = with_holes(with_a_batch(adata[:, :400].copy(), rng), 0.01)
    adata.obs["condition"] = np.where(is_case(adata), case, control)
    adata.obs["age"] = np.append(np.nan, rng.uniform(20, 80, adata.n_obs - 1))
    asked = {"case": case, "control": control, "covariates": covariates}
    formula = " + ".join(["~ condition", *covariates])

    expected = mb.tl.select(adata, method=method, key_added="kept", **asked)
    assert set(expected["contrast"]) == {f"{case} vs {control}"}
    assert_same(mb.tl.ewas(adata, formula, test="condition", method=method), expected)
    assert_same(mb.tl.discover(adata, method=method, folds=2, **asked).markers[method], expected)
    for _first_and_resumed in range(2):
        result = mb.tl.compare(
            adata, methods=[method], folds=2, repeats=1, checkpoint=folder / "fits", **asked
        )
        assert_same(result.markers[method], expected)
    selector = mb.select.make_selector(method).fit(
        adata, adata.obs["condition"], design=adata.obs[covariates]
    )
    assert_same(selector.table_, expected, FIGURES)

    expected.to_csv(folder / "markers.csv")
    assert_same(as_markers(folder / "markers.csv"), expected)
    assert_same(mb.read(mb.write(adata, folder / "cohort.h5ad")).uns["kept"], expected)
    if method == "clusters":
        regions = mb.tl.regions(adata, **asked)
        for other in (mb.tl.regions(adata, formula, test="condition"), result.regions[method]):
            assert_same(other, regions, ["effect", "delta_beta", "q_value", *STATEMENT])


def test_a_resumed_comparison_fits_nothing_and_keeps_its_hidden_factors(cohort, tmp_path, monkeypatch):
    adata = with_a_batch(cohort, np.random.default_rng(0))
    options = {"methods": ["clusters"], "folds": 2, "repeats": 1, "checkpoint": tmp_path, **CONTRAST}
    first = mb.tl.compare(adata, **options).markers["clusters"]
    assert first.attrs["methbridge"]["fit"]["hidden_factors"]["adjusted_for"]
    monkeypatch.delattr(_fit, "clone")
    resumed = mb.tl.compare(adata, **options).markers["clusters"]
    pd.testing.assert_frame_equal(resumed, first)
    assert resumed.attrs == first.attrs


def test_a_table_that_has_been_through_csv_is_pooled_the_right_way_round(tmp_path):
    both = mb.datasets.confounded_cohort(n_pairs=40, n_unpaired=0, effect=1)
    is_first = both.obs["subject"].isin(both.obs["subject"].unique()[:20])
    first, second = both[is_first].copy(), both[~is_first].copy()
    own, other = select(first, "moderated_t"), mb.tl.ewas(second, "~ C(condition, contr.treatment('case'))")
    own.to_csv(tmp_path / "own.csv")
    in_memory = mb.tl.meta_analyze({"own": own, "other": other})
    from_file = mb.tl.meta_analyze({"own": pd.read_csv(tmp_path / "own.csv", index_col=0), "other": other})
    assert from_file["selected"].sum() == in_memory["selected"].sum() > own["selected"].sum() > 0


def test_the_commands_agree_on_the_direction_and_clean_once(cohort, tmp_path, monkeypatch):
    path, calls = mb.write(cohort, tmp_path / "cohort.h5ad"), []
    original = cleaning.cleaned_copy
    monkeypatch.setattr(cleaning, "cleaned_copy", lambda *a, **k: calls.append(1) or original(*a, **k))
    run("discover", path, "--case=case", "--control=control", "--method=moderated_t", "-o", tmp_path / "a")
    run("ewas", path, "--formula=~ condition", "-o", tmp_path / "b")
    assert len(calls) == 2
    assert_same(*(as_markers(tmp_path / name / "markers.csv") for name in "ab"))


def test_a_fit_with_covariates_keeps_the_pairs_of_the_cohort(cohort):
    selector = mb.select.ModeratedT().fit(cohort, is_case(cohort), design=cohort.obs[["age"]])
    assert selector.info_["subjects"] == "random effects"
    unrelated = cohort.obs[["age"]].assign(subject=cohort.obs_names)
    assert (
        mb.select.ModeratedT().fit(cohort, is_case(cohort), design=unrelated).info_["subjects"] == "unrelated"
    )


def test_a_sample_without_a_covariate_is_left_out_and_named(cohort):
    lacking = cohort.obs_names[3]
    cohort.obs.loc[lacking, "age"] = np.nan
    with pytest.warns(mb.MethbridgeWarning, match=f"no age: '{lacking}'"):
        markers = select(cohort, "moderated_t", covariates="age")
    assert_same(markers, select(cohort[cohort.obs_names != lacking], "moderated_t", covariates="age"))


def test_regions_warn_of_a_step_that_has_used_the_labels(cohort):
    mb.pp.filter_by_test(cohort, max_p=0.5, **CONTRAST)
    with pytest.warns(mb.MethbridgeWarning, match="has used the labels"):
        mb.tl.regions(cohort, **CONTRAST)


@pytest.mark.parametrize("method", ["moderated_t", "robust", "diffvar", "r.limma"])
def test_an_f_test_may_have_any_number_of_effects(real_cohort, needs, method, tmp_path):
    if method == "r.limma":
        needs("limma")
    adata = real_cohort("arthritis_gse42861_658")[:, :60].copy()
    found = mb.tl.association(adata, "~ slide", method=method)
    assert found.markers["p_value"].notna().mean() > 0.9
    assert found.markers["selected"].any()
    assert mb.report.write_association(adata, found, tmp_path).exists()


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_kept_table_is_stored_whatever_its_levels_are_called(cohort, tmp_path, suffix):
    cohort.obs["group"] = np.resize(["a/b", "a_b", "c\\d", "."], cohort.n_obs)
    markers = mb.tl.ewas(cohort, "~ group", subject=None, key_added="groups")
    regions = mb.tl.regions(cohort, key_added="regions", **CONTRAST)
    kept = mb.read(mb.write(cohort, tmp_path / f"cohort.{suffix}")).uns
    np.testing.assert_array_equal(*(each.select_dtypes(float) for each in (kept["groups"], markers)))
    assert list(kept["regions"].index) == list(regions.index)
    for key in (".", "a/b", "", "methbridge"):
        with pytest.raises(mb.InputError, match="key_added"):
            select(cohort, "moderated_t", key_added=key)
