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

_PACKAGES = ("methbridge", "anndata", "numpy", "pandas", "scikit-learn", "scipy", "torch")


def provenance(inputs: Mapping[str, Path], *, used_r: bool) -> dict[str, Any]:
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {
            role: {"path": str(path), "sha256": _checksum(Path(path))} for role, path in inputs.items()
        },
        "versions": {
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
            **(r.versions() if used_r else {}),
        },
    }


def _checksum(path: Path) -> str:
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
