"""Calls into R, and the versions of what has served them."""

import atexit
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, RError, RUnavailableError, warn
from methbridge._runtime.parallel import used_software
from methbridge.r._pool import Pool
from methbridge.r._process import Worker
from methbridge.r._recording import recorded
from methbridge.r._values import Arguments

# Users' code has workers of its own, so that what it attaches or sets cannot change a method's result.
METHOD_WORKERS, USER_WORKERS = Pool(), Pool()


class MissingPackageError(RUnavailableError):
    def __init__(self, package: str) -> None:
        super().__init__(package)
        self.package = package

    def __str__(self) -> str:
        return f"The R package {self.package} is not installed: run `methbridge r install {self.package}`."


def run_r(
    name: str,
    /,
    *arguments: Any,
    seed: int | None = None,
    timeout: float | None = None,
    site_ids: pd.Index | None = None,
    **keywords: Any,
) -> Any:
    """Call a function of `rscripts/`, named as `"file/function"`, after `set.seed(seed)`.

    `site_ids` name the rows of the result in an export. R is spared them otherwise.
    """
    with METHOD_WORKERS.lend() as worker:
        reply = request(worker, name, Arguments(list(arguments), keywords), seed, timeout, site_ids)
    return unwrap(reply)


def request(
    worker: Worker,
    name: str,
    arguments: Arguments,
    seed: int | None = None,
    timeout: float | None = None,
    site_ids: pd.Index | None = None,
) -> dict[str, Any]:
    """The reply of `run` in `bridge.R`."""
    released = [worker.released.pop() for _ in range(len(worker.released))]
    with recorded(name, site_ids) as record:
        return worker.exchange([name, released, seed, record, arguments], timeout)


def unwrap(reply: dict[str, Any]) -> Any:
    """The value in a reply, or its error. R's warnings become Python's."""
    used_software.update(reply.get("versions") or {})
    for message in dict.fromkeys(np.atleast_1d(reply.get("warnings", []))):
        warn(f"R: {_one_line(message)}")
    match reply.get("kind"):
        case None:
            return reply["value"]
        case "missing_package":
            raise MissingPackageError(reply["error"])
        case "input":
            raise InputError(_one_line(reply["error"]))
    raise RError(f"R: {_one_line(reply['error'])}")


def _one_line(message: str) -> str:
    return " ".join(message.split())


def versions(packages: Iterable[str] | None = None) -> dict[str, str]:
    """List the versions of R and of the R packages that calls have used so far.

    Parameters
    ----------
    packages
        List only R and these packages. One that no call has used is left out.

    Returns
    -------
    A dict from each name to its version. It is empty before the first call into R.

    Examples
    --------
    >>> weights = mb.r.call("limma::tricubeMovingAverage", [1.0, 2.0, 4.0])
    >>> list(mb.r.versions(["limma"]))
    ['R', 'limma']
    """
    names = used_software if packages is None else ["R", *packages]
    return {name: used_software[name] for name in list(names) if name in used_software}


def r_provenance(packages: Iterable[str]) -> dict[str, dict[str, str]]:
    """What a result notes of the R packages that its method has run in. For a native method it is empty."""
    return {"versions": versions(packages)} if packages else {}


@atexit.register
def shutdown() -> None:
    """End all R workers and free their memory, including the objects behind handles.

    Returns
    -------
    None. The next call into R starts a new worker.

    Examples
    --------
    >>> mb.r.shutdown()
    """
    METHOD_WORKERS.close()
    USER_WORKERS.close()


# A forked child would otherwise talk into its parent's pipes.
os.register_at_fork(after_in_child=METHOD_WORKERS.forget)
os.register_at_fork(after_in_child=USER_WORKERS.forget)
