"""Which columns of numbers are samples, which are a sample's further measures, and which are neither."""

import re
from collections import defaultdict
from enum import Enum, auto

import numpy as np

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.contract import BETA_SLACK
from methbridge.io._samples.names import KnownSamples
from methbridge.io._summary import leave_out
from methbridge.io._tables.layout import Layout
from methbridge.io._tables.vocabulary import statistics

BETA, _PLAIN = "X", "plain"
# For each kind of value, its columns and the sample that each of them names.
Kinds = dict[str, dict[int, str]]
_SUFFIXES = {
    "detection_p": r"det(ection)?[ ._-]*p[ ._-]*(val(ue)?s?)?|p[ ._-]?val(ue)?s?|detection",
    "unmeth": r"un-?meth(ylated)?([ ._]*(signal|intensity))?|signal[ ._]?(a|cy3)|numTs",
    "meth": r"meth(ylated)?([ ._]*(signal|intensity))?|signal[ ._]?(b|cy5)|numCs",
    "coverage": r"cov(erage)?|depth",
    BETA: r"((avg|average)[ ._])?beta([ ._]?values?)?",
    "other": r"intensity|(avg_nbeads|bead_stderr)(_[ab])?|signal[ ._]?(red|grn)",
}
_KIND = "(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _SUFFIXES.items()) + ")"
# A heading without a sample, as in "Detection Pval" or pandas' "Detection Pval.2", is of the one before it.
_KIND_LAST = re.compile(rf"(?:(?P<sample>.*?)[ ._:-]+)??{_KIND}(\.\d+)?", re.IGNORECASE)
# methylKit numbers its samples, as in coverage1.
_KIND_FIRST = re.compile(rf"{_KIND}([ ._:-]+|(?<=rage|um[ct]s)(?=\d+$))(?P<sample>.+)", re.IGNORECASE)


class _Scale(Enum):
    FRACTIONS = auto()
    COUNTS = auto()
    OTHER = auto()
    UNCLEAR = auto()


def by_sample(
    layout: Layout, measured: list[int], known: KnownSamples
) -> tuple[list[str], dict[str, list[int]]]:
    """The samples, and for each kind of value their columns. A heading only suggests; the rest decides."""
    headings, numbers = layout.columns, {at: layout.numbers(at) for at in measured}
    listed = known.among(headings[at] for at in measured)
    scales = {at: _scale(values) for at, values in numbers.items()}
    kinds, results = _by_kind(headings, scales, listed), statistics(headings) - listed
    plain = {at: name for at, name in kinds.pop(_PLAIN, {}).items() if name not in results}
    certain = [at for at in plain if headings[at] in listed]
    usual = _usual_scale([scales[at] for at in certain or (*plain, *kinds[BETA])])
    plain = {
        at: name for at, name in plain.items() if name in listed or not _is_off_scale(numbers[at], usual)
    }
    if plain and not certain and _are_betas_of_samples(kinds, len(plain), known):
        plain = {}
    elif plain:
        plain |= {at: headings[at] for at in kinds.pop(BETA, {})}

    leading = BETA if plain or kinds[BETA] else "meth"
    if not (leaders := dict(sorted((plain or kinds.pop(leading, {})).items()))):
        raise InputError(
            f"{layout.path} has no betas or signals, only {listing(headings[at] for at in measured)}."
        )
    unread = kinds.pop("other", {})
    for kind in [kind for kind, columns in kinds.items() if not _places(leaders, columns)]:
        # What belongs to no sample is one itself, as COV_1 may be, if it is on the samples' scale.
        columns = kinds.pop(kind)
        if plain and kind != "detection_p":
            alike = {
                at: headings[at] for at in columns if columns[at] and not _is_off_scale(numbers[at], usual)
            }
            leaders = dict(sorted((leaders | alike).items()))
    values = {leading: list(leaders)} | {kind: _layer(layout, leaders, each) for kind, each in kinds.items()}
    used = {*unread, *(at for each in values.values() for at in each)}
    if unused := [headings[at] for at in measured if at not in used]:
        leave_out(f"Left out of {layout.path.name}, as they are no samples: columns {listing(unused, 12)}.")
    return [name or headings[at] for at, name in leaders.items()], values


def _by_kind(headings: list[str], scales: dict[int, _Scale], listed: set[str]) -> Kinds:
    """What each heading suggests, unless the sheet lists it as a sample or its values rule that out."""
    kinds: Kinds = defaultdict(dict)
    for at in scales:
        kind, name = (_PLAIN, headings[at]) if headings[at] in listed else _kind_and_sample(headings[at])
        kinds[kind][at] = name
    refuted = []
    if not kinds["unmeth"] and {*kinds["meth"].values()} & {*kinds["coverage"].values()}:
        # Beside their depths, "meth" are the methylated reads only if they are counts.
        if any(scales[at] in (_Scale.FRACTIONS, _Scale.OTHER) for at in kinds["meth"]):
            kinds[BETA] |= kinds.pop("meth")
    elif len(kinds["meth"]) != len(kinds["unmeth"]):
        refuted = [(kind, at) for kind in ("meth", "unmeth") for at in kinds[kind]]
    refuted += [
        (kind, at)
        for kind in ("meth", "unmeth", "coverage", "other")
        for at in kinds[kind]
        if scales[at] is _Scale.FRACTIONS
    ]
    for kind, at in refuted:
        kinds[kind].pop(at, None)
        kinds[_PLAIN][at] = headings[at]
    return kinds


def _kind_and_sample(heading: str) -> tuple[str, str]:
    spaced = " ".join(heading.split())
    match = len(spaced) < 500 and (_KIND_LAST.fullmatch(spaced) or _KIND_FIRST.fullmatch(spaced))
    if not match:
        return _PLAIN, heading
    return next(kind for kind in _SUFFIXES if match[kind]), match["sample"] or ""


def _are_fractions(values: np.ndarray) -> np.ndarray:
    return np.abs(values - 0.5) <= 0.5 + BETA_SLACK


def _scale(values: np.ndarray) -> _Scale:
    is_whole = (values == values.round()).all()
    if _are_fractions(values).all():
        return _Scale.UNCLEAR if is_whole else _Scale.FRACTIONS
    return _Scale.COUNTS if is_whole else _Scale.OTHER


def _usual_scale(scales: list[_Scale]) -> _Scale:
    """Of ids beside one sample, the sample's."""
    kinds = [each for each in (_Scale.FRACTIONS, _Scale.OTHER, _Scale.COUNTS) if each in scales]
    return max(kinds, key=scales.count, default=_Scale.UNCLEAR)


def _is_off_scale(values: np.ndarray, usual: _Scale) -> bool:
    """Whether a column is unlike the samples'. One odd value is a slip, and an error later."""
    if usual is _Scale.FRACTIONS:
        return bool((~_are_fractions(values)).sum() > max(len(values) / 4, 1))
    return usual is _Scale.OTHER and _scale(values) is _Scale.COUNTS and bool(np.median(values) > 100)


def _are_betas_of_samples(kinds: Kinds, n_plain: int, known: KnownSamples) -> bool:
    """Whether "Beta 1" is the betas of sample 1, and not a sample of beta cells beside "Alpha 1"."""
    names = set(kinds[BETA].values())
    others = {name for kind, columns in kinds.items() if kind != BETA for name in columns.values()}
    return bool(names & others or known.among(names) or n_plain == 1 < len(names))


def _places(leaders: dict[int, str], columns: dict[int, str]) -> list[int]:
    """The sample of each column: by name, or else the one that it follows. Empty if they are no samples'."""
    number_of = {" ".join(name.split()): number for number, name in enumerate(leaders.values()) if name}
    before = (np.searchsorted(list(leaders), list(columns)) - 1).clip(0).tolist()
    alternate = len(set(before)) == len(columns) >= min(len(leaders), 2)
    if not alternate and number_of.keys().isdisjoint(columns.values()):
        return []
    return [number_of.get(name, number) for name, number in zip(columns.values(), before, strict=True)]


def _layer(layout: Layout, leaders: dict[int, str], columns: dict[int, str]) -> list[int]:
    layer, names = [-1] * len(leaders), {" ".join(name.split()) for name in leaders.values()}
    placed = zip(columns, _places(leaders, columns), strict=False)
    # A column that names its sample goes before one that only follows it, such as a test's p-value.
    for at, number in sorted(placed, key=lambda each: columns[each[0]] not in names):
        if layer[number] < 0:
            layer[number] = at
        elif columns[at] in names:
            raise InputError(
                f"In {layout.path} it is unclear which sample {layout.columns[at]!r} belongs to."
            )
    return layer
