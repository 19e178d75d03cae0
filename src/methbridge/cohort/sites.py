"""Where sites lie: the columns `chrom`, `pos` and `gene` as numbers that methods can work with."""

import operator
import re
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from methbridge.cohort.site_ids import control_probes, is_genome_wide, order_by, variant_probes

REPLICATE_SUFFIX = r"_[TB][CO][12]\d+$"


def locations(sites: pd.DataFrame) -> pd.DataFrame:
    """`chrom`, `pos` and `gene` with their usual types, missing where `sites` does not tell."""
    unknown = pd.Categorical.from_codes(np.full(len(sites), -1, dtype=np.int8), categories=[])
    chrom, gene = (pd.Categorical(sites[name]) if name in sites else unknown for name in ("chrom", "gene"))
    if "pos" not in sites:
        pos = pd.arrays.IntegerArray(np.zeros(len(sites), dtype=np.int64), np.ones(len(sites), dtype=bool))
    elif not pd.api.types.is_integer_dtype(pos := sites["pos"]):
        pos = pd.to_numeric(pos.astype(object), errors="coerce").round()
    columns = {"chrom": chrom, "pos": pd.array(pos, dtype="Int64", copy=False), "gene": gene}
    return pd.DataFrame(columns, index=sites.index, copy=False)


def loci(ids: pd.Index) -> pd.Index:
    """Ids without the suffix by which EPICv2 and MSA tell the replicates of a probe apart."""
    if is_genome_wide(ids) or "_" not in "".join(ids.to_numpy().tolist()):
        return ids
    bare = pl.Series(ids.tolist(), dtype=pl.String).str.replace(REPLICATE_SUFFIX, "")
    return pd.Index(bare.to_numpy(), dtype=ids.dtype if ids.dtype != "category" else object, name=ids.name)


def is_position(site: object) -> bool:
    """Whether an id, such as `chr7:1234`, names a place, and so means another site in another build."""
    return ":" in str(site) or re.fullmatch(r"chr\w+[_.-]\d+", str(site)) is not None


def positions(sites: pd.DataFrame) -> NDArray[np.float64]:
    return sites["pos"].to_numpy(dtype=np.float64, na_value=np.nan)


def position_keys(chromosomes: NDArray[Any], positions: NDArray[Any]) -> NDArray[np.int64]:
    """One number a site, from its chromosome's code and its position, that sorts along the genome."""
    return (chromosomes.astype(np.int64) << 32) + positions.astype(np.int64, copy=False)


def chromosome_order(name: str) -> tuple[int, str]:
    bare = name.removeprefix("chr")
    return int(bare) if bare.isdigit() else {"X": 1000, "Y": 1001, "M": 1002}.get(bare, 1003), name


def genomic_order(sites: pd.DataFrame) -> NDArray[np.intp]:
    """The rows by chromosome, position and id. Those without a position come last."""
    chromosomes, places = sites["chrom"].astype("category"), positions(sites)
    names = chromosomes.cat.categories
    ranks = pd.Index(sorted(names, key=lambda name: chromosome_order(str(name)))).get_indexer(names)
    ranks = np.append(ranks, len(names))[np.where(np.isnan(places), -1, chromosomes.array.codes)]
    return order_by(position_keys(ranks, np.nan_to_num(places)), sites.index)


def position_ids(sites: pd.DataFrame) -> pd.Index:
    return pd.Index(sites["chrom"].astype(str) + ":" + sites["pos"].astype(str))


def _first_gene_codes(sites: pd.DataFrame) -> NDArray[np.intp]:
    """One code a gene, -1 for none. A site listed under several genes (`A;B`) counts for the first."""
    first = [str(names).partition(";")[0].strip() or None for names in sites["gene"].cat.categories]
    codes = pd.factorize(np.array([*first, None], dtype=object), sort=True)[0]
    return codes[sites["gene"].cat.codes.to_numpy()]


def tracks(sites: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """A code for each gene on each chromosome, and whether the site has a gene.

    The sites of a chromosome that have no gene share one code.
    """
    genes = _first_gene_codes(sites)
    chromosomes = sites["chrom"].cat.codes.to_numpy(dtype=np.intp)
    codes = pd.factorize((chromosomes + 1) * (genes.max() + 2) + genes + 1, sort=True)[0]
    return codes, genes >= 0


def gene_groups(sites: pd.DataFrame) -> NDArray[np.intp]:
    """Codes from 0 up: one for each gene, and one of its own for each site without a gene."""
    codes, has_gene = tracks(sites)
    return pd.factorize(np.where(has_gene, codes, -1 - np.arange(len(codes))), sort=True)[0]


SEX_CHROMOSOMES = ("chrX", "chrY", "X", "Y")
FLAGS = {
    "snp": "SNP",
    "cross_reactive": "cross-reactive",
    "masked": "masked",
    "mfg_change": "manufacturing change",
}
# Further columns of `var`. The first is for sites without a chromosome, and the last is only ever shown.
SEX_LINKED, OFTEN_UNDETECTED, MINOR_MASK = "sex_linked", "often_undetected", "minor_mask"
EXTREME_DEPTH = "extreme_depth"


def marked(sites: pd.DataFrame, column: str) -> NDArray[np.bool_]:
    """A column of truth values, false wherever the annotation does not tell."""
    if column in sites and sites[column].dtype == bool:
        return sites[column].to_numpy(copy=True)
    return (
        sites[column].eq(True).fillna(False).to_numpy(dtype=bool, copy=True)
        if column in sites
        else np.zeros(len(sites), bool)
    )


def on_chromosomes(sites: pd.DataFrame, *names: str) -> NDArray[np.bool_]:
    if "chrom" not in sites:
        return np.zeros(len(sites), bool)
    chromosomes = pd.Categorical(sites["chrom"])
    return np.append(chromosomes.categories.isin(names), False).take(chromosomes.codes)


def on_sex_chromosomes(sites: pd.DataFrame) -> NDArray[np.bool_]:
    return on_chromosomes(sites, *SEX_CHROMOSOMES) | marked(sites, SEX_LINKED)


def _faults(sites: pd.DataFrame) -> dict[str, NDArray[np.bool_]]:
    reasons = {label: marked(sites, column) for column, label in FLAGS.items()}
    is_control = np.zeros(len(sites), bool)
    reasons["SNP"][variant_probes(sites.index)] = is_control[control_probes(sites.index)] = True
    return reasons | {
        "control probe": is_control,
        "often undetected": marked(sites, OFTEN_UNDETECTED),
        "extreme depth": marked(sites, EXTREME_DEPTH),
    }


def unreliable(sites: pd.DataFrame) -> NDArray[np.bool_]:
    """The probes and sites whose values need not be the methylation at their place."""
    return reduce(operator.or_, _faults(sites).values())


def outdone_replicates(sites: pd.DataFrame) -> NDArray[np.bool_]:
    """The unreliable probes of the loci that have a reliable one too."""
    is_unreliable, own = unreliable(sites), loci(sites.index)
    return is_unreliable & own.isin(own[~is_unreliable])


def flags(sites: pd.DataFrame) -> pd.Categorical:
    """For each site, the reasons to doubt it as a marker, or missing if there are none."""
    reasons = {
        "sex chromosome": on_sex_chromosomes(sites),
        **_faults(sites),
        "minor mask": marked(sites, MINOR_MASK),
    }
    codes = sum(applies.astype(np.int16) << bit for bit, applies in enumerate(reasons.values()))
    return pd.Categorical.from_codes(codes - 1, dtype=_combinations(*reasons))


@cache
def _combinations(*reasons: str) -> pd.CategoricalDtype:
    """A category for each set of reasons, in the order of the binary numbers from 1 up."""
    return pd.CategoricalDtype(
        [
            "; ".join(label for bit, label in enumerate(reasons) if code >> bit & 1)
            for code in range(1, 2 ** len(reasons))
        ]
    )
