"""How each method fills a matrix, for a whole cohort and again for the training samples of a fold."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import count, warn
from methbridge._runtime.memory import require_memory
from methbridge._runtime.registry import Method
from methbridge.matrix.assembly import assemble
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._em import Completion
from methbridge.pp._step import refuse_options
from methbridge.r.client import run_r

Fill = Callable[[NDArray[Any], slice], NDArray[Any]]


def _em(betas: MatrixView, means: Array, options: Mapping[str, Any]) -> Fill:
    return Completion(betas, means).fill


def _mean(betas: MatrixView, means: Array, options: Mapping[str, Any]) -> Fill:
    return lambda values, sites: np.where(np.isnan(values), means[sites].astype(np.float32), values)


def _knn(betas: MatrixView, means: Array, options: Mapping[str, Any]) -> Fill:
    filled, measured = np.array(betas), ~np.isnan(means)
    filled[:, measured] = run_r("impute/knn", filled[:, measured].T, options).T
    return lambda _, sites: filled[:, sites]


def _knn_as_in_champ(betas: MatrixView, means: Array, options: Mapping[str, Any]) -> Fill:
    """What `champ.impute` fills with. In a fold, none of the sites or samples may be removed first."""
    return _knn(betas, means, {"k": options.get("k", 5)})


IMPUTERS = {
    "em": Method(
        description="expectation maximisation",
        citation="bo2004",
        estimator=_em,
    ),
    "mean": Method(description="each site's mean", estimator=_mean),
    "r.knn": Method(
        description="impute.knn",
        citation="troyanskaya2001",
        r_packages=("impute",),
        memory_copies=8,
        estimator=_knn,
    ),
    "r.champ": Method(
        description="champ.impute",
        citation="tian2017",
        r_packages=("ChAMP",),
        memory_copies=8,
        estimator=_knn_as_in_champ,
    ),
}


def filler(betas: MatrixView, method: str, options: Mapping[str, Any]) -> Fill:
    """Learn from `betas` how to fill a block of them."""
    record = IMPUTERS[method]
    if not record.r_packages:
        refuse_options(method, options)
    require_memory(method, betas.shape, record.memory_copies)
    means = betas.site_means()
    if empty := int(np.isnan(means).sum()):
        warn(f"Left missing: {count(empty, 'site')} without a value in any sample.")
    return record.estimator(betas, means, options)


def imputed(betas: MatrixView, method: str, options: Mapping[str, Any]) -> MatrixView:
    fill = filler(betas, method, options)
    arrays = assemble(
        lambda sites: {"X": fill(betas.read_sites(sites), sites)},
        betas.shape,
        ["X"],
        by="sites",
        on_disk=betas.on_disk,
    )
    return MatrixView(arrays["X"])
