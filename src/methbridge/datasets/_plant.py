"""Known markers in real noise."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge._runtime.memory import require_memory
from methbridge.cohort.contract import check_cohort, record_step
from methbridge.cohort.scale import betas_from_m, m_values
from methbridge.cohort.sites import locations, positions
from methbridge.matrix.blocks import MatrixView


def plant_runs(
    adata: AnnData,
    *,
    n_runs: int = 20,
    run_length: int | tuple[int, int] = (3, 10),
    effect: float = 1.0,
    max_gap: float = 1000,
    seed: int = 0,
) -> AnnData:
    """A copy of a real cohort with random labels `case` and `control`, which differ only at planted runs.

    A subject with several samples in `obs["subject"]` gets both labels. The true sites are marked in
    `var["truth"]`, and the other columns of `obs` and the coverage stay as they are.

    Parameters
    ----------
    n_runs
        With 0, the labels are merely shuffled.
    run_length
        Sites in a run, or a range to draw from.
    effect
        The shift of the cases, up or down, in standard deviations of each site's M-values.
    max_gap
        The most base pairs between neighbours in a run.
    """
    check_cohort(adata)
    require_memory("plant_runs", adata.shape, 2)
    if not 1 <= np.min(run_length) <= np.max(run_length):
        raise InputError("run_length must be at least 1.")
    rng = np.random.default_rng(seed)
    betas = np.array(MatrixView.of(adata), dtype=np.float32)
    is_case = _random_labels(adata.obs, rng)
    varies = np.fmin.reduce(betas) < np.fmax.reduce(betas)
    lengths = rng.integers(np.min(run_length), np.max(run_length) + 1, n_runs)
    direction = np.zeros(adata.n_vars, dtype=np.int8)
    for run in _place_runs(locations(adata.var), varies, lengths, max_gap, rng):
        direction[run] = sign = rng.choice([-1, 1])
        values = m_values(betas[:, run])
        # Each group moves by half, so that the clip at 0 and 1 treats both alike.
        shift = sign * effect * np.nanstd(values, axis=0) * (is_case[:, None] - 0.5)
        betas[:, run] = betas_from_m(values + shift)

    planted = AnnData(
        betas,
        obs=adata.obs.assign(condition=pd.Categorical(np.where(is_case, "case", "control"))),
        var=adata.var.assign(truth=direction != 0, direction=direction),
    )
    if "coverage" in adata.layers:
        planted.layers["coverage"] = np.array(MatrixView.of(adata, "coverage"), copy=True)
    record_step(planted, "simulate", simulator="plant_runs", effect=effect, seed=seed)
    return planted


def _random_labels(obs: pd.DataFrame, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Labels alternate along the samples, taken in random order but subject by subject."""
    subjects = pd.factorize(obs.get("subject", obs.index), use_na_sentinel=False)[0]
    order = np.lexsort((rng.random(len(obs)), rng.permutation(len(obs))[subjects]))
    return np.argsort(order) % 2 == 0


def _place_runs(
    sites: pd.DataFrame,
    usable: NDArray[np.bool_],
    lengths: NDArray[np.integer],
    max_gap: float,
    rng: np.random.Generator,
) -> list[NDArray[np.intp]]:
    """The columns of runs that do not touch each other. The longest go first, while there is room."""
    position, chromosome = positions(sites), sites["chrom"].cat.codes.to_numpy()
    order = np.lexsort((position, chromosome))
    order = order[usable[order]]
    joined = (np.diff(position[order]) <= max_gap) & (np.diff(chromosome[order]) == 0)
    stretch, free = np.append(0, np.cumsum(~joined)), ~np.isnan(position[order])
    runs = []
    for length in np.sort(lengths)[::-1]:
        first = np.arange(len(order) - length + 1)
        taken = np.append(0, np.cumsum(~free))
        fits = (stretch[first] == stretch[first + length - 1]) & (taken[first] == taken[first + length])
        if not fits.any():
            raise InputError(f"There is no room for a run of {length} sites; plant fewer or shorter runs.")
        start = rng.choice(first[fits])
        free[max(start - 1, 0) : start + length + 1] = False
        runs.append(order[start : start + length])
    return runs
