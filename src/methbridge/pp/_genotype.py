"""Whether samples come from one person, by the array's SNP probes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.core.contract import check_cohort
from methbridge.core.errors import InputError, count, listing, warn
from methbridge.core.matrix.blocks import TILE_CELLS, MatrixView, spans
from methbridge.core.parallel import parallel_map
from methbridge.core.study import as_levels, subject_column

# Strangers lie near 0.1 and siblings near 0.5. Loss of heterozygosity takes a tumour down to about 0.75.
ONE_PERSON, SURELY_ONE_PERSON = 0.65, 0.9
FEWEST_PROBES, _LISTED_STRANGERS = 20, 200_000
NOT_ONE_PERSON, DUPLICATE = "one subject, but two people", "two subjects, but one person"


def snp_probes(adata: AnnData) -> np.ndarray:
    return np.flatnonzero(adata.var_names.str.match(r"rs\d"))


def genotype_pairs(adata: AnnData, subject: str | None = "subject") -> pd.DataFrame:
    """Pairs of samples that share enough SNP probes, with `same_subject`, `correlation` and `problem`.

    Of a large cohort's strangers who look like strangers, only a sample is listed.
    """
    check_cohort(adata)
    if len(probes := snp_probes(adata)) < FEWEST_PROBES:
        raise InputError(
            f"The genotype check needs {FEWEST_PROBES} rs probes, and the cohort has {len(probes)}. Run it "
            "before filtering sites."
        )
    betas = MatrixView.of(adata).take_sites(probes).astype(np.float64)
    column = subject_column(adata.obs, subject)
    subjects = pd.factorize(as_levels(adata.obs[column]))[0] if column else np.full(adata.n_obs, -1)
    every = -(-(adata.n_obs**2) // (2 * _LISTED_STRANGERS))

    def pairs_of(rows: slice) -> tuple[np.ndarray, ...]:
        correlations = _correlations(betas[rows], betas[: rows.stop])
        own, others = np.arange(rows.start, rows.stop)[:, None], np.arange(rows.stop)
        same = (subjects[own] == subjects[others]) & (subjects[own] >= 0)
        listed = same | (correlations > SURELY_ONE_PERSON) | ((own + others) % every == 0)
        row, other = np.nonzero(listed & (others < own) & ~np.isnan(correlations))
        return other, row + rows.start, correlations[row, other], same[row, other]

    parts = zip(*parallel_map(pairs_of, spans(adata.n_obs, TILE_CELLS // adata.n_obs)), strict=True)
    found = [np.concatenate(each) for each in parts]
    order = np.lexsort((found[1], found[0]))
    first, second, correlation, same = (each[order] for each in found)
    problem = np.select(
        [same & (correlation < ONE_PERSON), ~same & (correlation > SURELY_ONE_PERSON)], [0, 1], -1
    )
    return pd.DataFrame(
        {
            "first": pd.Categorical.from_codes(first, adata.obs_names),
            "second": pd.Categorical.from_codes(second, adata.obs_names),
            "same_subject": same,
            "correlation": correlation,
            "problem": pd.Categorical.from_codes(problem, [NOT_ONE_PERSON, DUPLICATE]),
        }
    )


def _correlations(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each row of `some` with each of `others`, over the probes that both have."""
    has_x, has_y = (1.0 - np.isnan(each) for each in (some, others))
    x, y = np.nan_to_num(some), np.nan_to_num(others)
    n, sum_x, sum_y = has_x @ has_y.T, x @ has_y.T, has_x @ y.T
    spreads = (n * (x**2 @ has_y.T) - sum_x**2) * (n * (has_x @ y.T**2) - sum_y**2)
    usable = (n >= FEWEST_PROBES) & (spreads > 1e-12)
    return np.where(usable, (n * (x @ y.T) - sum_x * sum_y) / np.sqrt(spreads.clip(1e-12)), np.nan)


def check_genotypes(adata: AnnData, *, subject: str | None = "subject") -> pd.DataFrame:
    """Find pairs that are not one person, and one person under two subjects. `adata` is not changed.

    Returns
    -------
    One row for two samples that share a subject or a genotype, with the `correlation` of their `rs` probes
    and the `problem`, if any.
    """
    pairs = genotype_pairs(adata, subject)
    pairs = pairs[pairs["same_subject"] | pairs["problem"].notna()].reset_index(drop=True)
    for problem, rows in pairs.groupby("problem", observed=True):
        names = rows["first"].astype(str) + " and " + rows["second"].astype(str)
        warn(f"By genotype, {count(len(rows), 'pair')} of samples show {problem}: {listing(names)}.")
    return pairs
