"""Workers that start on first use and are reused. Concurrent callers get one each."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from methbridge._runtime.errors import RError
from methbridge.r._process import Worker


class Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._changed = threading.Condition()

    @contextmanager
    def lend(self, wanted: Worker | None = None) -> Iterator[Worker]:
        """Any worker, or the one that holds what a call needs."""
        worker = self._take(wanted) or Worker()
        self._busy.add(worker)
        try:
            yield worker
        finally:
            with self._changed:
                self._busy.discard(worker)
                self._idle.append(worker)
                self._changed.notify_all()

    def _take(self, wanted: Worker | None) -> Worker | None:
        with self._changed:
            while wanted in self._busy:
                self._changed.wait(0.1)
            for ended in [worker for worker in self._idle if not worker.alive]:
                self._idle.remove(ended)
                ended.close()
            if wanted is not None and wanted not in self._idle:
                raise RError(
                    "The R object is gone: its worker has ended, after Ctrl-C, a time-out, a crash or "
                    "mb.r.shutdown(). Run the code that made it again."
                )
            if not self._idle:
                return None
            worker = wanted or self._idle[-1]
            self._idle.remove(worker)
            self._busy.add(worker)
            return worker

    def close(self) -> None:
        with self._changed:
            for worker in list(self._busy):
                worker.kill()
            while self._idle:
                self._idle.pop().close()
