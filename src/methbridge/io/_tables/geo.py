"""GEO's series matrix: a sample sheet in its header, and often the betas below."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.cohort.genome import UNKNOWN
from methbridge.illumina.platforms import platform_named
from methbridge.io._tables.dialect import read_head, split_line
from methbridge.io._tables.layout import Layout, find_layout
from methbridge.io.files import NOT_READ, PARQUET, SAVED, open_text, suffix

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_MAX_HEADER_LINES = 10_000
_FIELDS = {
    "geo_accession": "sample",
    "title": "title",
    "source_name_ch1": "source",
    "description": "description",
}


def is_series_matrix(path: Path) -> bool:
    if suffix(path) in (*PARQUET, *NOT_READ, *SAVED, ".idat"):
        return False
    with open_text(path) as stream:
        return stream.read(200).lstrip('"\n').startswith(("!Series_", "!Sample_"))


def read_header(path: Path) -> tuple[pd.DataFrame, str, bool]:
    """The sheet, the platform, and whether the table has values."""
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    platform, n_earlier = UNKNOWN, Counter[tuple[str, int]]()
    with open_text(path) as stream:
        for number, line in enumerate(stream):
            if number == _MAX_HEADER_LINES:
                raise InputError(f"{path} has over {number:,} lines above its table, which is the limit.")
            if line.startswith(_BEGIN):
                has_values = bool(next(stream, "")) and not next(stream, _END).startswith(_END)
                break
            field, *cells = split_line(line, "\t")
            field = field.lower().removeprefix("!sample_")
            if field == "platform_id" and cells:
                platform = platform_named(cells[0])
            for sample, cell in enumerate(cells):
                name, value = _FIELDS.get(field), cell
                # Where a sample lacks a characteristic its later ones move up, so cells go by their names.
                if field.startswith("characteristics"):
                    key, colon, rest = cell.partition(": " if ": " in cell else ":")
                    name, value = (key.strip(), rest.strip()) if colon else ("characteristics", cell)
                    name = f"{name} (characteristic)" if name in _FIELDS.values() else name
                if name and value:
                    columns[name + "+" * n_earlier[name, sample]][sample] = value
                    n_earlier[name, sample] += 1
        else:
            raise InputError(f"{path} is truncated: it ends before its table.")
    if "sample" not in columns:
        raise InputError(f"{path} names no samples: it has no tab-separated line !Sample_geo_accession.")
    sheet = pd.DataFrame({"sample": columns.pop("sample"), **columns}, dtype=object).sort_index()
    return sheet, platform, has_values


def table_layout(path: Path) -> Layout:
    return replace(find_layout(read_head(path), ["ID_REF"]), last_line=_END)
