"""A few numbers for each result file, by which a rerun tells a different result from different rounding.

A checksum could not: the last digits depend on the processor and on the number of threads.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from methbridge._runtime.errors import listing

Summary = dict[str, Any]
# Tables come best first, so their first rows are the result.
SUMMARISED_ROWS, _NAMED_ROWS = 1000, 25
TOLERANCE = 1e-4
# The column in which a table gives the time that something took.
_TIMING = "seconds"


def summarise_results(folder: Path) -> dict[str, Summary]:
    """Reports and BED files only show what the tables hold."""
    known = (path for path in sorted(folder.iterdir()) if path.suffix in _SUMMARISERS)
    return {path.name: _SUMMARISERS[path.suffix](path) for path in known}


def differences(earlier: Mapping[str, Summary], later: Mapping[str, Summary]) -> Iterator[str]:
    for name in dict.fromkeys([*earlier, *later]):
        if name not in earlier or name not in later:
            yield f"{name} was written only by the {'recorded run' if name in earlier else 'rerun'}."
            continue
        old, new = earlier[name], later[name]
        if old["size"] != new["size"]:
            yield f"{name} has the size {new['size']}, and had {old['size']}."
        if old["first"] != new["first"]:
            shared = len(set(old["first"]) & set(new["first"]))
            yield f"{name} begins differently, with {shared} of the {len(old['first'])} rows that came first."
        # A column that only a later release writes changes no result.
        elif changed := [
            key for key, value in old["parts"].items() if not _agree(value, new["parts"].get(key))
        ]:
            yield f"{name} differs in {listing(changed, 8)}."


def changed_figures(earlier: Mapping[str, Any] | None, later: Mapping[str, Any] | None) -> Iterator[str]:
    """Of the held-out figures, which some commands write to no table."""
    if not earlier or not later:
        if earlier or later:
            yield f"Only the {'recorded run' if earlier else 'rerun'} has a held-out figure."
        return
    for name, old in earlier.items():
        new = later.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from changed_figures(old, new)
        elif isinstance(old, int | float) and isinstance(new, int | float):
            if name != _TIMING and not np.isclose(old, new, rtol=TOLERANCE, equal_nan=True):
                yield f"The held-out {name} is {new:.5g}, and was {old:.5g}."
        elif old != new:
            yield f"The held-out {name} is {new}, and was {old}."


def is_summary(summary: Any) -> bool:
    """Whether `differences` can read this part of a record."""
    match summary:
        case {"size": _, "first": list(first), "parts": dict(parts)}:
            return all(isinstance(each, str | None) for each in first) and all(
                len(part) == 3 and all(isinstance(each, int | float) for each in part)
                for part in parts.values()
                if not isinstance(part, str)
            )
    return False


def _agree(old: Any, new: Any) -> bool:
    if not (isinstance(old, list) and isinstance(new, list)):
        return bool(old == new)
    return bool(old[0] == new[0] and np.allclose(old[1:], new[1:], rtol=0, atol=TOLERANCE * old[1] + 1e-9))


def _of_numbers(values: ArrayLike) -> list[float]:
    """The count of finite values, their total size, and a sum that depends on which value is where."""
    numbers = np.asarray(values, dtype=np.float64).ravel()
    finite = np.where(np.isfinite(numbers), numbers, 0)
    return [
        int(np.isfinite(numbers).sum()),
        float(np.abs(finite).sum()),
        float(finite @ np.cos(np.arange(len(finite)))),
    ]


def _of_text(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _of_table(path: Path, separator: str) -> Summary:
    source = pl.scan_csv(path, separator=separator, infer_schema=False, glob=False)
    table = source.head(SUMMARISED_ROWS).collect().drop(_TIMING, strict=False)
    first, parts = table.to_series()[:_NAMED_ROWS].to_list(), dict[str, Any]()
    # Rounding may swap two rows that all but tie.
    for column in table.sort(pl.nth(0), maintain_order=True):
        numbers = column.cast(pl.Float64, strict=False)
        is_numeric = numbers.null_count() == column.null_count()
        parts[column.name] = _of_numbers(numbers.to_numpy()) if is_numeric else _of_text(column.to_list())
    # polars would count the rows by mapping the whole file into memory.
    with path.open("rb") as file:
        chunks = (np.frombuffer(chunk, np.uint8) for chunk in iter(partial(file.read, 2**19), b""))
        n_lines = sum(int(np.count_nonzero(chunk == ord("\n"))) for chunk in chunks)
    return {"size": n_lines - 1, "first": first, "parts": parts}


def _of_model(path: Path) -> Summary:
    with np.load(path) as arrays:
        parts = {name: _of_numbers(values) for name, values in arrays.items() if values.dtype.kind == "f"}
    return {"size": len(parts), "first": [], "parts": parts}


def _of_matrix(matrix: Any) -> Summary:
    return {"size": list(matrix.shape), "first": [], "parts": {"X": _of_numbers(matrix[:, :SUMMARISED_ROWS])}}


def _of_h5ad(path: Path) -> Summary:
    import h5py

    with h5py.File(path) as file:
        return _of_matrix(file["X"])


def _of_zarr(path: Path) -> Summary:
    import zarr

    return _of_matrix(zarr.open_array(path / "X", mode="r"))


_SUMMARISERS: dict[str, Callable[[Path], Summary]] = {
    ".csv": partial(_of_table, separator=","),
    ".tsv": partial(_of_table, separator="\t"),
    ".npz": _of_model,
    ".h5ad": _of_h5ad,
    ".zarr": _of_zarr,
}
