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
from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import quiet
from methbridge._runtime.output import plain_json
from methbridge._runtime.staging import staged
from methbridge.cohort.names import storable
from methbridge.select import Selector
from methbridge.study.study import Study

DEFAULT_PANEL_SIZE = 25
_RESULTS = ("table_", "order_", "regions_", "embedding_", "start_embedding_")
# Python 3.11 can fail when two threads parse source at once.
_parsing = threading.Lock()


class Ranking(NamedTuple):
    """`selector` has all its results, or for a fold only the first of `order_`."""

    selector: Selector
    n_selected: int
    converged: bool
    seconds: float
    warnings: list[str]
    versions: dict[str, str]


class Checkpoints:
    """A fit is found again only for the same values, sites, design, method, options and release."""

    def __init__(self, folder: str | Path | None, study: Study, imputation: Any) -> None:
        self._folder = None if folder is None else Path(folder).expanduser().absolute()
        if self._folder is not None:
            digest = hashlib.blake2b(pd.util.hash_pandas_object(study.sites).to_numpy().tobytes())
            for matrix in filter(None, (study.matrix, study.coverage)):
                for _, values in matrix.site_blocks():
                    digest.update(np.ascontiguousarray(values.T).data)
            self._data = digest.hexdigest(), imputation

    def rank(
        self, selector: Selector, study: Study, rows: Index, is_whole: bool, size: int | None
    ) -> Ranking:
        """Fit a copy of `selector` to `study`, which is `rows` of the whole. A panel takes `size` sites."""
        selector = clone(selector)
        path = self._path(selector, study, rows, size)
        if path is not None and path.exists():
            with suppress(OSError, KeyError):
                return _load(path, selector)
        start = time.perf_counter()
        with quiet() as warnings:
            selector.fit_study(study)
        seconds, n_selected = time.perf_counter() - start, int(selector.table_["selected"].sum())
        ranking = Ranking(selector, n_selected, selector.converged_, seconds, warnings, r.versions())
        if not is_whole:
            # What else a fit holds is as long as the list of sites, and there may be hundreds of folds.
            slim = clone(selector)
            slim.order_, slim.info_ = (
                selector.order_[: size or max(n_selected, DEFAULT_PANEL_SIZE)].copy(),
                {},
            )
            ranking = ranking._replace(selector=slim)
        if path is not None:
            _save(path, ranking)
        return ranking

    def _path(self, selector: Selector, study: Study, *others: Any) -> Path | None:
        if self._folder is None:
            return None
        design = study.design
        try:
            parts = [_identity(value) for value in (selector, *selector.get_params(deep=True).values())]
            names = list(selector.get_params(deep=True))
            key = joblib.hash(
                [
                    __version__,
                    self._data,
                    design.tested,
                    design.subjects,
                    design.covariates,
                    study.exclusions and study.exclusions.sites,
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
        # What a function returns may hang on any global, so its fits are never kept.
        if callable(value):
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


def _save(path: Path, ranking: Ranking) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path.parent) as stage, h5py.File(stage / path.name, "w") as file:
        for name in _RESULTS:
            if (value := getattr(ranking.selector, name, None)) is not None:
                anndata.io.write_elem(
                    file, name, _stored(value) if isinstance(value, pd.DataFrame) else value
                )
        file["record"] = json.dumps(plain_json([ranking.selector.info_, *ranking[1:]]), default=str)


def _stored(table: pd.DataFrame) -> dict[str, Any]:
    columns = storable(table.reset_index(drop=True))
    return {"columns": columns, "index": table.index.to_numpy(), "name": table.index.name or ""}


def _load(path: Path, selector: Selector) -> Ranking:
    with h5py.File(path) as file:
        results = {name: anndata.io.read_elem(file[name]) for name in _RESULTS if name in file}
        selector.info_, *rest = json.loads(file["record"][()])
    for name, value in (dict.fromkeys(_RESULTS) | results).items():
        if isinstance(value, dict):
            value = value["columns"].set_axis(pd.Index(value["index"], name=value["name"] or None))
        setattr(selector, name, value)
    return Ranking(selector, *rest)
