"""What it takes to repeat a run: its inputs and the versions of its software."""

import hashlib
import json
import math
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from methbridge import r
from methbridge.core.parallel import parallel_map

_PACKAGES = ("methbridge", "anndata", "numpy", "pandas", "scikit-learn", "scipy", "torch")


def provenance(inputs: Mapping[str, Path]) -> dict[str, Any]:
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {
            role: {"path": str(path), "sha256": _checksum(Path(path))} for role, path in inputs.items()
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


def write_json(record: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(_plain(record), indent=2, default=str) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    """JSON has no infinity, and knows nothing of NumPy."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
