import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, frame, in_r, with_holes

import methbridge as mb
from methbridge.r.client import run_r
from methbridge.r.cohorts import cohort_from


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


def test_r_reads_our_file(needs, awkward, tmp_path):
    needs("SummarizedExperiment")
    code = """ours <- readRDS(path)
        stopifnot(identical(levels(ours$stage), c("stage II", "stage I", "unused")), is.na(ours$smoker[2]))
        SummarizedExperiment::assay(ours)"""
    assert_close(in_r(code, path=mb.write(awkward, tmp_path / "ours.rds")), frame(awkward))


@pytest.mark.parametrize("r_class", ["GenomicRatioSet", "BSseq"])
def test_sites_reach_r_in_genomic_order(needs, awkward, r_class):
    needs("SummarizedExperiment")
    adata = awkward[:, :6].copy()
    adata.var["chrom"] = ["chr10", "chrX", None, "chr2", "chr2", None]
    adata.var["pos"] = [5, 1, None, 900, 30, None]
    parts, order = mb.r.as_class(adata, r_class), adata.var_names[[4, 3, 0, 1, 2, 5]]
    for matrix in parts["assays"].values():
        assert list(matrix.rows) == list(parts["var"].index) == list(order)
    depths = parts["assays"]["Cov" if r_class == "BSseq" else "coverage"].values
    np.testing.assert_array_equal(depths, adata[:, order].layers["coverage"].T)
    ranges = run_r("interchange/site_ranges", parts["var"][["chrom", "pos"]], "hg19")
    assert list(ranges["seqnames"].cat.categories) == ["chr2", "chr10", "chrX", "unmapped"]
    assert ranges["start"].iloc[-1] - ranges["start"].iloc[-2] > 10_000


def test_a_stranded_bsseq_is_merged_as_bsseq_does_or_keeps_its_strands(needs, tmp_path):
    needs("bsseq")
    code = """ranges <- GenomicRanges::GRanges(rep(c("chr2", "chr1"), c(3, 2)),
            IRanges::IRanges(c(10, 11, 31, 10, 11), width = 1), c("+", "-", "-", "+", "-"))
        counts <- bsseq::BSseq(M = cbind(c(1, 2, 3, 0, 0), 1:5), Cov = cbind(c(4, 4, 5, 0, 0), 5:9),
                               gr = ranges, sampleNames = c("a", "b"))
        saveRDS(counts, path)
        bsseq::strandCollapse(counts)"""
    expected = cohort_from(in_r(code, path=tmp_path / "x.rds"))
    merged, apart = (mb.read(tmp_path / "x.rds", merge_strands=merge) for merge in (True, False))
    assert set(merged.var_names) == {"chr2:10", "chr2:30", "chr1:10"}
    for layer in (None, "coverage"):
        assert_close(frame(merged, layer), frame(expected, layer))
    assert apart.var["strand"].tolist() == list("+--+-")
    back = mb.read(mb.write(apart, tmp_path / "back.rds", r_class="BSseq"), merge_strands=False)
    assert back.var["strand"].to_dict() == apart.var["strand"].to_dict()


def test_containers_are_read_as_r_takes_them_apart(needs, tmp_path):
    needs("bsseq")
    code = """values <- matrix(1:12 / 13, 4, dimnames = list(paste0("cg00", 4:1), c("a", "b", "c")))
        sheet <- data.frame(age = 3:1, row.names = colnames(values))
        ranges <- GenomicRanges::GRanges("chr1", IRanges::IRanges(4:1, width = 1))
        GenomicRanges::seqinfo(ranges)@genome[] <- "hg19"
        experiment <- function(x, ...) SummarizedExperiment::SummarizedExperiment(list(x), ...)
        delayed <- DelayedArray::DelayedArray(values)
        on_27k <- experiment(values, colData = sheet, rowRanges = ranges)
        attr(on_27k, "annotation") <- c(array = "IlluminaHumanMethylation27k", annotation = "ilmn12.hg19")
        objects <- list(
            eset = Biobase::ExpressionSet(values, Biobase::AnnotatedDataFrame(sheet),
                                          annotation = "GPL13534"),
            on_27k = on_27k, delayed = experiment(BiocGenerics::rbind(delayed[3:4, ], delayed[1:2, ])[, 3:1]),
            hdf5 = HDF5Array::saveHDF5SummarizedExperiment(experiment(values), file.path(folder, "hdf5")))
        for (name in setdiff(names(objects), "hdf5")) {
            saveRDS(objects[[name]], file.path(folder, paste0(name, ".rds")))
        }
        saveRDS(experiment(delayed / 2), file.path(folder, "computed.rds"))
        objects"""
    for name, parts in in_r(code, folder=tmp_path).items():
        ours = mb.read(tmp_path / ("hdf5/se.rds" if name == "hdf5" else f"{name}.rds"))
        theirs = cohort_from(parts)
        pd.testing.assert_frame_equal(frame(ours), frame(theirs))
        pd.testing.assert_frame_equal(ours.obs, theirs.obs, check_column_type=False)
        assert frame(ours).loc["cg003", "c"] == pytest.approx(10 / 13)
        for cohort in (ours, theirs):
            known = {"eset": ("450k", "unknown"), "on_27k": ("27k", "hg18")}.get(name, ("unknown",) * 2)
            assert (cohort.uns["methbridge"]["platform"], cohort.uns["methbridge"]["genome"]) == known
    with pytest.raises(mb.InputError, match="only R can compute"):
        mb.read(tmp_path / "computed.rds")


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


@pytest.mark.slow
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
    with pytest.raises(mb.InputError, match="x.rds is truncated"):
        mb.read(tmp_path / "x.rds")
