"""Plain values to and from R, in a process that has R. Names, factor levels and missing values survive."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rpy2 import rinterface as ri

from methbridge._runtime.errors import InputError
from methbridge.r._scripts import script
from methbridge.r._values import R_CLASS, Arguments, Held, Matrix

_NA_INTEGER = np.iinfo(np.int32).min
_NA_REAL_BITS = 0x7FF00000000007A2
_TILE = 2**17
_C_TYPES: dict[Any, tuple[str, Any]] = {
    ri.RTYPES.REALSXP: ("double", "d"),
    ri.RTYPES.INTSXP: ("int", "i"),
    ri.RTYPES.LGLSXP: ("int", "i"),
    ri.RTYPES.RAWSXP: ("char", "B"),
}


def to_sexp(value: Any) -> Any:
    """Dicts become named lists, DataFrames data.frames, and sequences of one kind of scalar vectors."""
    match value:
        case None:
            return ri.NULL
        case ri.Sexp():
            return value
        case Held():
            return script("bridge")["held"][value.id]
        case pd.DataFrame() if _is_matrix(value):
            return to_sexp(Matrix(value))
        case Matrix():
            dimnames = [None if ids is None else _strings(ids) for ids in (value.rows, value.columns)]
            return _with(_array(np.asarray(value.values)), dimnames=_list(dimnames))
        case Arguments():
            names = [""] * len(value.positional) + list(value.named)
            return _with(_list([*value.positional, *value.named.values()]), names=_strings(names))
        case pd.DataFrame():
            columns = _with(
                _list([_vector(column) for _, column in value.items()]), names=_strings(value.columns)
            )
            row_names = ri.NULL if isinstance(value.index, pd.RangeIndex) else _strings(value.index)
            classes = [name for name in value.attrs.get(R_CLASS, ()) if name != "matrix"] or ["data.frame"]
            return script("bridge")["as_data_frame"](columns, len(value), row_names, _strings(classes))
        case Mapping():
            return _with(_list(list(value.values())), names=_strings(list(value)))
        case pd.Series() if not isinstance(value.index, pd.RangeIndex):
            return _with(_vector(value), names=_strings(value.index))
        case np.ndarray() if value.ndim > 0:
            return _array(value)
        case os.PathLike():
            return _strings([os.fspath(value)])
        case pd.Series() | pd.Index() | pd.api.extensions.ExtensionArray():
            return _vector(pd.Series(value))
        case list() | tuple() | range():
            if len(value) and all(pd.api.types.is_scalar(item) for item in value):
                return _vector(pd.Series(list(value), dtype=object))
            return _list(value)
        case _ if pd.api.types.is_scalar(value):
            return _vector(pd.Series([value]))
    raise InputError(f"A {type(value).__name__} cannot be passed to R.")


def _is_matrix(table: pd.DataFrame) -> bool:
    """Whether it came from R as a matrix, and has gained no column of another kind."""
    kinds = {"f" if dtype.kind in "iu" else dtype.kind for dtype in set(table.dtypes)}
    return "matrix" in table.attrs.get(R_CLASS, ()) and len(kinds) <= 1


def _with(vector: Any, **attributes: Any) -> Any:
    for name, value in attributes.items():
        vector.do_slot_assign(name, value)
    return vector


def _list(items: Sequence[Any]) -> Any:
    return ri.ListSexpVector([to_sexp(item) for item in items])


def _allocate(mode: str, size: int) -> tuple[Any, NDArray[Any]]:
    """A new R vector, and its memory as an array."""
    vector = ri.baseenv["vector"](mode, float(size))
    return vector, _memory(vector)


def _memory(vector: Any) -> NDArray[Any]:
    c_type, code = _C_TYPES[vector.typeof]
    if len(vector) == 0:
        return np.empty(0, code)
    return np.asarray(ri.vector_memoryview(vector, c_type, code)).ravel(order="F")


def _array(values: NDArray[Any]) -> Any:
    vector = _doubles(values) if values.dtype.kind == "f" else _vector(pd.Series(values.ravel(order="F")))
    return _with(vector, dim=ri.IntSexpVector(values.shape)) if values.ndim > 1 else vector


def _doubles(values: NDArray[Any]) -> Any:
    vector, memory = _allocate("double", values.size)
    target = memory.reshape(values.shape, order="F")
    # Tile by tile, so that a change of layout and the search for NaN both happen in the cache.
    step = max(_TILE // max(values[:1].size, 1), 1)
    for start in range(0, len(values), step):
        tile = target[start : start + step]
        tile[...] = values[start : start + step]
        np.copyto(tile.view(np.uint64), _NA_REAL_BITS, where=np.isnan(tile))
    return vector


def _integers(mode: str, values: pd.Series) -> Any:
    vector, memory = _allocate(mode, len(values))
    memory[:] = values.astype("Int64").to_numpy(dtype=np.int64, na_value=_NA_INTEGER)
    return vector


def _vector(values: pd.Series) -> Any:
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = _integers("integer", (values.cat.codes.astype("Int64") + 1).mask(values.isna()))
        classes = ri.StrSexpVector(["ordered", "factor"] if values.cat.ordered else ["factor"])
        # Only `class<-` marks the vector as an object. Without that mark R would use the codes as values.
        return ri.baseenv["class<-"](_with(codes, levels=_strings(values.cat.categories)), classes)
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind == "boolean":
        return _integers("logical", values.astype("boolean"))
    if kind == "integer" and not (values.dropna().astype(float).abs() >= -_NA_INTEGER).any():
        return _integers("integer", values)
    if kind in ("integer", "floating", "mixed-integer-float"):
        return _doubles(values.to_numpy(dtype=np.float64, na_value=np.nan))
    return _strings(values)


def _strings(values: Any) -> Any:
    """One buffer of NUL-ended text, which R splits far faster than rpy2 converts each string."""
    items = np.array(values, dtype=object)
    missing = pd.isna(items)
    items[missing] = ""
    encoded = "\0".join([*map(str, items), ""]).encode()
    if encoded.count(0) != len(items):
        raise InputError("Text with a NUL character cannot be passed to R.")
    raw, memory = _allocate("raw", len(encoded))
    memory[:] = np.frombuffer(encoded, dtype=np.uint8)
    return script("bridge")["unpack_strings"](raw, len(items), _doubles(np.flatnonzero(missing) + 1.0))


def from_sexp(value: Any) -> Any:
    """The reverse of `to_sexp`, for what `portable` in `bridge.R` returns.

    An unnamed vector of one element becomes a scalar, and a matrix with dimnames a DataFrame that
    remembers in `attrs` what it was.
    """
    if value.typeof == ri.RTYPES.NILSXP:
        return None
    attributes = {name: value.do_slot(name) for name in value.list_attrs()}
    names = _texts(attributes["names"]) if "names" in attributes else None
    if "data.frame" in value.rclass:
        row_names = ri.baseenv["attr"](value, "row.names")
        named = row_names.typeof == ri.RTYPES.STRSXP
        index = pd.Index(_texts(row_names)) if named else pd.RangeIndex(len(row_names))
        table = pd.DataFrame(dict(enumerate(map(_values, value))), index=index, copy=False)
        table.columns = pd.Index([] if names is None else names)
        if len(value.rclass) > 1:
            table.attrs[R_CLASS] = list(value.rclass)
        return table
    if value.typeof == ri.RTYPES.VECSXP:
        items = [from_sexp(item) for item in value]
        return items if names is None else dict(zip(names, items, strict=True))
    values = _values(value)
    if "dim" in attributes:
        return _shaped(values, tuple(attributes["dim"]), attributes.get("dimnames"))
    if names is not None:
        return pd.Series(values, index=names)
    return pd.Series(values).tolist()[0] if len(values) == 1 else values


def _shaped(values: Any, shape: tuple[int, ...], dimnames: Any) -> Any:
    if not isinstance(values, np.ndarray):
        is_factor = isinstance(values, pd.Categorical)
        values = np.asarray(values) if is_factor else values.to_numpy(dtype=np.float64, na_value=np.nan)
    values = values.reshape(shape, order="F")
    if dimnames is None or len(shape) > 2:
        return values
    axes = [None if ids.typeof == ri.RTYPES.NILSXP else _texts(ids) for ids in dimnames]
    if len(shape) == 1:
        return pd.Series(values, *axes)
    table = pd.DataFrame(values, *axes, copy=False)
    table.attrs[R_CLASS] = ["matrix"]
    return table


def _values(vector: Any) -> Any:
    if vector.typeof == ri.RTYPES.STRSXP:
        return _texts(vector)
    values = _memory(vector).copy()
    if values.dtype == np.float64:
        # R's NA is a signalling NaN, which NumPy warns about in arithmetic.
        values[np.isnan(values)] = np.nan
    if values.dtype != np.int32:
        return values
    missing = values == _NA_INTEGER
    if "factor" in vector.rclass:
        levels = _texts(vector.do_slot("levels"))
        return pd.Categorical.from_codes(np.where(missing, 0, values) - 1, levels, "ordered" in vector.rclass)
    if vector.typeof == ri.RTYPES.LGLSXP:
        return pd.arrays.BooleanArray(values != 0, missing) if missing.any() else values != 0
    values = values.astype(np.int64)
    return pd.arrays.IntegerArray(values, missing) if missing.any() else values


def _texts(vector: Any) -> NDArray[np.object_]:
    packed = script("bridge")["pack_strings"](vector)
    texts = np.array(_memory(packed).tobytes().decode(errors="replace").split("\0")[:-1], dtype=object)
    missing = ri.baseenv["is.na"](vector)
    texts[_memory(missing) != 0] = None
    return texts
