import json

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, assert_close, m_values, run, with_holes
from scipy.special import expit, stdtr

import methbridge as mb
from methbridge.report._tables import marker_table

pytestmark = pytest.mark.filterwarnings("ignore::methbridge.MethbridgeWarning")
FIGURES = ["p_value", "effect", "se", "ci_low", "ci_high", "delta_beta", "n"]


@pytest.fixture(scope="module")
def blood(real_cohort):
    return real_cohort("arthritis_gse42861")


@pytest.mark.parametrize("method", ["moderated_t", "robust", "diffvar", "clusters", "sgl"])
def test_select_is_the_two_group_form_of_the_same_study(cohort, method):
    expected = mb.tl.select(cohort, method=method, covariates=["age", "batch"], **CONTRAST)
    found = mb.tl.ewas(
        cohort, "~ condition + age + batch", contrast=("condition", "case", "control"), method=method
    )
    assert [name for name in found if not name.startswith(("sd_beta", "corrected_"))] == list(expected)
    assert_close(found, expected[[*FIGURES, "selected", "mean_beta[case]"]], rtol=1e-4, atol=1e-8)


def test_the_table_has_the_adjusted_effect_and_the_groups_means(real_cohort):
    adata = real_cohort("hansen2011_pancancer")
    case, control = "tumor", "normal"
    markers = mb.tl.select(adata, case=case, control=control, covariates="tissue", method="moderated_t")
    selected, used = markers[markers["selected"]], adata[adata.obs["condition"].isin([case, control])]
    plain = selected["mean_beta[case]"] - selected["mean_beta[control]"]
    assert (np.sign(plain) != np.sign(selected["effect"])).any()
    assert (np.sign(selected["delta_beta"]) == np.sign(selected["effect"])).all()
    betas, is_case = used.to_df().astype(float), used.obs["condition"] == case
    assert_close(markers["mean_beta[case]"], betas[is_case].mean())
    assert_close(markers["n"], betas.count())
    complete = betas.dropna(axis=1)
    model = np.column_stack([is_case, pd.get_dummies(used.obs["tissue"])]).astype(float)
    assert_close(
        markers["delta_beta"], pd.Series(np.linalg.lstsq(model, complete)[0][0], complete.columns), atol=1e-9
    )
    assert set(markers["effect_scale"]) == {"M-value"}


def test_samples_that_lack_a_covariate_are_left_out_and_named(blood):
    adata = blood[:, :100].copy()
    adata.obs["age"] = adata.obs["age"].mask(adata.obs_names.isin(lacking := adata.obs_names[[3, 7]]))
    with pytest.warns(mb.MethbridgeWarning, match=f"no age: '{lacking[0]}', '{lacking[1]}'"):
        markers = mb.tl.ewas(adata, "~ Gran + age", test="Gran")
    assert markers.attrs["methbridge"]["left_out"] == {"no age": list(lacking)}
    assert_close(
        markers, mb.tl.ewas(adata[~adata.obs_names.isin(lacking)], "~ Gran + age", test="Gran")[FIGURES]
    )


@pytest.mark.parametrize("method", ["moderated_t", "robust", "diffvar", "cox", "clusters"])
def test_the_error_rate_holds_on_shuffled_traits(blood, method):
    adata, rng, found = blood[:, :1000].copy(), np.random.default_rng(0), []
    for _ in range(6 if method == "clusters" else 12):
        adata.obs[["trait", "time"]] = np.column_stack(
            [rng.permutation(adata.obs["condition"] == "case"), rng.permutation(adata.obs["age"])]
        )
        outcome = {"survival": ("time", "trait")} if method == "cox" else {"test": "trait"}
        formula = "~ Gran" if method == "cox" else "~ trait + Gran"
        found.append(mb.tl.ewas(adata, formula, method=method, join_replicates=False, **outcome))
    assert np.mean([each["p_value"] < 0.05 for each in found]) < 0.07
    assert np.mean([each["p_value"] < 0.001 for each in found]) < 0.003
    assert sum(each["selected"].any() for each in found) <= 2


def test_robust_finds_no_more_than_a_t_test_with_hc1_errors(cohort):
    markers = mb.tl.ewas(cohort[20:40], "~ age", method="robust", subject=None, clean=False)
    hc1 = 2 * stdtr(18, -np.abs(markers["effect"] / markers["se"]) * np.sqrt(18 / 20))
    assert (markers["p_value"] >= hc1 * (1 - 1e-8)).all()
    assert np.isclose(markers["p_value"], hc1).any()


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("~ age + strata(batch)", {"test": "age"}, "for Cox models"),
        ("~ strata(batch, na=1)", {"survival": ("age", "dead")}, "only columns"),
        ("~ strata(centre)", {"survival": ("age", "dead")}, "no column 'centre'"),
    ],
)
def test_misused_strata_are_refused(cohort, formula, options, cause):
    cohort.obs["dead"] = cohort.obs["condition"] == "case"
    with pytest.raises(mb.InputError, match=cause):
        mb.tl.ewas(cohort, formula, **options)


def test_counting_noise_does_not_weaken_a_hazard_ratio():
    rng = np.random.default_rng(0)
    levels = rng.beta(5, 5, (400, 1)).repeat(60, axis=1)
    depth = rng.choice([2, 5, 40], levels.shape)
    obs = pd.DataFrame({"time": rng.exponential(np.exp(-3 * levels[:, 0])), "dead": rng.random(400) < 0.9})
    obs.index = obs.index.astype(str)
    counted = anndata.AnnData(
        np.float32(rng.binomial(depth, levels) / depth), obs, layers={"coverage": np.float32(depth)}
    )
    options = {"survival": ("time", "dead"), "scale": "beta", "clean": False, "join_replicates": False}
    true, found = (
        mb.tl.ewas(each, "~ 1", **options)["effect"].mean()
        for each in (anndata.AnnData(np.float32(levels), obs), counted)
    )
    assert found == pytest.approx(true, rel=0.15)


def hidden_factors(n, confounding, strength, seed=0):
    """Five factors, the first of which follows the trait. The first hundred sites have an effect."""
    rng = np.random.default_rng(seed)
    trait, factors = rng.normal(size=n), rng.normal(size=(n, 5))
    factors[:, 0] += confounding * trait
    logits = 0.3 * rng.normal(size=(n, 2000)) + strength * factors @ rng.normal(size=(5, 2000))
    logits[:, :100] += np.outer(trait, rng.choice([-0.1, 0.1], 100))
    return anndata.AnnData(
        expit(logits).astype(np.float32),
        pd.DataFrame(factors, map(str, range(n))).add_prefix("factor").assign(trait=trait),
    )


@pytest.mark.parametrize(
    ("n", "confounding", "strength"), [(1000, 0, 0.3), (1000, 0.7, 0.3), (1000, 0.7, 0.03), (150, 0.7, 0.2)]
)
def test_surrogates_keep_the_error_rate_and_the_markers(n, confounding, strength):
    adata = hidden_factors(n, confounding, strength)
    found = mb.tl.association(adata, "~ trait", surrogates="auto")
    markers, run = found.markers.loc[adata.var_names], found.markers.attrs["methbridge"]
    assert run["surrogates"] == found.samples.shape[1] - 1 == 5
    assert (markers["p_value"][100:] < 0.05).mean() == pytest.approx(0.05, abs=0.018)
    known = mb.tl.ewas(adata, "~ trait + `factor*`", test="trait")
    assert markers["selected"][:100].sum() >= 0.85 * known["selected"].sum() > 30
    assert run["inflation"]["inflation"] == pytest.approx(1, abs=0.08)
    if confounding:
        assert (mb.tl.ewas(adata, "~ trait").loc[adata.var_names[100:], "p_value"] < 0.05).mean() > 0.3


def test_without_hidden_factors_there_are_no_surrogates():
    assert (
        mb.tl.ewas(hidden_factors(100, 0, 0), "~ trait", surrogates="auto").attrs["methbridge"]["surrogates"]
        == 0
    )


def test_diffvar_finds_a_change_of_spread_and_not_one_of_the_mean():
    rng, is_case = np.random.default_rng(0), np.arange(120) < 50
    logits = 0.3 * rng.normal(size=(120, 400))
    logits[is_case, :20] *= 3
    logits[is_case, 20:200] += rng.uniform(-1, 1, 180)
    adata = anndata.AnnData(expit(logits), pd.DataFrame({"ill": is_case}, map(str, range(120))))
    markers = mb.tl.ewas(with_holes(adata), "~ ill", method="diffvar").loc[adata.var_names]
    assert markers["selected"][:20].all()
    assert markers["selected"][20:].sum() <= 2
    with pytest.raises(mb.InputError, match="5 samples in each group"):
        mb.tl.ewas(adata[48:70], "~ ill", method="diffvar")
    # missMethyl's statistic: the absolute residuals, each over the root of one less its leverage.
    values = m_values(adata).T
    groups = values.groupby(is_case)
    deviations = (values - groups.transform("mean")).abs() / np.sqrt(1 - 1 / groups.transform("count"))
    assert_close(
        mb.tl.ewas(adata, "~ ill", method="diffvar")["effect"],
        deviations.groupby(is_case).mean().diff().iloc[1],
    )


@pytest.mark.parametrize("design", ["trait", "contrast", "within"])
def test_clusters_gives_the_regions_of_any_single_term(design):
    rng, n = np.random.default_rng(0), 60
    obs = pd.DataFrame({"dose": rng.normal(size=n), "tissue": ["a", "b", "c"] * 20}, map(str, range(n)))
    logits = 0.4 * rng.normal(size=(n, 600))
    if design == "within":
        obs["subject"] = np.repeat(np.arange(20), 3)
        logits += np.repeat(rng.normal(size=(20, 600)), 3, axis=0)
    logits[:, 100:110] += 0.4 * obs[["dose"]].to_numpy()
    logits[obs["tissue"] == "c", 300:310] -= 0.8
    logits[obs["tissue"] == "a", 500:510] += 0.8
    var = pd.DataFrame({"chrom": "chr1", "pos": 1 + 100 * np.arange(600)}, map(str, range(600)))
    arguments, start = (
        ({"test": "dose"}, 10001) if design == "trait" else ({"contrast": ("tissue", "c", "b")}, 30001)
    )
    regions = mb.tl.regions(
        anndata.AnnData(expit(logits), obs, var), "~ dose + tissue", method="clusters", **arguments
    )
    assert len(regions) == 1
    assert regions[["start", "end"]].iloc[0].tolist() == pytest.approx([start, start + 900], abs=100)
    assert np.sign(regions["delta_beta"].iloc[0]) == (1 if design == "trait" else -1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"test": "age", "surrogates": 2},
        {"test": "C(batch)", "trend": True},
        {"test": "C(batch)", "method": "robust"},
        {"test": "age", "method": "diffvar"},
        {"survival": ("time", "condition", "case")},
    ],
)
def test_read_counts_on_disk_and_in_any_order_give_the_same_table(cohort, tmp_path, arguments):
    rng, adata = np.random.default_rng(0), with_holes(cohort)
    adata.layers["coverage"] = rng.integers(3, 40, adata.shape).astype(np.float32)
    adata.obs["time"] = rng.integers(1, 20, adata.n_obs)
    expected = mb.tl.ewas(adata, "~ age + C(batch)", **arguments)
    shuffled = adata[rng.permutation(adata.n_obs)][:, rng.permutation(adata.n_vars)].copy()
    stored = mb.read(mb.write(shuffled, tmp_path / "cohort.zarr"), on_disk=True)
    assert_close(
        mb.tl.ewas(stored, "~ age + C(batch)", **arguments)["p_value"], expected["p_value"], rtol=1e-3
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": "age", "method": "cdreg"}, "only compares two groups"),
        ({"test": "C(batch)", "method": "clusters"}, "one term or contrast at a time"),
        ({"test": "age", "method": "cox"}, "needs survival="),
        ({"test": "age", "surrogates": -1}, "'auto' or a number"),
        ({"test": "age", "surrogates": 30}, "room for at most"),
    ],
)
def test_a_method_refuses_what_it_cannot_test(cohort, arguments, message):
    with pytest.raises(mb.InputError, match=message):
        mb.tl.ewas(cohort, "~ age + C(batch)", **arguments)


@pytest.mark.parametrize(
    ("options", "title"),
    [
        (["--test", "age", "--surrogates", "auto", "--method", "clusters"], "age"),
        (["--contrast", "stage,<b>,I", "--contrast", "stage,II,I"], "stage (&lt;b&gt; vs I, II vs I)"),
        (["--survival", "time,condition,case"], "the hazard of condition"),
    ],
)
def test_the_command_writes_the_study_and_its_report(cohort, tmp_path, options, title):
    cohort.obs = cohort.obs.assign(stage=np.resize(["I", "II", "<b>"], 40), time=np.arange(40) % 13)
    cohort.var_names = [f"cg{number:08}" for number in range(cohort.n_vars)]
    data, out = mb.write(cohort, tmp_path / "cohort.h5ad"), tmp_path / "out"
    result = run("ewas", data, "--formula", "~ age + stage", *options, "-o", out)
    assert result.exit_code == 0, result.output
    page, record = (out / "report.html").read_text(), json.loads((out / "run.json").read_text())
    assert f"<h1>Association with {title}</h1>" in page
    assert "AUROC" not in page
    markers = pd.read_csv(out / "markers.csv", index_col=0)
    assert mb.pl.inflation(markers) == pytest.approx(record["inflation"]["lambda"])
    assert f"<b>{record['inflation']['lambda']:.2f}</b>genomic inflation" in page
    assert len(pd.read_csv(out / "design.csv")) == record["samples"]["total"] == 40
    assert pd.read_csv(out / "characteristics.csv")["n"][0] == 40
    assert "age, mean (SD)" in page
    if "effect" in markers:
        markers = markers[~markers["set_aside"]]
        metal, catalog = pd.read_table(out / "metal.tsv", index_col=0), pd.read_csv(out / "ewas_catalog.csv")
        assert list(catalog) == ["CpG", "Beta", "SE", "P", "Details"]
        assert set(metal["CONTRAST"]) == {markers["contrast"].iloc[0].replace(" ", "_")}
        # A Cox model's errors are widened, and the usual ones stand beside them.
        np.testing.assert_allclose(catalog["SE"], metal["STDERR"], rtol=1e-6)
        metal["STDERR"] = metal.get("STDERR_WALD", metal["STDERR"])
        np.testing.assert_allclose(
            metal[["EFFECT", "STDERR", "PVALUE", "N"]], markers[["effect", "se", "p_value", "n"]]
        )
        np.testing.assert_allclose(catalog[["Beta", "P"]], markers[["effect", "p_value"]], rtol=1e-6)


@pytest.mark.parametrize("name", ["cohort.h5ad", "cohort.zarr"])
def test_a_table_that_is_kept_in_the_cohort_survives_saving(cohort, name, tmp_path):
    cohort.obs["stage"] = np.resize(["I", "II/III", "IV"], cohort.n_obs)
    markers = mb.tl.ewas(cohort, "~ stage", test="stage", key_added="stage")
    kept = mb.read(mb.write(cohort, tmp_path / name)).uns["stage"]
    assert kept.index.tolist() == markers.index.tolist()
    np.testing.assert_array_equal(kept["effect[II_III vs I]"], markers["effect[II/III vs I]"])


def test_association_keeps_its_marker_table_in_the_cohort_only_if_asked(cohort):
    before = set(cohort.uns)
    mb.tl.association(cohort, "~ age", test="age")
    assert set(cohort.uns) == before
    result = mb.tl.association(cohort, "~ age", test="age", key_added="age")
    pd.testing.assert_frame_equal(cohort.uns["age"], result.markers)


def test_a_value_that_the_user_has_called_real_reaches_the_report(cohort, tmp_path):
    cohort.obs["score"] = np.resize([0, 1, 2, -9], cohort.n_obs)
    assert mb.report.write_association(cohort, mb.tl.association(cohort, "~ I(score)"), tmp_path).exists()


def test_the_report_sets_a_hazard_ratio_beside_its_own_interval(cohort):
    markers = mb.tl.ewas(cohort, survival=("age", "condition", "case"))
    table = marker_table(markers)
    (interval,) = (each["fields"] for each in table["columns"] if each["kind"] == "interval")
    for field, end in zip(interval, ("low", "high"), strict=True):
        np.testing.assert_allclose(table["fields"][field], markers[f"hazard_ratio_{end}"], rtol=1e-5)
        np.testing.assert_allclose(markers[f"hazard_ratio_{end}"], np.exp(markers[f"ci_{end}"]), rtol=1e-6)


def test_the_samples_that_dominate_a_skewed_trait_are_named_where_they_can_mislead(cohort, recwarn):
    cohort = cohort.copy()
    cohort.obs["dose"] = (cohort.obs["condition"] == "case") + np.linspace(0, 0.1, cohort.n_obs)
    cohort.obs["crp"] = np.append(np.linspace(1, 2, cohort.n_obs - 1), 9)
    cohort.X[-1, :20] = 0.999
    with pytest.warns(mb.MethbridgeWarning, match=f"on crp comes from .*{cohort.obs_names[-1]}"):
        mb.tl.ewas(cohort, "~ crp", subject=None)
    assert mb.tl.ewas(cohort, "~ dose", subject=None)["selected"].any()
    assert not mb.tl.ewas(cohort, "~ crp", subject=None, method="robust")["selected"].any()
    assert not [each for each in recwarn if "its extremes" in str(each.message)]
