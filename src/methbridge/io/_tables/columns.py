"""What each column of a table holds: the ids, a sample's betas, its signals, or something else."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.names import casefold, find_column
from methbridge.io._tables.layout import MISSING, NUMBER, Layout
from methbridge.io._tables.vocabulary import FACTS, SITE_COLUMNS, SITE_ID, describes_sites

BETA = "X"
_SUFFIXES = {
    "detection_p": r"det(ection)?[ ._-]*p[ ._-]*(val(ue)?s?)?|p[ ._-]?val(ue)?s?|detection",
    "unmeth": r"un-?meth(ylated)?([ ._]*(signal|intensity))?|signal[ ._]?(a|cy3)",
    "meth": r"meth(ylated)?([ ._]*(signal|intensity))?|signal[ ._]?(b|cy5)",
    "coverage": r"cov(erage)?|depth",
    BETA: r"((avg|average)[ ._])?beta([ ._]?values?)?",
    "other": r"intensity|(avg_nbeads|bead_stderr)(_[ab])?|signal[ ._]?(red|grn)",
}
_KIND = "(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _SUFFIXES.items()) + ")"
# A heading without a sample, as in "Detection Pval" or pandas' "Detection Pval.2", is of the one before it.
_KIND_LAST = re.compile(rf"(?:(?P<sample>.*?)[ ._:-]+)??{_KIND}(\.\d+)?", re.IGNORECASE)
_KIND_FIRST = re.compile(rf"{_KIND}[ ._:-]+(?P<sample>.+)", re.IGNORECASE)
_UNNAMED = re.compile(r"|unnamed\d+(\d*)|x\d?|v1|index|indexlevel\d|row(names?)?|no")


@dataclass(frozen=True)
class Columns:
    """Positions in a row. `values` has, for `X` and each layer, the column of each name in `names`, or -1.

    `ids` is None where chromosome and position stand in for ids. `facts` describe the rows.
    """

    ids: int | None
    facts: dict[str, int]
    names: list[str]
    values: dict[str, list[int]]
    rows_are_samples: bool


def find_columns(layout: Layout, sample_ids: Collection[str]) -> Columns:
    """`sample_ids` help to tell which way the table lies, where the site ids do not."""
    headings = layout.columns
    if _share(headings, SITE_ID) > 0.5:
        is_value = [bool(SITE_ID.fullmatch(name)) for name in headings]
        others = [at for at in range(len(headings)) if not is_value[at]]
        # An unusual id between usual ones is still a site. One after them may be a label.
        sites = np.flatnonzero(is_value)
        others = [at for at in others if not (sites[0] < at < sites[-1] and _holds_fractions(layout, at))]
        return _samples_as_rows(layout, others, sample_ids)
    if len(headings) < 30 and {"sentrixid", "samplegroup", "condition"} & set(map(casefold, headings)):
        raise InputError(f"{layout.path} looks like a sample sheet; pass it as samples= (--samples).")
    cells = [_cells(layout, at) for at in range(len(headings))]
    if all(NUMBER.fullmatch(name) or name in MISSING for name in headings[1:]) and not all(
        name.isdigit() for name in headings[1:]
    ):
        raise InputError(
            f"{layout.path} has no header: its first row holds values, such as {listing(headings[1:4])}."
        )
    skipped = [
        at
        for at in range(min(3, len(headings) - 2))
        if _is_row_number(headings[at], cells[at], cells[at + 1 :])
    ]
    ids = _id_column(layout, cells, skipped)
    if ids is not None and _share(cells[ids], SITE_ID) < 0.5:
        listed = (
            sum(name in sample_ids for name in names[:50]) / max(len(names[:50]), 1)
            for names in (cells[ids], headings[1:])
        )
        if next(listed) > next(listed):
            return _samples_as_rows(
                layout, [at for at in range(len(headings)) if at <= ids or _is_text(cells[at])], sample_ids
            )

    rest = [at for at in range(len(headings)) if at != ids and at not in skipped]
    facts = [at for at in rest if describes_sites(headings[at]) and headings[at] not in sample_ids]
    if unknown := [at for at in rest if at not in facts and _is_text(cells[at])]:
        warn(
            f"Left out of {layout.path.name}, as they hold text: columns "
            f"{listing(headings[at] for at in unknown)}."
        )
    measured = [at for at in rest if at not in facts and at not in unknown]
    if not measured:
        raise InputError(f"{layout.path} has no column of methylation values; it has {listing(headings, 8)}.")
    if unnamed := [at for at in measured if not headings[at]]:
        raise InputError(f"Column {unnamed[0] + 1} of {layout.path} has values and no heading.")
    names, values = _by_sample(layout, measured)
    return Columns(ids, {headings[at]: at for at in facts}, names, values, rows_are_samples=False)


def _cells(layout: Layout, at: int) -> list[str]:
    return [row[at] for row in layout.first_rows[:50] if at < len(row) and row[at] not in MISSING]


def _share(texts: list[str], pattern: re.Pattern[str]) -> float:
    texts = texts[:: max(len(texts) // 200, 1)]
    return sum(bool(pattern.fullmatch(text)) for text in texts) / max(len(texts), 1)


def _is_text(cells: list[str]) -> bool:
    return bool(cells) and not any(
        NUMBER.fullmatch(cell.strip("<>% ")) or "inf" in cell.lower() for cell in cells
    )


def _holds_fractions(layout: Layout, at: int) -> bool:
    cells = _cells(layout, at)
    return all(NUMBER.fullmatch(cell) and abs(float(cell.replace(",", "."))) <= 1 for cell in cells) and not (
        cells and all(map(str.isdigit, cells))
    )


def _is_row_number(heading: str, cells: list[str], later: list[list[str]]) -> bool:
    """pandas and R write their row numbers in front of the ids."""
    numbers = [cell.removesuffix(".0") for cell in cells]
    return bool(
        _UNNAMED.fullmatch(casefold(heading))
        and all(map(str.isdigit, numbers))
        and all(int(a) != int(b) for a, b in pairwise(numbers))
        and any(map(_is_text, later[:3]))
    )


def _id_column(layout: Layout, cells: list[list[str]], skipped: list[int]) -> int | None:
    headings, candidates = layout.columns, [at for at in range(len(cells)) if at not in skipped]
    named = [at for name in SITE_COLUMNS for at in candidates if casefold(headings[at]) == casefold(name)]
    named.sort(key=lambda at: not _is_text(cells[at]))
    alike = [
        at for at in candidates if _share(cells[at], SITE_ID) > 0.5 and "snp" not in casefold(headings[at])
    ]
    placed = find_column(headings, *FACTS["chrom"]) and find_column(headings, *FACTS["pos"], *FACTS["start"])
    if placed and not (named or alike) and describes_sites(headings[candidates[0]]):
        return None
    texts = [at for at in candidates if _is_text(cells[at]) and _UNNAMED.fullmatch(casefold(headings[at]))]
    return next(iter([*(at for at in named if at in alike), *alike, *named, *texts, *candidates]))


def _samples_as_rows(layout: Layout, others: list[int], sample_ids: Collection[str]) -> Columns:
    def likeness_to_ids(at: int) -> tuple[bool, bool, bool]:
        cells = _cells(layout, at)
        is_named = casefold(layout.columns[at]) in ("sample", "sampleid", "samplename", "id")
        return (
            any(cell in sample_ids for cell in cells) and len(set(cells)) == len(cells),
            is_named,
            (_is_text(cells) and len(set(cells)) == len(cells)),
        )

    if not others:
        raise InputError(f"{layout.path} has a row for each sample, and no column that names them.")
    ids = max(others, key=likeness_to_ids)
    facts = {
        layout.columns[at]: at
        for at in others
        if at != ids and not _UNNAMED.fullmatch(casefold(layout.columns[at]))
    }
    sites = sorted(set(range(len(layout.columns))) - set(others))
    return Columns(ids, facts, [layout.columns[at] for at in sites], {BETA: sites}, rows_are_samples=True)


def _by_sample(layout: Layout, measured: list[int]) -> tuple[list[str], dict[str, list[int]]]:
    """The samples, and for each kind of value their columns."""
    parsed = {at: _kind_and_sample(layout.columns[at]) for at in measured}
    counts = Counter(kind for kind, _ in parsed.values())
    # A sample may be called "Methylated control" or "INS beta". Only a pattern over the table counts.
    real = {kind for kind, n in counts.items() if 4 * n >= counts[None]} - {None}
    real -= set() if counts["meth"] == counts["unmeth"] else {"meth", "unmeth"}
    real -= {BETA} if counts[BETA] < counts[None] else set()
    parsed = {at: found if found[0] in real else (None, layout.columns[at]) for at, found in parsed.items()}
    # One p-value a site, beside several samples, is a test's result and no sample's.
    if counts["detection_p"] == 1 < counts[None]:
        parsed = {
            at: found
            for at, found in parsed.items()
            if _kind_and_sample(layout.columns[at]) != ("detection_p", "")
        }
    kinds = {kind for kind, _ in parsed.values()}
    leading = BETA if BETA in kinds else None if None in kinds else "meth"
    if BETA in kinds and (strays := [name for kind, name in parsed.values() if kind is None]):
        warn(f"Left out of {layout.path.name}, as they are no betas: columns {listing(strays)}.")
    leaders = [at for at, (kind, _) in parsed.items() if kind == leading]
    if not leaders:
        raise InputError(
            f"{layout.path} has no betas or signals, only {listing(layout.columns[at] for at in measured)}."
        )

    names = [parsed[at][1] or layout.columns[at] for at in leaders]
    place = {" ".join(name.split()): number for number, name in enumerate(names)}
    values = {leading or BETA: leaders}
    for at, (kind, name) in parsed.items():
        if kind not in (leading, None, "other"):
            columns = values.setdefault(kind or BETA, [-1] * len(names))
            before = max(int(np.searchsorted(leaders, at)) - 1, 0)
            number = place.get(" ".join(name.split()), before)
            if columns[number] >= 0:
                raise InputError(
                    f"In {layout.path} it is unclear which sample {layout.columns[at]!r} belongs to."
                )
            columns[number] = at
    return names, values


def _kind_and_sample(heading: str) -> tuple[str | None, str]:
    spaced = " ".join(heading.split())
    match = _KIND_LAST.fullmatch(spaced) or _KIND_FIRST.fullmatch(spaced)
    if match is None:
        return None, heading
    return next(kind for kind in _SUFFIXES if match[kind]), match["sample"] or ""
