"""A sample sheet or an annotation in an R file."""

from pathlib import Path

import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.io._r_files.objects import read_objects


def read_r_frame(path: Path, role: str) -> pd.DataFrame:
    """The file's one data frame."""
    objects = read_objects(path)
    if len(objects) == 1 and not (only := next(iter(objects.values()))).is_table:
        objects = only.items or objects
    tables = {name: value for name, value in objects.items() if value.is_table}
    if len(tables) != 1:
        held = listing(tables) if tables else "none"
        raise InputError(f"As {role}, {path} must hold one data frame, and it holds {held}.")
    return next(iter(tables.values())).table()
