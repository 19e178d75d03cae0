import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, assert_close, frame, select

import methbridge as mb


@pytest.fixture
def small():
    ids = ["cg001", "cg002_TC21", "cg002_BC21", "ch.1.5F", "rs123", "cg006", "cg007", "cg008"]
    var = pd.DataFrame(
        {"chrom": ["chr1"] * 5 + ["chrX", "chr2", "chr2"], "gene": [*"AAAAAB", "C;D", "E"]}, ids
    )
    betas = np.random.default_rng(0).random((5, 8), np.float32)
    betas[:3, 7] = betas[4, :5] = np.nan
    return anndata.AnnData(betas, pd.DataFrame(index=list("abcde")), var.assign(masked=np.arange(8) == 0))


@pytest.mark.parametrize(
    ("options", "gone"),
    [
        ({"sex_chromosomes": True}, ["cg006"]),
        ({"non_cpg": True}, ["ch.1.5F", "rs123"]),
        ({"flagged": True}, ["cg001"]),
        ({"mask": ["cg002", "cg999"]}, ["cg002_TC21", "cg002_BC21"]),
        ({"chromosomes": ["1", "chrX"]}, ["cg007", "cg008"]),
        ({"max_missing": 0.3}, ["cg008"]),
        ({"min_gene_size": 2}, ["cg006", "cg007", "cg008"]),
    ],
)
def test_each_filter_records_what_it_removed(small, tmp_path, options, gone):
    kept = mb.pp.filter_sites(small, **options, copy=True)
    assert small.n_vars == 8
    assert_close(frame(small).drop(gone), frame(kept))
    stored = mb.read(mb.write(kept, tmp_path / "kept.h5ad"))
    assert list(mb.pp.removed(stored).index) == gone
    assert sum(mb.pp.history(stored)[0]["removed_sites"].values()) == len(gone)


def test_mask_lists_as_they_are_published(small, tmp_path):
    for text in (
        "cg001\n",
        '"","TargetID"\n"1","cg001"\n',
        "probeID\tMASK_general\ncg001\tTRUE\ncg006\tFALSE\n",
    ):
        (tmp_path / "mask.txt").write_text(text)
        assert list(
            mb.pp.removed(mb.pp.filter_sites(small, mask=tmp_path / "mask.txt", copy=True)).index
        ) == ["cg001"]


def test_a_failing_step_and_a_step_on_a_slice_leave_the_cohort_whole(small):
    before = small.X.copy()
    with pytest.raises(mb.InputError, match="would remove every site"):
        mb.pp.filter_sites(small, chromosomes="chr9")
    with pytest.raises(mb.InputError, match="each probe's design"):
        mb.pp.preprocess(small, "cdreg_epic", **CONTRAST)
    mb.pp.impute(small[:4], "mean")
    np.testing.assert_array_equal(small.X, before)
    assert not mb.pp.history(small)


def test_the_default_recipe(small):
    more = as_cohort(pd.DataFrame(0.5, [f"cg1{n}" for n in range(4)], small.obs_names))
    adata = anndata.concat([small, more], axis=1)
    adata.layers["detection_p"] = np.zeros(adata.shape)
    adata.layers["detection_p"][:2, 0] = adata.layers["detection_p"][2, 8:10] = 0.5
    mb.pp.preprocess(adata)
    reasons = {"c": "many undetected probes", "e": "too many missing values"}
    reasons |= {"cg001": "too often missing", "ch.1.5F": "not a CpG"}
    assert reasons.items() <= mb.pp.removed(adata)["reason"].to_dict().items()
    assert adata.shape == (3, 8)


@pytest.mark.parametrize(
    ("preset", "smallest_gene"), [("cdreg_450k", 20), ("cdreg_epic", 5), ("cdreg_wgbs", 20)]
)
def test_the_papers_recipes_are_marked_as_having_used_the_labels(real_cohort, preset, smallest_gene):
    adata, contrast = real_cohort("tcga_coad_chr21"), {"case": "tumor", "control": "normal"}
    adata.var["gene"] = adata.var["pos"].floordiv(10**6).astype(str)
    adata.layers["coverage"] = np.random.default_rng(0).poisson(32 if "wgbs" in preset else 99, adata.shape)
    mb.pp.preprocess(adata, preset, **contrast)
    assert adata.var["gene"].value_counts().min() >= smallest_gene
    assert not np.isnan(adata.X).any()
    assert [step["step"] for step in mb.pp.history(adata) if step.get("uses_labels")] == ["filter_by_test"]
    with pytest.warns(mb.MethbridgeWarning, match="has used the labels"):
        select(adata, "ttest", **contrast)


def test_epic_v2_meets_a_marker_list(small):
    with pytest.warns(mb.MethbridgeWarning, match="lacks 1 of the 3 loci: 'cg999'"):
        panel = mb.pp.by_locus(small, sites=["cg999", "cg002", "cg001"])
    assert panel.var["replicates"].to_dict() == {"cg999": 0, "cg002": 2, "cg001": 1}
    np.testing.assert_allclose(
        panel.X.T, [[np.nan] * 5, small.X[:, 1:3].mean(axis=1), small.X[:, 0]], rtol=1e-6
    )


def test_merging_keeps_values_histories_and_one_build(real_cohort, tmp_path):
    liver, colon = real_cohort("liver_hcv_450k"), real_cohort("tcga_coad_450k")
    mb.pp.filter_by_test(colon, case="tumor", control="normal", max_p=1)
    colon.var["pos"] += 1000
    with pytest.warns(mb.MethbridgeWarning, match="another genome build"):
        merged = mb.pp.merge({"liver": liver, "colon": colon})
    assert merged.shape == (364, 846)
    for name, part in (("liver", liver), ("colon", colon)):
        np.testing.assert_array_equal(merged[merged.obs["cohort"] == name].X, part[:, merged.var_names].X)
    assert merged.var["pos"].equals(liver.var["pos"][merged.var_names])
    assert any(step.get("uses_labels") for step in mb.pp.history(merged))
    outer = mb.read(mb.write(mb.pp.merge([liver, colon], join="outer"), tmp_path / "outer.h5ad"))
    assert outer.n_vars == 10_000 + 1000 - 846
    with pytest.raises(mb.InputError, match="Duplicate sample ids"):
        mb.pp.merge([liver, liver])


def test_a_missing_site_does_not_swing_its_promoter():
    table = pd.DataFrame({"a": [0.1, 0.9], "b": [0.1, np.nan], "c": [np.nan, np.nan]}, ["cg1", "cg2"])
    adata = as_cohort(table, var=pd.DataFrame({"promoter": ["A", "A;B"]}, table.index))
    np.testing.assert_allclose(
        mb.pp.promoters(adata).X, [[0.5, 0.9], [0.5, np.nan], [np.nan, np.nan]], rtol=1e-6
    )


@pytest.mark.parametrize("joint", [":", "_"])
def test_positions_of_two_builds_are_never_merged(cohort, joint):
    cohort.var_names = [f"chr1{joint}{pos}" for pos in range(1, 401)]
    parts = [cohort[:9].copy(), cohort[9:].copy()]
    for part, build in zip(parts, ("hg19", "hg38"), strict=True):
        part.uns["methbridge"]["genome"] = build
    with pytest.raises(mb.InputError, match="genome build is in dispute"):
        mb.pp.merge(parts)
