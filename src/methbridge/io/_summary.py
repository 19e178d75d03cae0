"""How files were understood, in words. It is kept in the cohort, for `inspect` and for the reports."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, warn
from methbridge.cohort.contract import KEY, metadata
from methbridge.cohort.quality import measures_quality
from methbridge.study.columns import as_text, covariate_values, describe_covariate

Findings = dict[str, list[str]]
_TOPICS = PREVIEW, MATCHED, LEFT_OUT = "Read in part", "Matched", "Left out"
_MOST_COLUMNS = 200
_findings: ContextVar[Findings | None] = ContextVar("findings", default=None)


@contextmanager
def collected(findings: Findings) -> Iterator[None]:
    token = _findings.set(findings)
    try:
        yield
    finally:
        _findings.reset(token)


def note(topic: str, words: str) -> None:
    if (findings := _findings.get()) is not None and words not in findings.setdefault(topic, []):
        findings[topic].append(words)


def leave_out(words: str) -> None:
    note(LEFT_OUT, words)
    warn(words)


def store_summary(adata: AnnData, facts: dict[str, str], findings: Findings, sheet: pd.DataFrame) -> None:
    lines = facts | {topic: " ".join(findings[topic]) for topic in _TOPICS if topic in findings}
    sheet = sheet[[name for name in sheet if not measures_quality(name)]]
    lines |= {f"Column {name}": _type_of(column) for name, column in islice(sheet.items(), _MOST_COLUMNS)}
    # As JSON text, which every storage format can hold.
    adata.uns[KEY] = {**metadata(adata), "reading": json.dumps(lines)}


def _type_of(column: pd.Series) -> str:
    try:
        values = covariate_values(column)
    except InputError as error:
        return f"unclear. {error}"
    gaps = f", missing for {values.isna().sum():,}" if 0 < values.count() < len(values) else ""
    if not pd.api.types.is_numeric_dtype(values):
        # Letter case tells no categories apart, but each is shown as the sheet first spells it.
        values = values.map(as_text(column).groupby(values.to_numpy()).first())
    return describe_covariate(values) + gaps


def summary(adata: AnnData) -> dict[str, str]:
    """Tell how `mb.read` understood a cohort's files. `methbridge inspect` prints the same lines.

    Parameters
    ----------
    adata
        A cohort that `mb.read` returned.

    Returns
    -------
    dict
        A sentence or phrase for each topic: the format, the samples, the sites, the platform, the build, what
        was matched, what was left out, and each column of the sheet. It is empty if the cohort was not read.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_sites=3000)
    >>> mb.io.summary(mb.read(mb.write(adata, "summarised.csv")))["Format"]
    'table'
    """
    return json.loads(adata.uns.get(KEY, {}).get("reading", "{}"))
