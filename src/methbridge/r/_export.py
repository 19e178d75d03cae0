"""The inputs of calls into R, with a plain R script that repeats them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from methbridge import __version__
from methbridge._runtime.errors import InputError
from methbridge._runtime.output import write_csv
from methbridge._runtime.parallel import in_turn
from methbridge._runtime.results import written_folder
from methbridge._runtime.staging import RECORD
from methbridge.r._recording import Recording, recording_to
from methbridge.r._sources import FOLDER
from methbridge.r.client import versions

_CONTENTS = ("script.R", "R", "calls", "calls.csv", RECORD)


@contextmanager
def export(folder: str | Path, *, force: bool = False) -> Iterator[None]:
    """Save every call into R within a `with` block, so that plain R can repeat it without Python.

    `Rscript script.R` in the folder repeats the calls, writes their results to `results/`, and fails if a
    number differs. Nothing is written if the block raises an error.

    Parameters
    ----------
    folder
        The folder to write.
    force
        Replace an earlier export.

    Returns
    -------
    A context manager. When its block ends, `folder` gets `script.R`, each call's inputs and result in
    `calls/`, the R functions in `R/`, and the versions in `run.json`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> with mb.r.export("for_review"):
    ...     markers = mb.tl.select(adata, method="r.limma", case="case", control="control")
    """
    record: dict[str, Any] = {"command": "r export", "inputs": {}}
    with written_folder(Path(folder).expanduser(), _CONTENTS, record, force=force) as stage:
        recording = Recording(stage / "calls")
        recording.folder.mkdir()
        # Tasks on other threads or machines would not be recorded.
        with in_turn(), recording_to(recording):
            yield
        if not recording.calls:
            raise InputError("Nothing ran in R, so there is nothing to export; use a method named r.<name>.")
        shutil.copytree(FOLDER, stage / "R", ignore=shutil.ignore_patterns("setup.R", "doctor.R"))
        (stage / "R/replay/script.R").rename(stage / "script.R")
        (stage / "R/replay").rmdir()
        table = pd.DataFrame(
            [name.split("/") for name in recording.calls.values()],
            pd.Index(recording.calls, name="file"),
            ["script", "fun"],
        )
        write_csv(table, stage / "calls.csv")
        record["versions"] = {"methbridge": __version__, **versions()}
