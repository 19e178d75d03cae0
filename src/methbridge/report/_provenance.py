"""What it takes to repeat a run: its inputs and the versions of its software."""

import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from anndata import AnnData

from methbridge import io, r
from methbridge._runtime.checksums import Checksummed, checksummed
from methbridge._runtime.errors import warn
from methbridge.cohort.quality import SampleFinding
from methbridge.pp.studies import preparation_of

_PACKAGES = ("methbridge", "anndata", "numba", "numpy", "pandas", "polars", "scikit-learn", "scipy", "torch")


Inputs = Mapping[str, Path | Checksummed]


def provenance(
    adata: AnnData, inputs: Inputs | None, notes: Sequence[str], record: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The content of run.json. Only where the result's `record` does not tell is `adata` asked."""
    files = {
        role: each if isinstance(each, Checksummed) else checksummed(Path(each))
        for role, each in (inputs or {}).items()
    }
    changes = [
        f"{each.path} changed during the run. Its recorded checksum is from the start."
        for each in files.values()
        if each.has_changed
    ]
    for change in changes:
        warn(change)
    run: dict[str, Any] = {**(record or {})}
    run |= {} if "state" in run else preparation_of(adata)
    return {
        **run,
        "sample_checks": _with_notes(run["sample_checks"], notes),
        "notes": list(dict.fromkeys([*notes, *changes])),
        "reading": io.summary(adata),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {role: {"path": str(each.path), "sha256": each.sha256} for role, each in files.items()},
        "versions": {
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
            **r.versions(),
            **run.get("versions", {}),
        },
    }


def sample_checks(adata: AnnData, notes: Sequence[str]) -> dict[str, Any] | None:
    return _with_notes(preparation_of(adata)["sample_checks"], notes)


def _with_notes(checks: dict[str, Any] | None, notes: Sequence[str]) -> dict[str, Any] | None:
    said = [note for note in notes if isinstance(note, SampleFinding)]
    return checks and checks | {"notes": [*checks["notes"], *said]}
