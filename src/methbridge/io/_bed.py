"""Markers or regions as a BED file, for bedtools and genome browsers."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.results import written_files

_COLOURS = {"hyper": "202,0,32", "hypo": "5,113,176", ".": "110,110,110"}
_DETAILS = ("delta_beta", "effect", "fdr", "q_value", "n_sites", "gene", "promoter", "island")


def write_bed(
    markers: pd.DataFrame,
    path: str | Path,
    *,
    top: int | None = None,
    detail: bool | None = None,
    force: bool = False,
) -> Path:
    """Write markers or regions as a BED file, which bedtools and genome browsers open.

    The file is sorted by chromosome and position, and counts from 0. Its nine columns include the id, the
    score on a scale from 0 to 1,000, and a colour for the direction: red where methylation is higher in the
    cases or rises with the trait, and blue where it is lower. Markers without a position are left out with a
    warning.

    Parameters
    ----------
    markers
        A table of markers or of regions, such as `mb.tl.select` and `mb.tl.regions` return.
    path
        The file to write.
    top
        Write this many of the best rows. By default, all regions or the `selected` markers are written.
    detail
        Write UCSC's bedDetail format, which is the default for regions. A track line then states the
        contrast and the scale. Column 10 says `hyper` or `hypo`, and column 11 gives the effect, the error
        rate, and the gene, promoter and island where they are known.
    force
        Replace an earlier file. Without it, an existing file is an error.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_sites=3000)
    >>> markers = mb.tl.select(adata, case="case", control="control", method="moderated_t")
    >>> len(mb.io.write_bed(markers, "markers.bed", top=10).read_text().splitlines())
    10
    >>> regions = mb.tl.regions(adata, case="case", control="control")
    >>> mb.io.write_bed(regions, "regions.bed").read_text()[:20]
    'track type=bedDetail'
    """
    path, start = Path(path).expanduser(), "pos" if "pos" in markers else "start"
    if not {"chrom", start} <= set(markers):
        raise InputError(
            f"A BED file needs the columns 'chrom' and 'pos', or 'start' and 'end'. The table has "
            f"{listing(markers, 12)}."
        )
    if top is not None:
        markers = markers[markers["rank"] <= top] if "rank" in markers else markers.head(top)
    elif "selected" in markers:
        markers = markers[markers["selected"]]
    placed = markers.dropna(subset=["chrom", start])
    if len(placed) < len(markers):
        warn(f"{path.name} lacks {count(len(markers) - len(placed), 'marker')} without a position.")
    # A table that was read back from CSV has its ids as a column.
    column = "site" if start == "pos" else "region"
    ids = placed[column] if column in placed and placed.index.dtype.kind == "i" else placed.index.to_series()
    ids, signs = ids.astype(str), np.sign(_numbers(placed, "effect").fillna(_numbers(placed, "delta_beta")))
    # The markers of a cohort of regions have their ends only in their ids.
    ends = _numbers(placed, "end").fillna(ids.str.extract(r":\d+-(\d+)$", expand=False).astype(float))
    bounds = (placed[start] - 1).astype(np.int64), ends.fillna(placed[start]).astype(np.int64)
    direction = signs.map({1: "hyper", -1: "hypo"}).astype(object).where(signs.abs() == 1, ".")
    columns = [
        placed["chrom"].astype(str).str.replace(r'\s|"', "_", regex=True),
        *bounds,
        ids.str.replace(r'\s|"|^[=+\-@]', "_", regex=True),
        (1000 * _numbers(placed, "score").fillna(1).clip(0, 1)).round().astype(int),
        pd.Series(".", placed.index),
        *bounds,
        direction.map(_COLOURS),
    ]
    has_detail = start == "start" if detail is None else detail
    columns += [direction, _details(placed)] if has_detail else []
    table = pd.DataFrame({at: each.to_numpy() for at, each in enumerate(columns)}).sort_values([0, 1, 2])
    with (
        written_files(path.parent, [path.name], force=force) as stage,
        (stage / path.name).open("w", encoding="utf-8", newline="") as stream,
    ):
        stream.write(_track_line(placed, path) if has_detail else "")
        table.to_csv(stream, sep="\t", header=False, index=False, quoting=csv.QUOTE_NONE, lineterminator="\n")
    return path


def _numbers(table: pd.DataFrame, name: str) -> pd.Series:
    return table[name].astype(np.float64) if name in table else pd.Series(np.nan, table.index)


def _plain(value: object) -> str:
    """Without what would end a field, or be markup on a browser's page."""
    return f"{value:.4g}" if isinstance(value, float) else re.sub(r'[\s"<>]', " ", str(value))


def _details(table: pd.DataFrame) -> pd.Series:
    known = table.filter(_DETAILS).to_dict("records") or [{}] * len(table)
    return pd.Series(
        [
            " ".join(f"{name}={_plain(cell)}" for name, cell in row.items() if pd.notna(cell)) or "."
            for row in known
        ],
        dtype=object,
    )


def _track_line(table: pd.DataFrame, path: Path) -> str:
    stated = {"variable": "{}:", "contrast": "{},", "effect_scale": "effect in {},"}
    words = [
        form.format(" or ".join(map(_plain, values)))
        for name, form in stated.items()
        if name in table and len(values := table[name].dropna().unique())
    ]
    description = " ".join([*words, "hyper in red, hypo in blue"])
    return f'track type=bedDetail name="{_plain(path.stem)}" description="{description}" itemRgb="On"\n'
