"""R objects that stay in a worker, and the values around them on their way there and back."""

import os
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, RError
from methbridge.r._process import Worker
from methbridge.r._recording import recording_to
from methbridge.r._values import Arguments, Formula, Held, Matrix
from methbridge.r.client import USER_WORKERS, request, unwrap
from methbridge.r.cohorts import CLASS_FIELD, as_class, cohort_from

_HANDLE_FIELD = "methbridge_handle"
_CONVERTIBLE = (
    np.ndarray,
    pd.DataFrame,
    pd.Series,
    pd.Index,
    pd.api.extensions.ExtensionArray,
    range,
    Matrix,
)
_PREVIEW_LINES = 40


class Handle(Mapping[str, Any]):
    """An R object that has no Python form, such as a fitted model. Pass it to `mb.r.call` or `mb.r.eval`.

    It reads as a mapping of the object's list items or slots. R frees the object when the handle is gone.

    Parameters
    ----------
    worker, id
        The R process that holds the object, and the object's key there. `mb.r.call` and `mb.r.eval` make
        handles, so you need not give these.

    Attributes
    ----------
    r_class
        The object's class in R.

    Examples
    --------
    >>> test = mb.r.call("stats::t.test", [1.0, 2.0, 4.0])
    >>> test.r_class, round(test["p.value"], 3)
    ('htest', 0.118)
    >>> test.to_python()["method"]
    'One Sample t-test'
    """

    def __init__(self, worker: Worker, id: str, r_class: str) -> None:
        self._worker, self._held, self.r_class = worker, Held(id), r_class
        weakref.finalize(self, worker.released.append, id)

    def _ask(self, function: str, *arguments: Any) -> Any:
        return _in_worker(self._worker, function, self._held, *arguments)

    def to_python(self) -> Any:
        """Copy the object out of R.

        Returns
        -------
        Its contents as dicts, arrays and tables. The copy outlives the worker, and no longer has R's class.
        """
        return self._ask("contents")

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self._ask("part", name)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ask("part_names"))

    def __len__(self) -> int:
        return len(self._ask("part_names"))

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.to_python(), dtype)

    def __repr__(self) -> str:
        try:
            lines = self._ask("describe").splitlines()
        except RError as error:
            lines = [str(error)]
        more = ["..."] if len(lines) > _PREVIEW_LINES else []
        return "\n".join([f"<R {self.r_class}>", *lines[:_PREVIEW_LINES], *more])

    def __reduce__(self) -> NoReturn:
        raise TypeError("A handle belongs to its R worker; save its to_python(), or use saveRDS in R.")


def _in_worker(worker: Worker, function: str, *arguments: Any) -> Any:
    with recording_to(None), USER_WORKERS.lend(worker):
        reply = request(worker, f"session/{function}", Arguments(list(arguments), {}))
    return received(unwrap(reply), worker)


class Outgoing:
    """Prepares the user's values for R. `worker` holds the first handle among them, and gets the others."""

    def __init__(self) -> None:
        self.worker: Worker | None = None
        self._copies: list[Handle] = []

    def __call__(self, value: Any) -> Any:
        match value:
            case Handle():
                return self._in_one_worker(value)._held
            case AnnData():
                return as_class(value)
            case Formula():
                return {"methbridge_formula": value.text}
            case os.PathLike():
                return str(Path(value).expanduser().absolute())
            case Mapping():
                return {name: self(item) for name, item in value.items()}
            case list() | tuple():
                return [self(item) for item in value]
            case _ if isinstance(value, _CONVERTIBLE) or pd.api.types.is_scalar(value):
                return value
        raise InputError(f"A {type(value).__name__} cannot be passed to R.")

    def _in_one_worker(self, handle: Handle) -> Handle:
        """Calls on several threads leave their results in several workers."""
        self.worker = self.worker or handle._worker
        if handle._worker is not self.worker:
            self._copies.append(handle := _in_worker(self.worker, "unserialized", handle._ask("serialized")))
        return handle


def received(value: Any, worker: Worker) -> Any:
    """A value from R, with a cohort for each Bioconductor container and a handle for each object held."""
    if isinstance(value, list):
        return [received(item, worker) for item in value]
    if not isinstance(value, dict):
        return value
    if _HANDLE_FIELD in value:
        return Handle(worker, value[_HANDLE_FIELD], value["r_class"])
    if CLASS_FIELD in value:
        return cohort_from(value)
    return {name: received(item, worker) for name, item in value.items()}
