import os
import time

import joblib
import pytest
import threadpoolctl
from helpers import run

import methbridge as mb
from methbridge._runtime.parallel import parallel_map, parallel_stream, worker_count


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_map_keeps_order(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        assert parallel_map(lambda number: number**2, range(9)) == [number**2 for number in range(9)]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_results_do_not_queue_up_behind_a_slow_consumer(backend):
    drawn = []
    with joblib.parallel_config(backend, n_jobs=2):
        results = parallel_stream(abs, (drawn.append(number) or number for number in range(1000)))
        assert next(results) == 0
        time.sleep(0.2)
        assert len(drawn) <= 8
        results.close()


def test_the_setting_limits_every_kind_of_thread_until_it_is_lifted():
    def limits():
        pools = {each["num_threads"] for each in threadpoolctl.threadpool_info()}
        return mb.settings.threads, worker_count(), pools, os.environ.get("POLARS_MAX_THREADS")

    before = limits()
    mb.settings.threads = 1
    try:
        assert limits() == (1, 1, {1}, "1")
    finally:
        mb.settings.threads = None
    assert limits() == before
    with pytest.raises(mb.InputError, match="threads must be"):
        mb.settings.threads = 0
    with pytest.raises(AttributeError):
        mb.settings.thread = 1


def test_a_command_takes_threads(cohort, tmp_path, monkeypatch):
    data, seen = mb.write(cohort, tmp_path / "a.h5ad"), []
    monkeypatch.setattr(mb, "write", lambda *_, **__: seen.append(worker_count()))
    assert run("convert", data, "-o", tmp_path / "b.h5ad", "--threads", 3).exit_code == 0
    assert seen == [3]
    assert "threads must be" in run("convert", data, "-o", tmp_path / "b.h5ad", "--threads", 0).stderr
