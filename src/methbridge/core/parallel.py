"""The one parallel map: on a Dask cluster if a client is active, and otherwise as joblib is configured."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from methbridge.core.cluster import active_client, cluster_stream
from methbridge.core.errors import quiet, warn
from methbridge.core.matrix.memory import release_freed_memory
from methbridge.core.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
# The versions of the outside programs that have served this process, or its tasks in other processes.
used_software: dict[str, str] = {}
_in_task = ContextVar("in_task", default=False)
_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), list[None]()


def worker_count() -> int:
    """What `joblib.parallel_config` asks for, else `OMP_NUM_THREADS`, else every core.

    Inside a parallel task it is one, since the other workers are busy.
    """
    if _in_task.get():
        return 1
    _, configured = get_active_backend()
    if configured is not None:
        return joblib.effective_n_jobs(configured)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdigit() else joblib.cpu_count()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_users.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            if not _blas_users:
                _blas_limit.close()


def _task(function: Callable[[Item], Result], item: Item) -> tuple[Result, list[str], dict[str, str]]:
    token = _in_task.set(True)
    try:
        with quiet() as warnings, single_threaded_blas():
            return function(item), warnings, dict(used_software)
    finally:
        _in_task.reset(token)


def _delivered(outcome: tuple[Any, list[str], dict[str, str]]) -> Any:
    result, warnings, software = outcome
    used_software.update(software)
    for message in warnings:
        warn(message)
    return result


def parallel_stream(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    doing: str | None = None,
    *,
    remote: bool = False,
    bulky: bool = False,
) -> Iterator[Result]:
    """`map(function, items)`, with each task's warnings passed on. `doing` labels a progress bar.

    Only `remote` tasks are long enough to be worth a cluster. `bulky` ones take so much memory that one
    machine runs them in turn, and spends its cores within each.
    """
    total = len(items) if isinstance(items, Sized) else None
    workers = 1 if bulky else worker_count() if total is None else min(worker_count(), total)
    results: Iterable[Result] = map(function, items)
    # One BLAS thread a task avoids oversubscription, and keeps sums the same for any number of workers.
    with single_threaded_blas(), progress(None if _in_task.get() else doing, total) as advance:
        if remote and not _in_task.get() and (client := active_client()):
            results = map(_delivered, cluster_stream(client, partial(_task, function), items))
        elif workers > 1:
            run = joblib.Parallel(n_jobs=workers, prefer="threads", return_as="generator")
            results = map(_delivered, run(joblib.delayed(_task)(function, item) for item in items))
        for result in results:
            yield result
            if bulky:
                release_freed_memory()
            advance(1)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], doing: str | None = None, **how: bool
) -> list[Result]:
    return list(parallel_stream(function, items, doing, **how))
