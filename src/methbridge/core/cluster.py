"""Tasks on Dask distributed."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cloudpickle

from methbridge.core.errors import ClusterError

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


class _Parcel:
    """A function with all that it refers to. Each worker gets it once, however many tasks it runs."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.payload,)

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        # Dask holds BLAS and OpenMP to one thread. polars reads its limit when it is first imported.
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        return cloudpickle.loads(self.payload)


def _run(parcel: _Parcel, item: bytes) -> Any:
    return parcel.function(cloudpickle.loads(item))


def cluster_stream(client: Any, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order. The scheduler keeps the parcel's recipe, so it survives the loss of any worker."""
    from distributed import KilledWorker

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(_Parcel, cloudpickle.dumps(function), pure=False)
    running = deque[Any]()
    ahead = max(_AHEAD * sum(client.nthreads().values()), _FEWEST_AHEAD)
    try:
        for number, item in enumerate(items):
            # Pickled here, since Dask would take lists and tuples apart.
            running.append(client.submit(_run, parcel, cloudpickle.dumps(item), pure=False, priority=-number))
            if len(running) >= ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except KilledWorker:
        raise ClusterError(
            "A task ended several Dask workers in turn, which often means that they have too little memory."
        ) from None
    finally:
        client.cancel([*running, parcel])
