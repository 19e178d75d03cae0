"""A folder, or a list, of per-sample files: which kind they are, and which of them to read."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.io._per_sample.calls import FORMATS, CallFormat, call_format
from methbridge.io._samples.files import SampleFiles, sample_name
from methbridge.io.files import open_text, plain_name, suffix

Kind = TypeVar("Kind")
# What Bismark, the GDC and people leave beside the data.
_BYSTANDER = re.compile(
    r".*(m-bias|splitting_report|_[sp]e_report|summary|readme|manifest|annotations\.txt|sample_?sheet|\.parcel).*"
    r"|(cpg|chg|chh)_(context|c?t?o[tb])_.*\.txt"
    r"|.*\.(log|html?|pdf|png|jpe?g|bam|bai|tbi|csi|fastq|fq|fa|md5|json|xml|tar|md|sh|py|r|gtf|gff3?|h5ad|rds)",
    re.IGNORECASE,
)
_CALL_SUFFIXES = (".cov", ".bedgraph", ".bedmethyl", ".methylkit")


def recognise(
    files: list[Path], kind_of: Callable[[Path], Kind | None], named: set[Path]
) -> dict[Path, Kind]:
    """The files that `kind_of` knows. Of the others, those that look like data are errors or are named."""
    known, failures = {}, {}
    for path in files:
        is_data = path in named or suffix(path) in _CALL_SUFFIXES
        if is_data or not _BYSTANDER.fullmatch(plain_name(path)):
            try:
                if (kind := kind_of(path)) is None:
                    raise InputError(f"{path} is not in the format of the other samples' files.")
                known[path] = kind
            except InputError as error:
                failures[path] = error
    if not known:
        return {}
    # A broken file must not pass for a stray one, or its sample would be lost without a word.
    endings = {*_CALL_SUFFIXES, *(plain_name(path).removeprefix(sample_name(path)).lower() for path in known)}
    for path, failure in failures.items():
        if path in named or (
            plain_name(path).removeprefix(sample_name(path)).lower() in endings - {".txt", ".csv", ".tsv"}
        ):
            raise failure
    if failures:
        warn(
            f"Passed over {count(len(failures), 'file')} of no known format: "
            f"{listing(path.name for path in failures)}."
        )
    return known


def samples_of_calls(files: list[Path], named: set[Path]) -> tuple[list[SampleFiles], dict[Path, CallFormat]]:
    """Where a tool has written one sample in several formats, the richest is read."""
    formats = recognise(files, call_format, named)
    best = {
        sample_name(path): kind
        for path, kind in sorted(formats.items(), key=lambda each: -FORMATS.index(each[1]))
    }
    chosen = [path for path, kind in formats.items() if kind is best[sample_name(path)]]
    if doubles := [path.name for path in formats if formats[path] is not best[sample_name(path)]]:
        warn(f"Not read, since their samples are also there in a richer format: {listing(doubles)}.")
    return [SampleFiles(sample_name(path), (path,)) for path in chosen], formats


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
