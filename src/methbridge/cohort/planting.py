"""Known markers in real noise."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge._runtime.memory import require_memory
from methbridge.cohort.contract import check_cohort, record_step
from methbridge.cohort.scale import betas_from_m, m_values
from methbridge.cohort.sites import locations, positions
from methbridge.matrix.algebra import column_means
from methbridge.matrix.blocks import MatrixView


def plant_runs(
    adata: AnnData,
    *,
    n_runs: int = 20,
    run_length: int | tuple[int, int] = (3, 10),
    effect: float | tuple[float, float] = 1.0,
    delta_beta: float | tuple[float, float] | None = None,
    carriers: float = 1.0,
    uneven: bool = False,
    max_gap: float = 1000,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> AnnData:
    """A copy of a real cohort with random labels `case` and `control`, which differ only at planted runs.

    A subject with several samples in `obs["subject"]` gets both labels. The true sites are marked in
    `var["truth"]` and numbered by `var["run"]`. The other columns of `obs` stay as they are.
    Read counts are shifted by turning some of the cases' reads, so the depths stay as they are too.

    Parameters
    ----------
    adata
        The cohort, which is not changed.
    n_runs
        With 0, the labels are merely shuffled.
    run_length
        Sites in a run, or a range to draw from.
    effect
        The shift of the cases, up or down, in standard deviations of each site's M-values, or a range
        to draw each run's from. For read counts, the standard deviations are those of the betas.
    delta_beta
        In place of `effect`, the shift in beta, or a range. A run then moves to the side that has room.
    carriers
        The share of the cases that carry a run, other ones for each run. Their shift is so much larger that
        the cases' mean shift stays the same.
    uneven
        Taper each run's shift towards its edges, and vary it by site and by case, as real regions do.
    max_gap
        The most base pairs between neighbours in a run.
    groups
        Each sample's real group. Their differences are taken out first, since under random labels they would
        be a strong hidden factor, which the real study does not have.
    seed
        Seeds the labels, the places and the sizes.

    Returns
    -------
    A new cohort in memory, with the random labels in `obs["condition"]`, and `truth`, `direction` and `run`
    in `var`.

    Examples
    --------
    >>> cohort = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=40, effect=0, exposure_effect=0)
    >>> planted = mb.datasets.plant_runs(cohort, n_runs=5, run_length=6, carriers=0.4)
    >>> int(planted.var["truth"].sum())
    30
    """
    check_cohort(adata)
    require_memory("plant_runs", adata.shape, 2)
    if not 1 <= np.min(run_length) <= np.max(run_length):
        raise InputError("run_length must be at least 1.")
    if not 0 < carriers <= 1:
        raise InputError("carriers must be above 0 and at most 1.")
    rng = np.random.default_rng(seed)
    betas = np.array(MatrixView.of(adata), dtype=np.float32)
    depth = np.array(MatrixView.of(adata, "coverage"), copy=True) if "coverage" in adata.layers else None
    is_case = _random_labels(adata.obs, rng)
    if groups is not None:
        betas = _without_differences(betas, depth, np.asarray(groups), rng)
    varies = np.fmin.reduce(betas) < np.fmax.reduce(betas)
    lengths = rng.integers(np.min(run_length), np.max(run_length) + 1, n_runs)
    direction = np.zeros(adata.n_vars, dtype=np.int8)
    numbers = np.full(adata.n_vars, -1)
    for number, run in enumerate(_place_runs(locations(adata.var), varies, lengths, max_gap, rng)):
        values, sign, sizes = betas[:, run], rng.choice([-1, 1]), effect if delta_beta is None else delta_beta
        size = rng.uniform(np.min(sizes), np.max(sizes)) if np.ndim(sizes) else np.max(sizes)
        shift = size * _shift_pattern(is_case, len(run), carriers, uneven, rng)
        if depth is None and delta_beta is None:
            # Each group moves by half, so that the clip at 0 and 1 treats both alike.
            logits, shift = m_values(values), sign * (shift - shift[is_case].mean(axis=0) / 2)
            betas[:, run] = betas_from_m(logits + np.nanstd(logits, axis=0) * shift)
        else:
            sign = 1 if np.nanmean(values) < 0.5 else -1
            shift *= sign * (np.nanstd(values, axis=0) if delta_beta is None else 1)
            betas[:, run] = _shifted(
                values, None if depth is None else depth[:, run], column_means(values), shift, rng
            )
        direction[run], numbers[run] = sign, number

    planted = AnnData(
        betas,
        obs=adata.obs.assign(condition=pd.Categorical(np.where(is_case, "case", "control"))),
        var=adata.var.assign(truth=direction != 0, direction=direction, run=numbers),
    )
    if depth is not None:
        planted.layers["coverage"] = depth
    record_step(planted, "simulate", simulator="plant_runs", effect=effect, seed=seed)
    return planted


def _shifted(
    betas: NDArray[Any], depth: NDArray[Any] | None, level: Array, shift: Array, rng: np.random.Generator
) -> Array:
    """Turns as much of the other kind of DNA, or of its reads, as moves a sample at `level` by `shift`."""
    is_up = shift > 0
    other = np.where(is_up, 1 - betas, betas).clip(0, 1)
    chance = np.nan_to_num(np.abs(shift) / np.where(is_up, 1 - level, level).clip(1e-6)).clip(0, 1)
    turned = other * chance
    if depth is not None:
        reads = np.fmax(depth, 1)
        turned = rng.binomial(np.nan_to_num(other * reads).round().astype(np.int64), chance) / reads
    return betas + np.where(is_up, turned, -turned)


def _without_differences(
    betas: NDArray[np.float32], depth: NDArray[Any] | None, groups: NDArray[Any], rng: np.random.Generator
) -> NDArray[np.float32]:
    values = m_values(betas) if depth is None else betas.astype(np.float64)
    overall = column_means(values)
    for members in (groups == each for each in pd.unique(groups)):
        level = column_means(values[members])
        if depth is None:
            values[members] += overall - level
        else:
            values[members] = _shifted(
                values[members], depth[members], level, np.tile(overall - level, (members.sum(), 1)), rng
            )
    return (betas_from_m(values) if depth is None else values).astype(np.float32)


def _shift_pattern(
    is_case: NDArray[np.bool_], length: int, carriers: float, uneven: bool, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Samples by sites. Its mean over the cases is about 1 in the middle of the run."""
    by_sample, by_site = is_case.astype(np.float64), np.ones(length)
    if carriers < 1:
        cases = rng.permutation(np.flatnonzero(is_case))
        n_carriers = max(round(carriers * len(cases)), 1)
        by_sample[cases] = np.where(np.arange(len(cases)) < n_carriers, len(cases) / n_carriers, 0)
    if uneven:
        by_sample *= rng.uniform(0.6, 1.4, len(by_sample))
        by_site = np.sin(np.pi * np.arange(1, length + 1) / (length + 1)) * rng.uniform(0.7, 1.3, length)
    return np.outer(by_sample, by_site)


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
