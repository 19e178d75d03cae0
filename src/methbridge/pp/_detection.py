"""Which values were really measured, and setting the others to missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from methbridge import r
from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge.cohort.contract import record_step
from methbridge.illumina.signals import raw_probes, signal_reader
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._step import betas_of, check_share, editable, refuse_options


def detection_p(
    adata: AnnData, method: str = "native", *, copy: bool = False, **options: Any
) -> AnnData | None:
    """Write `layers["detection_p"]` for a raw cohort. Reading IDATs has done so natively.

    Parameters
    ----------
    method
        `"native"`, or `"r.minfi"` for minfi's `detectionP`, which has no value for the SNP probes.
    """
    method = choice(method, ("native", "r.minfi"))
    adata = editable(adata, copy)
    probes = raw_probes(adata, "detection_p")
    if method == "native":
        refuse_options(method, options)
        signals = signal_reader(adata)
        p_values = assemble(
            lambda rows: {"detection_p": np.array([probes.detection_p(each) for each in signals(rows)])},
            adata.shape,
            ["detection_p"],
            by="samples",
            on_disk=MatrixView.of(adata).on_disk,
            doing="Detection p-values",
            costly=True,
        )["detection_p"]
    else:
        table = r.run("minfi/detection_p", r.as_class(adata, "RGChannelSet"), options)
        p_values = table.reindex(adata.var_names).to_numpy(np.float32, copy=True).T
    adata.layers["detection_p"] = p_values
    record_step(adata, "detection_p", method=method, **r.provenance(["minfi"] * (method == "r.minfi")))
    return adata if copy else None


def mask(
    adata: AnnData,
    *,
    detection_p: float | None = None,
    min_coverage: int | None = None,
    min_beads: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Set unreliable values of `X` to missing. `filter_sites` and `filter_samples` then count them.

    Parameters
    ----------
    detection_p
        The largest detection p-value to trust, such as 0.01.
    min_coverage, min_beads
        The fewest reads, or beads, to trust.
    """
    check_share("detection_p", detection_p)
    limits = {"detection_p": detection_p, "coverage": min_coverage, "beads": min_beads}
    limits = {layer: limit for layer, limit in limits.items() if limit is not None}
    if not limits:
        raise InputError("mask needs detection_p, min_coverage or min_beads.")
    adata = editable(adata, copy)
    if absent := [layer for layer in limits if layer not in adata.layers]:
        raise InputError(f"The cohort has no layer {absent[0]!r}, since its source has no such values.")
    record_step(adata, "mask", limits=limits, masked_values=_hide_unreliable(adata, limits))
    return adata if copy else None


def _hide_unreliable(adata: AnnData, limits: Mapping[str, Any]) -> dict[str, int]:
    """Set values to missing where a layer is past its limit. Returns how many, by layer."""
    betas, layers = betas_of(adata), {name: MatrixView.of(adata, name) for name in limits}

    def masked(sites: slice) -> Arrays:
        values, counts = betas.read_sites(sites), []
        for name, limit in limits.items():
            layer = layers[name].read_sites(sites)
            unreliable = (layer > limit if name == "detection_p" else layer < limit) & ~np.isnan(values)
            values = np.where(unreliable, np.float32(np.nan), values)
            counts.append(np.count_nonzero(unreliable))
        return {"X": values, "counts": np.array([counts])}

    arrays = assemble(masked, adata.shape, ["X"], by="sites", on_disk=betas.on_disk, doing="Masking")
    adata.X = arrays["X"]
    return dict(zip(limits, arrays["counts"].sum(axis=0).tolist(), strict=True))
