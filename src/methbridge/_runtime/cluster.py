"""Tasks on Dask distributed."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cloudpickle

from methbridge._runtime.errors import ClusterError
from methbridge._runtime.lookahead import submitted_ahead

# Tasks submitted ahead, for each thread of the cluster. It bounds the results that wait for their turn.
_AHEAD, _FEWEST_AHEAD = 4, 32


def active_client() -> Any:
    """The user's Dask client, or None."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        client = distributed.Client.current()
    except ValueError:
        return None
    return client if client.status == "running" and not client.asynchronous else None


@contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError('A scheduler needs Dask distributed: run `pip install ".[dask]"`.') from None
    try:
        client = Client(address, timeout="10s", set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, client.as_current():
        yield


class _SharedFunction:
    """A function with all that it refers to. Each worker gets it once, however many tasks it runs."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedFunction, (self.payload,)

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        # Dask holds BLAS and OpenMP to one thread. polars reads its limit when it is first imported.
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        return cloudpickle.loads(self.payload)


def _run(shared: _SharedFunction, item: bytes) -> Any:
    return shared.function(cloudpickle.loads(item))


def cluster_stream(client: Any, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order. The scheduler can send the function again, so any worker may be lost."""
    from distributed import KilledWorker

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(_SharedFunction, cloudpickle.dumps(function), pure=False)
    ahead = max(_AHEAD * sum(client.nthreads().values()), _FEWEST_AHEAD)
    # Items are pickled here, since Dask would take lists and tuples apart.
    futures = (
        client.submit(_run, shared, cloudpickle.dumps(item), pure=False, priority=-number)
        for number, item in enumerate(items)
    )
    try:
        for future in submitted_ahead(futures, ahead):
            yield future.result()
    except KilledWorker:
        raise ClusterError(
            "A task ended several Dask workers in turn, which often means that they have too little memory."
        ) from None
    finally:
        client.cancel(shared)  # and with it every task that has not run
