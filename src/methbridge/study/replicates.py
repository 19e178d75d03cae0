"""Samples that come from one subject, or are one DNA measured more than once, whatever their ids say.

One genotype makes samples one subject's, as two tissues or visits are. Only their values make replicates.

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

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import count, listing, warn
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.genotypes import FEWEST_SNP_PROBES, genotype_codes, is_of_a_strain, linked
from methbridge.cohort.site_ids import snp_probes
from methbridge.matrix.blocks import MatrixView, sites_that_fit, tiles
from methbridge.study.design import Design

# With fewer sites that vary, strangers are alike by chance.
FEWEST_SITES = 50
_SAMPLED_SITES, _RUNS = 4096, 4
_MOST_SITES, _NEIGHBOURS, _SKETCH_WIDTH = 512, 24, 192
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
    betas = matrix.take_sites(sampled_sites(matrix.shape[0], ids))
    replicates = _without_cultures(replicate_sets(betas), design)
    people = _people(matrix.take_sites(snp_probes(ids)), design)
    subjects = design.subjects
    for codes in (replicates, people):
        subjects = linked(len(subjects), subjects, subjects[_first_with(codes)])[subjects]
    # Samples that the model tells apart, such as two visits, are never averaged.
    units = _first_with(np.column_stack([replicates, design.covariates.round(9)]))
    is_averaged = not np.array_equal(units, np.arange(len(units)))
    if not is_averaged and np.array_equal(subjects, design.subjects):
        return design, []
    named = _across_subjects(replicates, design)
    if named:
        warn(
            f"By their values, {count(len(named), 'set')} of samples under different subjects are "
            f"replicates, and each set counts as one subject: {_listed(named, design)}"
        )
    if by_genotype := [each for each in _across_subjects(people, design) if each not in named]:
        warn(
            f"{count(len(by_genotype), 'set')} of samples under different subjects have one genotype, as one "
            "person or identical twins do, and each set counts as one subject: "
            + _listed(by_genotype, design)
        )
    joined = replace(design, subjects=subjects, replicate_sets=units if is_averaged else None)
    return joined.checked(), sorted(named + by_genotype)


def _first_with(codes: NDArray[Any]) -> Index:
    """For each row, the first that equals it."""
    _, firsts, inverse = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    return firsts[inverse]


def _apart(codes: Index, where: NDArray[np.bool_]) -> Index:
    """With a code of its own for each sample in `where`."""
    return np.where(where, codes.max() + 1 + np.arange(len(codes)), codes)


def _without_cultures(sets: Index, design: Design) -> Index:
    """Cultures of a cell line and tissues of inbred animals are as alike as replicates, yet are compared.

    Such a set has several samples in each of several conditions, or more samples than its group has sets,
    or it fills a group at one level of a covariate.
    """
    if np.bincount(sets).max() == 1:
        return sets
    members, conditions = pd.Series(sets), pd.Series(_first_with(design.tested))
    is_repeated = members.groupby([members, conditions]).transform("size") > 1
    is_culture = conditions.where(is_repeated).groupby(members).transform("nunique") > 1
    by_group = members.groupby(design.classes)
    is_culture |= members.groupby([design.classes, members]).transform("size") > by_group.transform("nunique")
    for _, values in design.table.items():
        if values.dtype.kind != "f" or values.nunique() == 2:
            cell = members.groupby([design.classes, pd.factorize(values)[0]])
            is_culture |= (cell.transform("nunique") == 1) & (cell.transform("size") > 1)
    return _apart(sets, np.isin(sets, sets[is_culture]))


def _people(snps: NDArray[Any], design: Design) -> Index:
    """A code for each sample, which those share whose genotype should make them one subject."""
    if snps.shape[1] < FEWEST_SNP_PROBES:
        return np.arange(len(snps))
    genotypes = genotype_codes(snps)
    by_subject = pd.Series(genotypes).groupby(design.subjects)
    # The quality checks name swapped samples. Which of the labels is wrong, only the lab can tell.
    is_mixed_up = by_subject.transform("nunique").to_numpy() > 1
    # As one subject, discordant twins would have their repeated samples counted as independent.
    is_discordant = pd.Series(_first_with(design.tested)).groupby(genotypes).transform("nunique") > 1
    is_twin = is_discordant.to_numpy() & ~design.is_paired & (by_subject.transform("size").to_numpy() > 1)
    return _apart(
        genotypes, is_mixed_up | is_twin | is_of_a_strain(snps, genotypes, design.subjects, design.classes)
    )


def _across_subjects(sets: Index, design: Design) -> list[list[str]]:
    """The ids in each set that the sheet takes for several subjects."""
    spans = pd.Series(design.subjects).groupby(sets).transform("nunique").to_numpy() > 1
    ids = pd.Series(design.table.index.map(str))
    return sorted(sorted(part) for _, part in ids[spans].groupby(sets[spans]))


def _listed(sets: list[list[str]], design: Design) -> str:
    classes = dict(zip(design.table.index.map(str), design.classes, strict=True))
    mixed = sum(len({classes[name] for name in each}) > 1 for each in sets)
    return f"{listing(map(' = '.join, sets), 3, 120)}." + f" In {mixed:,} of them the labels differ." * bool(
        mixed
    )


def sampled_sites(n_samples: int, ids: pd.Index) -> Index:
    """A few runs of columns, without SNP probes. Scattered ones would take a pass over a whole store."""
    length = sites_that_fit(_SAMPLED_SITES, 4 * n_samples) // _RUNS
    middles = (np.arange(_RUNS) + 0.5) * len(ids) / _RUNS
    columns = (middles.astype(np.intp)[:, None] + np.arange(length) - length // 2).ravel()
    return np.setdiff1d(columns.clip(0, len(ids) - 1), snp_probes(ids))


def same_dna(betas: NDArray[Any], snps: NDArray[Any]) -> Index:
    """A code for each row, which those share that are replicates by `betas`, or one person by `snps`."""
    sets = replicate_sets(betas)
    if snps.shape[1] < FEWEST_SNP_PROBES:
        return sets
    genotypes = genotype_codes(snps)
    people = _apart(genotypes, is_of_a_strain(snps, genotypes, sets, np.zeros_like(sets)))
    return linked(len(sets), sets, sets[_first_with(people)])[sets]


def replicate_sets(betas: NDArray[Any]) -> Index:
    """A code for each row of `betas`, which the rows that hold the same DNA share."""
    values = _most_variable(betas)
    if values.shape[1] < FEWEST_SITES or len(values) < 3:
        return np.arange(len(values))
    neighbours, distances = _nearest(values)
    has_gap = (distances[:, :-1] < (_LARGEST_GAP_RATIO + 0.05) * distances[:, 1:]).any(axis=1)
    is_copy = _distances(values, values[neighbours[:, 0]]) <= _COPY
    pairs, settled = list[tuple[int, int]](), np.zeros(len(values), dtype=bool)
    # Values at 0 or 1, as in healthy plasma or at one read a site, are alike in strangers.
    is_telling = np.count_nonzero(np.abs(values - 0.5) < 0.45, axis=1) >= FEWEST_SITES // 2
    for row in np.flatnonzero((has_gap | is_copy) & is_telling).tolist():
        if not settled[row]:
            members = _replicates_of(betas, values, row, neighbours[row])
            settled[members] = True
            pairs += pairwise(members)
    return linked(len(values), *np.array(pairs, dtype=np.intp).reshape(-1, 2).T)


def nearest_samples(betas: NDArray[Any]) -> Index:
    """The row that each is most like, or its own if too few sites vary."""
    if (values := _most_variable(betas)).shape[1] < FEWEST_SITES:
        return np.arange(len(values))
    return _nearest(values)[0][:, 0]


def _most_variable(betas: NDArray[Any]) -> NDArray[np.float32]:
    """The quarter of the sites at which people differ most beside the noise."""
    betas = betas[:, np.isnan(betas).mean(axis=0) < 0.5].astype(np.float32, copy=False)
    spread = np.nanstd(betas, axis=0)
    number = min(np.clip(len(spread) // 4, 2 * FEWEST_SITES, _MOST_SITES), np.count_nonzero(spread > _COPY))
    return np.ascontiguousarray(betas[:, np.argsort(-spread, kind="stable")[:number]])


def _nearest(values: NDArray[np.float32]) -> tuple[Index, NDArray[np.float32]]:
    """Each sample's nearest others, by angle, which missing values change little."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    if len(centred) > 4 * centred.shape[1] > 4 * _SKETCH_WIDTH:
        centred = centred @ np.random.default_rng(0).standard_normal(
            (centred.shape[1], _SKETCH_WIDTH), np.float32
        )
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    number = min(_NEIGHBOURS, len(units) - 1)

    def of_rows(rows: slice) -> tuple[Index, NDArray[np.float32]]:
        cosines = units[rows] @ units.T
        np.fill_diagonal(cosines[:, rows], -np.inf)
        nearest = np.argpartition(cosines, -number, axis=1)[:, -number:]
        distances = np.sqrt((1 - np.take_along_axis(cosines, nearest, 1)).clip(0))
        return np.take_along_axis(nearest, distances.argsort(axis=1), 1), np.sort(distances, axis=1)

    parts = parallel_map(of_rows, tiles(len(units), len(units)))
    return np.vstack([each for each, _ in parts]), np.vstack([each for _, each in parts])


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
