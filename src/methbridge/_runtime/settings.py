"""`mb.settings`."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

from methbridge._runtime import compat
from methbridge._runtime.errors import InputError

# What libraries that are not yet loaded, and R, take their number of threads from.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
_MOST_THREADS = 4096


class Settings:
    """What holds for every call in this process. Setting an attribute to None restores its default.

    Examples
    --------
    >>> mb.settings.threads = 1
    >>> mb.settings.threads
    1
    >>> mb.settings.threads = None
    """

    __slots__ = ("_cache", "_environment", "_limits", "_scratch", "_threads")

    def __init__(self) -> None:
        self._threads: int | None = None
        self._cache: Path | None = None
        self._scratch: Path | None = None
        self._environment: dict[str, str] = {}
        self._limits: Any = None

    @property
    def threads(self) -> int:
        """How many cores to use. By default `joblib.parallel_config`, `OMP_NUM_THREADS` or the machine says.

        The readers' parser, polars, keeps the number that held when a file was first read.
        """
        import joblib

        if self._threads is not None:
            return self._threads
        if (configured := compat.joblib_configuration().n_jobs) is not None:
            return joblib.effective_n_jobs(configured)
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return max(int(limit), 1) if limit.isdigit() else joblib.cpu_count()

    @threads.setter
    def threads(self, number: int | None) -> None:
        from threadpoolctl import threadpool_limits

        if number is not None and not (isinstance(number, Integral) and 1 <= number <= _MOST_THREADS):
            raise InputError(f"threads must be a whole number from 1 to {_MOST_THREADS:,}, not {number!r}.")
        if self._threads is not None:
            self._limits.restore_original_limits()
            for name in _THREAD_VARIABLES:
                os.environ.pop(name, None)
            os.environ.update(self._environment)
        self._threads = None if number is None else int(number)
        if self._threads is not None:
            self._environment = {name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ}
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(self._threads)))
            self._limits = threadpool_limits(self._threads)

    @property
    def cache(self) -> Path:
        """The folder for downloaded manifests: by default `METHBRIDGE_CACHE`, or `~/.cache/methbridge`."""
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        return Path(self._cache or os.environ.get("METHBRIDGE_CACHE") or caches / "methbridge").expanduser()

    @cache.setter
    def cache(self, folder: str | Path | None) -> None:
        self._cache = None if folder is None else Path(folder)

    @property
    def scratch(self) -> Path | None:
        """The folder for work files, by default `METHBRIDGE_SCRATCH`. Without one, a command works beside its
        output, and Python in the cache.
        """
        folder = self._scratch or os.environ.get("METHBRIDGE_SCRATCH")
        return Path(folder).expanduser() if folder else None

    @scratch.setter
    def scratch(self, folder: str | Path | None) -> None:
        self._scratch = None if folder is None else Path(folder)

    def __repr__(self) -> str:
        return f"Settings(threads={self.threads}, cache={self.cache}, scratch={self.scratch})"


settings = Settings()
