"""One R worker process, seen from its parent."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from methbridge._runtime.errors import RError, RUnavailableError
from methbridge.r._wire import receive, send

INSTALL_R = (
    "Install R (on Debian or Ubuntu: sudo apt-get install r-base r-base-dev; "
    "without root: conda env create -f environment.yml)"
)
INSTALL_RPY2 = 'run `pip install ".[r]"` in methbridge\'s folder'


def find_r() -> str | None:
    """The R of `R_HOME` if that is set, and otherwise the one on the PATH."""
    home = os.environ.get("R_HOME")
    return shutil.which("R", path=Path(home, "bin") if home else None)


def require_r() -> str:
    r = find_r()
    if r is None:
        raise RUnavailableError(f"R was not found. {INSTALL_R}, then {INSTALL_RPY2}.")
    if find_spec("rpy2") is None:
        raise RUnavailableError(f"Methods that run in R need rpy2: {INSTALL_RPY2}.")
    return r


class Worker:
    """Runs in a scratch folder and a session of its own, so that neither files nor Ctrl-C reach across."""

    def __init__(self) -> None:
        r = require_r()
        # The ids of held objects whose handles are gone. The next request takes them along.
        self.released: deque[str] = deque()
        self._folder = Path(tempfile.mkdtemp(prefix="methbridge-r-"))
        search_path = [str(Path(__file__).parents[2]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in search_path if entry),
            "TMPDIR": str(self._folder),
            # Binds to R at run time, so that rpy2 serves an R other than the one it was built with.
            "RPY2_CFFI_MODE": "ABI",
        }
        # `R CMD` sets the variables and library paths that R's own start-up script would.
        command = [
            r,
            "CMD",
            sys.executable,
            "-m",
            "methbridge.r._worker",
            str(os.getpid()),
            str(self._folder),
        ]
        with (self._folder / "log").open("wb") as log:
            self._process: Any = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,
                env=environment,
                start_new_session=True,
            )
        try:
            self.exchange(None)
        except RError as error:
            raise RUnavailableError(f"R could not be started. {error}") from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def exchange(self, request: object, timeout: float | None = None) -> Any:
        """Send a request, if any, and wait for the reply. Whatever interrupts this ends the worker."""
        try:
            if request is not None:
                send(self._process.stdin, request)
            self._await_reply(timeout)
            return receive(self._process.stdout)
        except (EOFError, BrokenPipeError):
            cause = self._last_words()
            self.close()
            raise RError(cause) from None
        except BaseException:
            self.close()
            raise

    def _await_reply(self, timeout: float | None) -> None:
        """In short waits, since a blocked read never sees Ctrl-C once polars has set its signal handler."""
        start = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while not selector.select(0.1):
                if timeout is not None and time.monotonic() - start > timeout:
                    raise RError(f"R took longer than {timeout} s and was stopped.")

    def _last_words(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode
        if status == -signal.SIGKILL:
            return "The R worker was killed, which often means that memory ran out."
        lines = (self._folder / "log").read_text(errors="replace").strip().splitlines()
        return f"The R worker ended with status {status}. {lines[-1].strip() if lines else ''}".strip()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
