import numpy as np
import pandas as pd
import pytest
from helpers import write_idats
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.cohort.genotypes import contamination
from methbridge.cohort.probe_designs import probe_designs
from methbridge.cohort.site_ids import snp_probes
from methbridge.illumina.controls import RATIOS, ControlMetrics
from methbridge.illumina.platforms import Annotation
from methbridge.illumina.signals import Probes, Scan


@pytest.fixture(scope="module")
def real_controls(shared):
    """The 450k array's controls, and their green and red intensities in six real arrays."""
    controls = mb.io.read_annotation(shared / "data/annotation/hm450_controls.tsv.gz").controls
    folder = shared / "data/idat/450k_minfi_subset"
    return controls, *(
        pd.read_csv(folder / f"{name}.tsv.gz", sep="\t", index_col=0) for name in ("green", "red")
    )


@pytest.fixture(scope="module")
def real_450k(shared, real_controls, tmp_path_factory):
    """Three real tumours and their normal tissue, at the SNP probes, most of Y and some of X."""
    (controls, green, red), folder = real_controls, tmp_path_factory.mktemp("real")
    manifest = pd.read_csv(shared / "data/annotation/hm450_manifest_hg19.tsv.gz", sep="\t", index_col=0)
    for sample in green:
        write_idats(folder / sample, green.index, green[sample], red[sample])
    return mb.read(folder, annotation=[manifest[manifest["address_a"].isin(green.index)], controls])


@given(st.integers(0, 10**6))
def test_poobah_is_the_best_signals_tail_of_the_background(seed):
    rng, number = np.random.default_rng(seed), np.arange(300)
    sites = pd.DataFrame(
        {
            "design": np.where(number % 3, "I", "II"),
            "channel": np.array([None, "Grn", "Red"])[number % 3],
            "address_a": number,
            "address_b": 300 + number,
        },
        [f"probe{n}" for n in number],
    )
    probes, addresses = Probes(Annotation(sites)), np.arange(1, 600)
    signals = probes.signals(addresses, *rng.choice([0, 65535, *rng.integers(1, 3000, 50)], (2, 599)))
    green, red = (
        np.r_[signals.meth_oob[others], signals.unmeth_oob[others]]
        for others in (probes.is_red, probes.is_green)
    )
    expected = [
        min(
            np.mean((red if kind == 2 else green) > meth),
            np.mean((green if kind == 1 else red) > unmeth),
            np.mean((red if kind == 1 else green) > max(outside)) if kind else 1,
        )
        for kind, meth, unmeth, *outside in zip(number % 3, *signals[:4], strict=True)
    ]
    np.testing.assert_allclose(Scan(probes, signals).poobah_p(), [np.nan, *expected[1:]], atol=1e-6)


def test_real_arrays_pass_and_only_womens_y_is_masked(real_450k, real_27k):
    adata = mb.pp.clean(real_450k, copy=True)
    assert adata.obs["qc_failed"].isna().all()
    assert adata.obs["qc_conversion"].between(0.95, 0.99).all()
    masked = pd.DataFrame(np.isnan(adata.X)).T.groupby((adata.var["chrom"] == "chrY").to_numpy()).mean()
    assert (masked.loc[True] > 0.6).tolist() == [False, True, False, True, True, True]
    assert masked.loc[False].max() < 0.05
    older = mb.pp.clean(mb.read(**real_27k), copy=True).obs
    assert older["qc_failed"].isna().all()
    assert older["qc_conversion"].min() > 0.97


def test_control_ratios_with_and_without_names(real_controls):
    controls, *channels = real_controls
    green, red = (each.iloc[:, 0].reindex(controls["address"]).to_numpy(float) for each in channels)
    found = ControlMetrics(controls)(green, red)
    # From this array's intensities, by Illumina's definitions.
    expected = {
        "qc_staining_green": 21697 / 82,
        "qc_extension_red": 57596 / 3758,
        "qc_hybridization_low": 17309 / 11444,
        "qc_target_removal": (398 + 3000) / 544,
        "qc_bisulfite_1_green": 12306 / 366,
        "qc_bisulfite_1_red_bkg": (3758 + 3000) / 1373,
        "qc_bisulfite_2": 18994 / 1531,
        "qc_specificity_1_red": 15652 / 3696,
        "qc_nonpolymorphic_green": 9520 / 922,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    kinds = controls["type"].str.replace(" ", "_")
    unnamed = ControlMetrics(controls.assign(type=kinds, name=kinds))(green, red)
    for name in ("qc_extension_red", "qc_nonpolymorphic_green", "qc_bisulfite_2", "qc_target_removal"):
        assert unnamed[name] == found[name]
    assert np.isnan(unnamed["qc_bisulfite_1_green"])
    assert unnamed["qc_conversion"] == pytest.approx(found["qc_conversion"], abs=0.02)
    dark = np.full(len(controls), 200.0)
    assert np.isnan(ControlMetrics(controls)(dark, dark)["qc_conversion"])


@pytest.mark.parametrize("named", [True, False])
def test_controls_borrowed_from_epic_pass_sound_450k_arrays_and_catch_a_dark_channel(
    shared, real_controls, named
):
    controls, *channels = real_controls
    borrowed = mb.io.read_annotation(shared / "data/annotation/epic_controls.tsv.gz").controls
    borrowed = borrowed if named else borrowed.assign(name=borrowed["type"])
    for sample in channels[0]:
        own, lent = (
            [each[sample].reindex(table["address"]).to_numpy(float) for each in channels]
            for table in (controls, borrowed)
        )
        expected, found = ControlMetrics(controls)(*own), ControlMetrics(borrowed)(*lent)
        weak = {name for name, ratio in RATIOS.items() if found[name] < ratio.limit}
        assert weak <= {name for name, ratio in RATIOS.items() if expected[name] < ratio.limit}
        for name in ("qc_bisulfite_2_bkg", "qc_specificity_2_bkg"):
            assert found[name] == pytest.approx(expected[name], rel=0.5)
        dark = ControlMetrics(borrowed)(lent[0].clip(max=400), lent[1])
        assert max(dark["qc_extension_green"], dark["qc_nonpolymorphic_green"]) < 5


def test_mixtures_of_real_people_are_told_from_real_tumours(real_450k):
    probes = snp_probes(real_450k.var_names)
    betas, designs = real_450k.X[:, probes], probe_designs(real_450k.var)[probes]
    assert contamination(betas, designs).max() < 0.15
    for host, guest in np.argwhere(np.corrcoef(betas) < 0.5):
        mixed = betas.copy()
        mixed[host] += 0.3 * (betas[guest] - betas[host])
        assert np.flatnonzero(contamination(mixed, designs) > 0.2).tolist() == [host]


@given(st.integers(0, 10**6), st.floats(0.25, 0.4), st.sampled_from([65, 2000]))
def test_contamination_is_estimated_and_loss_of_heterozygosity_is_none(seed, share, n_probes):
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.4, 0.6, n_probes) if n_probes < 100 else rng.beta(0.5, 1.5, n_probes)
    genotypes = rng.binomial(2, frequencies, (30, n_probes)) / 2
    genotypes[0] += share * (genotypes[-1] - genotypes[0])
    lost = (genotypes[1] == 0.5) & (rng.random(n_probes) < 0.6)
    genotypes[1, lost] = rng.choice([0.2, 0.8], lost.sum())
    betas = 0.04 + 0.92 * genotypes + rng.normal(0, 0.012, genotypes.shape)
    found = contamination(betas[:-1], np.zeros(n_probes, int))
    assert found[0] == pytest.approx(share, abs=0.1)
    assert found[1] < 0.15
    assert np.median(found) < 0.05
