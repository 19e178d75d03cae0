"""The one parallel map. `joblib.parallel_config` chooses its backend and its number of workers."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from methbridge.core.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
_in_task = ContextVar("in_task", default=False)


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


def single_threaded_blas() -> AbstractContextManager[object]:
    return _thread_pools().limit(limits=1, user_api="blas")


def _task(function: Callable[[Item], Result], item: Item) -> Result:
    token = _in_task.set(True)
    try:
        return function(item)
    finally:
        _in_task.reset(token)


def parallel_stream(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    doing: str | None = None,
    *,
    mutates: bool = False,
) -> Iterator[Result]:
    """`map(function, items)`, on threads unless joblib is told otherwise. `doing` labels a progress bar.

    A function that `mutates` what it shares with its caller always runs on threads.
    """
    total = len(items) if isinstance(items, Sized) else None
    workers = worker_count() if total is None else min(worker_count(), total)
    results: Iterable[Result] = map(function, items)
    # One BLAS thread a task avoids oversubscription, and keeps sums the same for any number of workers.
    with single_threaded_blas(), progress(None if _in_task.get() else doing, total) as advance:
        if workers > 1:
            require = "sharedmem" if mutates else None
            run = joblib.Parallel(n_jobs=workers, prefer="threads", require=require, return_as="generator")
            results = run(joblib.delayed(_task)(function, item) for item in items)
        for result in results:
            yield result
            advance(1)


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    doing: str | None = None,
    *,
    mutates: bool = False,
) -> list[Result]:
    return list(parallel_stream(function, items, doing, mutates=mutates))
