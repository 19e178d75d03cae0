"""Samples that are one DNA measured more than once, whatever their ids say.

Samples of one tissue can lie close together too, so a set of replicates must pass three tests:

1. Its members lie much nearer to each other than to any other sample.
2. They share what their nearest other samples cannot explain, which is what is personal to them.
3. What parts them is noise. Two people differ widely at some sites, by genotype, and at many sites in the
   ways that other people do.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import count, listing, warn
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.genotypes import FEWEST_SNP_PROBES, same_genotype_pairs
from methbridge.cohort.site_ids import snp_probes
from methbridge.matrix.blocks import MatrixView, sites_that_fit, tiles
from methbridge.study.design import Design

# With fewer sites that vary, strangers are alike by chance.
FEWEST_SITES = 50
_SAMPLED_SITES, _RUNS = 4096, 4
_MOST_SITES, _NEIGHBOURS, _SKETCH_WIDTH, _GROUP_SIZE = 512, 24, 192, 16
_LARGEST_GAP_RATIO, _LEAST_CORRELATION = 0.8, 0.5
# Root mean square differences of beta at the most variable sites. Copies differ only by rounding.
_COPY, _GOOD_ARRAYS, _NOISY_ARRAYS = 0.003, 0.035, 0.12
# Strangers with very few neighbours can be as close as good arrays, but not with so wide a gap.
_WIDE_GAP_RATIO = 0.6
# A larger set of noisy arrays is likelier a tissue than a sample's replicates.
_LARGEST_NOISY_SET = 4
_GENOTYPE_DIFFERENCE, _GENOTYPE_SHARE = 0.2, 0.0005
# Normal noise has a kurtosis of 3. The differences between two people of one tissue have from 4.5 up.
_NOISE_KURTOSIS, _NOISE_EXPLAINED = 4.2, 0.04


def with_replicates_joined(
    design: Design, matrix: MatrixView, ids: pd.Index
) -> tuple[Design, list[list[str]]]:
    """The design with one subject for all whose samples hold the same DNA, and those samples' ids."""
    sets = find_replicates(matrix, ids, design)
    if len(np.unique(sets)) == len(sets):
        return design, []
    graph = sparse.coo_array((np.ones(len(sets)), (design.subjects, sets))).tocsr()
    joined = sparse.csgraph.connected_components(graph @ graph.T, directed=False)[1]
    subjects = joined[design.subjects].astype(np.intp)
    return replace(design, subjects=subjects, replicate_sets=sets).checked(), describe_replicates(
        sets, design
    )


def find_replicates(matrix: MatrixView, ids: pd.Index, design: Design) -> Index:
    """A code for each sample, which its replicates share."""
    sets = same_dna(matrix.take_sites(sampled_sites(*matrix.shape)), matrix.take_sites(snp_probes(ids)))
    for number in range(design.n_classes):
        # Cultures of one cell line are as alike as replicates, and are meant to be compared.
        if len(own := np.unique(sets[design.classes == number])) == 1:
            members = np.flatnonzero(sets == own[0])
            sets[members] = sets.max() + 1 + np.arange(len(members))
    return sets


def sampled_sites(n_samples: int, n_sites: int) -> Index:
    """A few runs of columns, since scattered ones would take a pass over a whole store."""
    length = sites_that_fit(_SAMPLED_SITES, 4 * n_samples) // _RUNS
    middles = (np.arange(_RUNS) + 0.5) * n_sites / _RUNS
    columns = (middles.astype(np.intp)[:, None] + np.arange(length) - length // 2).ravel()
    return np.unique(columns.clip(0, n_sites - 1))


def describe_replicates(sets: Index, design: Design) -> list[list[str]]:
    """The ids in each set that the sheet takes for several subjects. A warning names them."""
    table = pd.DataFrame(
        {"id": design.table.index.map(str), "subject": design.subjects, "class": design.classes}
    )
    in_a_set = np.bincount(sets)[sets] > 1
    found = [part for _, part in table[in_a_set].groupby(sets[in_a_set]) if part["subject"].nunique() > 1]
    named = sorted(sorted(part["id"]) for part in found)
    if named:
        mixed = sum(part["class"].nunique() > 1 for part in found)
        warn(
            f"By their values, {count(len(named), 'set')} of samples under different subjects are "
            f"replicates, and each set counts as one subject: {listing(map(' = '.join, named), 3, 120)}."
            + (f" In {mixed:,} of them the labels differ, so check the sheet." if mixed else "")
        )
    return named


def same_dna(betas: NDArray[Any], snps: NDArray[Any]) -> Index:
    """A code for each row, which those share that are replicates by `betas`, or one person by `snps`."""
    sets = replicate_sets(betas)
    return _merged(sets, *same_genotype_pairs(snps)) if snps.shape[1] >= FEWEST_SNP_PROBES else sets


def replicate_sets(betas: NDArray[Any]) -> Index:
    """A code for each row of `betas`, which the rows that hold the same DNA share."""
    values = _most_variable(betas)
    if values.shape[1] < FEWEST_SITES or len(values) < 3:
        return np.arange(len(values))
    neighbours, distances = _nearest(np.nan_to_num(values - np.nanmean(values, axis=0)))
    has_gap = (distances[:, :-1] < (_LARGEST_GAP_RATIO + 0.05) * distances[:, 1:]).any(axis=1)
    is_copy = _distances(values, values[neighbours[:, 0]]) <= _COPY
    pairs, settled = list[tuple[int, int]](), np.zeros(len(values), dtype=bool)
    for row in np.flatnonzero(has_gap | is_copy).tolist():
        if not settled[row]:
            members = _replicates_of(betas, values, row, neighbours[row])
            settled[members] = True
            pairs += pairwise(members)
    return _merged(np.arange(len(values)), *np.array(pairs, dtype=np.intp).reshape(-1, 2).T)


def _merged(sets: Index, first: Index, second: Index) -> Index:
    """With one code for the sets that each two rows of `first` and `second` belong to."""
    graph = sparse.coo_array((np.ones(len(first)), (sets[first], sets[second])), (len(sets), len(sets)))
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.intp)[sets]


def _most_variable(betas: NDArray[Any]) -> NDArray[np.float32]:
    """The quarter of the sites at which people differ most beside the noise."""
    betas = betas[:, np.isnan(betas).mean(axis=0) < 0.5].astype(np.float32, copy=False)
    spread = np.nanstd(betas, axis=0)
    number = min(np.clip(len(spread) // 4, 2 * FEWEST_SITES, _MOST_SITES), np.count_nonzero(spread > _COPY))
    return np.ascontiguousarray(betas[:, np.argsort(-spread, kind="stable")[:number]])


def _nearest(centred: NDArray[np.float32]) -> tuple[Index, NDArray[np.float32]]:
    """Each sample's nearest others, by angle, which missing values change little."""
    if len(centred) > 4 * centred.shape[1] > 4 * _SKETCH_WIDTH:
        centred = centred @ np.random.default_rng(0).standard_normal(
            (centred.shape[1], _SKETCH_WIDTH), np.float32
        )
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    number = min(_NEIGHBOURS, len(units) - 1)

    def of_rows(rows: slice) -> tuple[Index, NDArray[np.float32]]:
        cosines = units[rows] @ units.T
        np.fill_diagonal(cosines[:, rows], -np.inf)
        nearest = _largest(cosines, number)
        return nearest, np.sqrt((1 - np.take_along_axis(cosines, nearest, 1)).clip(0))

    parts = parallel_map(of_rows, tiles(len(units), len(units)))
    return np.vstack([each for each, _ in parts]), np.vstack([each for _, each in parts])


def _largest(values: NDArray[np.float32], number: int) -> Index:
    """The columns of each row's largest values, in order. Selection is slow, so most are ruled out first."""
    (height, width), n_groups = values.shape, values.shape[1] // _GROUP_SIZE
    columns = np.broadcast_to(np.arange(width), values.shape)
    if n_groups > 2 * number:
        # They can only lie in the groups with the largest maxima, or in the columns that fill no group.
        grouped = n_groups * _GROUP_SIZE
        maxima = values[:, :grouped].reshape(height, _GROUP_SIZE, n_groups).max(axis=1)
        best = np.argpartition(-maxima, number - 1, axis=1)[:, :number, None]
        members = (best + n_groups * np.arange(_GROUP_SIZE)).reshape(height, -1)
        columns = np.hstack([members, columns[:, grouped:]])
    order = np.argsort(-np.take_along_axis(values, columns, 1), axis=1)[:, :number]
    return np.take_along_axis(columns, order, 1)


def _distances(first: NDArray[Any], second: NDArray[Any]) -> Array:
    """Over the sites that both have, and infinite where those are too few."""
    squares = np.square(first - second)
    shared = np.count_nonzero(~np.isnan(squares), axis=-1)
    distances = np.sqrt(np.nansum(squares, axis=-1) / shared.clip(1))
    return np.where(shared >= min(FEWEST_SITES, squares.shape[-1] // 2), distances, np.inf)


def _replicates_of(betas: NDArray[Any], values: NDArray[np.float32], row: int, neighbours: Index) -> Index:
    """The largest set around `row` that passes the three tests. It may be `row` alone."""
    distances = _distances(values[row], values[neighbours])
    order = np.argsort(distances)[: np.count_nonzero(np.isfinite(distances))]
    neighbours, distances = neighbours[order], distances[order]
    gaps = np.flatnonzero(distances[:-1] < _LARGEST_GAP_RATIO * distances[1:]) + 1
    for size in gaps[::-1]:
        inside, outside, distance = neighbours[:size], neighbours[size:], distances[size - 1]
        if distance <= min(_GOOD_ARRAYS, _WIDE_GAP_RATIO * distances[size]):
            is_noise = all(_lacks_wide_differences(betas[row], betas[other]) for other in inside)
        elif distance <= _NOISY_ARRAYS and size < _LARGEST_NOISY_SET:
            is_noise = all(
                _kurtosis(betas[row], betas[other]) < _NOISE_KURTOSIS
                and _explained_share(betas[row], betas[other], betas[outside]) < _NOISE_EXPLAINED
                for other in inside
            )
        else:
            continue
        if (
            is_noise
            and _residual_correlation(values[row], values[inside], values[outside]) > _LEAST_CORRELATION
        ):
            return np.append(row, inside)
    return np.append(row, neighbours[distances <= _COPY])


def _lacks_wide_differences(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return bool(np.mean(np.abs(first - second) > _GENOTYPE_DIFFERENCE) <= _GENOTYPE_SHARE)


def _kurtosis(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Of the differences, as noise that is even in betas or even in M-values, whichever fits better."""
    middle = (first + second) / 2
    inside = (middle > 0.05) & (middle < 0.95)
    if np.count_nonzero(inside) < FEWEST_SITES:
        return np.inf
    differences, middle = (first - second)[inside], middle[inside]
    squares = np.square([differences, differences / (middle * (1 - middle))])
    return float((np.square(squares).mean(axis=1) / np.square(squares.mean(axis=1)).clip(1e-30)).min())


def _explained_share(first: NDArray[Any], second: NDArray[Any], outside: NDArray[Any]) -> float:
    """The adjusted R² of two samples' difference on how the samples `outside` differ from them."""
    seen = ~np.isnan(first - second)
    difference = (first - second)[seen].astype(np.float64)
    others = np.nan_to_num(outside - (first + second) / 2)[: len(difference) // 5, seen]
    model = np.column_stack([np.ones(len(difference)), others.T])
    residuals = difference - model @ np.linalg.lstsq(model, difference)[0]
    return float(1 - residuals.var(ddof=model.shape[1]) / max(difference.var(ddof=1), 1e-30))


def _residual_correlation(sample: NDArray[Any], inside: NDArray[Any], outside: NDArray[Any]) -> float:
    """The least of `sample` with any of `inside`, after regressing both on the samples `outside`."""
    members = np.vstack([sample, inside]).T.astype(np.float64)
    others = outside[: len(sample) // 5].T.astype(np.float64)
    observed = ~np.isnan(members)
    means = np.nansum(others, axis=1) / np.count_nonzero(~np.isnan(others), axis=1).clip(1)
    others = np.column_stack([np.ones(len(others)), np.where(np.isnan(others), means[:, None], others)])
    residuals = np.zeros(members.shape)
    for column, seen in enumerate(observed.T):
        fit = np.linalg.lstsq(others[seen], members[seen, column])[0]
        residuals[seen, column] = members[seen, column] - others[seen] @ fit
    squares = np.square(residuals).T @ observed
    return float((residuals[:, 0] @ residuals / np.sqrt(squares[0] * squares[:, 0]).clip(1e-300)).min())
