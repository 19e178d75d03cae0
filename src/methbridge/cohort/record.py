"""What a result keeps of the study and the fit that made it."""

import hashlib
from typing import Any, TypedDict, cast

import pandas as pd

from methbridge.cohort.contract import KEY


class Preparation(TypedDict, total=False):
    """What the cohort had been through: its history, the fields of its `State`, and its suspect samples."""

    steps: list[dict[str, Any]]
    state: dict[str, Any]
    sample_checks: dict[str, Any] | None


class Record(Preparation, total=False):
    """Plain JSON, since pandas copies it with every operation and writes it into Parquet files."""

    # The fields of the `Specification`, and what they came to in the sheet.
    specification: dict[str, Any]
    tested: str
    variables: list[str]
    labels: list[str]
    contrasts: list[str]
    subject: str | None
    covariates: list[str]
    read_as: dict[str, str]
    # Only of two groups.
    case: str
    control: str
    # The numbers of samples, subjects, pairs and events, and by reason the ids of the samples left out.
    samples: dict[str, Any]
    left_out: dict[str, list[str]]
    replicates: list[list[str]]
    # The numbers of sites that cleaning has set aside, or None without cleaning.
    cleaning: dict[str, int] | None
    surrogates: int | None
    genome: str
    # Of the ids of all the cohort's samples, so that a later step can tell that it has the same ones.
    samples_digest: str

    method: str | None
    options: dict[str, Any]
    seed: int
    # What the method has found out, and the same of the test that gave the p-values if it has none.
    fit: dict[str, Any]
    test: dict[str, Any] | None
    versions: dict[str, str]
    sites: dict[str, int]
    inflation: dict[str, Any]


def record_of(table: pd.DataFrame) -> Record:
    """Empty for a table that has been through a join or a file. Its columns still tell what was tested."""
    return cast(Record, table.attrs.get(KEY, {}))


def with_record(table: pd.DataFrame, record: Any) -> pd.DataFrame:
    table.attrs[KEY] = record
    return table


def digest_of(samples: pd.Index) -> str:
    return hashlib.sha256("\n".join(sorted(samples)).encode()).hexdigest()[:16]
