"""A matrix of methylated reads beside one of coverage."""

import numpy as np
import pandas as pd
import pytest

import methbridge as mb


def write_counts(folder, ids, depth, seed=0):
    rng = np.random.default_rng(seed)
    coverage = pd.DataFrame(rng.poisson(depth, (len(ids), 4)), pd.Index(ids, name="site"), list("abcd"))
    coverage.iloc[0, 0] = 0
    meth = pd.DataFrame(rng.binomial(coverage, 0.3), coverage.index, coverage.columns)
    meth.to_csv(folder / "meth.tsv", sep="\t")
    coverage.iloc[::-1, ::-1].to_csv(folder / "coverage.tsv", sep="\t")
    return meth, coverage


SITES = [f"chr1:{pos}" for pos in range(100, 4000, 100)]


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("depth", [3, 30, 3000])
def test_methylated_reads_become_betas_by_id(tmp_path, depth, on_disk):
    meth, coverage = write_counts(tmp_path, SITES, depth)
    adata = mb.read(tmp_path / "meth.tsv", coverage=tmp_path / "coverage.tsv", on_disk=on_disk)
    np.testing.assert_allclose(np.asarray(adata.X), (meth / coverage).T, rtol=1e-6)
    np.testing.assert_array_equal(np.asarray(adata.layers["coverage"]), coverage.T)


def test_rows_that_are_regions_get_their_ends(tmp_path):
    write_counts(tmp_path, ["chr2:100-250", "7:300-900", "chrX:5-6"], 20)
    var = mb.read(tmp_path / "meth.tsv", coverage=tmp_path / "coverage.tsv").var
    assert var[["chrom", "pos", "end"]].to_numpy().tolist() == [
        ["chr2", 100, 250],
        ["chr7", 300, 900],
        ["chrX", 5, 6],
    ]


def test_whole_percentages_are_never_taken_for_reads(tmp_path):
    for depth, cause in ((10, "For percentages"), (200, "values='counts' or values='percent'")):
        meth, coverage = write_counts(tmp_path, SITES, depth)
        (percent := (100 * meth / coverage).round()).to_csv(tmp_path / "percent.tsv", sep="\t")
        with pytest.raises(mb.InputError, match=cause):
            mb.read(tmp_path / "percent.tsv", coverage=tmp_path / "coverage.tsv")
        adata = mb.read(tmp_path / "percent.tsv", coverage=tmp_path / "coverage.tsv", values="percent")
        np.testing.assert_allclose(adata.X, percent.T / 100, rtol=1e-6)
    adata = mb.read(tmp_path / "meth.tsv", coverage=tmp_path / "coverage.tsv", values="counts")
    np.testing.assert_allclose(adata.X, (meth / coverage).T, rtol=1e-6)


def test_swapped_tables_are_refused(tmp_path):
    write_counts(tmp_path, SITES, 20)
    with pytest.raises(mb.InputError, match="must count all reads"):
        mb.read(tmp_path / "coverage.tsv", coverage=tmp_path / "meth.tsv")


@pytest.mark.parametrize(
    "name", ["cfdna_cancer_294_regions", "cfdna_cancer_3372_regions", "rrbs_aml_chr21", "rrbs_apl_chr1_2"]
)
def test_real_count_cohorts(shared, name):
    folder = shared / "data/more_cohorts" / name
    files = folder / "methylated.tsv.gz", folder / "coverage.tsv.gz"
    adata = mb.read(files[0], coverage=files[1], samples=folder / "samples.csv")
    meth, coverage = (pd.read_csv(file, sep="\t", index_col=0) for file in files)
    np.testing.assert_allclose(adata.X, (meth / coverage).T, rtol=1e-6)
    assert adata.var["pos"].notna().all()
    assert ("end" in adata.var) == ("regions" in name)
