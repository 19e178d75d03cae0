"""A real Dask scheduler and two worker processes on loopback."""

import os
import signal
from contextlib import contextmanager, nullcontext

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from anndata import AnnData
from distributed import Client, LocalCluster, get_task_stream
from helpers import CONTRAST, assert_same_cohort, is_case, run, select

import methbridge as mb
from methbridge._runtime import cluster as dask_tasks
from methbridge._runtime.errors import warn
from methbridge._runtime.parallel import parallel_map, worker_count
from methbridge.matrix import blocks, disk


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def both_ways(cluster):
    """What `work` gives here, and on the cluster."""

    @contextmanager
    def on_cluster():
        with Client(cluster) as client, get_task_stream(client) as tasks:
            yield
        assert any(str(task["key"]).startswith("_run") for task in tasks.data)

    def both_ways(work):
        here = work()
        with on_cluster():
            return here, work()

    return both_ways


def test_tasks_keep_order_hold_to_one_thread_and_pass_on_warnings_and_errors(cluster):
    def task(number):
        warn(f"note {number % 2}")
        blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return number, os.getpid(), max(worker_count(), *blas)

    with Client(cluster):
        with pytest.warns(mb.MethbridgeWarning, match="note [01]"):
            numbers, processes, threads = zip(*parallel_map(task, range(70), remote=True), strict=True)
        with pytest.raises(mb.InputError, match="does not exist"):
            parallel_map(mb.read, ["nowhere.csv"], remote=True)
    assert (numbers, set(threads)) == (tuple(range(70)), {1})
    assert os.getpid() not in processes


@pytest.mark.slow
def test_idats_and_their_normalisation(both_ways, synthetic_array):
    def work():
        adata = mb.read(**synthetic_array, on_disk=True)
        mb.pp.normalize(adata, "bmiq")
        return adata

    assert_same_cohort(*both_ways(work))


@pytest.mark.slow
def test_folds_with_r_methods(both_ways, cohort, needs):
    needs("limma")
    methods = {"clusters": "clusters", "r.limma": "r.limma", "own": lambda X, y: X.var()}
    here, there = both_ways(lambda: mb.tl.compare(cohort, methods=methods, repeats=1, folds=3, **CONTRAST))
    assert set(there.summary["status"]) == {"ok"}
    pd.testing.assert_frame_equal(there.scores, here.scores, check_exact=True)


@pytest.mark.parametrize("method", ["stability_lasso", "subset_svm"])
@pytest.mark.slow
def test_resamples_and_subset_searches(both_ways, cohort, method):
    pd.testing.assert_frame_equal(*both_ways(lambda: select(cohort, method)), check_exact=True)


@pytest.mark.slow
def test_the_network_search(both_ways, cohort):
    search = mb.classify.MLPSearch(n_networks=10, max_epochs=4, device="cpu")
    pd.testing.assert_frame_equal(*both_ways(lambda: search.fit(cohort.X[:, :8], is_case(cohort)).results_))


@pytest.mark.slow
def test_workers_read_the_store_and_are_not_sent_the_matrix(both_ways, tmp_path, monkeypatch):
    sent, dumps = [], dask_tasks.cloudpickle.dumps
    betas = np.random.default_rng(0).random((600, 2000), dtype=np.float32)
    obs = pd.DataFrame({"condition": ["case", "control"] * 300}, map(str, range(600)))
    path = mb.write(AnnData(betas, obs), tmp_path / "cohort.zarr")
    monkeypatch.setattr(
        dask_tasks.cloudpickle, "dumps", lambda *a, **k: sent.append(dumps(*a, **k)) or sent[-1]
    )
    options = {"method": "moderated_t", "classifier": "logistic", **CONTRAST}
    here, there = both_ways(lambda: mb.tl.train(mb.read(path), **options).held_out)
    pd.testing.assert_frame_equal(there, here)
    assert 0 < max(map(len, sent)) < betas.nbytes / 10


def sequenced(n_samples=24):
    """Reads at 600 sites, of which the cases methylate the first 60."""
    rng, is_case = np.random.default_rng(0), np.arange(n_samples) % 2
    levels = np.where(np.outer(is_case, np.arange(600) < 60), 0.9, rng.uniform(0.05, 0.6, 600))
    depth = rng.poisson(12, levels.shape) * (rng.random(levels.shape) > 0.05)
    betas = rng.binomial(depth, levels) / np.where(depth, depth, np.nan)
    obs = pd.DataFrame({"condition": np.array(["control", "case"])[is_case]}, map(str, range(n_samples)))
    obs = obs.assign(time=rng.integers(1, 99, n_samples), event=np.arange(n_samples) % 3 > 0)
    var = pd.DataFrame({"chrom": "chr1", "pos": 50 * np.arange(1, 601)})
    var.index = "chr1:" + var["pos"].astype(str)
    return AnnData(betas.astype(np.float32), obs, var, layers={"coverage": depth.astype(np.float32)})


def aggregated(adata):
    regions = pd.DataFrame({"chrom": "chr1", "start": np.arange(1, 30_000, 500)}).eval("end = start + 700")
    return mb.pp.aggregate(adata, regions).to_memory().to_df()


def references(adata):
    return {"tumors": adata[is_case(adata)], "controls": adata[~is_case(adata)]}


FEATURES = {
    "counts": lambda adata: select(adata, "moderated_t"),
    "regions": lambda adata: mb.tl.regions(adata, **CONTRAST),
    "aggregate": aggregated,
    "survival": lambda adata: mb.tl.ewas(adata, survival=("time", "event")),
    "meta": lambda adata: mb.tl.meta_analyze(
        {"a": select(adata[:12], "moderated_t"), "b": select(adata[12:], "moderated_t")}, genome="hg38"
    ),
    "tumor_fraction": lambda adata: mb.tl.tumor_fraction(adata[:2], **references(adata[2:])),
    "detection_limit": lambda adata: mb.tl.detection_limit(
        **references(adata[:10]), depth=10, fractions=[0.1], n_mixtures=10
    ),
    "cell_fractions": lambda adata: mb.pp.cell_fractions(adata, reference=sequenced(), copy=True).obs.filter(
        like="fraction_"
    ),
    "pca": lambda adata: pd.DataFrame(np.abs(mb.tl.pca(adata, n_comps=1, copy=True).obsm["X_pca"])),
}


@pytest.mark.parametrize("feature", FEATURES.values(), ids=FEATURES)
def test_a_store_of_reads_gives_the_result_of_memory_here_and_on_the_cluster(
    cluster, feature, tmp_path, monkeypatch
):
    monkeypatch.setattr(disk, "CHUNK_CELLS", 2000)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 5000)
    stored, expected = mb.read(mb.write(sequenced(), tmp_path / "a.zarr"), on_disk=True), feature(sequenced())
    assert len(expected)
    for place in (nullcontext, lambda: Client(cluster)):
        with place():
            pd.testing.assert_frame_equal(feature(stored), expected, atol=1e-5, check_categorical=False)


def test_tables_of_counts_and_a_clinical_sheet_are_read_into_a_store_on_the_cluster(cluster, tmp_path):
    adata = sequenced()
    depth = adata.to_df("coverage").T
    (adata.to_df().T * depth).round().fillna(0).to_csv(tmp_path / "methylated.csv")
    depth.to_csv(tmp_path / "coverage.csv")
    adata.obs.rename_axis("sample").to_stata(tmp_path / "sheet.dta")
    files = {"coverage": tmp_path / "coverage.csv", "samples": tmp_path / "sheet.dta"}
    with Client(cluster):
        read = mb.read(tmp_path / "methylated.csv", on_disk=True, **files).to_memory()
    np.testing.assert_allclose(read.X, adata.X, atol=1e-6)
    assert read.obs["time"].tolist() == adata.obs["time"].tolist()


@pytest.mark.slow
def test_a_worker_that_is_killed_in_mid_run_changes_nothing(cluster, cohort, tmp_path):
    def variance(X, y, victims=()):
        if os.getpid() in victims and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return X.var()

    def scores(victims):
        stored = mb.read(mb.write(cohort, tmp_path / "cohort.zarr", force=True))
        return mb.tl.compare(stored, methods={"own": lambda X, y: variance(X, y, victims)}, **CONTRAST).scores

    expected = scores(())
    with Client(cluster) as client:
        found = scores(list(client.run(os.getpid).values()))
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.slow
def test_the_command_takes_a_scheduler(cluster, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mb.write(cohort, "cohort.zarr")
    arguments = [
        "discover",
        "cohort.zarr",
        "--case",
        "case",
        "--control",
        "control",
        "--method",
        "moderated_t",
    ]
    before = cluster.scheduler.n_tasks
    assert run(*arguments, "-o", "there", "--scheduler", cluster.scheduler_address).exit_code == 0
    assert cluster.scheduler.n_tasks > before
    assert run(*arguments, "-o", "here").exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv("there/markers.csv"), pd.read_csv("here/markers.csv"))
    refused = run(*arguments, "-o", "never", "--scheduler", "nothing://here")
    assert (refused.exit_code, "No Dask scheduler answers" in refused.output) == (1, True)
    assert dask_tasks.active_client() is None
