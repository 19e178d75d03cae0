"""Betas from raw intensities, as they are or after noob."""

from collections.abc import Callable
from typing import Any

import numpy as np
from anndata import AnnData

from methbridge.illumina.noob import Noob
from methbridge.illumina.signals import Scan, Signals, Values, beta, raw_probes, signal_reader
from methbridge.matrix.assembly import assemble, stack_samples
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._step import refuse_options
from methbridge.pp.normalization import Normalizer


def _raw(adata: AnnData, record: Normalizer, seed: int, options: dict[str, Any]) -> dict[str, Any]:
    raw_probes(adata, record.name)
    refuse_options(record.name, options)
    return _by_sample(adata, record, lambda raw, _: {"X": beta(raw.meth, raw.unmeth)}, ["X"])


def _noob(adata: AnnData, record: Normalizer, seed: int, options: dict[str, Any]) -> dict[str, Any]:
    probes = raw_probes(adata, record.name)
    refuse_options(record.name, options.keys() - {"offset"})
    noob = Noob(probes, **options)
    return _by_sample(adata, record, lambda raw, name: noob(Scan(probes, raw), name), ["X", "meth", "unmeth"])


def _by_sample(
    adata: AnnData, record: Normalizer, correct: Callable[[Signals, str], dict[str, Values]], names: list[str]
) -> dict[str, Any]:
    betas, signals, samples = MatrixView.of(adata, measured=True), signal_reader(adata), adata.obs_names

    def sample(raw: Signals, name: str, before: Values) -> dict[str, Values]:
        arrays = correct(raw, name)
        return arrays | {"X": still_masked(arrays["X"], before, raw.meth + raw.unmeth)}

    return assemble(
        lambda rows: stack_samples(
            map(sample, signals(rows), samples[rows], betas.read_samples(rows)), len(samples[rows])
        ),
        adata.shape,
        names,
        by="samples",
        on_disk=betas.on_disk,
        doing=f"Normalising with {record.name}",
        costly=True,
    )


def still_masked(betas: Values, before: Values, signal: Values) -> Values:
    """Values that were set to missing although they have a signal must not come back with the new betas."""
    betas[np.isnan(before) & (signal > 0)] = np.nan
    return betas


RAW_BETAS = Normalizer(description="no correction", estimator=_raw, effect=None, needs_intensities=True)
NOOB = Normalizer(
    description="noob, one sample at a time, as in minfi",
    citation="triche2013",
    estimator=_noob,
    effect="noob",
    needs_intensities=True,
)
