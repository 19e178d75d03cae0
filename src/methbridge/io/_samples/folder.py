"""A folder, or a list, of per-sample files: which kind they are, and which of them to read."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from methbridge._runtime.errors import InputError, count, listing
from methbridge.cohort.cytosines import CPG
from methbridge.io._per_sample.call_formats import FORMATS, MERGED_COVERAGE, CallLayout
from methbridge.io._per_sample.call_kinds import has_context, stated_context
from methbridge.io._samples.files import SampleFiles, named_by_folder
from methbridge.io._samples.names import sample_name
from methbridge.io._summary import leave_out
from methbridge.io.files import open_text, plain_name, suffix

Kind = TypeVar("Kind")


def recognise(
    files: list[Path], kind_of: Callable[[Path], Kind | None], named: set[Path]
) -> dict[Path, Kind]:
    """The files that `kind_of` knows. Of the others, those that look like data are errors or are named."""
    known, failures = {}, {}
    for path in files:
        try:
            if (kind := kind_of(path)) is None:
                raise InputError(f"{path} is not in the format of the other samples' files.")
            known[path] = kind
        except InputError as error:
            failures[path] = error
    if not known:
        return {}
    # A broken file must not pass for a stray one, or its sample would be lost without a word.
    endings = {ending for path in known for ending in _endings(path)} - {"", ".txt", ".csv", ".tsv"}
    for path, failure in failures.items():
        if path in named or not endings.isdisjoint(_endings(path)):
            raise failure
    if failures:
        leave_out(
            f"Passed over {count(len(failures), 'file')} of no known format: "
            f"{listing(path.name for path in failures)}."
        )
    return known


def _endings(path: Path) -> tuple[str, str]:
    return suffix(path), plain_name(path).removeprefix(sample_name(path)).lower()


def samples_of_calls(
    layouts: dict[Path, CallLayout], context: str, *, merge_strands: bool
) -> list[SampleFiles]:
    """Of a sample's files, those with all its calls in the `context`, in the richest format."""

    def rank(path: Path) -> tuple[int, ...]:
        layout = layouts[path]
        return (
            not has_context(path, layout, context),
            bool(layout.other_values),
            layout.first_row.get("haplotype", "total").lower() != "total",
            layout.format is MERGED_COVERAGE and not merge_strands,
            FORMATS.index(layout.format),
            layout.spans_cpgs != merge_strands,
            "context" in layout.fields and stated_context(path, layout) is None,
        )

    groups = defaultdict[str, list[Path]](list)
    for file in named_by_folder([SampleFiles(sample_name(path), (path,)) for path in layouts]):
        groups[file.name] += file.paths
    best = {name: min(map(rank, paths)) for name, paths in groups.items()}
    if lacking := [name for name in best if best[name][0]]:
        advice = (
            "Their names or track lines say CHG or CHH; choose one with context= (--context)."
            if context == CPG
            else "A file without a column of contexts must have CHG or CHH in its name, as in s1_CHH.cov."
        )
        raise InputError(f"No file of {listing(lacking)} is known to hold calls in {context}. {advice}")
    samples = [
        SampleFiles(
            name,
            *(tuple(path for path in paths if (rank(path) == best[name]) is kept) for kept in (True, False)),
        )
        for name, paths in groups.items()
    ]
    if spare := [path.name for sample in samples for path in sample.spare]:
        leave_out(f"Not read, since another file has their samples' calls in {context}: {listing(spare)}.")
    return samples


def illumina_sheet(files: list[Path]) -> Path | None:
    """The sample sheet that lies among IDAT files, if there is one."""
    sheets = []
    for path in files:
        with suppress(InputError):
            if suffix(path) == ".csv":
                with open_text(path) as stream:
                    if re.search(r"(?i)sentrix|basename", stream.read(4096)):
                        sheets.append(path)
    if len(sheets) > 1:
        raise InputError(
            f"{listing(path.name for path in sheets)} could each be the sheet; pass one as samples=."
        )
    return next(iter(sheets), None)
