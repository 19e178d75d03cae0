"""The simulated genome of the CDReg paper: genes, their sites, the planted effects and correlated noise."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError

GENE_SIZES = (150,) * 10 + (100,) * 10 + (50,) * 10
SITES_PER_SET = sum(GENE_SIZES)
KINDS = ("marker", "isolated", "subject_specific", "null")
_GENE_SPACING = 100_000
_ISOLATED_MARGIN, _ISOLATED_SPACING = 10, 5


@dataclass(frozen=True, eq=False)
class Genome:
    """`var` for a cohort, with each site's `kind` and the `direction` of its effect."""

    var: pd.DataFrame
    genes: list[slice]

    def direction(self, *kinds: str) -> NDArray[np.float32]:
        return (self.var["direction"] * self.var["kind"].isin(kinds)).to_numpy(dtype=np.float32)

    def noise(self, rng: np.random.Generator, n_samples: int, setting: Literal[1, 2]) -> NDArray[np.float32]:
        """Standard normal values, correlated within a gene as in the paper's Eq. 3 or Eq. 4."""
        values = rng.standard_normal((n_samples, len(self.var)), dtype=np.float32)
        all_positions = self.var["pos"].to_numpy(dtype=np.float64)
        for gene in self.genes:
            position = all_positions[gene]
            if len(position) < 3:
                continue
            distance = np.abs(position[:, None] - position) / max(np.diff(position).std(), 1)
            covariance = np.exp(-(distance**2) / 2) if setting == 1 else 2 ** (-distance / 2)
            root = np.linalg.cholesky(covariance + 1e-8 * np.eye(len(position)))
            values[:, gene] = values[:, gene] @ root.T
        return values


def lay_out(
    rng: np.random.Generator, n_sites: int, run_length: int | tuple[int, int] | None, confounded_genes: int
) -> Genome:
    """The paper's 30 genes with their effects, followed by genes without any up to `n_sites`.

    Of every ten genes of one size, three carry a run that rises with disease, three one that falls, and
    `confounded_genes` a subject-specific run.
    """
    if n_sites < SITES_PER_SET:
        raise InputError(f"n_sites must be at least {SITES_PER_SET}.")
    if run_length is not None and not 1 <= np.min(run_length) <= np.max(run_length) <= min(GENE_SIZES):
        raise InputError(f"run_length must lie between 1 and {min(GENE_SIZES)}.")
    ends = np.cumsum(np.resize(GENE_SIZES, n_sites // min(GENE_SIZES)))
    ends = np.append(ends[ends < n_sites], n_sites)
    genes = [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    kind, direction = np.full(n_sites, "null", dtype=object), np.zeros(n_sites, dtype=np.int8)

    def plant(sites: NDArray[np.intp], name: str, signs: int | NDArray[np.intp]) -> None:
        kind[sites], direction[sites] = name, signs

    for number, (gene, size) in enumerate(zip(genes, GENE_SIZES, strict=False)):
        length = (
            size // 10 if run_length is None else rng.integers(np.min(run_length), np.max(run_length) + 1)
        )
        run = gene.start + np.arange(length)
        if number % 10 < 6:
            start = (size - length) // 2
            plant(run + start, "marker", 1 if number % 10 < 3 else -1)
            before = np.arange(start - _ISOLATED_MARGIN - 1, -1, -_ISOLATED_SPACING)
            places = np.append(before, np.arange(start + length + _ISOLATED_MARGIN, size, _ISOLATED_SPACING))
            isolated = rng.permutation(places)[: size // 50]
            plant(gene.start + isolated, "isolated", rng.choice([-1, 1], len(isolated)))
        elif number % 10 < 6 + confounded_genes:
            plant(run + rng.integers(size - length + 1), "subject_specific", rng.choice([-1, 1]))

    gene_of_site = np.repeat(np.arange(len(genes)), np.diff(ends, prepend=0))
    chromosome = gene_of_site * 22 // max(len(genes), 220)
    position = np.cumsum(rng.integers(5, 201, n_sites)) + _GENE_SPACING * gene_of_site
    position += _GENE_SPACING - position[np.searchsorted(chromosome, chromosome)]
    var = pd.DataFrame(
        {
            "chrom": pd.Categorical.from_codes(
                chromosome, [f"chr{n + 1}" for n in range(chromosome[-1] + 1)]
            ),
            "pos": position,
            "gene": pd.Categorical.from_codes(gene_of_site, [f"GENE{n + 1}" for n in range(len(genes))]),
            "truth": kind == "marker",
            "kind": pd.Categorical(kind, KINDS),
            "direction": direction,
        },
        index=[f"site{number:07d}" for number in range(n_sites)],
    )
    return Genome(var, genes)
