import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, frame, rscript, with_holes

import methbridge as mb


@pytest.fixture
def awkward(cohort):
    adata = with_holes(cohort[:6, :30])
    adata.obs_names = ["TCGA-AB-01", "2001_R01C01", "a b", "NA", "é", "1"]
    adata.obs["stage"] = pd.Categorical(["stage I", None, "stage II"] * 2, ["stage II", "stage I", "unused"])
    adata.obs["smoker"] = pd.array([True, None, False] * 2, "boolean")
    adata.obs["pack years"] = pd.array([1, None, 30] * 2, "Int64")
    adata.layers["coverage"] = np.where(np.isnan(adata.X), 0, 20).astype(np.float32)
    adata.X = np.round(adata.X * 20) / 20
    return adata


@pytest.mark.parametrize(
    ("r_class", "package"),
    [("SummarizedExperiment", "SummarizedExperiment"), ("BSseq", "bsseq"), ("GenomicRatioSet", "minfi")],
)
def test_round_trip_through_rds(needs, awkward, tmp_path, r_class, package):
    needs(package)
    back = mb.read(mb.write(awkward, tmp_path / "cohort.rds", r_class=r_class))
    assert_close(frame(back), frame(awkward))
    assert_close(frame(back, "coverage"), frame(awkward, "coverage"))
    pd.testing.assert_frame_equal(back.obs, awkward.obs)
    for column in ("chrom", "pos", "gene"):
        assert back.var.loc[awkward.var_names, column].tolist() == awkward.var[column].tolist()
    mb.write(back, tmp_path / "cohort.h5ad")


def test_plain_r_reads_our_file_and_we_read_its(needs, awkward, tmp_path):
    needs("bsseq")
    mb.write(awkward, tmp_path / "ours.rds")
    seen = rscript(f"""
        suppressMessages(library(bsseq))
        ours <- readRDS("{tmp_path}/ours.rds")
        stopifnot(identical(levels(ours$stage), c("stage II", "stage I", "unused")), is.na(ours$smoker[2]))
        saveRDS(BSseq(M = cbind(c(1, 0), c(2, 4)), Cov = cbind(c(4, 0), c(2, 5)), chr = c("chr1", "chr2"),
                      pos = c(10, 20), sampleNames = c("a", "b")), "{tmp_path}/theirs.rds")
        saveRDS(assay(ours), "{tmp_path}/matrix.rds")
        result <- assay(ours)""")
    np.testing.assert_allclose(seen, awkward.X.T, rtol=1e-6)
    theirs = mb.read(tmp_path / "theirs.rds")
    assert list(theirs.var_names) == ["chr1:10", "chr2:20"]
    np.testing.assert_allclose(theirs.X, [[0.25, np.nan], [1, 0.8]])
    assert_close(frame(mb.read(tmp_path / "matrix.rds")), frame(awkward))


@pytest.mark.parametrize("r_class", ["RGChannelSet", "MethylSet"])
def test_raw_arrays_round_trip(needs, synthetic_array, tmp_path, r_class):
    needs("minfi")
    raw = mb.read(**synthetic_array, normalize="raw")
    back = mb.read(mb.write(raw, tmp_path / "raw.rds", r_class=r_class))
    for layer in (None, "meth", "unmeth", "detection_p"):
        assert_close(frame(back, layer), frame(raw, layer))
    if r_class == "RGChannelSet":
        mb.pp.normalize(back, "noob")
        assert_close(frame(back), frame(mb.read(**synthetic_array)))


def test_call_takes_and_returns_cohorts(needs, awkward):
    needs("SummarizedExperiment")
    assert mb.r.call("dim", awkward).tolist() == [30, 6]
    assert mb.r.call("utils::head", awkward, 4).shape == (6, 4)


def test_a_users_own_session(needs, awkward, tmp_path):
    needs("SummarizedExperiment")
    code = """
import sys, methbridge as mb
from rpy2.robjects import r
experiment = mb.r.to_r(mb.read(sys.argv[1]))
mb.write(mb.r.from_r(r("function(x) x[, 2:3]")(experiment)), sys.argv[1], force=True)
"""
    path = mb.write(awkward, tmp_path / "cohort.h5ad")
    subprocess.run([sys.executable, "-c", code, path], check=True)
    back = mb.read(path)
    assert_close(frame(back), frame(awkward[1:3]))
    assert back.obs["stage"].tolist() == [np.nan, "stage II"]


def test_what_cannot_cross_says_why(needs, cohort, tmp_path):
    needs("SummarizedExperiment")
    for r_class, cause in (
        ("BSseq", "coverage"),
        ("RGChannelSet", "only IDATs"),
        ("Seurat", "Unknown R class"),
    ):
        with pytest.raises(mb.InputError, match=cause):
            mb.write(cohort, tmp_path / "x.rds", r_class=r_class)
    assert not list(tmp_path.iterdir())
    whole = mb.write(cohort, tmp_path / "x.rds").read_bytes()
    (tmp_path / "x.rds").write_bytes(whole[:500])
    with pytest.raises(mb.InputError, match="x.rds, which is truncated"):
        mb.read(tmp_path / "x.rds")
