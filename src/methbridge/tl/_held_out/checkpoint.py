"""Finished fits on disk, so that an interrupted comparison goes on where it stopped."""

import hashlib
import inspect
import json
import pickle
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import anndata
import h5py
import joblib
import numpy as np
import pandas as pd

from methbridge import __version__
from methbridge._runtime.arrays import Index
from methbridge._runtime.output import plain_json
from methbridge._runtime.staging import staged
from methbridge.cohort.names import storable
from methbridge.select import Selector
from methbridge.study.study import Study
from methbridge.tl._fit import Fit

# Python 3.11 can fail when two threads parse source at once.
_parsing = threading.Lock()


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

    def fit(self, selector: Selector, study: Study, rows: Index, panel_size: int | None) -> Fit:
        """`Fit.of`, where `study` is `rows` of the whole."""
        path = self._path(selector, study, rows, panel_size)
        if path is not None and path.exists():
            with suppress(OSError, KeyError, TypeError):
                return _load(path)
        fit = Fit.of(selector, study, panel_size=panel_size)
        if path is not None:
            _save(path, fit)
        return fit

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
                    study.description.contrasts,
                    design.tested,
                    design.replicate_sets,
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


def _save(path: Path, fit: Fit) -> None:
    """Every field, so that one which is added to `Fit` cannot be forgotten here."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path.parent) as stage, h5py.File(stage / path.name, "w") as file:
        for name, value in vars(fit).items():
            if isinstance(value, pd.DataFrame):
                # HDF5 would take a slash in a column's name for a folder.
                columns = storable(value.reset_index(drop=True))
                names = json.dumps([list(value), value.index.name])
                value = {"columns": columns, "names": names, "index": value.index.to_numpy()}
            elif not isinstance(value, np.ndarray):
                value = json.dumps(value, default=plain_json)
            anndata.io.write_elem(file, name, value)


def _load(path: Path) -> Fit:
    with h5py.File(path) as file:
        values = {name: anndata.io.read_elem(file[name]) for name in file}
    for name, value in values.items():
        if isinstance(value, str):
            values[name] = json.loads(value)
        elif isinstance(value, dict):
            columns, index_name = json.loads(value["names"])
            table = value["columns"].set_axis(columns, axis=1)
            values[name] = table.set_axis(pd.Index(value["index"], name=index_name))
    return Fit(**values)
