"""`mb.pp.normalize`: methods that start from raw intensities, and methods that correct type II betas."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import r
from methbridge.core.contract import FAILED, KEY, metadata, record_step
from methbridge.core.errors import InputError, RError, RUnavailableError, count, listing, warn
from methbridge.core.names import choice
from methbridge.core.parallel import parallel_stream
from methbridge.core.signals import OUT_OF_BAND, Values, beta, raw_probes, stack_samples, stored_signals
from methbridge.pp._bmiq import bmiq
from methbridge.pp._noob import Noob
from methbridge.pp._step import betas_of, editable, refuse_options

_MINFI = {
    "r.raw": "preprocessRaw",
    "r.noob": "preprocessNoob",
    "r.illumina": "preprocessIllumina",
    "r.swan": "preprocessSWAN",
    "r.quantile": "preprocessQuantile",
    "r.funnorm": "preprocessFunnorm",
}
_PROBE_TYPE = ("bmiq", "r.bmiq", "r.champ_bmiq", "r.pbc")
METHODS = ("raw", "noob", *_MINFI, *_PROBE_TYPE)
_COHORT_WIDE = ("r.illumina", "r.swan", "r.quantile", "r.funnorm")
_FEWEST_PROBES, _FEW_PROBES = 50, 2000


def normalize(
    adata: AnnData, method: str = "bmiq", *, seed: int = 0, copy: bool = False, **options: Any
) -> AnnData | None:
    """Replace `X` with normalised betas.

    Parameters
    ----------
    method
        `raw`, `noob` and minfi's `r.raw`, `r.noob`, `r.illumina`, `r.swan`, `r.quantile` and `r.funnorm`
        need the whole raw array, from `mb.read(..., normalize="raw")`. `bmiq`, `r.bmiq` (wateRmelon),
        `r.champ_bmiq` and `r.pbc` (ChAMP) need only betas and `var["design"]`. A sample that one of these
        cannot fit keeps its values, is marked in `obs["normalization_failed"]` and takes part in no contrast.
    seed
        Seeds the R methods that draw probes at random.
    **options
        Further arguments of the R function. `noob` takes `offset`.
    """
    method = choice(method, METHODS)
    adata = editable(adata, copy)
    details = {"method": method, "options": dict(options), "seed": seed}
    if method in _PROBE_TYPE:
        failed = _correct_type_two(adata, method, seed, options)
        record_step(adata, "normalize", **details, failed_samples=failed)
    else:
        arrays = (
            _in_minfi(adata, method, seed, options) if method in _MINFI else _native(adata, method, options)
        )
        adata.X = arrays.pop("X")
        if arrays and method != "r.raw":
            adata.layers = {name: values for name, values in adata.layers.items() if name not in OUT_OF_BAND}
            adata.layers.update(arrays)
            adata.uns[KEY] = {**metadata(adata), "signals": method}
        adata.obs = adata.obs.drop(columns=FAILED, errors="ignore")
        cohort_wide = method in _COHORT_WIDE or options.get("dyeMethod") == "reference"
        record_step(adata, "normalize", **details, cohort_wide=cohort_wide)
    return adata if copy else None


def _native(adata: AnnData, method: str, options: dict[str, Any]) -> dict[str, Values]:
    probes = raw_probes(adata, method)
    settings = {"offset": options.pop("offset")} if method == "noob" and "offset" in options else {}
    refuse_options(method, options)
    if method == "raw":
        return {"X": _still_masked(adata, beta(adata.layers["meth"], adata.layers["unmeth"]))}
    noob, samples = Noob(probes, **settings), list(zip(stored_signals(adata), adata.obs_names, strict=True))
    arrays = stack_samples(parallel_stream(lambda each: noob(*each), samples, "Noob"), adata.n_obs)
    return arrays | {"X": _still_masked(adata, arrays["X"])}


def _in_minfi(adata: AnnData, method: str, seed: int, options: dict[str, Any]) -> dict[str, Values]:
    is_snp = raw_probes(adata, method).is_snp
    result = r.run("minfi/normalize", r.as_class(adata, "RGChannelSet"), _MINFI[method], options, seed=seed)
    if len(lost := adata.var_names[~is_snp].difference(result["X"].index)):
        warn(
            f"{method} leaves out {count(len(lost), 'site')} without a position, now missing: "
            f"{listing(lost)}."
        )
    arrays = {}
    for name, table in result.items():
        arrays[name] = table.reindex(adata.var_names).to_numpy(dtype=np.float32).T
        # minfi leaves out the SNP probes, which the genotype check reads.
        arrays[name][:, is_snp] = (adata.X if name == "X" else adata.layers[name])[:, is_snp]
    return arrays | {"X": _still_masked(adata, arrays["X"])}


def _still_masked(adata: AnnData, betas: Values) -> Values:
    """Values that were set to missing although they have a signal must not come back with the new betas."""
    betas[np.isnan(adata.X) & (adata.layers["meth"] + adata.layers["unmeth"] > 0)] = np.nan
    return betas


def _correct_type_two(adata: AnnData, method: str, seed: int, options: dict[str, Any]) -> dict[str, str]:
    betas, design = betas_of(adata), _designs(adata.var, method)
    correct = _corrector(method, seed, options)

    def sample(row: int) -> tuple[Values, str]:
        values = betas[row].copy()
        usable = np.flatnonzero((design > 0) & ~np.isnan(values))
        try:
            corrected = correct(values[usable], design[usable])
        except (InputError, RError) as error:
            if isinstance(error, RUnavailableError):
                raise
            return values, str(error)
        if not np.isfinite(corrected).all():
            return values, "the fit gave no finite values"
        values[usable] = corrected
        return values, ""

    result, failed = np.empty(betas.shape, dtype=np.float32), {}
    for row, (values, cause) in enumerate(parallel_stream(sample, range(adata.n_obs), method)):
        result[row] = values
        if cause:
            failed[adata.obs_names[row]] = cause.rstrip(".")
    if failed:
        name, cause = next(iter(failed.items()))
        if len(failed) == adata.n_obs:
            raise InputError(f"{method} could fit no sample. For {name!r}: {cause}.")
        warn(
            f"{method} could not fit {listing(failed, 10)} (for {name!r}: {cause}). Such samples keep their "
            f"values, are marked in obs[{FAILED!r}] and take part in no contrast."
        )
    adata.X = result
    if failed or FAILED in adata.obs:
        adata.obs[FAILED] = adata.obs_names.isin(failed)
    return failed


def _designs(sites: pd.DataFrame, method: str) -> np.ndarray:
    """1 or 2 for each site, and 0 where its design is unknown."""
    if "design" not in sites:
        raise InputError(f"{method} needs each probe's design (I or II); read the cohort with an annotation.")
    design = sites["design"].isin(["I", 1]).to_numpy() + 2 * sites["design"].isin(["II", 2]).to_numpy()
    unknown, ones, twos = np.bincount(design, minlength=3)
    if min(ones, twos) < _FEW_PROBES:
        held = f"the cohort has {ones:,} of type I and {twos:,} of type II"
        if min(ones, twos) < _FEWEST_PROBES:
            raise InputError(f"{method} maps type II probes onto type I probes, and {held}.")
        warn(f"{method} is meant for whole arrays, and {held}, so its fits are rough.")
    if unknown:
        warn(f"{method} leaves {count(unknown, 'site')} of unknown design as they are.")
    return design.astype(np.int8)


def _corrector(method: str, seed: int, options: dict[str, Any]) -> Callable[[Values, np.ndarray], Any]:
    """The function from one sample's betas and designs to its corrected betas."""

    def natively(values: Values, design: np.ndarray) -> Values:
        is_two = np.flatnonzero(design == 2)
        values[is_two] = bmiq(values[design == 1], values[is_two])
        return values

    if method == "bmiq":
        refuse_options(method, options)
        return natively
    if method == "r.bmiq":
        return lambda values, design: r.run("watermelon/bmiq", values, design, options, seed=seed)
    name = "PBC" if method == "r.pbc" else "BMIQ"
    return lambda values, design: r.run("champ/normalize", values, design, name, options, seed=seed)
