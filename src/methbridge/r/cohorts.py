"""An AnnData as the plain parts of a Bioconductor container, and back. `interchange.R` is the other half."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.memory import require_memory
from methbridge.cohort.contract import KEY, TRAVELLING, check_cohort, inherit, metadata, new_cohort
from methbridge.cohort.genome import UNKNOWN, genome_named
from methbridge.cohort.names import storable
from methbridge.cohort.scale import betas_from_m
from methbridge.cohort.sites import genomic_order, locations, position_ids
from methbridge.illumina.platforms import Annotation, platform_named
from methbridge.illumina.signals import RAW, Probes, beta, channels, raw_arrays, raw_probes
from methbridge.matrix.assembly import stack_samples
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.layers import layers_of
from methbridge.r._values import Matrix

CLASSES = ("SummarizedExperiment", "RGChannelSet", "MethylSet", "GenomicRatioSet", "BSseq")
CLASS_FIELD = "methbridge_class"
# Of each matrix: Python's, the message, R's doubles and the container's.
_COPIES = 3
_MINFI_RAW = "Raw (no normalization or bg correction)"


def as_class(adata: AnnData, r_class: str = "SummarizedExperiment") -> dict[str, Any]:
    """Choose the Bioconductor class in which a cohort arrives in R.

    Parameters
    ----------
    adata
        The cohort, which is not changed. An RGChannelSet needs the whole raw array, a MethylSet needs
        intensities, a BSseq needs read depths, and a GenomicRatioSet or BSseq needs positions.
    r_class
        `"SummarizedExperiment"`, `"RGChannelSet"`, `"MethylSet"`, `"GenomicRatioSet"` or `"BSseq"`. The
        last two have their sites in genomic order, which minfi and bsseq rely on.

    Returns
    -------
    A value to pass to `mb.r.call` or `mb.r.eval`, where it becomes an object of that class.

    Examples
    --------
    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", samples="idats/sheet.csv", annotation=annotation)
    >>> quality = mb.r.call("minfi::getQC", mb.r.as_class(adata, "MethylSet"))
    >>> list(quality)
    ['mMed', 'uMed']
    """
    check_cohort(adata)
    known = {name.lower(): name for name in CLASSES}
    if r_class.lower() not in known:
        raise InputError(f"Unknown R class {r_class!r}; choose from {', '.join(CLASSES)}.")
    r_class, info = known[r_class.lower()], adata.uns.get(KEY, {})
    require_memory(f"A {r_class} in R", adata.shape, _COPIES * (1 + len(layers_of(adata))))
    parts = {
        CLASS_FIELD: r_class,
        "obs": adata.obs,
        "var": adata.var,
        "platform": info.get("platform", UNKNOWN),
        "genome": info.get("genome", UNKNOWN),
        "signals": _MINFI_RAW if info.get("signals") == RAW else info.get("signals", UNKNOWN),
        "info": json.dumps(
            {name: info[name] for name in TRAVELLING if name in info}, default=np.ndarray.tolist
        ),
    }
    rows = adata.var_names
    if r_class == "RGChannelSet":
        probes = raw_probes(adata, "An RGChannelSet")
        addresses, green, red = channels(adata, probes)
        assays, rows = {"Green": green, "Red": red}, pd.Index(addresses.astype(str))
        parts["controls"] = probes.controls
    else:
        assays = _assays(adata, r_class)
    if r_class in ("GenomicRatioSet", "BSseq"):
        parts["var"] = adata.var.assign(**locations(adata.var)[["chrom", "pos"]])
        if parts["var"]["pos"].isna().all():
            raise InputError(f"A {r_class} needs the sites' positions; read the cohort with an annotation.")
        order = genomic_order(parts["var"])
        parts["var"], rows = parts["var"].iloc[order], rows[order]
        assays = {name: values[:, order] for name, values in assays.items()}
    return parts | {
        "assays": {name: Matrix(values.T, rows, adata.obs_names) for name, values in assays.items()}
    }


def _assays(adata: AnnData, r_class: str) -> dict[str, Any]:
    betas = np.asarray(MatrixView.of(adata))
    layers = {name: np.asarray(MatrixView.of(adata, name)) for name in layers_of(adata)}
    needed = {"MethylSet": {"meth", "unmeth"}, "BSseq": {"coverage"}}.get(r_class, set())
    if lacking := needed - set(layers):
        raise InputError(f"A {r_class} needs the layers {listing(sorted(lacking))}, which the cohort lacks.")
    if r_class == "MethylSet":
        meth, unmeth = layers.pop("meth"), layers.pop("unmeth")
        if not np.allclose(beta(meth[0], unmeth[0]), betas[0], atol=1e-4, equal_nan=True):
            warn("A MethylSet holds intensities, whose betas differ from X; a GenomicRatioSet would keep X.")
        return {"Meth": meth, "Unmeth": unmeth, **layers}
    if r_class == "BSseq":
        coverage = np.where(np.isnan(betas), 0, np.nan_to_num(layers["coverage"]))
        return {"M": np.nan_to_num(np.round(betas * coverage)), "Cov": coverage}
    return {"Beta": betas, **layers}


def cohort_from(parts: Mapping[str, Any], manifest: Annotation | None = None) -> AnnData:
    """The cohort in the parts of a Bioconductor container. `manifest` replaces an RGChannelSet's own."""
    assays = {
        name: np.asarray(values, dtype=np.float32).T for name, values in (parts["assays"] or {}).items()
    }
    obs, var = (storable(parts[name]) for name in ("obs", "var"))
    platform, info = platform_named(parts.get("array")), json.loads(parts.get("info") or "{}")
    if {"Green", "Red"} <= set(assays):
        manifest = manifest or annotation_from(parts.get("manifest"), platform)
        adata = _from_channels(assays, var.index.astype(np.int64).to_numpy(), obs, manifest)
    else:
        if isinstance(parts["var"].index, pd.RangeIndex) and "pos" in var:
            var.index = position_ids(var)
        adata = new_cohort(_take_betas(assays, parts[CLASS_FIELD]), obs, var)
        adata.layers.update(assays)
        metadata(adata).update(platform=platform, genome=_genome(parts, platform, info))
        if "meth" in assays:
            metadata(adata)["signals"] = (
                RAW if _MINFI_RAW in parts.get("method", "") else parts.get("method", UNKNOWN)
            )
    found = {name: claim for name in ("platform", "genome") if (claim := metadata(adata)[name]) != UNKNOWN}
    inherit(adata, info | found)
    return adata


def _genome(parts: Mapping[str, Any], platform: str, info: Mapping[str, Any]) -> str:
    """The build of the object's positions, which R may have replaced since it had the cohort."""
    genome = genome_named(parts.get("genome"))
    has_our_positions = info and parts.get("made_as") in (None, parts[CLASS_FIELD])
    # Bioconductor's 27k annotation is named hg19, and its positions are those of build 36.
    return "hg18" if (platform, genome) == ("27k", "hg19") and not has_our_positions else genome


def _take_betas(assays: dict[str, Any], r_class: str) -> Any:
    """Remove from `assays` what holds the betas, and give the rest the names of layers."""
    if {"M", "Cov"} <= set(assays):
        methylated, assays["coverage"] = assays.pop("M"), assays.pop("Cov")
        return beta(methylated, assays["coverage"] - methylated)
    if {"Meth", "Unmeth"} <= set(assays):
        assays["meth"], assays["unmeth"] = assays.pop("Meth"), assays.pop("Unmeth")
        return beta(assays["meth"], assays["unmeth"])
    if named := [name for name in assays if name.lower() in ("beta", "betas")]:
        return assays.pop(named[0])
    if "M" in assays and "RatioSet" in r_class:
        return betas_from_m(assays.pop("M"))
    if "exprs" in assays:
        return assays.pop("exprs")
    if len(assays) != 1:
        raise InputError(
            f"The {r_class} has the assays {listing(assays) or 'none'}; name the one with betas 'Beta'."
        )
    return assays.popitem()[1]


def annotation_from(manifest: Mapping[str, Any] | None, platform: str) -> Annotation:
    """The probes and controls of a manifest that R has sent."""
    if manifest is None:
        raise InputError(
            f"The RGChannelSet ({platform}) has no manifest with it, and R has no manifest package for it. "
            "Save it as .rds, and read that with annotation=."
        )
    controls = manifest["controls"].astype({"address": np.int64, "type": str, "name": str})
    sites = manifest["sites"]
    whole_numbers = sites.columns.intersection(["address_a", "address_b", "n_cpg", "pos"])
    sites = storable(sites.astype(dict.fromkeys(whole_numbers, "Int64")))
    return Annotation(sites, controls.reset_index(drop=True), platform, genome_named(manifest.get("genome")))


def _from_channels(
    assays: dict[str, Any], addresses: Any, obs: pd.DataFrame, manifest: Annotation
) -> AnnData:
    probes = Probes(manifest)

    def sample(row: int) -> dict[str, Any]:
        beads = probes.fewest_beads(addresses, assays["NBeads"][row]) if "NBeads" in assays else None
        return raw_arrays(probes, probes.signals(addresses, assays["Green"][row], assays["Red"][row]), beads)

    adata = probes.cohort(obs.index, stack_samples(map(sample, range(len(obs))), len(obs)), RAW)
    adata.obs = obs.join(adata.obs.drop(columns=obs.columns, errors="ignore"))
    return adata
