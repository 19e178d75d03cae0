"""Finished fits on disk, so that an interrupted comparison goes on where it stopped."""

import hashlib
import inspect
import json
import pickle
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import h5py
import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from methbridge import __version__, r
from methbridge.core.errors import quiet
from methbridge.core.names import storable
from methbridge.core.output import plain_json, staged
from methbridge.select import Problem, Selector

_RESULTS = ("table_", "order_", "regions_", "embedding_", "start_embedding_")
# Python 3.11 can fail when two threads parse source at once.
_parsing = threading.Lock()


class Fit(NamedTuple):
    """`selector` has all its results, or for a fold only the first of `order_`."""

    selector: Selector
    seconds: float
    warnings: list[str]
    versions: dict[str, str]


class Checkpoints:
    """A fit is found again only for the same values, sites, design, method, options and release."""

    def __init__(self, folder: str | Path | None, problem: Problem) -> None:
        self._folder = None if folder is None else Path(folder).expanduser().absolute()
        if self._folder is not None:
            digest = hashlib.blake2b(pd.util.hash_pandas_object(problem.sites).to_numpy().tobytes())
            for matrix in filter(None, (problem.matrix, problem.coverage)):
                for _, values in matrix.site_blocks():
                    digest.update(np.ascontiguousarray(values.T).data)
            self._data = digest.hexdigest()

    def fit(self, selector: Selector, problem: Problem, rows: np.ndarray, keep: int | None = None) -> Fit:
        """Fit a copy of `selector` to `problem`, which is `rows` of the whole."""
        selector = clone(selector)
        path = self._path(selector, problem, rows, keep)
        if path is not None and path.exists():
            with suppress(OSError, KeyError):
                return _load(path, selector)
        start = time.perf_counter()
        with quiet() as warnings:
            selector.fit_problem(problem)
        fit = Fit(selector, time.perf_counter() - start, warnings, r.versions())
        if keep is not None:
            selector.__dict__.update(dict.fromkeys(_RESULTS), order_=selector.order_[:keep].copy())
        if path is not None:
            _save(path, fit)
        return fit

    def _path(self, selector: Selector, problem: Problem, *others: Any) -> Path | None:
        if self._folder is None:
            return None
        design = problem.design
        try:
            parts = [_identity(value) for value in (selector, *selector.get_params(deep=True).values())]
            names = list(selector.get_params(deep=True))
            key = joblib.hash(
                [
                    __version__,
                    self._data,
                    design.is_case,
                    design.subjects,
                    design.covariates,
                    names,
                    parts,
                    others,
                ]
            )
        except (pickle.PicklingError, TypeError, AttributeError):
            return None
        return self._folder / f"{key}.h5"


def _identity(value: Any) -> Any:
    """A class counts by its code, so that a user's edit to it is not answered from an earlier run."""
    if not hasattr(value, "fit"):
        # What a user's function returns may hang on any global, so its fits are never kept.
        if callable(value) and not getattr(value, "__module__", "").startswith("sklearn."):
            raise TypeError
        return value
    kind = type(value)
    code = [each.__code__ for each in vars(kind).values() if inspect.isfunction(each)]
    try:
        with _parsing:
            source = inspect.getsource(kind)
    except OSError:
        source = repr([(each.co_code, each.co_consts, each.co_names) for each in code])
    return kind.__qualname__, source, None if hasattr(value, "get_params") else vars(value)


def _save(path: Path, fit: Fit) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path.parent) as stage, h5py.File(stage / path.name, "w") as file:
        for name in _RESULTS:
            if (value := getattr(fit.selector, name, None)) is not None:
                anndata.io.write_elem(
                    file, name, _stored(value) if isinstance(value, pd.DataFrame) else value
                )
        file["record"] = json.dumps(plain_json([fit.selector.info_, *fit[1:]]), default=str)


def _stored(table: pd.DataFrame) -> dict[str, Any]:
    columns = storable(table.reset_index(drop=True))
    return {"columns": columns, "index": table.index.to_numpy(), "name": table.index.name or ""}


def _load(path: Path, selector: Selector) -> Fit:
    with h5py.File(path) as file:
        results = {name: anndata.io.read_elem(file[name]) for name in _RESULTS if name in file}
        selector.info_, *rest = json.loads(file["record"][()])
    for name, value in results.items():
        if isinstance(value, dict):
            value = value["columns"].set_axis(pd.Index(value["index"], name=value["name"] or None))
        setattr(selector, name, value)
    return Fit(selector, *rest)
