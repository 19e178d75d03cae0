"""Whether samples come from one person, by an array's SNP probes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Index
from methbridge._runtime.parallel import parallel_map
from methbridge.matrix.blocks import tiles

# Strangers lie near 0.1 and siblings near 0.5. Loss of heterozygosity takes a tumour down to about 0.75.
ONE_PERSON, SURELY_ONE_PERSON = 0.65, 0.9
FEWEST_SNP_PROBES = 20
# An array with more SNP probes than this has rare variants among them.
_MOST_IDENTITY_PROBES = 100
# Between a homozygous and a heterozygous reading.
_HALF_WAY = 0.25
_HETEROZYGOUS = 0.35
# People are heterozygous at over a third of the identity probes, and inbred animals at none.
_LEAST_HETEROZYGOSITY = 0.03


def linked(size: int, first: Index, second: Index) -> Index:
    """A code for each of `size` items, which those share that a chain of pairs connects."""
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def genotype_codes(betas: np.ndarray) -> Index:
    """A code for each sample, which those share that surely have one genotype, from their SNP probes."""
    betas = betas.astype(np.float64)
    # What all people have in common, such as a rare allele's absence, makes nobody a relative.
    if np.count_nonzero(np.fmax.reduce(betas) - np.fmin.reduce(betas) > 0.3) < FEWEST_SNP_PROBES:
        return np.arange(len(betas))

    def pairs_of(rows: slice) -> np.ndarray:
        is_same = correlations_of_rows(betas[rows], betas[: rows.stop]) > SURELY_ONE_PERSON
        own, others = np.divmod(np.flatnonzero(is_same), rows.stop)
        return np.array([own + rows.start, others])

    return linked(len(betas), *np.hstack(parallel_map(pairs_of, tiles(len(betas), len(betas)))))


def is_of_a_strain(betas: np.ndarray, genotypes: Index, subjects: Index, groups: Index) -> NDArray[np.bool_]:
    """Whether each sample's genotype is that of a strain or a cell line, and so names no individual.

    It is if it lacks heterozygous probes, or if in some group it has as many subjects as there are genotypes.
    """
    table = pd.DataFrame({"genotype": genotypes, "subject": subjects, "group": groups})
    n_subjects = table.groupby(["group", "genotype"])["subject"].transform("nunique")
    n_genotypes = table.groupby("group")["genotype"].transform("nunique")
    n_heterozygous = np.count_nonzero(np.abs(betas - 0.5) < _HALF_WAY / 2, axis=1)
    is_inbred = n_heterozygous < _LEAST_HETEROZYGOSITY * np.count_nonzero(~np.isnan(betas), axis=1)
    return is_inbred | np.isin(genotypes, genotypes[n_subjects >= n_genotypes])


def correlations_of_rows(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each row of `some` with each of `others`, over the columns that both have."""
    x, y = (each - each.mean(axis=1, keepdims=True) for each in (some, others))
    lengths = [np.linalg.norm(each, axis=1, keepdims=True) for each in (x, y)]
    x, y = (each / np.where(size > 1e-6, size, np.nan) for each, size in zip((x, y), lengths, strict=True))
    correlations = x @ y.T
    rows, columns = (np.flatnonzero(np.isnan(each)) for each in lengths)
    if len(rows):
        correlations[rows] = _correlations_with_gaps(some[rows], others)
    correlations[:, columns] = _correlations_with_gaps(some, others[columns])
    return correlations


def _correlations_with_gaps(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    has_x, has_y = (1.0 - np.isnan(each) for each in (some, others))
    x, y = np.nan_to_num(some), np.nan_to_num(others)
    n, sum_x, sum_y = has_x @ has_y.T, x @ has_y.T, has_x @ y.T
    spreads = (n * (x**2 @ has_y.T) - sum_x**2) * (n * (has_x @ y.T**2) - sum_y**2)
    usable = (n >= FEWEST_SNP_PROBES) & (spreads > 1e-12)
    return np.where(usable, (n * (x @ y.T) - sum_x * sum_y) / np.sqrt(spreads.clip(1e-12)), np.nan)


def contamination(betas: np.ndarray, designs: np.ndarray) -> np.ndarray:
    """Each sample's share of a second person's DNA, from its betas at the SNP probes. NaN if too few tell.

    About half of these probes are homozygous, and read 0 or 1. A share `f` of a stranger's DNA leaves an
    eighth of all probes there, and moves the next quarter by `f / 2`. A tumour moves only heterozygous ones.
    """
    if betas.shape[1] > _MOST_IDENTITY_PROBES:
        is_common = (pd.DataFrame(betas).mean() - 0.5).abs().to_numpy() < 0.15
        is_common = is_common & (np.fmin.reduce(betas) < 0.2) & (np.fmax.reduce(betas) > 0.8)
        betas, designs = betas[:, is_common], designs[is_common]
    distances, kinds = np.minimum(betas, 1 - betas), 2 * designs + (betas > 0.5)
    # How near a homozygous probe comes to 0 or 1 depends on its design and on the allele.
    floors = np.zeros(betas.shape)
    for kind in np.unique(kinds[is_homozygous := distances < _HALF_WAY]):
        floors[kinds == kind] = np.median(distances[(kinds == kind) & is_homozygous])
    shares = np.full(len(betas), np.nan)
    for row, moves in enumerate(np.sort((distances - floors) / (1 - 2 * floors), axis=1)):
        if (n := np.count_nonzero(~np.isnan(moves))) >= 2 * FEWEST_SNP_PROBES:
            # A person with few homozygous probes has heterozygous ones in that range, which say nothing.
            unmoved, moved = moves[: n // 14].mean(), moves[n // 5 : n // 3]
            moved = moved[moved < _HETEROZYGOUS].mean() if moved[0] < _HETEROZYGOUS else unmoved
            shares[row] = np.clip(2 * (moved - unmoved) / max(1 - 2 * unmoved, 0.1), 0, 0.5)
    return shares
