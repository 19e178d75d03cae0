"""Which values were really measured, and setting the others to missing."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from anndata import AnnData

from methbridge import r
from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge.cohort.contract import record_step
from methbridge.cohort.state import set_state, state_of
from methbridge.illumina.signals import (
    DETECTED,
    POOBAH,
    POOBAH_DETECTED,
    Scan,
    measure_table,
    raw_probes,
    signal_reader,
)
from methbridge.matrix.assembly import Arrays, assemble, stack_samples
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._step import betas_of, check_share, editable, refuse_options
from methbridge.r.client import r_provenance, run_r

# pOOBAH passes a tenth of the probes that read pure background, so the negative controls have a say too.
_P_LIMITS = {POOBAH: POOBAH_DETECTED, "detection_p": DETECTED}


def detection_p(
    adata: AnnData, method: str = "native", *, copy: bool = False, **options: Any
) -> AnnData | None:
    """Compute the detection p-values of a raw array cohort. Reading IDAT files has done so natively.

    Parameters
    ----------
    adata
        The whole array, from `mb.read(..., normalize="raw")`. It is changed in place unless `copy` is true.
    method
        `"native"`, or `"r.minfi"` for minfi's `detectionP`, which has no value for the SNP probes.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of minfi's `detectionP`.

    Returns
    -------
    None, or the changed cohort if `copy` is true. The p-values are written to `layers["detection_p"]`.

    Examples
    --------
    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=1, faults=[])
    >>> adata = mb.read("idats", annotation=annotation, normalize="raw")
    >>> mb.pp.detection_p(adata)
    >>> undetected = (adata.layers["detection_p"] > 0.01).mean(axis=1)
    """
    method = choice(method, ("native", "r.minfi"))
    adata = editable(adata, copy)
    probes = raw_probes(adata, "detection_p")
    if method == "native":
        refuse_options(method, options)
        signals = signal_reader(adata)
        p_values = assemble(
            lambda rows: {
                "detection_p": np.array([Scan(probes, each).detection_p() for each in signals(rows)])
            },
            adata.shape,
            ["detection_p"],
            by="samples",
            on_disk=MatrixView.of(adata).on_disk,
            doing="Detection p-values",
            costly=True,
        )["detection_p"]
    else:
        table = run_r("minfi/detection_p", r.as_class(adata, "RGChannelSet"), options)
        p_values = table.reindex(adata.var_names).to_numpy(np.float32, copy=True).T
    adata.layers["detection_p"] = p_values
    record_step(adata, "detection_p", method=method, **r_provenance(["minfi"] * (method == "r.minfi")))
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
    adata
        The cohort, which is changed in place unless `copy` is true.
    detection_p
        The largest detection p-value to trust, such as 0.01.
    min_coverage, min_beads
        The fewest reads, or beads, to trust.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. The unreliable values of `X` are NaN.

    Examples
    --------
    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=1, faults="failed")
    >>> adata = mb.read("idats", annotation=annotation)
    >>> mb.pp.mask(adata, detection_p=0.01)
    >>> missing = adata.to_df().isna().mean(axis=1)
    """
    check_share("detection_p", detection_p)
    limits = {"detection_p": detection_p, "coverage": min_coverage, "beads": min_beads}
    limits = {layer: limit for layer, limit in limits.items() if limit is not None}
    if not limits:
        raise InputError("mask needs detection_p, min_coverage or min_beads.")
    adata = editable(adata, copy)
    if absent := [layer for layer in limits if layer not in adata.layers]:
        raise InputError(f"The cohort has no layer {absent[0]!r}, since its source has no such values.")
    _hide_unreliable(adata, limits)
    return adata if copy else None


class Undetected:
    """Where values fail either detection test, unless the cohort has been masked by some limit already."""

    def __init__(self, adata: AnnData) -> None:
        is_masked = state_of(adata).detection_masked
        self.limits = {
            name: limit for name, limit in _P_LIMITS.items() if name in adata.layers and not is_masked
        }
        self.views = {name: MatrixView.of(adata, name) for name in self.limits}

    def at(self, sites: slice | Index) -> Any:
        """Samples by sites, or just False."""
        tests = (
            view.read_samples(slice(None), sites) > self.limits[name] for name, view in self.views.items()
        )
        return reduce(operator.or_, tests, np.False_)

    def site_counts(self, rows: Index) -> Index:
        view = next(iter(self.views.values()))
        return np.concatenate(list(view.map_blocks(lambda sites: self.at(sites)[rows].sum(axis=0))))


def mask_undetected(adata: AnnData) -> None:
    if limits := Undetected(adata).limits:
        _hide_unreliable(adata, limits)


def add_array_measures(adata: AnnData) -> None:
    """What reading IDATs measures, for a raw cohort that was stored without it."""
    if POOBAH in adata.layers:
        return
    try:
        probes = raw_probes(adata, "pOOBAH")
    except InputError:
        return
    signals = signal_reader(adata)

    def measured(rows: slice) -> Arrays:
        samples = [Scan(probes, each).measures() for each in signals(rows)]
        return {
            name: values
            for name, values in stack_samples(samples, len(samples)).items()
            if name != "detection_p"
        }

    arrays = assemble(measured, adata.shape, [POOBAH], by="samples", on_disk=MatrixView.of(adata).on_disk)
    adata.layers[POOBAH] = arrays[POOBAH]
    adata.obs = adata.obs.assign(**measure_table(arrays, adata.obs_names))


def _hide_unreliable(adata: AnnData, limits: Mapping[str, Any]) -> None:
    """Set values to missing where a layer is past its limit, and record how many."""
    betas, layers = betas_of(adata), {name: MatrixView.of(adata, name) for name in limits}

    def masked(sites: slice) -> Arrays:
        values, counts = betas.read_sites(sites), []
        for name, limit in limits.items():
            layer = layers[name].read_sites(sites)
            unreliable = (layer > limit if name in _P_LIMITS else layer < limit) & ~np.isnan(values)
            values = np.where(unreliable, np.float32(np.nan), values)
            counts.append(np.count_nonzero(unreliable))
        return {"X": values, "counts": np.array([counts])}

    arrays = assemble(masked, adata.shape, ["X"], by="sites", on_disk=betas.on_disk, doing="Masking")
    adata.X = arrays["X"]
    if limits.keys() & _P_LIMITS:
        set_state(adata, replace(state_of(adata), detection_masked=True))
    counts = dict(zip(limits, arrays["counts"].sum(axis=0).tolist(), strict=True))
    record_step(adata, "mask", limits=limits, masked_values=counts)
