"""Cohorts that have files for each sample, and the sheet's rows that go with them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import pandas as pd

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.names import find_column, require_unique
from methbridge.illumina.chips import SENTRIX
from methbridge.io._samples.sheet import ID_COLUMNS, Sheet, sentrix_ids, typed_columns, without_row_numbers
from methbridge.io.files import plain_name

MAX_FILES = 200_000
# What tools append to a sample's name.
_ENDINGS = re.compile(
    r"([._-](txt|tsv|csv|idat|grn|red|cov|bed|bedgraph|bedmethyl|methylkit|bismark|bismark_bt2|bismark_hisat2|pe|se"
    r"|deduplicated|cpg|mycpg|cx|report|cytosinereport|fastq|fq|trimmed|val_1|zero|methylation_array|sesame"
    r"|level3betas))+$",
    re.IGNORECASE,
)
_ACCESSION = re.compile(r"(GSM|[SED]RR)\d+")


@dataclass(frozen=True)
class SampleFiles:
    name: str
    paths: tuple[Path, ...]

    @property
    def aliases(self) -> set[str]:
        """The names by which a sheet may refer to the sample."""
        stem = sample_name(self.paths[0])
        found = (pattern.search(stem) for pattern in (SENTRIX, _ACCESSION))
        names = [self.name, stem, *(match[0] for match in found if match), re.sub(r"^GSM\d+_", "", stem)]
        return {name.casefold() for name in names}


def sample_name(path: Path) -> str:
    return _ENDINGS.sub("", plain_name(path)) or path.name


def files_under(paths: Iterable[Path]) -> list[Path]:
    """The files named, and those in the folders named. Hidden ones, such as macOS adds, are passed over."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        for file in path.rglob("[!.]*") if path.is_dir() else [path]:
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts):
                files.append(file)
            if len(files) > MAX_FILES:
                raise InputError(f"{path} holds over {MAX_FILES:,} files, which is too many for one cohort.")
    return sorted(set(files))


def match_sheet(samples: list[SampleFiles], sheet: Sheet | None) -> tuple[list[SampleFiles], pd.DataFrame]:
    """The samples that the sheet lists, and their rows. A row with no file, or with two, is an error."""
    rows = pd.DataFrame(index=range(len(samples)))
    if sheet is not None:
        samples, rows = _listed(samples, sheet)
    names = pd.Index([sample.name for sample in samples])
    if not names.is_unique:
        twins = [sample.paths[0] for sample in samples if sample.name == names[names.duplicated()][0]]
        raise InputError(f"These files are for one sample; remove all but one: {', '.join(map(str, twins))}.")
    return samples, typed_columns(rows.set_axis(names))


def _listed(samples: list[SampleFiles], source: Sheet) -> tuple[list[SampleFiles], pd.DataFrame]:
    sheet, where = source.table, source.name
    by_alias = defaultdict(list)
    for number, sample in enumerate(samples):
        for alias in sample.aliases:
            by_alias[alias].append(number)

    def find(cell: object) -> list[int]:
        text = str(cell).strip().removesuffix(".0")
        return by_alias.get(text.casefold()) or by_alias.get(
            sample_name(Path(PureWindowsPath(text).name or "-")).casefold(), []
        )

    keys = _keys(sheet)
    found = {name: [find(cell) for cell in cells] for name, cells in keys.items()}
    found = without_row_numbers(sheet, {name: rows for name, rows in found.items() if any(rows)}) or found
    best = max(found, key=lambda name: sum(map(bool, found[name])))
    rows = keys[best].fillna("").astype(str)
    for row, (cell, numbers) in enumerate(zip(rows, found[best], strict=True), 1):
        if len(numbers) != 1:
            source.refuse_rounded_ids()
            label = next(iter(sheet.iloc[row - 1].dropna()), "")
            which = f"Row {row} of {where} ({listing(dict.fromkeys(filter(None, (str(label), cell))))})"
            if numbers:
                files = ", ".join(str(samples[number].paths[0]) for number in numbers)
                raise InputError(f"{which} matches the files of {len(numbers)} samples: {files}.")
            unlisted = [each.name for n, each in enumerate(samples) if [n] not in found[best]]
            raise InputError(f"{which} has no file. Files without a row: {listing(unlisted) or 'none'}.")
    chosen = [numbers[0] for numbers in found[best]]
    require_unique(pd.Index([samples[number].name for number in chosen]), "sample", where)
    if unread := sorted(set(range(len(samples))) - set(chosen)):
        names = listing(samples[number].name for number in unread)
        warn(f"{where} has no row for {count(len(unread), 'sample')}, whose files were not read: {names}.")
    # In the files' order, so that the order of the sheet's rows has no say.
    order = sorted(range(len(chosen)), key=chosen.__getitem__)
    return [samples[chosen[row]] for row in order], sheet.iloc[order].drop(columns="index", errors="ignore")


def _keys(sheet: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that may name files, likeliest first."""
    usual = [find_column(sheet.columns, name) for name in ("Basename", "File Name", "file", *ID_COLUMNS)]
    return sentrix_ids(sheet) | {name: sheet[name] for name in [*filter(None, usual), *sheet.columns]}
