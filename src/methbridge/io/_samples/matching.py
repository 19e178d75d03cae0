"""The one rule by which a sheet's rows find their samples, be those a table's columns or files.

A cell names a sample under the first of `_RULES` that finds one. The column that names the most samples holds
the ids. A row that fits two samples, or a sample that fits two rows, is never settled by choosing.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple

from methbridge._runtime.errors import InputError, listing
from methbridge.illumina.chips import SENTRIX
from methbridge.io._samples.names import loose, without_endings
from methbridge.io._samples.tcga import barcode_levels

_IDENTIFIER = re.compile(rf"(?<![a-z])(gsm|[sed]r[rx])\d+|{SENTRIX.pattern}", re.IGNORECASE)
_LEADING_ACCESSION = re.compile(r"^GSM\d+[_.]")


class _Rule(NamedTuple):
    """A cell and a name fit if they share a key."""

    words: str
    of_name: Callable[[str], Collection[str]]
    of_cell: Callable[[str], Collection[str]]


def _bare_names(text: str) -> set[str]:
    bare = without_endings(PureWindowsPath(text).name or text)
    return {loose(bare), loose(_LEADING_ACCESSION.sub("", bare))}


def _identifiers(text: str) -> set[str]:
    return {loose(found[0]) for found in _IDENTIFIER.finditer(text)}


def _beginnings(name: str) -> set[str]:
    whole = {loose(name), loose(_LEADING_ACCESSION.sub("", name))}
    return {each[:at] for each in whole for at, letter in enumerate(each) if letter == "."}


def _barcode_keys(text: str, own: str, within: str) -> list[str]:
    levels = barcode_levels(text)
    return [*(own + level for level in levels[-1:]), *(within + level for level in levels)]


_RULES = _, _, _, _, _BY_BARCODE, _BY_BEGINNING = (
    _Rule("name", lambda name: [name], lambda cell: [cell]),
    _Rule(
        "name, apart from letter case and punctuation",
        lambda name: [loose(name)],
        lambda cell: [loose(cell), loose(cell.removesuffix(".0"))],
    ),
    _Rule("accession or chip position", _identifiers, _identifiers),
    _Rule(
        "name, apart from folders and file endings",
        _bare_names,
        lambda cell: [loose(without_endings(PureWindowsPath(cell).name or cell))],
    ),
    # Either barcode may be the shorter, as a patient's is.
    _Rule(
        "TCGA barcode", lambda name: _barcode_keys(name, "<", ">"), lambda cell: _barcode_keys(cell, ">", "<")
    ),
    _Rule("the beginning of the name", _beginnings, lambda cell: [loose(cell)]),
)


@dataclass(eq=False)
class Match:
    """`samples` has the numbers of the samples that each of a column's `cells` names, by `rules`."""

    column: str
    cells: list[str]
    samples: dict[str, list[int]] = field(default_factory=dict)
    rules: list[_Rule] = field(default_factory=list)

    @property
    def by_row(self) -> list[list[int]]:
        return [self.samples.get(cell, []) for cell in self.cells]

    @property
    def named(self) -> set[int]:
        return {number for numbers in self.samples.values() for number in numbers}

    @property
    def score(self) -> int:
        return min(len(self.samples), len(self.named))

    @property
    def words(self) -> str:
        return "; or by ".join(rule.words for rule in self.rules)

    @property
    def is_by_barcode(self) -> bool:
        """Then a row is for each sample of its patient, and many patients have none."""
        return _BY_BARCODE in self.rules

    def extend(self, rule: _Rule, index: dict[str, set[int]], names: Sequence[Sequence[str]]) -> None:
        """Match by `rule` those cells and samples that are still free."""
        taken, n_matched = self.named, len(self.samples)
        # Of S1 and S1_2, the longer has the first claim on S1_2_R1.
        for cell in sorted({*self.cells} - {"", *self.samples}, key=len, reverse=True):
            found = {number for key in rule.of_cell(cell) for number in index.get(key, ())} - taken
            if found := {number for number in found if not _differ_in_sign(cell, names[number][0])}:
                self.samples[cell] = sorted(found)
                if rule is _BY_BEGINNING:
                    taken |= found
        if len(self.samples) > n_matched:
            self.rules.append(rule)

    def add_namesakes(self, names: Sequence[Sequence[str]]) -> None:
        """A bare accession or chip position also fits any free sample that holds it."""
        taken, free = self.named, defaultdict(list)
        for number, aliases in enumerate(names):
            for key in () if number in taken else _identifiers(aliases[0]):
                free[key].append(number)
        for cell, numbers in self.samples.items():
            self.samples[cell] = sorted([*numbers, *free[loose(cell)]])


def _differ_in_sign(cell: str, name: str) -> bool:
    """CD34+ is not CD34-, though R makes one name of them."""
    return any({a, b} == {"+", "-"} for a, b in zip(cell, name, strict=False))


def best_match(
    columns: dict[str, list[str]], names: Sequence[Sequence[str]], id_columns: Sequence[str], where: str
) -> Match:
    """`names` has each sample's name, then its other names. `id_columns` are headed as ids, and win a tie."""
    matches = [Match(column, cells) for column, cells in columns.items()]
    for rule in _RULES:
        index = defaultdict(set)
        for number, aliases in enumerate(names):
            for key in (key for alias in aliases for key in rule.of_name(alias)):
                index[key].add(number)
        for match in matches if index else ():
            # Beside whole names, S3_old is another sample than S3. A label may begin a name by chance.
            is_of_ids = match.column in id_columns or (match is matches[0] and not id_columns)
            if rule is not _BY_BEGINNING or (is_of_ids and not match.samples):
                match.extend(rule, index, names)
        whole = [each.column for each in matches if each.score == min(len(names), len(each.cells))]
        if whole and (not id_columns or {*whole} & {*id_columns}):
            break
    most = max(match.score for match in matches)
    best = {match.column: match for match in matches if match.score == most}
    if usual := [best[column] for column in id_columns if column in best]:
        return usual[0]
    first, *others = best.values()
    if any(other.by_row != first.by_row for other in others):
        raise InputError(
            f"Columns {listing(best)} of {where} could each hold the sample ids; name one 'sample'."
        )
    return first


def names_any(cell: str, names: Sequence[Sequence[str]]) -> bool:
    """Whether `cell` is the name of one of these samples, whole or but for its file's ending."""
    keys = {
        key for aliases in names for alias in aliases for rule in _RULES[:-1] for key in rule.of_name(alias)
    }
    return any(key in keys for rule in _RULES[:-1] for key in rule.of_cell(cell))
