"""Which rows of a file of calls are of the wanted context and modification."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from methbridge._runtime.errors import InputError
from methbridge.cohort.cytosines import CONTEXTS, CPG, Cytosines
from methbridge.io._per_sample.call_formats import CallLayout
from methbridge.io._samples.names import sample_name
from methbridge.io.files import plain_name

_CONTEXT_BASES = {CPG: "CP?G", "CHG": "C[ACTHW]G", "CHH": "C[ACTHW]{2}", "CH": "C[ACTHW]"}
# The SAM specification's codes and ChEBI's numbers, modbam2bed's names, and modkit's motifs after either.
_CODE = re.compile(r"(?P<code>[a-zACGTN]|\d{5,6}|\d[a-z]{1,3}[ACGTUc])(,(?P<motif>\w+),\d+)?")
# The best first. modkit calls any modification of cytosine C, where it was asked to combine them.
_CODES = {"5mC": ("m", "5mC", "5mc", "27551", "C"), "5hmC": ("h", "5hmC", "5hmc", "76792")}
# Lower is better. A file may hold the same calls twice, as by haplotype and in total.
Rank = tuple[int, bool, bool]


def _context_of(bases: str, *, begins_before: bool = False) -> str | None:
    """None where a base is unknown. NOMe-seq gives the base before too, and a GC is the enzyme's work."""
    before = "[ACTH]" if begins_before else "H?"
    return next((name for name, own in _CONTEXT_BASES.items() if re.match(before + own, bases.upper())), None)


def stated_context(path: Path, layout: CallLayout) -> str | None:
    """What a file's name or track line says. Most formats have no column for it."""
    added = plain_name(path).replace(sample_name(path), "", 1)
    said = re.findall("(CH[GH]|CpG) methylation", layout.title)
    said += re.findall(r"(?i)(?<![a-z])(CH[GH]|CpG)(?![a-z])", added)
    return max(filter(None, map(_context_of, said)), key=CPG.__ne__, default=None)


def has_context(path: Path, layout: CallLayout, wanted: str) -> bool:
    """Whether a file may hold calls in that context. One that does not tell is taken to hold CpGs."""
    if stated := stated_context(path, layout):
        return stated in CONTEXTS[wanted]
    return wanted == CPG or "context" in layout.fields or "," in layout.first_row.get("code", "")


class RowFilter:
    """Picks the wanted rows from one chunk of a file after another, and counts the others by kind."""

    def __init__(self, wanted: Cytosines, path: Path) -> None:
        self._wanted, self._path = wanted, path
        self._contexts = set[str]()
        self.passed_over = Counter[str]()

    def by_context(self, table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The wanted rows, and those that are not of CpGs."""
        if "context" not in table:
            return table, table.clear()
        self._contexts.update(_levels(table, "context"))
        self._require(self._contexts, "context", r"cpg|[acgthnw]+|-+", "CG, CHG and CHH")
        firsts, seconds = ({name[at : at + 1] for name in self._contexts} for at in (0, 1))
        begins_before = seconds == {"C"} != firsts and min(map(len, self._contexts)) > 3
        kinds = {name: _context_of(name, begins_before=begins_before) for name in self._contexts}
        wanted, not_cpg = (
            [name for name in kinds if kinds[name] in CONTEXTS[context]]
            for context in (self._wanted.context, "CH")
        )
        others = {name: kinds[name] or "other contexts" for name in kinds if name not in wanted}
        return self._without(table, "context", others), table.filter(pl.col("context").is_in(not_cpg))

    def by_code(self, table: pl.DataFrame) -> tuple[Rank, pl.DataFrame]:
        """The rows of the best code for the modification, and of both haplotypes together."""
        codes, known = _levels(table, "code"), _CODES[self._wanted.modification]
        parsed = list(filter(None, map(_CODE.fullmatch, codes)))
        ranks = {
            each[0]: (known.index(each["code"]), bool(each["motif"]))
            for each in parsed
            if each["code"] in known
            and (not each["motif"] or _context_of(each["motif"]) in CONTEXTS[self._wanted.context])
        }
        best = min(ranks.values(), default=(len(known), False))
        # ENCODE's files have a name of any kind in the place of the code.
        if ranks or len(parsed) == len(codes):
            kinds = dict.fromkeys(codes, "other codes") | {each[0]: _kind_of(each) for each in parsed}
            others = {name: kind for name, kind in kinds.items() if ranks.get(name) != best}
            table = self._without(table, "code", others)
        if len(haplotypes := _levels(table, "haplotype")) > 1:
            self._require(haplotypes, "haplotype", r"total|hap\d", "Total, hap1 and hap2")
        if totals := [name for name in haplotypes if name.lower() == "total"]:
            table = table.filter(pl.col("haplotype").is_in(totals))
        return (*best, not totals), table

    def _without(self, table: pl.DataFrame, column: str, kinds: dict[str, str]) -> pl.DataFrame:
        if not kinds:
            return table
        for name, n_rows in table[column].value_counts().rows():
            if name in kinds:
                self.passed_over[kinds[name]] += n_rows
        return table.filter(~pl.col(column).is_in(list(kinds)))

    def _require(self, names: Iterable[str], noun: str, pattern: str, expected: str) -> None:
        if unknown := sorted(name for name in names if not re.fullmatch(pattern, name, re.I | re.ASCII)):
            raise InputError(f"{self._path} has the {noun} {unknown[0]!r}, which is none of {expected}.")


def _levels(table: pl.DataFrame, name: str) -> list[str]:
    return sorted(table[name].unique().to_list()) if name in table else []


def _kind_of(code: re.Match[str]) -> str:
    name = next((name for name, codes in _CODES.items() if code["code"] in codes), f"code {code['code']!r}")
    return f"{name} in {code['motif']}" if code["motif"] else name
