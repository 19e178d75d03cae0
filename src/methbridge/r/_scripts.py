"""The R files in `rscripts/`, loaded into the R that runs in this process."""

from functools import cache
from pathlib import Path
from typing import Any

from rpy2 import rinterface as ri

from methbridge.r._sources import FOLDER


@cache
def _environments() -> dict[str, Any]:
    ri.initr()

    def load(path: Path, parent: Any) -> Any:
        environment = ri.baseenv["new.env"](parent=parent)
        ri.baseenv["sys.source"](str(path), environment)
        return environment

    # S4 dispatch looks for the functions of the methods package from the caller's frame.
    bridge = load(FOLDER / "bridge.R", ri.baseenv["asNamespace"]("methods"))
    others = {path.stem: load(path, bridge) for path in FOLDER.glob("*.R") if path.stem != "bridge"}
    for name, environment in others.items():
        bridge["scripts"][name] = environment
    return {"bridge": bridge, **others}


def script(name: str) -> Any:
    """The environment of one file. Each sees the helpers of `bridge.R`, and none touches the global one."""
    return _environments()[name]
