import numpy as np
import pandas as pd
import pytest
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
    assert pd.isna(found.loc["cg03", "pos"])
    ax = mb.pl.forest(found, site="cg02")
    assert [label.get_text() for label in ax.get_yticklabels()][:3] == ["new", "old", "reads"]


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
