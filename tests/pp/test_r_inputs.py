"""What minfi and ChAMP are handed. These tests need neither package, so that CI runs them."""

import numpy as np
import pandas as pd
import pytest

import methbridge as mb
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.pp._champ import filter_annotation
from methbridge.r.client import run_r

SITES = pd.DataFrame(
    {"design": ["I", "II"], "channel": ["Red", None], "chrom": ["chr1", None], "pos": [5, None]},
    ["cg01_TC11", "cg02_BC21"],
)
SHARED, ON_450K, ON_EPIC = ["cg01", "cg02", "cg03"], ["cg04"], ["cg05"]
ON_EPICV2 = ["cg01_TC21", "cg01_TC22", "cg02_BC21"]
MASKS = {
    "450k": pd.Series([True, False, False, True], SHARED + ON_450K),
    "epic": pd.Series([True, True, False, False], SHARED + ON_EPIC),
    "epicv2": pd.Series([False, True, False], ON_EPICV2),
}


def test_minfis_annotation_names_its_probes(r):
    manifest = run_r("minfi/annotation_tables", SITES)["Manifest"]
    assert manifest["Name"].tolist() == list(manifest.index) == list(SITES.index)
    assert (manifest["Type"] + manifest["Color"]).tolist() == ["IRed", "II"]


def test_a_few_samples_get_their_own_sexes(r):
    chrom, total = ["chrX", "chrY", "chr1"], np.array([[8000.0, 4000], [300, 4000], [9000, 9000]])
    assert run_r("minfi/sex_by_cutoff", total, chrom).tolist() == ["F", "M"]
    assert run_r("minfi/sex_by_cutoff", total[:, 1:], chrom) == "M"
    with pytest.raises(mb.InputError, match="pass them as sex="):
        run_r("minfi/sex_by_cutoff", total, ["chrX", "chr1", "chr1"])


@pytest.fixture
def masked(monkeypatch):
    """The sites that would be masked, given small tables in place of ChAMPdata's."""

    def table(name, array, *_):
        return MASKS[array] if name == "champ/snp_mask" else pd.Series("1", MASKS[array].index)

    def masked(ids, platform, columns=None, **options):
        sites = filter_annotation(pd.DataFrame(columns, ids), platform, options)
        assert sites["chrom"].notna().all()
        return list(sites.index[sites["masked"]])

    monkeypatch.setattr("methbridge.pp._champ.run_r", table)
    return masked


def test_champ_gets_the_mask_of_the_cohorts_own_array(masked):
    assert masked(SHARED, "450k") == ["cg01"]
    assert masked(SHARED, "epic") == masked(SHARED, "unknown", arraytype="EPIC") == ["cg01", "cg02"]
    assert masked(ON_EPICV2, "epicv2") == masked(ON_EPICV2, "unknown", arraytype="EPIC") == ["cg01_TC22"]
    assert masked(["cg01", "cg02"], "epicv2") == ["cg01"]
    assert masked(SHARED, "epic", {"masked": [False, False, True]}) == SHARED
    assert masked(ON_EPICV2, "msa", {"masked": [True, False, False], "chrom": "chr1"}) == ["cg01_TC21"]
    with pytest.raises(mb.InputError, match="no SNP mask for these msa"):
        masked(ON_EPICV2, "msa")
    with pytest.raises(mb.InputError, match="in dispute"):
        masked(SHARED, "epic", arraytype="450K")


def test_an_unknown_platform_is_told_by_the_ids_or_refused(masked):
    assert masked(SHARED + ON_EPIC, "unknown") == ["cg01", "cg02"]
    assert masked(SHARED + ON_450K, "unknown") == ["cg01", "cg04"]
    assert masked(["cg01", "cg03"], "unknown") == ["cg01"]
    for ids in (SHARED, ["cg99"]):
        with pytest.raises(mb.InputError, match="platform="):
            masked(ids, "unknown")


def test_a_manufacturing_flag_is_no_snp_mask(masked):
    manifest = pd.DataFrame({"CHR": "1", "MAPINFO": [1, 2, 3], "MFG_Change_Flagged": [False, False, True]})
    sites = mb.io.read_annotation(manifest.set_axis(pd.Index(SHARED, name="IlmnID"))).sites
    assert masked(SHARED, "epic", sites) == ["cg01", "cg02"]


def test_published_flags_are_no_snp_mask(masked):
    sites = with_published_flags(pd.DataFrame({"chrom": "chr1"}, ["cg16444701", "cg01"]))
    assert sites["masked"].any()
    assert masked(sites.index, "450k", sites) == ["cg01"]
    with pytest.raises(mb.InputError, match="no SNP mask"):
        masked(sites.index, "msa", sites)
