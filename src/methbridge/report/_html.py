"""Self-contained pages, in which users' text stays text."""

import base64
import json
from dataclasses import is_dataclass
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def _shown(value: Any, spec: str = "") -> str:
    if not pd.api.types.is_scalar(value):
        return str(value)
    if pd.isna(value):
        return "–"
    return format(value, spec or (".4g" if isinstance(value, float) else ""))


_MISSING = 255
_MARKS = {
    "uses_labels": "It used the labels.",
    "cohort_wide": "A sample's values now depend on the other samples.",
}


def _described(step: dict[str, Any], names: dict[str, str]) -> str:
    """A recorded step in words, without the parameters that were not set. `names` replace samples' ids."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            value = [f"{names.get(name, name)} ({text(item)})" for name, item in value.items()]
        if isinstance(value, list):
            return ", ".join(names.get(each, each) for each in map(str, value[:12])) + (
                f" and {len(value) - 12:,} more" if len(value) > 12 else ""
            )
        return _shown(value, "," if type(value) is int else "")

    told = {
        name: value
        for name, value in step.items()
        if name not in ("step", *_MARKS) and value not in (None, {}, [])
    }
    parts = [f"{name.replace('_', ' ').capitalize()}: {text(value)}." for name, value in told.items()]
    return " ".join([*parts, *(words for mark, words in _MARKS.items() if step.get(mark))])


def _packed(content: bytes) -> Markup:
    """Compressed, and in an alphabet in which nothing is markup."""
    return Markup(base64.b64encode(igzip.compress(content, 1, mtime=0)).decode())


def _stored(array: np.ndarray) -> Any:
    """Numbers travel as their bytes, and those of a matrix as one byte each."""
    if array.dtype.kind in "OU":
        return {"texts": array.tolist()}
    levels = {}
    if array.ndim == 2:
        low = float(np.fmin.reduce(array, None, initial=1e30))
        step = (float(np.fmax.reduce(array, None, initial=low)) - low) / (_MISSING - 1) or 1
        levels = {"columns": array.shape[1], "low": low, "step": step}
        array = np.fmin(np.rint((array - low) / step), _MISSING).astype(np.uint8)
    elif array.dtype.name not in ("uint8", "uint32", "float32", "float64"):
        array = array.astype(np.float64)
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {"dtype": array.dtype.name, "bytes": base64.b64encode(content).decode(), **levels}


def _packed_data(content: dict[str, Any]) -> Markup:
    """Two lines of JSON. The second has the arrays, each once however often the first refers to it."""
    arrays: dict[int, tuple[int, np.ndarray]] = {}

    def for_json(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
        if is_dataclass(value):
            return {name: each for name, each in vars(value).items() if each is not None}
        return value.item()

    as_json = partial(json.dumps, default=for_json, allow_nan=False, separators=(",", ":"))
    first = as_json(content)
    return _packed(f"{first}\n{as_json([_stored(each) for _, each in arrays.values()])}".encode())


def _packed_plotly() -> Markup:
    """The script that the plotly package ships. Importing the package would only cost time."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("Reports need the package plotly.", name="plotly")
    return _packed((Path(package.origin).parent / "package_data/plotly.min.js").read_bytes())


def _script(name: str) -> Markup:
    return Markup(files("methbridge.report").joinpath("scripts", f"{name}.js").read_text(encoding="utf-8"))


def write_page(template: str, path: Path, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("methbridge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        optimized=False,  # A template is rendered once, so compiling it takes the most time.
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=_shown, described=_described, packed=_packed_data)
    # The macro `figure` adds each chart to `embedded`, and the end of the page packs them.
    environment.globals.update(script=_script, plotly=_packed_plotly, embedded=[])
    path.write_text(environment.get_template(template).render(**content), encoding="utf-8")
