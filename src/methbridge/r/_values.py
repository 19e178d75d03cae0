"""Values that Python has no plain type for, on their way to R."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Matrix:
    """An R matrix with dimnames. A DataFrame would arrive as a data.frame."""

    values: NDArray[Any]
    rows: pd.Index | None = None
    columns: pd.Index | None = None


@dataclass(frozen=True, eq=False)
class Arguments:
    """The arguments of a call: an R list of which only some items have names."""

    positional: list[Any]
    named: Mapping[str, Any]
