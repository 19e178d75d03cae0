"""Genotypes against the subjects that the sheet names."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.genotypes import (
    FEWEST_SNP_PROBES,
    ONE_PERSON,
    correlations_of_rows,
    genotype_codes,
    is_of_a_strain,
)
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.site_ids import snp_probes
from methbridge.matrix.blocks import MatrixView, tiles
from methbridge.study.columns import subject_column, subject_ids

_LISTED_STRANGERS = 200_000
NOT_ONE_PERSON, DUPLICATE = "one subject, but two people", "two subjects, but one person"


def genotype_pairs(adata: AnnData, subject: str | None = "subject") -> pd.DataFrame:
    """Pairs of samples that share enough SNP probes, with `same_subject`, `correlation` and `problem`.

    Of a large cohort's strangers who look like strangers, only a sample is listed.
    """
    check_cohort(adata)
    if len(probes := snp_probes(adata.var_names)) < FEWEST_SNP_PROBES:
        raise InputError(
            f"The genotype check needs {FEWEST_SNP_PROBES} rs probes, and the cohort has {len(probes)}. "
            "Run it before filtering sites."
        )
    betas = MatrixView.of(adata).take_sites(probes).astype(np.float64)
    # A failed or mixed sample matches nobody, which would cast doubt on its subject's other samples.
    betas[failure_causes(adata.obs).notna()] = np.nan
    column = subject_column(adata.obs, subject)
    subjects = pd.factorize(subject_ids(adata.obs[column]))[0] if column else np.full(adata.n_obs, -1)
    genotypes, own_codes = genotype_codes(betas), np.arange(adata.n_obs)
    individuals = np.where(subjects < 0, -1 - own_codes, subjects)
    is_individual = ~is_of_a_strain(betas, genotypes, individuals, np.zeros_like(own_codes))
    people = np.where(is_individual, genotypes, -1 - own_codes)
    every = -(-(adata.n_obs**2) // (2 * _LISTED_STRANGERS))

    def pairs_of(rows: slice) -> tuple[np.ndarray, ...]:
        correlations = correlations_of_rows(betas[rows], betas[: rows.stop])
        own, others = np.arange(rows.start, rows.stop)[:, None], np.arange(rows.stop)
        same = (subjects[own] == subjects[others]) & (subjects[own] >= 0)
        listed = same | (people[own] == people[others]) | (own % every == -others % every)
        row, other = np.divmod(np.flatnonzero(listed & (others < own) & ~np.isnan(correlations)), rows.stop)
        return other, row + rows.start, correlations[row, other], same[row, other]

    parts = zip(*parallel_map(pairs_of, tiles(adata.n_obs, adata.n_obs)), strict=True)
    found = [np.concatenate(each) for each in parts]
    order = np.lexsort((found[1], found[0]))
    first, second, correlation, same = (each[order] for each in found)
    problem = np.select(
        [same & (correlation < ONE_PERSON), ~same & (people[first] == people[second])], [0, 1], -1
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
