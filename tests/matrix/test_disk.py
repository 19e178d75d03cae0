"""Cohorts that stay on disk give the results of those in memory, and stores are whole or refused."""

import dataclasses
import errno
import gc
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc

import anndata
import dask.array
import joblib
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import CONTRAST, NATIVE, assert_same_cohort, run, select, with_holes
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge._runtime import memory
from methbridge._runtime.batching import interleaved_map
from methbridge.cohort.compiled_scale import compiled_m_values
from methbridge.matrix import assembly, blocks, disk
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.disk import DiskMatrix
from methbridge.tl._held_out import fold


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path_factory):
    """Sizes at which a small cohort counts as large, and spans many chunks."""
    for name, cells in (("LARGE_CELLS", 3000), ("STRIP_CELLS", 6000), ("CHUNK_CELLS", 2000)):
        monkeypatch.setattr(disk, name, cells)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 5000)
    monkeypatch.setenv("METHBRIDGE_SCRATCH", str(folder := tmp_path_factory.mktemp("scratch")))
    return folder


@pytest.fixture
def both(cohort, tmp_path):
    """One cohort with gaps and layers, in memory and in a store."""
    rng, adata = np.random.default_rng(0), with_holes(cohort)
    adata.layers["coverage"] = rng.poisson(9, adata.shape).astype(np.float32)
    adata.layers["detection_p"] = rng.beta(0.02, 9, adata.shape).astype(np.float32)
    adata.var["promoter"] = adata.var["gene"]
    adata.var["chrom"] = pd.Categorical(np.where(np.arange(400) < 350, "chr1", "chrX"))
    path = mb.write(adata, tmp_path / "cohort.zarr")
    return mb.read(path, on_disk=False), mb.read(path)


def lies_on_disk(adata):
    return all(isinstance(each, dask.array.Array) for each in (adata.X, *adata.layers.values()))


@given(st.integers(1, 40), st.integers(1, 500), st.integers(1, 50), st.integers(0, 99))
def test_any_rows_and_columns_of_any_chunking_read_as_numpys(n_rows, n_columns, chunk, seed):
    rng = np.random.default_rng(seed)
    values = rng.random((n_rows, n_columns))
    matrix = DiskMatrix(zarr.create_array({}, data=values, chunks=(7, 4 * chunk)))
    for _ in range(2):
        rows, columns = (rng.integers(size, size=rng.integers(1, size + 1)) for size in values.shape)
        matrix, values = matrix.take(rows, columns), values[rows][:, columns]
        np.testing.assert_array_equal(matrix[:, :], values)
    np.testing.assert_array_equal(matrix.lazy()[-1, ::-2], values[-1, ::-2])
    np.testing.assert_array_equal(np.hstack([matrix[:, cut] for cut in matrix.cuts(300)]), values)


def test_anndata_opens_a_store_and_its_own_methods_work_on_ours(both, tmp_path):
    in_memory, stored = both
    assert lies_on_disk(stored)
    assert not lies_on_disk(in_memory)
    assert isinstance(MatrixView.of(stored.copy()).store.source, disk.ArrayFile)
    np.testing.assert_array_equal(anndata.read_zarr(tmp_path / "cohort.zarr").X, in_memory.X)
    assert_same_cohort(stored.to_memory(), in_memory)
    part = (stored.obs["batch"] > 0).to_numpy(), np.arange(399, 0, -2)
    pd.testing.assert_frame_equal(select(stored[part], "ttest"), select(in_memory[part], "ttest"))
    assert len(pickle.dumps(MatrixView.of(stored).store)) < 2000


@pytest.mark.parametrize("method", [*NATIVE[:6], "r.limma"])
def test_selectors_give_the_in_memory_table(both, method, request):
    if method.startswith("r."):
        request.getfixturevalue("needs")("limma")
    expected, found = (select(each, method) for each in both)
    pd.testing.assert_frame_equal(found.loc[expected.index], expected, rtol=1e-4, atol=1e-6)


STEPS = {
    "qc": mb.pp.qc,
    "mask": lambda adata: mb.pp.mask(adata, detection_p=0.01, min_coverage=5),
    "filters": lambda adata: (
        mb.pp.filter_samples(adata, max_missing=0.055),
        mb.pp.filter_sites(adata, sex_chromosomes=True, max_missing=0.05),
    ),
    "em": mb.pp.impute,
    "mean": lambda adata: mb.pp.impute(adata, "mean"),
    "default": mb.pp.preprocess,
    "combat": lambda adata: mb.pp.correct_batch(adata, batch="batch"),
}


@pytest.mark.parametrize("step", STEPS)
def test_steps_give_the_in_memory_cohort_and_leave_the_store_alone(both, step, tmp_path, request):
    if step == "combat":
        request.getfixturevalue("needs")("sva")
    before = both[0].copy()
    for each in both:
        STEPS[step](each)
    assert lies_on_disk(both[1]) or step == "combat"
    assert_same_cohort(both[1], both[0])
    np.testing.assert_array_equal(anndata.read_zarr(tmp_path / "cohort.zarr").X, before.X)
    for name in ("again.zarr", "again.h5ad"):
        assert_same_cohort(
            mb.read(mb.write(both[1], tmp_path / name)),
            mb.read(mb.write(both[0], tmp_path / f"0{name}")),
            history=False,
        )


def test_merging_and_promoter_averages_give_the_in_memory_cohort(both, monkeypatch):
    def derived(adata):
        other = adata[::-1, 390:20:-1].copy()
        other.obs_names += "b"
        merged = [mb.pp.merge([adata, other], join=join) for join in ("inner", "outer")]
        return [*merged, mb.pp.promoters(adata), mb.pp.by_locus(adata, sites=adata.var_names[::-3])]

    monkeypatch.setattr(disk, "LARGE_CELLS", 100)
    for expected, found in zip(*map(derived, both), strict=True):
        assert lies_on_disk(found)
        assert_same_cohort(found, expected)


@pytest.mark.slow
def test_comparing_training_and_predicting_give_the_in_memory_figures(both):
    def figures(adata):
        mb.pp.impute(adata)
        options = {"methods": ["moderated_t"], "repeats": 1, "folds": 2, "panel_sizes": [], **CONTRAST}
        adata, other = adata[:28].copy(), adata[28:, ::-1].copy()
        model = mb.tl.train(adata, method="moderated_t", classifier="logistic", folds=2, **CONTRAST)
        compared = [mb.tl.compare(adata, **options, test=test).scores for test in (None, other[:, 9:])]
        return *compared, model.held_out, mb.tl.predict(other, model=model)

    for expected, found in zip(*map(figures, both), strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_idats_stream_and_normalise_on_disk(synthetic_array, monkeypatch):
    monkeypatch.setattr(disk, "CHUNK_CELLS", 10**6)
    for normalize in ("noob", "raw"):
        cohorts = [mb.read(**synthetic_array, normalize=normalize, on_disk=each) for each in (False, True)]
        assert_same_cohort(*cohorts)
    for each in cohorts:
        mb.pp.detection_p(each)
        mb.pp.normalize(each, "noob")
        mb.pp.normalize(each, "bmiq")
    assert lies_on_disk(cohorts[1])
    assert_same_cohort(*cohorts)


@pytest.mark.parametrize(
    "kind", ["sites.tsv", "samples.csv", "sites.parquet", "m.tsv", "signals.tsv", "calls", "per_sample"]
)
def test_files_stream_into_a_store(cohort, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("methbridge.io._tables.cells._CHUNK_CHARACTERS", 9000)
    cohort.var_names = cohort.var_names.str.replace("site", "cg0")
    table, path, options = with_holes(cohort).to_df().T, tmp_path / kind, {}
    if kind == "sites.parquet":
        mb.write(cohort, path)
    elif kind == "samples.csv":
        table.T.to_csv(path)
    elif kind == "signals.tsv":
        signals = [
            (table * 5000).round().add_suffix(" Methylated"),
            (5000 - table * 5000).round().add_suffix(" Unmethylated"),
        ]
        pd.concat(signals, axis=1).to_csv(path, sep="\t")
    elif kind.endswith(".tsv"):
        options = {"values": "m"} if kind == "m.tsv" else {"coverage": tmp_path / "depth.csv", "min_depth": 3}
        (table * 20).round().fillna(0)[::-1].to_csv(tmp_path / "depth.csv")
        (np.log2(table / (1 - table)) if kind == "m.tsv" else table).to_csv(path, sep="\t")
    else:
        path.mkdir()
        for name, betas in table.items():
            betas = betas.dropna()
            if kind == "per_sample":
                betas.to_csv(path / f"{name}.txt", sep="\t", header=False)
            else:
                meth, pos = (betas * 20).round().astype(int), table.index.get_indexer(betas.index) + 1
                rows = pd.DataFrame(
                    {"c": "chr1", "p": pos, "e": pos, "%": 5 * meth, "m": meth, "u": 20 - meth}
                )
                rows.to_csv(path / f"{name}.cov", sep="\t", header=False, index=False)
    expected, found = mb.read(path, on_disk=False, **options), mb.read(path, **options)
    assert lies_on_disk(found)
    assert_same_cohort(anndata.read_zarr(mb.write(found, tmp_path / "out.zarr")), expected, history=False)


@pytest.mark.slow
def test_the_commands_take_a_store_to_a_prediction(cohort, tmp_path, monkeypatch):
    mb.write(with_holes(cohort), tmp_path / "cohort.zarr")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("METHBRIDGE_SCRATCH")
    contrast = ["--case", "case", "--control", "control", "--method", "moderated_t", "--folds", 2]
    for arguments in (
        ["preprocess", "cohort.zarr", "--impute", "mean", "-o", "clean"],
        ["convert", "clean/cohort.zarr", "-o", "clean.tsv"],
        ["discover", "clean/cohort.zarr", *contrast, "-o", "found"],
        ["train", "clean/cohort.zarr", *contrast, "--classifier", "logistic", "-o", "model"],
        ["predict", "clean.tsv", "--model", "model", "-o", "called"],
    ):
        assert (result := run(*arguments)).exit_code == 0, result.output
    assert len(pd.read_csv("called/predictions.csv")) == 40
    gc.collect()
    assert not list(tmp_path.rglob(".methbridge-*"))


def test_another_programs_chunks_are_recut_where_they_would_be_slow(cohort, tmp_path):
    large = anndata.concat([cohort, cohort], index_unique="-")
    large.write_zarr(tmp_path / "rows.zarr", chunks=(1, 400))
    adata = mb.read(tmp_path / "rows.zarr")
    assert MatrixView.of(adata).store.chunks[1] < 100
    np.testing.assert_array_equal(adata.X, large.X)


def test_memory_stays_far_below_the_matrix(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "STRIP_CELLS", 2**19)
    monkeypatch.setattr(assembly, "chunk_shape", lambda shape: (500, 256))
    monkeypatch.setattr(blocks, "TILE_CELLS", 2**17)
    betas = np.random.default_rng(0).random((1500, 10_000), dtype=np.float32)
    obs = pd.DataFrame({"condition": ["case", "control"] * 750}, map(str, range(1500)))
    adata = mb.read(
        mb.write(anndata.AnnData(np.where(betas < 0.01, np.nan, betas), obs), tmp_path / "a.zarr")
    )
    select(adata[:20, :9].to_memory(), "moderated_t")
    compiled_m_values(betas[:1])
    tracemalloc.start()
    mb.pp.filter_sites(adata, max_missing=0.012)
    mb.pp.impute(adata, "mean")
    select(adata, "moderated_t")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < betas.nbytes / 3


def test_scratch_files_go_with_the_last_cohort_that_needs_them(both, scratch):
    stored = mb.pp.impute(both[1], "mean", copy=True)
    copy = stored[:9].copy()
    del stored
    gc.collect()
    assert not np.isnan(np.asarray(copy.X)).any()
    del copy
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("lost", ["X/3/1", "obs/condition/codes/0", "layers/coverage/.zarray", "X/.zarray"])
@pytest.mark.parametrize("on_disk", [True, False])
def test_a_store_that_was_copied_in_part_is_refused(both, tmp_path, lost, on_disk):
    (tmp_path / "cohort.zarr" / lost).unlink()
    with pytest.raises(mb.InputError, match="incomplete"):
        mb.read(tmp_path / "cohort.zarr", on_disk=on_disk)


def test_a_chunk_that_was_cut_short_is_an_error(both, tmp_path):
    (tmp_path / "cohort.zarr/X/3/1").write_bytes(b"1234")
    with pytest.raises(mb.InputError, match="damaged"):
        select(both[1], "ttest")


@pytest.mark.parametrize(
    "write", [lambda adata, path: mb.write(adata, path, force=True), anndata.AnnData.write_zarr]
)
def test_a_cohort_can_be_saved_over_its_own_store_and_used_further(both, tmp_path, write):
    write(both[1][::-1].copy(), tmp_path / "cohort.zarr")
    np.testing.assert_array_equal(mb.read(tmp_path / "cohort.zarr").X, both[0].X[::-1])
    assert_same_cohort(both[1], both[0])


def test_an_h5ad_file_is_not_written_over_while_it_is_read_nor_mistaken_once_replaced(cohort, tmp_path):
    adata = mb.read(path := mb.write(cohort, tmp_path / "cohort.h5ad"))
    with pytest.raises(OSError, match="already open"):
        adata.write_h5ad(path)
    mb.write(adata[::-1], path, force=True)
    np.testing.assert_array_equal(mb.read(path).X, cohort.X[::-1])
    with pytest.raises(mb.InputError, match="has been replaced"):
        select(adata, "ttest")


def test_another_programs_store_is_checked_and_keeps_its_raw(cohort, tmp_path):
    cohort.raw = cohort[:, :300].copy()
    cohort.write_zarr(path := tmp_path / "cohort.zarr", chunks=(20, 50))
    for name in ("again.zarr", "again.h5ad"):
        np.testing.assert_array_equal(mb.read(mb.write(mb.read(path), tmp_path / name)).raw.X, cohort.raw.X)
    max(file for file in (path / "X").rglob("[0-9]*") if file.is_file()).unlink()
    with pytest.raises(mb.InputError, match="X lacks chunks"):
        mb.read(path)
    anndata.AnnData(100 * cohort.X).write_zarr(path)
    with pytest.raises(mb.InputError, match="percent"):
        mb.read(path)


def test_a_full_disk_leaves_the_earlier_store_whole(both, tmp_path, monkeypatch):
    write, calls = zarr.Array.__setitem__, iter(range(10**6))

    def failing(array, where, values):
        if array.ndim == 2 and next(calls) > 25:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(array, where, values)

    monkeypatch.setattr(zarr.Array, "__setitem__", failing)
    with pytest.raises(OSError, match="No space"):
        mb.write(both[0][::-1], tmp_path / "cohort.zarr", force=True)
    assert_same_cohort(mb.read(tmp_path / "cohort.zarr"), both[0])
    assert not list(tmp_path.glob(".methbridge-*/stage"))
    with pytest.raises(mb.InputError, match="GB free"):
        assembly.new_array(tmp_path / "X", (10**7, 10**8), np.dtype("f4"))


@pytest.mark.slow
def test_a_kill_leaves_the_earlier_store_whole_and_the_next_write_clears_up(both, tmp_path):
    code = """
import os, sys, zarr, methbridge as mb
write = zarr.Array.__setitem__
def dying(array, where, values):
    write(array, where, values)
    if str(array.store_path).endswith("X") and where[0].start:
        os.kill(os.getpid(), 9)
zarr.Array.__setitem__ = dying
mb.write(mb.read(sys.argv[1])[::-1], sys.argv[1], force=True)
"""
    path = tmp_path / "cohort.zarr"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    (unfinished,) = tmp_path.glob(".methbridge-*/stage/cohort.zarr")
    with pytest.raises(mb.InputError, match="incomplete"):
        mb.read(unfinished)
    assert_same_cohort(mb.read(path), both[0])
    mb.write(both[0], path, force=True)
    assert not unfinished.exists()


def test_r_says_what_it_needs_and_is_refused_what_cannot_fit(both, needs, monkeypatch, capsys):
    needs("glmnet")
    assert 0 < memory.available_memory() < 2**50
    monkeypatch.setattr(memory, "_WORTH_TELLING", 0)
    select(both[1], "r.lasso", clean=False)
    assert "needs all 40 samples by 400 sites at once, in about" in capsys.readouterr().err
    monkeypatch.setattr(memory, "available_memory", lambda: 10**5)
    for work in (
        lambda: select(both[1], "r.lasso"),
        lambda: mb.pp.impute(both[1], "r.knn"),
        lambda: mb.pp.correct_batch(both[1], batch="batch"),
        lambda: mb.r.as_class(both[1]),
    ):
        with pytest.raises(mb.InputError, match="GB of memory, and 0.0001 GB are available"):
            work()
    status = mb.tl.compare(both[1], methods=["r.lasso", "ttest"], repeats=1, folds=2, **CONTRAST).summary[
        "status"
    ]
    assert status.str.contains("GB are available").tolist() == [True, False]


@pytest.fixture
def cells_read(monkeypatch):
    sizes, read = [], disk.ArrayFile.__getitem__

    def counted(file, rectangle):
        sizes.append((values := read(file, rectangle)).size)
        return values

    monkeypatch.setattr(disk.ArrayFile, "__getitem__", counted)
    return sizes


@pytest.mark.parametrize("separator", "./")
def test_uncompressed_chunks_read_as_zarr_reads_them(separator, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.random((23, 41)).astype(">f4")
    values[:7, :10] = 0
    layout = {"chunks": (7, 10), "chunk_key_encoding": {"name": "v2", "separator": separator}}
    array = zarr.create_array(tmp_path / "X", data=values, compressors=None, zarr_format=2, **layout)
    file = disk.ArrayFile.of(array, tmp_path / "X")
    for _ in range(40):
        rectangle = tuple(slice(*np.sort(rng.choice(size + 1, 2, replace=False))) for size in values.shape)
        np.testing.assert_array_equal(file[rectangle], values[rectangle])
        rows, columns = (rng.integers(size, size=5) for size in values.shape)
        np.testing.assert_array_equal(disk.DiskMatrix(file)[rows, columns], values[np.ix_(rows, columns)])


def test_folds_share_their_passes_and_each_sees_only_its_own_samples(both, cells_read):
    values, (matrix, depths) = both[0].X, (MatrixView.of(both[1], name) for name in ("X", "coverage"))
    rng = np.random.default_rng(0)
    folds = [(rng.permutation(len(values))[:9], rng.integers(400, size=30)) for _ in range(4)]

    def task(chosen):
        view, beside = matrix.take_rows(chosen[0]), depths.take_rows(chosen[0])
        return view.take_sites(chosen[1]), view.map_sites(lambda x, _, y: x * y, beside, convert=np.sqrt)

    for (rows, columns), (taken, mapped) in zip(folds, interleaved_map(task, folds), strict=True):
        np.testing.assert_array_equal(taken, values[rows][:, columns])
        np.testing.assert_array_equal(mapped, (np.sqrt(values) * both[0].layers["coverage"])[rows])
    assert sum(cells_read) <= 3 * values.size


def test_more_folds_read_a_store_no_more_often(cohort, tmp_path, cells_read):
    stored, passes = mb.read(mb.write(cohort, tmp_path / "cohort.zarr")), []
    for folds in (2, 5):
        cells_read.clear()
        found, expected = (
            mb.tl.discover(each, method="moderated_t", folds=folds, **CONTRAST) for each in (stored, cohort)
        )
        pd.testing.assert_frame_equal(found.scores, expected.scores)
        passes.append(sum(cells_read) / cohort.X.size)
    assert passes[1] < passes[0] + 1


def test_a_step_reads_a_store_once_and_still_refuses_a_value_that_is_no_beta(cohort, tmp_path, cells_read):
    stored = mb.read(mb.write(cohort, tmp_path / "cohort.zarr"))
    cells_read.clear()
    mb.pp.filter_sites(stored, max_missing=0.1)
    assert sum(cells_read) < 1.5 * cohort.X.size
    for fault, cause in ((np.where(np.arange(400) == 399, 7, 0), "not betas"), (np.nan, "Every value")):
        with pytest.raises(mb.InputError, match=cause):
            mb.pp.filter_sites(anndata.AnnData(stored.X + fault), max_missing=0.1)


def test_ewas_takes_any_dask_array(both):
    in_memory, stored = both
    in_memory.obs["age"] = stored.obs["age"] = np.random.default_rng(0).normal(size=stored.n_obs)
    lazy = in_memory.copy()
    lazy.X = dask.array.from_array(lazy.X, (7, 90))
    expected, *others = (
        mb.tl.ewas(each, "~ age + condition", test="age", surrogates=1) for each in (in_memory, stored, lazy)
    )
    for found in others:
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_folds_run_side_by_side_only_where_they_fit_in_memory_together(cohort, monkeypatch):
    threads = set()

    class Hungry(mb.select.ModeratedT):
        record = dataclasses.replace(mb.select.ModeratedT.record, memory_copies=100)

        def _score(self, study):
            threads.add(threading.get_ident())
            return super()._score(study)

    monkeypatch.setattr(disk, "LARGE_CELLS", 2**27)
    for room, is_parallel in ((1.5, False), (2.5, True)):
        monkeypatch.setattr(fold, "available_memory", lambda room=room: room * 800 * cohort.X.size)
        with joblib.parallel_config("threading", n_jobs=4):
            mb.tl.compare(cohort, methods={"hungry": Hungry()}, repeats=1, panel_sizes=[25], **CONTRAST)
        assert (len(threads) > 1) == is_parallel
        assert len(threads) <= 3


def test_discover_fits_the_whole_cohort_in_its_folds_passes(cohort, tmp_path, cells_read):
    stored, passes, tables = mb.read(mb.write(cohort, tmp_path / "cohort.zarr")), [], []
    # `compare` fits the whole cohort alone, to time it.
    for workflow, options in ((mb.tl.compare, {"methods": "clusters", "repeats": 1}), (mb.tl.discover, {})):
        cells_read.clear()
        tables.append(workflow(stored, **options, **CONTRAST).markers["clusters"])
        passes.append(sum(cells_read) / cohort.X.size)
    pd.testing.assert_frame_equal(*tables)
    assert passes[1] <= passes[0] - 1
