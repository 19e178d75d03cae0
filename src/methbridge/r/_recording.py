"""The calls into R that are being saved for `mb.r.export`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from methbridge._runtime.output import write_csv


@dataclass
class Recording:
    """`calls` has each file that R has saved in `folder`, and its function as `"file/function"`."""

    folder: Path
    calls: dict[str, str] = field(default_factory=dict)


current: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def recorded(name: str, site_ids: pd.Index | None) -> Iterator[Path | None]:
    """The file in which R is to save a call. It saves none that fails."""
    if (recording := current.get()) is None:
        yield None
        return
    path = recording.folder / f"{len(recording.calls) + 1:03}-{name.replace('/', '-')}.rds"
    yield path
    if path.exists():
        recording.calls[path.name] = name
        if site_ids is not None:
            write_csv(pd.DataFrame(index=site_ids.rename("site")), path.with_suffix(".sites.csv"))


@contextmanager
def recording_to(recording: Recording | None) -> Iterator[None]:
    """None suspends the recording, for calls that compute nothing."""
    token = current.set(recording)
    try:
        yield
    finally:
        current.reset(token)
