"""The worker process: it embeds R through rpy2 and answers calls until its parent goes."""

import os
import shutil
import signal
import sys
import threading
import time
from typing import Any

from methbridge._runtime.compat import RPY2_START_OPTIONS


def _follow_parent(parent: int, folder: str) -> None:
    """R may be deep in C code when the parent is killed, and would never notice."""
    while os.getppid() == parent:
        time.sleep(0.2)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _answer(request: list[Any]) -> dict[str, Any]:
    from methbridge._runtime.errors import InputError
    from methbridge.r._convert import from_sexp, to_sexp
    from methbridge.r._scripts import script

    name, released, seed, record = request[:4]
    file, function = name.split("/")
    bridge = script("bridge")
    bridge["release"](to_sexp(released))
    try:
        # Popped, since R has its own copy afterwards and may need the memory.
        arguments = to_sexp(request.pop())
    except InputError as error:
        return {"error": str(error), "kind": "input"}
    return from_sexp(bridge["run"](script(file)[function], arguments, to_sexp(seed), record=to_sexp(record)))


def main(parent: int, folder: str) -> None:
    watcher = threading.Thread(target=_follow_parent, args=(parent, folder))
    watcher.start()
    # The pipes are for messages alone: R reads nothing, and what it prints goes to the log.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    # R comes before NumPy, so that its libraries find the C++ runtime that they were built with.
    from rpy2 import rinterface as ri
    from rpy2.rinterface_lib import embedded

    options: Any = ("R", "--quiet", "--no-save", "--no-restore")
    embedded.set_initoptions(options)
    ri.initr(**RPY2_START_OPTIONS)
    from methbridge.r._wire import receive, send

    send(replies, "ready")
    try:
        while True:
            send(replies, _answer(receive(requests)))
    except (EOFError, BrokenPipeError):
        watcher.join()


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2])
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
