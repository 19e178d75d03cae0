import numpy as np
import pandas as pd
import pytest
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import methbridge as mb
from methbridge.stats.inflation import empirical_null
from methbridge.stats.meta_analysis import pooled, reml_tau_squared


def study(ids, effects, se=0.1, genome="hg38", contrast="tumor vs normal", scale="M-value", pos=None):
    columns = {
        "effect": effects,
        "se": se,
        "p_value": 0.5,
        "n": 50,
        "contrast": contrast,
        "effect_scale": scale,
    }
    table = pd.DataFrame(columns | {"chrom": "chr1", "pos": pos}, ids)
    table.attrs["methbridge"] = {"genome": genome}
    return table


def test_platforms_meet_by_locus_and_replicates_count_once():
    old = study(["cg01", "cg02", "cg03"], [0.5, 0.2, 0.9], genome="hg19", pos=[11, 21, 31])
    new = study(["cg01_TC21", "cg01_TC22", "cg02_BC11"], [0.2, 0.4, 0.0], pos=[100, 100, 200])
    reads = study(["chr1:100", "chr1:31"], [0.1, 0.7], pos=[100, 31])
    found = mb.tl.meta_analyze({"new": new, "old": old, "reads": reads})
    assert found["direction"].to_dict() == {"cg03": "?+?", "chr1:31": "??+", "cg01": "+++", "cg02": "++?"}
    assert found.loc["cg01", ["effect", "se", "n", "pos"]].tolist() == pytest.approx(
        [0.3, 0.1 / 3**0.5, 150, 100]
    )
    assert list(found.index[found["selected"]]) == ["cg01"]
    assert list(found.index) == ["cg01", "cg02", "cg03", "chr1:31"]
    assert pd.isna(found.loc["cg03", "pos"])
    ax = mb.pl.forest(found, site="cg02")
    assert [label.get_text().split("\n")[0] for label in ax.get_yticklabels()][:3] == ["new", "old", "reads"]


def test_the_same_groups_the_other_way_round_are_turned():
    tables = {"a": study(["cg1"], [0.5]), "b": study(["cg1"], [-0.3], contrast="Normal vs Tumor")}
    with pytest.warns(mb.MethbridgeWarning, match="turned round"):
        assert mb.tl.meta_analyze(tables)["effect"].iloc[0] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (study(["cg1", "cg2", "cg3"], [3, 2, 1], scale="beta"), "different scales"),
        (study(["cg1", "cg2", "cg3"], [1, 2, 3]), "they are one study"),
        (study(["cg7", "cg8"], [1, 2]), "shares hardly any locus"),
        (study(["chr1:5"], [1], genome="hg19", pos=[5]), "one genome build"),
        (study(["cg1"], [1]).drop(columns="se"), "no columns `effect` and `se`"),
    ],
)
def test_studies_that_do_not_belong_together_are_refused(other, message):
    with pytest.raises(mb.InputError, match=message):
        mb.tl.meta_analyze({"a": study(["cg1", "cg2", "cg3"], [1, 2, 3], pos=[5, 6, 7]), "b": other})


def test_files_for_others_have_one_row_a_locus(tmp_path):
    table = study(
        ["cg01_TC21", "cg01_TC22", "rs12_TC21", "=cg 2"], [0.2, 0.4, 0.1, 0.3], se=[0.2, 0.1, 0.1, 0.1]
    )
    metal = pd.read_table(mb.io.write_metal(table, tmp_path / "metal.tsv"))
    assert metal[["MARKER", "EFFECT"]].to_numpy().tolist() == [["cg01", 0.4], ["rs12", 0.1], ["_cg_2", 0.3]]
    with pytest.warns(mb.MethbridgeWarning, match="lacks 2 sites"):
        assert pd.read_csv(mb.io.write_ewas_catalog(table, tmp_path / "results.csv"))["CpG"].tolist() == [
            "cg01"
        ]


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_reml_finds_the_peak_of_the_restricted_likelihood(seed, n_studies):
    rng = np.random.default_rng(seed)
    variances = rng.uniform(0.01, 1, (n_studies, 20)) ** 2
    effects = rng.normal(0, np.sqrt(variances + rng.uniform(0, 1, 20) ** 4))

    def deviance(tau_squared):
        found = pooled(effects, variances + tau_squared)
        return np.log(variances + tau_squared).sum(axis=0) - 2 * np.log(found.se) + found.cochran_q

    best = np.min([deviance(each) for each in [0, *np.geomspace(1e-5, 30, 200)]], axis=0)
    assert (deviance(reml_tau_squared(effects, variances)) <= best + 0.02).all()


@pytest.mark.parametrize(
    ("bias", "inflation", "share"), [(0, 1, 0), (0.3, 1.3, 0), (0, 1, 0.1), (-0.2, 0.8, 0.05)]
)
def test_the_empirical_null_leaves_real_effects_aside(bias, inflation, share):
    rng = np.random.default_rng(0)
    z = rng.normal(bias, inflation, 20_000) + (rng.random(20_000) < share) * rng.normal(4, 1, 20_000)
    assert empirical_null(z, 2 * ndtr(-np.abs(z))) == pytest.approx((bias, inflation), abs=0.07)


def simulated(seed, n_sites=400, **columns):
    """A tenth of the sites have an effect, which is the same in every study."""
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.08, 0.12, n_sites)
    effects = np.where(np.arange(n_sites) % 10, 0, 0.6) + rng.normal(0, se)
    table = study([f"cg{number:08}" for number in range(n_sites)], effects, se, **columns)
    return table.assign(p_value=2 * ndtr(-np.abs(effects / se)))


def at_positions(table, positions):
    return pd.DataFrame(
        table.drop(columns=["chrom", "pos"]).to_dict("list"), [f"chr1:{at}" for at in positions]
    )


FIRST, SECOND = simulated(0), simulated(1)
BARE = SECOND[["effect", "se", "n"]]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (SECOND.query("p_value < 0.05"), "cut to its best sites"),
        (SECOND.query("p_value < 0.3"), "cut to its best sites"),
        (SECOND.nsmallest(10, "p_value"), "cut to its best sites"),
        (FIRST.round(1), "they are one study"),
        (FIRST.assign(effect=-FIRST["effect"] / 2, se=FIRST["se"] / 2), "they are one study"),
        (BARE, "No scale is stated for the effects of 'b'"),
        (BARE.assign(effect=-BARE["effect"], effect_scale="M-value"), "State the direction of 'b'"),
    ],
)
def test_tables_that_would_give_false_finds_are_refused(other, message):
    with pytest.raises(mb.InputError, match=message):
        mb.tl.meta_analyze({"a": FIRST, "b": other})


def test_samples_do_not_count_twice_through_a_pooled_result_or_another_model(tmp_path):
    mb.tl.meta_analyze({"a": FIRST, "b": SECOND}).to_csv(earlier := tmp_path / "pooled.csv")
    with pytest.raises(mb.InputError, match=r"share samples.*'se\[b\]'"):
        mb.tl.meta_analyze({"earlier": earlier, "again": SECOND})
    assert mb.tl.meta_analyze({"earlier": earlier, "new": simulated(2)})["selected"].sum() >= 40
    blood = mb.datasets.blood_cohort(120)
    crude, adjusted, other = (
        mb.tl.ewas(blood[rows], formula, test="age")
        for rows, formula in ((slice(60), "~ age"), (slice(60), "~ age + sex"), (slice(60, None), "~ age"))
    )
    with pytest.raises(mb.InputError, match="share samples"):
        mb.tl.meta_analyze({"crude": crude, "adjusted": adjusted.assign(effect=other["effect"])})
    assert mb.tl.meta_analyze({"crude": crude, "other": other})["selected"].any()


def test_the_user_settles_what_a_table_does_not_state():
    expected = mb.tl.meta_analyze({"a": FIRST, "b": SECOND})
    turned = BARE.assign(effect=-BARE["effect"])
    found = mb.tl.meta_analyze({"a": FIRST, "b": turned}, scale="m", contrast={"b": "control vs case"})
    pd.testing.assert_series_equal(found["effect"], expected["effect"])
    panel = mb.tl.meta_analyze({"a": FIRST, "b": SECOND[::10]}, unfiltered=True)
    assert panel["selected"].sum() == 40


def test_sound_subsets_and_panels_are_pooled():
    assert mb.tl.meta_analyze({"a": FIRST, "b": SECOND[:30]})["selected"].sum() >= 3
    assert mb.tl.meta_analyze({"a": FIRST[::10], "b": SECOND[::10]})["selected"].all()


def test_betas_beside_m_values_are_noticed_where_neither_is_stated():
    on_betas = BARE.assign(effect=BARE["effect"] * 0.17, se=BARE["se"] * 0.17)
    with pytest.raises(mb.InputError, match="One may be on betas"):
        mb.tl.meta_analyze({"a": FIRST[list(BARE)], "b": on_betas})
    assert mb.tl.meta_analyze({"a": FIRST[list(BARE)], "b": BARE})["selected"].sum() >= 40


def test_positions_that_overlap_by_chance_need_a_build():
    first = at_positions(FIRST, range(400))
    with pytest.raises(mb.InputError, match="share only 10% of their positions"):
        mb.tl.meta_analyze({"a": first, "b": (second := at_positions(SECOND, range(360, 760)))})
    assert len(mb.tl.meta_analyze({"a": first, "b": second}, genome="hg38")) == 760
    assert len(mb.tl.meta_analyze({"a": first, "b": at_positions(SECOND, range(40, 440))})) == 440


WRITERS = {
    "metal": lambda table, path: mb.io.write_metal(table, path),
    "catalog": lambda table, path: mb.io.write_ewas_catalog(table, path),
    "semicolons": lambda table, path: table.to_csv(path, sep=";", decimal=","),
    "limma": lambda table, path: pd.DataFrame(
        {"logFC": table["effect"], "t": table["effect"] / table["se"], "P.Value": table["p_value"], "B": 1.0}
    ).to_csv(path, sep=" ", index_label=False),
    "meffil": lambda table, path: (
        table[["p_value", "effect", "se"]].set_axis(["p.value", "coefficient", "coefficient.se"], axis=1)
    ).to_csv(path),
}


@pytest.mark.parametrize("layout", WRITERS)
def test_other_programs_files_give_the_same_result(layout, tmp_path):
    WRITERS[layout](SECOND, path := tmp_path / "b.txt")
    found = mb.tl.meta_analyze({"a": FIRST, "b": path}, scale="m")
    expected = mb.tl.meta_analyze({"a": FIRST, "b": SECOND}).loc[found.index]
    np.testing.assert_allclose(found[["effect", "se"]], expected[["effect", "se"]], atol=1e-7)


@pytest.mark.parametrize("write", [mb.io.write_metal, mb.io.write_ewas_catalog])
@pytest.mark.parametrize("labels", [("tumor", "solid tissue normal"), ("-1", "ER+")])
def test_an_exported_file_keeps_its_direction_and_its_scale(write, labels, tmp_path):
    scale, contrast = "absolute deviation of the M-value", " vs ".join(labels)
    first, second = (each.assign(contrast=contrast, effect_scale=scale) for each in (FIRST, SECOND))
    path = write(second.assign(effect=-second["effect"], contrast=" vs ".join(labels[::-1])), tmp_path / "b")
    assert mb.tl.meta_analyze({"a": first, "b": path})["selected"].sum() >= 40
    if write is mb.io.write_metal:
        assert {len(line.split()) for line in path.read_text().splitlines()} == {7}


@pytest.mark.parametrize("method", ["robust", "diffvar"])
def test_pooling_keeps_the_guard_against_the_wald_test(real_cohort, method, tmp_path):
    blood, tables = real_cohort("arthritis_gse42861"), {}
    for part in (0, 1):
        half = blood[part::4, :1000].copy()
        half.obs["label"] = np.random.default_rng(part).permutation(25) % 2
        tables[str(part)] = mb.tl.ewas(half, "~ label", method=method, clean=False)
    found = mb.tl.meta_analyze(tables)
    assert not found["selected"].any()
    wald = mb.tl.meta_analyze({name: table[["effect", "se"]] for name, table in tables.items()})
    assert wald["selected"].any()
    np.testing.assert_allclose(found["p_wald"], wald["p_value"][found.index])
    files = [mb.io.write_metal(table, tmp_path / f"{name}.tsv") for name, table in tables.items()]
    figures = ["effect", "p_value", "p_wald"]
    np.testing.assert_allclose(mb.tl.meta_analyze(files).loc[found.index, figures], found[figures])
    metal = pd.read_table(files[0])
    assert (2 * ndtr(-(metal["EFFECT"] / metal["STDERR"]).abs()) >= metal["PVALUE"] * 0.998).all()


@pytest.mark.parametrize("model", ["fixed", "random"])
def test_leaving_a_study_out_is_pooling_the_others(model):
    tables = {"a": FIRST, "b": SECOND, "c": simulated(2)[:200]}
    without = mb.tl.leave_one_out(mb.tl.meta_analyze(tables, model=model))
    for name, found in without.groupby("left_out"):
        others = mb.tl.meta_analyze({key: tables[key] for key in tables if key != name}, model=model)
        figures = ["effect", "ci_low", "p_value"]
        np.testing.assert_allclose(found[figures], others.loc[found.index, figures])
    assert set(without["left_out"]) == set(tables)


def test_the_command_pools_files_and_folders(tmp_path):
    (tmp_path / "first").mkdir()
    FIRST.to_csv(tmp_path / "first/markers.csv")
    BARE.to_csv(theirs := tmp_path / "<b>.csv")
    arguments = ("meta", tmp_path / "first", theirs, "-o", out := tmp_path / "out")
    assert "--scale" in run(*arguments).output
    assert not out.exists()
    result = run(*arguments, "--scale", "<b>=m")
    assert result.exit_code == 0, result.output
    markers, page = pd.read_csv(out / "markers.csv", index_col=0), (out / "report.html").read_text()
    expected = mb.tl.meta_analyze({"a": FIRST, "b": SECOND})
    np.testing.assert_allclose(markers["effect"], expected["effect"])
    assert f"<b>{expected['selected'].sum()}</b>sites selected" in page
    assert "<td>&lt;b&gt;</td>" in page
    assert set(pd.read_csv(out / "leave_one_out.csv")["left_out"]) == {"first", "<b>"}
    assert mb.report.write_meta_analysis(out / "markers.csv", tmp_path / "again").exists()
