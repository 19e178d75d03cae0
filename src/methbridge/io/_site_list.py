"""Lists of sites, such as the published masks."""

import re
from pathlib import Path

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.io._sites.annotation import read_annotation
from methbridge.io._tables.vocabulary import SITE_ID
from methbridge.io.files import open_text


def read_site_list(path: str | Path) -> pd.Index:
    """The first id on each line of a file. Of a manifest with a column such as `MASK_general`, the masked."""
    path = Path(path).expanduser()
    with open_text(path) as stream:
        text = stream.read()
    if re.search(r"(?i)[\t,;]\"?(masked|m(ask)?_general)\b", text[:20_000]):
        sites = read_annotation(path).sites
        return sites.index[sites["masked"]]
    rows = [
        cells for line in text.splitlines() if (cells := re.findall(r"[^\s,;|\"']+", line)) and line[0] != "#"
    ]
    if not rows:
        raise InputError(f"{path} lists no sites.")
    if len(rows) == 1:
        return pd.Index(rows[0])
    return pd.Index([next(filter(SITE_ID.fullmatch, cells), cells[0]) for cells in rows])
