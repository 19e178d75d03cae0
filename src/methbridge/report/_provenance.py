"""What it takes to repeat a run: its inputs and the versions of its software."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from anndata import AnnData

from methbridge import r
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.contract import steps
from methbridge.cohort.state import state_of

_PACKAGES = ("methbridge", "anndata", "numpy", "pandas", "scikit-learn", "scipy", "torch")


def provenance(adata: AnnData, inputs: Mapping[str, Path] | None, notes: Sequence[str]) -> dict[str, Any]:
    return {
        "notes": list(dict.fromkeys(notes)),
        "steps": steps(adata),
        "state": asdict(state_of(adata)),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {
            role: {"path": str(path), "sha256": _checksum(Path(path))}
            for role, path in (inputs or {}).items()
        },
        "versions": {
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
            **r.versions(),
        },
    }


def _checksum(path: Path) -> str:
    """Of a folder, that of its files' names and checksums."""
    if path.is_dir():
        files = sorted(filter(Path.is_file, path.rglob("*")))
        sums = zip(files, parallel_map(_checksum, files), strict=True)
        return hashlib.sha256(
            "".join(f"{each} {file.relative_to(path)}\n" for file, each in sums).encode()
        ).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
