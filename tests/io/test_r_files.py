import gzip

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, frame, in_r
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.io._r_files.objects import read_objects

BETAS = pd.DataFrame(
    np.arange(1, 13).reshape(3, 4).T / 13, [f"cg0000000{n}" for n in (4, 3, 2, 1)], ["TCGA-AB-01", "é", "2 b"]
)
BETAS.iloc[1, 1] = np.nan
WRITE = """
setwd(folder); on.exit(setwd(tempdir()))
beta <- as.matrix(betas)
pd <- data.frame(Sample_Name = rev(colnames(beta)), age = 30:28, day = as.Date("2020-01-31") + 0:2,
                 Sample_Group = factor(c("T", NA, "C"), c("T", "C")))
saveRDS(beta, "matrix.rds")
saveRDS(t(beta), "turned.rds", compress = "xz")
saveRDS(beta, "ascii.rds", ascii = TRUE)
saveRDS(betas, "table.rds", version = 2)
saveRDS(data.frame(ID_REF = rownames(beta), betas, row.names = NULL, check.names = FALSE), "id_column.rds")
saveRDS(data.frame(sample = colnames(beta), t(beta), row.names = NULL), "turned_table.rds")
saveRDS(pd, "sheet.rds")
myLoad <- list(beta = beta, M = qlogis(beta), pd = pd, detP = beta[4:1, 3:1] / 100, beadcount = beta * 0 + 5)
saveRDS(myLoad, "champ.rds")
save(myLoad, file = "champ.RData")
design <- model.matrix(~ age, pd)
helper <- compiler::cmpfun(function(x) x + 1); environment(helper) <- globalenv()
save(beta, pd, design, helper, file = "workspace.rda", compress = "bzip2")
myNorm <- beta / 2
save(myLoad, myNorm, file = "two.RData")
saveRDS(`colnames<-`(t(beta), LETTERS[1:4]), "unclear.rds")
saveRDS(unname(beta), "unnamed.rds")
saveRDS(helper, "function.rds")
scope <- list2env(list(folder = folder), parent = baseenv())
delayedAssign("beta", file.create(file.path(folder, "ran")), scope)
save(beta, file = "promise.RData", eval.promises = FALSE)
"""


@pytest.fixture(scope="module")
def folder(r, tmp_path_factory):
    folder = tmp_path_factory.mktemp("r_files")
    in_r(f"(function() {{{WRITE}}})()", betas=BETAS, folder=folder)
    return folder


@pytest.fixture
def without_r(folder, monkeypatch):
    monkeypatch.setattr("methbridge.r._pool.Pool.lend", lambda *_: pytest.fail("R was called"))
    return folder


@pytest.mark.parametrize("name", ["matrix", "turned", "ascii", "table", "id_column", "turned_table"])
def test_a_matrix_or_a_data_frame_is_read_the_right_way_round(without_r, name):
    adata = mb.read(without_r / f"{name}.rds", samples=without_r / "sheet.rds")
    assert adata.shape == (3, 4)
    assert_close(frame(adata), BETAS)
    assert adata.obs["age"].tolist() == [28, 29, 30]
    assert adata.obs["day"].tolist() == ["2020-02-02", "2020-02-01", "2020-01-31"]


@pytest.mark.parametrize("name", ["champ.rds", "champ.RData", "workspace.rda"])
def test_the_sheet_and_layers_beside_the_betas_are_joined_by_id(without_r, name, tmp_path):
    adata = mb.read(without_r / name)
    assert_close(frame(adata), BETAS)
    assert adata.obs["Sample_Group"].tolist() == ["C", np.nan, "T"]
    if name.startswith("champ"):
        assert_close(frame(adata, "detection_p"), BETAS / 100)
        assert adata.layers["beads"].sum() == 55
    mb.write(adata, tmp_path / "cohort.h5ad")


def test_what_is_unclear_stops_and_names_the_option_that_settles_it(without_r):
    with pytest.raises(mb.InputError, match=r"several possible cohorts.*'myNorm'.*r_object="):
        mb.read(without_r / "two.RData")
    assert_close(frame(mb.read(without_r / "two.RData", r_object="myNorm")), BETAS / 2)
    assert_close(frame(mb.read(without_r / "two.RData", r_object="myLoad")), BETAS)
    with pytest.raises(mb.InputError, match="unclear whether the rows.*samples="):
        mb.read(without_r / "unclear.rds")
    assert list(mb.read(without_r / "unclear.rds", samples=without_r / "sheet.rds").var_names) == list("ABCD")
    for name, cause in (("unnamed", "lacks the names"), ("function", "only 'function'"), ("sheet", "sheet")):
        with pytest.raises(mb.InputError, match=cause):
            mb.read(without_r / f"{name}.rds")


def test_code_in_a_file_never_runs(folder):
    with pytest.raises(mb.InputError, match="promise.RData"):
        mb.read(folder / "promise.RData")
    assert not (folder / "ran").exists()
    in_r("load(path); beta", path=folder / "promise.RData")
    assert (folder / "ran").exists()


def test_a_file_that_is_cut_anywhere_is_refused(without_r, tmp_path):
    whole = gzip.decompress((without_r / "champ.rds").read_bytes())
    for size in range(1, len(whole), 23):
        (tmp_path / "cut.rds").write_bytes(whole[:size])
        with pytest.raises(mb.InputError, match="cut.rds, which is truncated"):
            mb.read(tmp_path / "cut.rds")


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=5) | st.just("NA")
ROW = st.tuples(
    st.none() | st.integers(-(2**31) + 1, 2**31 - 1), st.none() | st.booleans(), st.floats(), TEXT
)


@given(st.lists(ROW, min_size=1, max_size=5))
def test_a_data_frame_is_parsed_as_r_gives_it(folder, rows):
    counts, flags, numbers, texts = zip(*rows, (None, None, np.nan, None), strict=True)
    table = pd.DataFrame(
        {"a": pd.array(counts, "Int64"), "b": pd.array(flags, "boolean"), "c": numbers, "d": texts}
    )
    # Sequences, their text and sorted vectors are stored in compact forms.
    code = """n <- nrow(x); x$e <- factor(x$d); x$f <- n:1; x$g <- as.character(1:n); x$h <- sort(x$f + 0)
        saveRDS(x, path); x"""
    expected = in_r(code, x=table, path=folder / "any.rds")
    pd.testing.assert_frame_equal(read_objects(folder / "any.rds")[""].table(), expected)
