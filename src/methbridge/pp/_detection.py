"""Which values were really measured, and setting the others to missing."""

from typing import Any

import numpy as np
from anndata import AnnData

from methbridge import r
from methbridge.core.contract import record_step
from methbridge.core.errors import InputError
from methbridge.core.names import choice
from methbridge.core.parallel import parallel_map
from methbridge.core.signals import raw_probes, stored_signals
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
        p_values = np.array(parallel_map(probes.detection_p, stored_signals(adata)))
    else:
        table = r.run("minfi/detection_p", r.as_class(adata, "RGChannelSet"), options)
        p_values = table.reindex(adata.var_names).to_numpy(dtype=np.float32).T
    adata.layers["detection_p"] = p_values
    record_step(adata, "detection_p", method=method)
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
    betas, masked = betas_of(adata).copy(order="K"), {}
    for layer, limit in limits.items():
        if layer not in adata.layers:
            raise InputError(f"The cohort has no layer {layer!r}, since its source has no such values.")
        values = adata.layers[layer]
        unreliable = (values > limit if layer == "detection_p" else values < limit) & ~np.isnan(betas)
        betas[unreliable], masked[layer] = np.nan, int(unreliable.sum())
    adata.X = betas
    record_step(adata, "mask", limits=limits, masked_values=masked)
    return adata if copy else None
