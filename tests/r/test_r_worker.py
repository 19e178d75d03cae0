import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import in_r, select
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_errors_and_warnings_carry_rs_message(r):
    with pytest.raises(mb.RError, match="no such luck"):
        r.call("stop", "no such luck")
    with pytest.warns(mb.MethbridgeWarning, match="NaNs produced"):
        assert np.isnan(r.call("log", -1.0))
    with pytest.raises(mb.RUnavailableError, match="methbridge r install notapackage"):
        r.call("notapackage::f")


def test_seeds_repeat(r):
    first, again, other = (r.call("stats::runif", 3, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_allclose(first, [0.2655087, 0.3721239, 0.5728534], atol=1e-7)
    assert not np.isin(other, first).any()


def test_text_is_never_run(r):
    hostile = ['"); stop("ran', "`q()`", "a\\nb\n", "名前"]
    assert r.call("identity", hostile).tolist() == hostile
    with pytest.raises(mb.RError, match="not found"):
        r.call("stop('ran')")


def test_a_call_prints_nothing_and_a_method_writes_nothing_here(r, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    r.call("print", "banner")
    r.call("message", "banner")
    in_r("dir.create('CHAMP_Normalization')")
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_the_next_call_works_after_quit_kill_and_timeout(r, cohort):
    before, expected = cohort.X.copy(), select(cohort, "r.lasso")
    with pytest.raises(mb.RError, match="ended"):
        r.call("quit", "no")
    threading.Timer(0.3, os.kill, (r.call("Sys.getpid"), signal.SIGKILL)).start()
    with pytest.raises(mb.RError, match="killed"):
        r.call("Sys.sleep", 60)
    with pytest.raises(mb.RError, match="longer than"):
        r.call("Sys.sleep", 60, timeout=0.3)
    pd.testing.assert_frame_equal(select(cohort, "r.lasso"), expected)
    np.testing.assert_array_equal(cohort.X, before)


def test_ctrl_c_ends_the_call_and_its_worker(r):
    worker = r.call("Sys.getpid")
    # A shell's background jobs start with Ctrl-C ignored, and polars makes system calls resume after it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)
    threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        r.call("Sys.sleep", 600)
    assert not is_running(worker)
    assert r.call("sum", [1, 2]) == 3


@pytest.mark.slow
def test_no_worker_outlives_a_killed_parent(r):
    code = "import methbridge as mb; print(mb.r.call('Sys.getpid'), flush=True); mb.r.call('Sys.sleep', 600)"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        assert is_running(worker)
        parent.kill()
    deadline = time.monotonic() + 30
    while is_running(worker) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(worker)


def test_threads_can_call_at_once(r):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda number: r.call("sqrt", number**2), range(8))) == list(range(8))


def test_without_r_native_methods_work_and_the_others_say_what_to_install(cohort, monkeypatch, tmp_path):
    mb.r.shutdown()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("R_HOME", raising=False)
    assert select(cohort, "moderated_t")["selected"].any()
    with pytest.raises(mb.RUnavailableError, match="Install R"):
        select(cohort, "r.limma")
    assert mb.r.doctor().loc["R", "state"] == "broken"


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8) | st.just("NA")


@given(
    st.lists(
        st.tuples(
            TEXT,
            st.none() | st.integers(-(2**31) + 1, 2**31 - 1),
            st.none() | st.booleans(),
            st.floats(),
            st.none() | TEXT,
        ),
        min_size=2,
        max_size=8,
        unique_by=lambda row: row[0],
    )
)
def test_names_levels_and_missing_values_survive(r, rows):
    ids, counts, flags, numbers, texts = zip(*rows, ("last row!", None, None, np.nan, None), strict=True)
    levels = ["stage I", *sorted(set(filter(None, texts)) - {"stage I"}, reverse=True)]
    table = pd.DataFrame(
        {
            "TCGA-AB-01": pd.array(counts, "Int64"),
            "2001_R01C01": pd.array(flags, "boolean"),
            "a b": numbers,
            "group": pd.Categorical([text or None for text in texts], levels, ordered=True),
        },
        index=list(ids),
    )
    pd.testing.assert_frame_equal(r.call("identity", table), table)
    assert r.call("as.character", table["group"]).tolist() == [text or None for text in texts]


@given(st.integers(0, 10**6), st.integers(2, 6), st.integers(2, 6), st.sampled_from("CF"))
def test_a_matrix_arrives_the_right_way_round_with_na_for_nan(r, seed, rows, columns, order):
    values = np.random.default_rng(seed).random((rows, columns), np.float32).copy(order=order)
    values[0, -1] = np.nan
    np.testing.assert_array_equal(r.call("t", values), values.T)
    assert r.call("anyNA", values)
    assert not r.call("is.nan", values).any()
