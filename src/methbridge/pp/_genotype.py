"""Whether samples come from one person, by the array's SNP probes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.core.blocks import MatrixView
from methbridge.core.contract import check_cohort
from methbridge.core.errors import InputError, count, listing, warn
from methbridge.core.study import as_text, subject_column

# Strangers lie near 0.1 and siblings near 0.5. Loss of heterozygosity takes a tumour down to about 0.75.
ONE_PERSON, SURELY_ONE_PERSON = 0.65, 0.9
FEWEST_PROBES = 20
NOT_ONE_PERSON, DUPLICATE = "one subject, but two people", "two subjects, but one person"


def snp_probes(adata: AnnData) -> np.ndarray:
    return np.flatnonzero(adata.var_names.str.match(r"rs\d"))


def genotype_pairs(adata: AnnData, subject: str | None = "subject") -> pd.DataFrame:
    """Every two samples that share enough SNP probes, with `same_subject`, `correlation` and `problem`."""
    check_cohort(adata)
    if len(probes := snp_probes(adata)) < FEWEST_PROBES:
        raise InputError(
            f"The genotype check needs {FEWEST_PROBES} rs probes, and the cohort has {len(probes)}. Run it "
            "before filtering sites."
        )
    betas = pd.DataFrame(MatrixView.of(adata).take_sites(probes).T)
    correlations = betas.corr(min_periods=FEWEST_PROBES).to_numpy()
    column = subject_column(adata.obs, subject)
    subjects = (
        pd.factorize(as_text(adata.obs[column]).str.casefold())[0] if column else np.full(adata.n_obs, -1)
    )
    first, second = np.nonzero(np.triu(~np.isnan(correlations), 1))
    correlation, same = (
        correlations[first, second],
        (subjects[first] == subjects[second]) & (subjects[first] >= 0),
    )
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
