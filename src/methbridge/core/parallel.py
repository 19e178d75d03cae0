"""The one parallel map. `joblib.parallel_config` chooses its backend and its number of workers."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count() -> int:
    """What `joblib.parallel_config` asks for, else `OMP_NUM_THREADS`, else every core."""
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


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on threads unless joblib is configured otherwise."""
    items = list(items)
    workers = min(worker_count(), len(items))
    # One BLAS thread a task avoids oversubscription, and keeps sums the same for any number of workers.
    with single_threaded_blas():
        if workers <= 1:
            return [function(item) for item in items]
        return joblib.Parallel(n_jobs=workers, prefer="threads")(map(joblib.delayed(function), items))
