"""A real Dask scheduler and two worker processes on loopback."""

import os
import signal
from contextlib import contextmanager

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
