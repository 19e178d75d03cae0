"""Joining what is known of sites to a cohort, by id."""

from typing import TYPE_CHECKING

import pandas as pd
import polars as pl
from anndata import AnnData

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.contract import metadata
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.site_ids import id_batches, is_genome_wide, joined_ids
from methbridge.cohort.sites import SEX_LINKED, is_position, loci, on_chromosomes
from methbridge.illumina.platforms import PLATFORMS, Annotation, platform_of_probes
from methbridge.io._sites.facts import categorical, chromosome_names
from methbridge.io._summary import leave_out

if TYPE_CHECKING:
    from methbridge.io._sites.genes import GeneModels

_PLACE = ["chrom", "pos", "end"]
_PLACE_ID = r"^(?:(?<a>[\w.]+):|(?<b>chr\w+?)[_.-])(?<pos>\d+)(?:[-_.:](?<end>\d+))?$"
# An array's exact number of probes, with and without those for SNPs. Filtering can lead to any other number.
_WHOLE = {27_578: "27k", 485_512: "450k", 485_577: "450k", 865_859: "epic", 865_918: "epic", 866_836: "epic"}


def describe_by_ids(adata: AnnData) -> None:
    """Add what ids say by themselves: the locus, the position of `chr7:1234`, the end of `chr7:1-9`."""
    if is_genome_wide(adata.var_names) and adata.var_names.dtype == object:
        adata.var.index = joined_ids(id_batches(adata.var_names), adata.n_vars)
    ids = adata.var_names
    # Positions have no suffix, and a store of millions would hold each id twice.
    implied = {} if is_position(ids[0]) else {"locus": loci(ids)}
    if "pos" not in adata.var and not ids[0].startswith("cg"):
        parts = pl.concat(each.str.extract_groups(_PLACE_ID).struct.unnest() for each in id_batches(ids))
        if not parts["pos"].is_null().all():
            implied["chrom"] = categorical(parts.select(chromosome_names(pl.coalesce("a", "b"))).to_series())
            for column in parts.select("pos", "end").cast(pl.Int64, strict=False):
                if not column.is_null().all():
                    implied[column.name] = pd.array(column.to_numpy(), "Int64")
    if added := {name: values for name, values in implied.items() if name not in adata.var}:
        adata.var = adata.var.assign(**added)


def check_platform(adata: AnnData, platform: str, claimed_by: str) -> None:
    """Refuse an array that the ids contradict: by their form, or by their number."""
    if platform not in PLATFORMS:
        return
    has_suffix = not loci(adata.var_names[:1000]).equals(adata.var_names[:1000])
    if has_suffix and platform not in ("epicv2", "msa"):
        cause = f"ids such as {adata.var_names[0]!r} are those of epicv2 or msa"
    elif adata.n_vars >= PLATFORMS[platform].probes.stop or _WHOLE.get(adata.n_vars, platform) != platform:
        other = platform_of_probes(adata.n_vars)
        cause = (
            f"the data have {adata.n_vars:,} sites, "
            + ("more than it" if other == UNKNOWN else f"as {other}")
            + " has"
        )
    else:
        return
    raise InputError(f"The platform is {platform} by {claimed_by}, but {cause}.")


def annotate(adata: AnnData, annotations: list[Annotation], genome: str) -> None:
    """Join each annotation by id, or else by locus. Earlier ones win, and no site loses its row."""
    annotations = [each for each in annotations if len(each.sites)]
    info, var = metadata(adata), adata.var
    placing = {each.source: each.genome for each in annotations if "pos" in each.sites}
    # An annotation's positions replace the cohort's own, so the two builds never meet.
    if placing:
        var = var.drop(columns=_PLACE, errors="ignore") if not is_position(var.index[0]) else var
    claims = placing if placing and "pos" not in var else {"the data": info["genome"], **placing}
    info["genome"] = agreed("genome build", {"genome=": genome, **claims})
    if not annotations:
        return

    joined, known = pd.DataFrame(index=var.index), pd.Series(False, var.index)
    # Ids that are positions keep their own, whatever an annotation lacks.
    if is_position(var.index[0]):
        joined = var[var.columns.intersection(_PLACE)].copy()
    for annotation in annotations:
        table, found = _rows_for(var, annotation)
        known |= found
        for name, values in table.items():
            if name in joined and values.dtype == bool:
                values = values | joined[name]
            elif name in joined:
                merged = joined[name].astype(object).where(joined[name].notna(), values.astype(object))
                values = merged.astype("category" if values.dtype == "category" else values.dtype)
            joined[name] = _without_unused_categories(values) if values.dtype == "category" else values
    if not known.all():
        absent, where = var.index[~known], " and ".join(each.source for each in annotations)
        leave_out(
            f"{where} lacks {count(len(absent), 'site')}, kept without annotation: {listing(absent, 3)}."
        )
    if info["platform"] == UNKNOWN and known.mean() > 0.98:
        info["platform"] = annotations[0].platform
    if on_chromosomes(joined, "chr23").any() and not on_chromosomes(joined, "chrX", "chr25").any():
        warn("The annotation has a chromosome 23 and no X. If that is X, name it so for the sex filters.")
    # The annotation's flags replace the cohort's, so the published ones have to be looked up again.
    adata.var = joined.join(var.drop(columns=[*joined.columns, SEX_LINKED], errors="ignore"))


def _without_unused_categories(values: pd.Series) -> pd.Series:
    """pandas would sort the codes, where counting them is enough."""
    is_used = values.value_counts(sort=False).to_numpy(bool)
    return values if is_used.all() else values.cat.set_categories(values.cat.categories[is_used])


def _rows_for(var: pd.DataFrame, annotation: Annotation) -> tuple[pd.DataFrame, pd.Series]:
    sites = annotation.sites
    if sites.index.equals(var.index):
        return sites, pd.Series(True, var.index)
    at = sites.index.get_indexer(var.index)
    if (at < 0).any():
        by_locus = pd.Series(range(len(sites)), loci(sites.index))
        by_locus = by_locus[~by_locus.index.duplicated()]
        at[at < 0] = by_locus.reindex(loci(var.index[at < 0]), fill_value=-1)
    if (at < 0).all():
        raise InputError(
            f"{annotation.source} shares no ids with the data: it has {listing(sites.index[:3], 3)}, "
            f"and the data have {listing(var.index[:3], 3)}."
        )
    rows = {
        name: values.array.take(at, allow_fill=True)
        if values.dtype != bool
        else values.to_numpy()[at] & (at >= 0)
        for name, values in sites.items()
    }
    return pd.DataFrame(rows, var.index), pd.Series(at >= 0, var.index)


def add_genes(adata: AnnData, models: "GeneModels") -> None:
    info = metadata(adata)
    info["genome"] = agreed("genome build", {"the cohort": info["genome"], models.source: models.genome})
    for name, genes in models.assign(adata.var).items():
        adata.var[name] = genes
