"""Values that Python has no plain type for, on their way to R."""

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
