"""ChAMP's filter, through the R worker."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import r
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.contract import metadata
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.sites import SEX_LINKED, loci, marked
from methbridge.illumina.platforms import platform_named
from methbridge.pp._impute import replace_betas
from methbridge.pp._step import editable, remove, whole_betas
from methbridge.r.client import r_provenance, run_r

_ARRAYS = ("450k", "epic", "epicv2")
# Of a cohort's CpG probes, the share that its own array has. Illumina has withdrawn a few over the years.
_LEAST_SHARE = 0.99


def champ_filter(adata: AnnData, *, copy: bool = False, **options: Any) -> AnnData | None:
    """Remove sites and samples with ChAMP's `champ.filter` (Tian et al. 2017).

    It filters by detection p-value, bead count, probe kind, SNPs, multiple hits and sex chromosomes.

    The SNP mask is ChAMPdata's for the cohort's array, together with the annotation's own. Chromosomes come
    from `var`, and otherwise from ChAMPdata. Where the platform is not known, the probe ids must tell it. An
    array that ChAMPdata has no mask for is refused unless the annotation brings one.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true. The filter by bead count needs IDAT files
        that were read with `normalize="raw"`.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of `champ.filter`, such as `filterXY=False`.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `mb.pp.removed` lists what was removed. Values that ChAMP
    has filled are marked in `layers["imputed"]`.

    Examples
    --------
    ChAMP has no SNP mask for the made-up array of this example.

    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", samples="idats/sheet.csv", annotation=annotation)
    >>> mb.pp.champ_filter(adata, filterSNPs=False)
    >>> adata.n_obs
    5
    """
    adata = editable(adata, copy)
    arrays = [whole_betas(adata, "champ.filter", copies=12), *map(adata.layers.get, ("detection_p", "beads"))]
    matrices = [
        None if each is None else r.Matrix(np.asarray(each).T, adata.var_names, adata.obs_names)
        for each in arrays
    ]
    sites = filter_annotation(adata.var, metadata(adata)["platform"], options)
    extra = {name: value for name, value in options.items() if name not in ("arraytype", "population")}
    kept = run_r("champ/filter", *matrices, sites, extra)
    gone_sites = {"champ.filter": ~adata.var_names.isin(kept.index)}
    gone_samples = {"champ.filter": ~adata.obs_names.isin(kept.columns)}
    details = {"options": options, **r_provenance(["ChAMP", "ChAMPdata"])}
    remove(adata, "champ_filter", sites=gone_sites, samples=gone_samples, **details)
    replace_betas(adata, kept.loc[adata.var_names, adata.obs_names].to_numpy().T, {})
    return adata if copy else None


def filter_annotation(var: pd.DataFrame, platform: str, options: Mapping[str, Any]) -> pd.DataFrame:
    """Each site's `chrom` and `masked`, as far as the filters that `options` leave on need them."""
    ids, population = var.index, options.get("population")
    chrom = var["chrom"].astype(object) if "chrom" in var else pd.Series(None, ids, dtype=object)
    has_mask = population is None and _has_own_mask(var)
    masked = marked(var, "masked") & has_mask
    by_snps, by_sex = options.get("filterSNPs", True), options.get("filterXY", True)
    platform = agreed("platform", {"the cohort": platform, "arraytype=": _array_named(options, ids)})
    if platform == UNKNOWN and ((by_snps and not has_mask) or (by_sex and chrom.isna().all())):
        platform = _array_of(ids, population, compare_masks=by_snps and not has_mask)
    # The 27k array's probes are among the 450k's, and ChAMP has no tables of its own for it.
    array = "450k" if platform == "27k" else platform

    if by_snps:
        mask = _look_up(ids, "snp_mask", array, population)
        if mask.isna().all() and not has_mask:
            raise InputError(
                f"The installed ChAMPdata has no SNP mask for these {platform} probes. Read the cohort with "
                "an annotation that has a MASK_general column, or pass filterSNPs=False."
            )
        masked = masked | mask.eq(True).to_numpy()
    if by_sex and chrom.isna().any():
        chrom = chrom.where(chrom.notna(), _look_up(ids, "chromosomes", array))
        if chrom.isna().all():
            raise InputError(
                f"The installed ChAMPdata has no chromosomes for these {platform} probes. Read the cohort "
                "with an annotation, or pass filterXY=False."
            )
        if len(lost := ids[chrom.isna() & ids.str.startswith("cg")]):
            warn(
                f"champ.filter removes {count(len(lost), 'site')} of unknown chromosome: {listing(lost, 3)}."
            )
    return pd.DataFrame({"chrom": chrom, "masked": masked}, ids)


def _has_own_mask(var: pd.DataFrame) -> bool:
    """The published flags that other steps add fill `masked` too, and leave the SNPs to another column."""
    if SEX_LINKED not in var:
        return "masked" in var
    return bool((marked(var, "masked") & ~marked(with_published_flags(var[[]]), "masked")).any())


def _array_named(options: Mapping[str, Any], ids: pd.Index) -> str:
    if "arraytype" not in options:
        return UNKNOWN
    if (array := platform_named(options["arraytype"])) == UNKNOWN:
        raise InputError(f"Unknown arraytype {options['arraytype']!r}; choose from {', '.join(_ARRAYS)}.")
    # Builds of ChAMP disagree on which version "EPIC" means, and only the second's ids have a suffix.
    return "epicv2" if array == "epic" and not loci(ids).equals(ids) else array


def _look_up(ids: pd.Index, table: str, array: str, *arguments: Any) -> pd.Series:
    """One of ChAMPdata's tables by id, or else by locus, which is masked if any of its probes is."""
    values = run_r(f"champ/{table}", array, *arguments) if array in _ARRAYS else None
    if values is None:
        return pd.Series(None, ids, dtype=object)
    found = values.astype(object).reindex(ids)
    if found.isna().any():
        values = values.dropna().set_axis(loci(values.dropna().index)).astype(object)
        values = values[values.index.isin(loci(ids))].sort_values()
        by_locus = values[~values.index.duplicated(keep="last")].reindex(loci(ids))
        found = found.where(found.notna(), by_locus.to_numpy())
    return found


def _array_of(ids: pd.Index, population: str | None, *, compare_masks: bool) -> str:
    """The array that has the cohort's probes. Several may, if their masks agree on these."""
    probes = ids[ids.str.startswith("cg")]

    def has_probes(array: str) -> bool:
        known = run_r("champ/chromosomes", array)
        known = run_r("champ/snp_mask", array) if known is None else known
        return known is not None and len(probes) > 0 and probes.isin(known.index).mean() >= _LEAST_SHARE

    arrays = list(filter(has_probes, _ARRAYS))
    if len(arrays) > 1 and compare_masks:
        masks = [_look_up(probes, "snp_mask", array, population).eq(True) for array in arrays]
        arrays = arrays[:1] if all(mask.equals(masks[0]) for mask in masks) else arrays
    if not arrays or (len(arrays) > 1 and compare_masks):
        cause = f"they fit {' and '.join(arrays)}" if arrays else "ChAMPdata has no array with them"
        raise InputError(
            f"champ.filter needs the platform, and the probe ids do not tell it: {cause}. Read the cohort "
            "with platform= (--platform)."
        )
    return arrays[0]
