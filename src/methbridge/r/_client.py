"""Calls into R. Workers start on first use and are reused, and concurrent callers get one each."""

import atexit
import os
from collections import deque
from typing import Any

import numpy as np

from methbridge._runtime.errors import InputError, RError, RUnavailableError, warn
from methbridge._runtime.parallel import used_software
from methbridge.r._process import Worker
from methbridge.r._values import Arguments

_idle: deque[Worker] = deque()
_busy: set[Worker] = set()


def _take_worker() -> Worker:
    while True:
        try:
            worker = _idle.pop()
        except IndexError:
            return Worker()
        if worker.alive:
            return worker
        worker.close()


def run(
    name: str, /, *arguments: Any, seed: int | None = None, timeout: float | None = None, **keywords: Any
) -> Any:
    """Call a function of `rscripts/`, named as `"file/function"`, after `set.seed(seed)`."""
    worker = _take_worker()
    _busy.add(worker)
    try:
        reply = worker.exchange([name, Arguments(list(arguments), keywords), seed], timeout)
    finally:
        _busy.discard(worker)
    _idle.append(worker)
    return unwrap(reply)


def unwrap(reply: dict[str, Any]) -> Any:
    """The value in a reply of `run` in `bridge.R`, or its error. R's warnings become Python's."""
    used_software.update(reply.get("versions") or {})
    for message in dict.fromkeys(np.atleast_1d(reply.get("warnings", []))):
        warn(f"R: {_one_line(message)}")
    match reply.get("kind"):
        case None:
            return reply["value"]
        case "missing_package":
            raise missing_package(reply["error"])
        case "input":
            raise InputError(_one_line(reply["error"]))
    raise RError(f"R: {_one_line(reply['error'])}")


def missing_package(package: str) -> RUnavailableError:
    return RUnavailableError(
        f"The R package {package} is not installed: run `methbridge r install {package}`."
    )


def _one_line(message: str) -> str:
    return " ".join(message.split())


def versions() -> dict[str, str]:
    """The versions of R and of the R packages that calls have used so far."""
    return dict(used_software)


@atexit.register
def shutdown() -> None:
    """End all workers and free their memory. The next call starts a new one."""
    for worker in list(_busy):
        worker.kill()
    while _idle:
        _idle.pop().close()


def _forget_workers() -> None:
    _idle.clear()
    _busy.clear()


# A forked child would otherwise talk into its parent's pipes.
os.register_at_fork(after_in_child=_forget_workers)
