"""Whether samples are who the sheet says they are, and all that the checks have found, in words."""

from collections import defaultdict

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import count, listing, quiet
from methbridge.cohort.genotypes import FEWEST_SNP_PROBES
from methbridge.cohort.quality import QC_FAILED, failure_causes, full_names, own_names
from methbridge.cohort.site_ids import snp_probes
from methbridge.pp._sex import can_predict_sex, predict_sex
from methbridge.pp.sample_quality import FAILING, doubts
from methbridge.study.genotypes import DUPLICATE, NOT_ONE_PERSON, genotype_pairs
from methbridge.study.sex import sex_mismatches

_GENOTYPE, _SWAPPED = "qc_genotype", "qc_swapped_with"


def check_identities(adata: AnnData, subject: str | None, *, genotypes: bool = True) -> bool:
    """Write what sex and genotype say to `obs`, and return whether there were genotypes to check."""
    genotyped = genotypes and len(snp_probes(adata.var_names)) >= FEWEST_SNP_PROBES
    with quiet():
        if "predicted_sex" not in adata.obs and can_predict_sex(adata):
            predict_sex(adata)
        if genotyped:
            adata.obs[_GENOTYPE], adata.obs[_SWAPPED] = _genotype_problems(adata, subject)
    return genotyped


def _genotype_problems(adata: AnnData, subject: str | None) -> tuple[pd.Categorical, pd.Categorical]:
    """For each sample, what its genotype says against the sheet, and the sample it looks swapped with."""
    pairs, names = genotype_pairs(adata, subject).dropna(subset="problem"), own_names(adata.obs)
    partners: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for first, second, problem in pairs[["first", "second", "problem"]].to_numpy():
        partners[problem][first].append(second)
        partners[problem][second].append(first)
    strangers, matches = partners[NOT_ONE_PERSON], partners[DUPLICATE]
    wrong_sex = set(adata.obs_names[sex_mismatches(adata.obs)] if "predicted_sex" in adata.obs else ())

    def swapped_with(sample: str) -> str | None:
        """Each of two swapped samples matches what the other should have matched."""
        own, found = set(strangers[sample]), set(matches[sample])
        # Genotypes cannot tell which of a subject's two samples was swapped, but a wrong sex can.
        if sample not in wrong_sex and own & wrong_sex:
            return None
        others = (other for match in matches[sample] for other in strangers[match] if own)
        swapped = (each for each in others if set(strangers[each]) == found and set(matches[each]) == own)
        return next((names[each] for each in swapped), None)

    def told(sample: str, swapped: str | None) -> str | None:
        if swapped is not None:
            return f"looks swapped with {swapped!r}, as each has the other's genotype"
        parts = (
            (strangers[sample], "its genotype differs from {} of the same subject"),
            (matches[sample], "it has the genotype of {} of another subject"),
        )
        return "; ".join(words.format(listing(names[others], 3)) for others, words in parts if others) or None

    swaps = list(map(swapped_with, adata.obs_names))
    return pd.Categorical(list(map(told, adata.obs_names, swaps))), pd.Categorical(swaps)


def sample_problems(obs: pd.DataFrame) -> pd.Series:
    """For each sample, why it has failed, or else what is doubtful about it. Missing if nothing is."""
    found: list[list[str]] = [[] for _ in range(len(obs))]
    if "predicted_sex" in obs:
        for row in sex_mismatches(obs).nonzero()[0]:
            found[row].append(f"sex differs from the sheet (looks {obs['predicted_sex'].iloc[row]})")
    if _GENOTYPE in obs:
        for row in obs[_GENOTYPE].notna().to_numpy().nonzero()[0]:
            found[row].append(obs[_GENOTYPE].iloc[row])
    for doubt, applies in doubts(obs).items():
        for row in applies.nonzero()[0]:
            found[row].append(doubt)
    causes = failure_causes(obs)
    for row in causes.notna().to_numpy().nonzero()[0]:
        cause = causes.iloc[row]
        column = next((name for name in obs if name in FAILING and FAILING[name].problem == cause), None)
        found[row] = [f"{cause} ({FAILING[column].shown(obs[column].iloc[row])})" if column else cause]
    return pd.Series(pd.Categorical(["; ".join(each) or None for each in found]), obs.index)


def findings(obs: pd.DataFrame) -> pd.DataFrame:
    """The `name`, `problem`, `failed` and `swapped` of the samples with a problem, the failed ones first."""
    table = pd.DataFrame(
        {"name": full_names(obs), "problem": sample_problems(obs), "failed": failure_causes(obs).notna()}
    )
    table["swapped"] = obs[_SWAPPED].notna() if _SWAPPED in obs else False
    contradicts = obs[_GENOTYPE].notna() if _GENOTYPE in obs else False
    contradicts |= sex_mismatches(obs) if "predicted_sex" in obs else False
    order = (-2 * table["failed"] - 1 * contradicts).argsort(kind="stable")
    return table.iloc[order].dropna(subset="problem")


def finding_notes(obs: pd.DataFrame) -> list[str]:
    """The same in a sentence or two, for a warning."""
    if QC_FAILED not in obs or sample_problems(obs).isna().all():
        return []
    table, notes = findings(obs), []
    for failed, opening in (
        (True, "Left out {} that failed the quality checks"),
        (False, "Kept {} that the quality checks find doubtful"),
    ):
        if len(part := table[table["failed"] == failed]):
            told = [f"{name}: {problem}" for name, problem in part[["name", "problem"]].to_numpy()[:10]]
            more = f"; and {len(part) - 10:,} more" if len(part) > 10 else ""
            notes.append(f"{opening.format(count(len(part), 'sample'))}. {'. '.join(told)}{more}.")
    return notes
