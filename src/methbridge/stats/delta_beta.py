"""The tested effect on the scale of betas, whatever scale it was tested on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge.stats.linear_model import FIXED_SUBJECTS, SiteFits, fit_sites
from methbridge.study.study import Study


def delta_betas(study: Study, columns: Index | None = None) -> Array:
    """A row for each contrast, by least squares with the covariates. Without any, a difference of means."""
    design = study.design
    if design.has_two_groups and not design.covariates.size:
        return np.diff(study.summary.group_means[:, slice(None) if columns is None else columns], axis=0)
    if columns is not None:
        return (
            delta_betas(study.take_sites(columns)) if len(columns) else np.empty((len(design.contrasts), 0))
        )
    complete, correlation = study.is_complete, FIXED_SUBJECTS if design.is_within_subjects else 0.0
    compiled, dtype = study.pays_to_compile, study.dtype

    def of_tile(betas: NDArray[Any], sites: slice) -> Array:
        fits = fit_sites(betas.astype(np.float64), complete[sites], design, correlation, compiled=compiled)
        return SiteFits.of(fits).effects.astype(dtype)

    return study.matrix.map_sites(of_tile)
