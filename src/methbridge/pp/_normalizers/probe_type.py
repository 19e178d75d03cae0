"""Methods that give type II betas the distribution of type I betas, one sample at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError, RError, RUnavailableError, count, warn
from methbridge.cohort.probe_designs import ENOUGH_PROBES, FEWEST_PROBES, probe_designs
from methbridge.cohort.state import BMIQ
from methbridge.illumina.signals import Values
from methbridge.matrix.assembly import assemble, stack_samples
from methbridge.pp._normalizers.bmiq import bmiq
from methbridge.pp._step import betas_of, refuse_options
from methbridge.pp.normalization import Normalizer
from methbridge.r.client import run_r


def _correct_type_two(
    correct: Callable[..., Any], adata: AnnData, record: Normalizer, seed: int, options: dict[str, Any]
) -> dict[str, Any]:
    """`X`, and for each sample the `cause` of its failure, or an empty text."""
    if not record.r_packages:
        refuse_options(record.name, options)
    betas, design = betas_of(adata), _designs(adata.var, record.name)

    def sample(before: Values) -> dict[str, Any]:
        values = before.astype(np.float32)
        usable = np.flatnonzero((design > 0) & ~np.isnan(values))
        try:
            corrected = correct(values[usable], design[usable], seed, options)
        except (InputError, RError) as error:
            if isinstance(error, RUnavailableError):
                raise
            return {"X": values, "cause": str(error).rstrip(".")}
        if not np.isfinite(corrected).all():
            return {"X": values, "cause": "the fit gave no finite values"}
        values[usable] = corrected
        return {"X": values, "cause": ""}

    return assemble(
        lambda rows: stack_samples(map(sample, betas.read_samples(rows)), rows.stop - rows.start),
        adata.shape,
        ["X"],
        by="samples",
        on_disk=betas.on_disk,
        doing=f"Normalising with {record.name}",
        costly=True,
    )


def _designs(sites: pd.DataFrame, method: str) -> np.ndarray:
    if "design" not in sites:
        raise InputError(f"{method} needs each probe's design (I or II); read the cohort with an annotation.")
    design = probe_designs(sites)
    unknown, ones, twos = np.bincount(design, minlength=3)
    if min(ones, twos) < ENOUGH_PROBES:
        held = f"the cohort has {ones:,} of type I and {twos:,} of type II"
        if min(ones, twos) < FEWEST_PROBES:
            raise InputError(f"{method} maps type II probes onto type I probes, and {held}.")
        warn(f"{method} is meant for whole arrays, and {held}, so its fits are rough.")
    if unknown:
        warn(f"{method} leaves {count(unknown, 'site')} of unknown design as they are.")
    return design


def _natively(values: Values, design: np.ndarray, seed: int, options: dict[str, Any]) -> Values:
    is_two = np.flatnonzero(design == 2)
    values[is_two] = bmiq(values[design == 1], values[is_two])
    return values


def _in_watermelon(values: Values, design: np.ndarray, seed: int, options: dict[str, Any]) -> Any:
    return run_r("watermelon/bmiq", values, design, options, seed=seed)


def _in_champ(name: str, values: Values, design: np.ndarray, seed: int, options: dict[str, Any]) -> Any:
    return run_r("champ/normalize", values, design, name, options, seed=seed)


def _record(
    description: str,
    correct: Callable[..., Any],
    *r_packages: str,
    effect: str = BMIQ,
    citation: str = "teschendorff2013",
) -> Normalizer:
    return Normalizer(
        description=description,
        citation=citation,
        r_packages=r_packages,
        estimator=partial(_correct_type_two, correct),
        effect=effect,
        needs_intensities=False,
    )


NATIVE_BMIQ = _record("BMIQ 1.3 on histograms of all probes, which draws nothing at random", _natively)
R_BMIQ = _record("wateRmelon's BMIQ", _in_watermelon, "wateRmelon", "RPMM")
R_CHAMP_BMIQ = _record("BMIQ in champ.norm", partial(_in_champ, "BMIQ"), "ChAMP")
R_PBC = _record(
    "peak-based correction in champ.norm",
    partial(_in_champ, "PBC"),
    "ChAMP",
    effect="pbc",
    citation="tian2017",
)
