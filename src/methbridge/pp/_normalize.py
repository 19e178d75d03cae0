"""`mb.pp.normalize`: methods that start from raw intensities, and methods that correct type II betas."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import r
from methbridge.core.contract import FAILED, KEY, metadata, record_step
from methbridge.core.errors import InputError, RError, RUnavailableError, count, listing, warn
from methbridge.core.matrix.assembly import assemble, stack_samples
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.matrix.memory import require_memory
from methbridge.core.names import choice
from methbridge.core.noob import Noob
from methbridge.core.signals import OUT_OF_BAND, Signals, Values, beta, raw_probes, signal_reader
from methbridge.pp._bmiq import bmiq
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
_MINFI_COPIES = 24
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
            for name in OUT_OF_BAND:
                del adata.layers[name]
            adata.layers.update(arrays)
            adata.uns[KEY] = {**metadata(adata), "signals": method}
        adata.obs = adata.obs.drop(columns=FAILED, errors="ignore")
        cohort_wide = method in _COHORT_WIDE or options.get("dyeMethod") == "reference"
        record_step(adata, "normalize", **details, cohort_wide=cohort_wide)
    return adata if copy else None


def _native(adata: AnnData, method: str, options: dict[str, Any]) -> dict[str, Any]:
    probes = raw_probes(adata, method)
    settings = {"offset": options.pop("offset")} if method == "noob" and "offset" in options else {}
    refuse_options(method, options)
    noob = Noob(probes, **settings) if method == "noob" else None
    betas, signals, samples = MatrixView.of(adata), signal_reader(adata), adata.obs_names

    def sample(raw: Signals, name: str, before: Values) -> dict[str, Values]:
        arrays = noob(raw, name) if noob else {"X": beta(raw.meth, raw.unmeth)}
        return arrays | {"X": _still_masked(arrays["X"], before, raw.meth + raw.unmeth)}

    return assemble(
        lambda rows: stack_samples(
            map(sample, signals(rows), samples[rows], betas.read_samples(rows)), len(samples[rows])
        ),
        adata.shape,
        ["X", "meth", "unmeth"] if noob else ["X"],
        by="samples",
        on_disk=betas.on_disk,
        doing=f"Normalising with {method}",
    )


def _in_minfi(adata: AnnData, method: str, seed: int, options: dict[str, Any]) -> dict[str, Values]:
    is_snp = raw_probes(adata, method).is_snp
    require_memory(method, adata.shape, _MINFI_COPIES)
    result = r.run("minfi/normalize", r.as_class(adata, "RGChannelSet"), _MINFI[method], options, seed=seed)
    if len(lost := adata.var_names[~is_snp].difference(result["X"].index)):
        warn(
            f"{method} leaves out {count(len(lost), 'site')} without a position, now missing: "
            f"{listing(lost)}."
        )
    arrays = {}
    before = {name: np.asarray(MatrixView.of(adata, name)) for name in ("X", "meth", "unmeth")}
    for name, table in result.items():
        arrays[name] = table.reindex(adata.var_names).to_numpy(np.float32, copy=True).T
        # minfi leaves out the SNP probes, which the genotype check reads.
        arrays[name][:, is_snp] = before[name][:, is_snp]
    return arrays | {"X": _still_masked(arrays["X"], before["X"], before["meth"] + before["unmeth"])}


def _still_masked(betas: Values, before: Values, signal: Values) -> Values:
    """Values that were set to missing although they have a signal must not come back with the new betas."""
    betas[np.isnan(before) & (signal > 0)] = np.nan
    return betas


def _correct_type_two(adata: AnnData, method: str, seed: int, options: dict[str, Any]) -> dict[str, str]:
    betas, design = betas_of(adata), _designs(adata.var, method)
    correct = _corrector(method, seed, options)

    def sample(before: Values) -> dict[str, Any]:
        values = before.astype(np.float32)
        usable = np.flatnonzero((design > 0) & ~np.isnan(values))
        try:
            corrected = correct(values[usable], design[usable])
        except (InputError, RError) as error:
            if isinstance(error, RUnavailableError):
                raise
            return {"X": values, "cause": str(error).rstrip(".")}
        if not np.isfinite(corrected).all():
            return {"X": values, "cause": "the fit gave no finite values"}
        values[usable] = corrected
        return {"X": values, "cause": ""}

    arrays = assemble(
        lambda rows: stack_samples(map(sample, betas.read_samples(rows)), rows.stop - rows.start),
        adata.shape,
        ["X"],
        by="samples",
        on_disk=betas.on_disk,
        doing=f"Normalising with {method}",
    )
    failed = {name: cause for name, cause in zip(adata.obs_names, arrays["cause"], strict=True) if cause}
    if failed:
        name, cause = next(iter(failed.items()))
        if len(failed) == adata.n_obs:
            raise InputError(f"{method} could fit no sample. For {name!r}: {cause}.")
        warn(
            f"{method} could not fit {listing(failed, 10)} (for {name!r}: {cause}). Such samples keep their "
            f"values, are marked in obs[{FAILED!r}] and take part in no contrast."
        )
    adata.X = arrays["X"]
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
