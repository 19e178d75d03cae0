"""Any R function, in the worker."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anndata import AnnData

from methbridge.r._client import run
from methbridge.r._cohorts import as_class, with_cohorts
from methbridge.r._values import Arguments


def call(
    function: str, /, *arguments: Any, seed: int | None = 0, timeout: float | None = None, **keywords: Any
) -> Any:
    """Run an R function, such as `"stats::p.adjust"`, and return its result.

    Arrays, Series and DataFrames cross with their names, factor levels and missing values. An AnnData
    arrives as a SummarizedExperiment, or as what `mb.r.as_class` made of it, and such objects come back as
    AnnData. The worker has a scratch folder for its working directory, so pass files as `Path`.

    Parameters
    ----------
    seed
        Given to `set.seed` first. None leaves R's generator as it is.
    timeout
        Seconds after which the worker is ended and `RError` is raised.
    """

    def prepared(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return Path(value).expanduser().absolute()
        return as_class(value) if isinstance(value, AnnData) else value

    named: Mapping[str, Any] = {name: prepared(value) for name, value in keywords.items()}
    given = Arguments([prepared(value) for value in arguments], named)
    return with_cohorts(run("bridge/call_by_name", function, given, seed=seed, timeout=timeout))
