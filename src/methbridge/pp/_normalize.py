"""`mb.pp.normalize`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from anndata import AnnData

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.contract import FAILED, KEY, metadata, record_step
from methbridge.cohort.state import State, set_state, state_of
from methbridge.illumina.signals import OUT_OF_BAND
from methbridge.matrix.layers import IMPUTED
from methbridge.pp._step import editable
from methbridge.pp.normalization import NORMALIZERS, Normalizer
from methbridge.r.client import r_provenance


def normalize(
    adata: AnnData, method: str = "bmiq", *, seed: int = 0, copy: bool = False, **options: Any
) -> AnnData | None:
    """Replace `X` with normalised betas.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    method
        `raw`, `noob` and minfi's `r.raw`, `r.noob`, `r.illumina`, `r.swan`, `r.quantile` and `r.funnorm`
        need the whole raw array, from `mb.read(..., normalize="raw")`. They undo any earlier
        normalisation, imputation or batch correction, and keep masked values missing. `bmiq`, `r.bmiq`
        (wateRmelon), `r.champ_bmiq` and `r.pbc` (ChAMP) need only betas and `var["design"]`. A sample that
        one of these cannot fit keeps its values, is marked in `obs["normalization_failed"]` and takes part in
        no contrast.
    seed
        Seeds the R methods that draw probes at random.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of the R function. `noob` takes `offset`.

    Returns
    -------
    None, or the changed cohort if `copy` is true. Where a method corrects the intensities, it also replaces
    `layers["meth"]` and `layers["unmeth"]`.

    Examples
    --------
    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=1, faults=[])
    >>> adata = mb.read("idats", annotation=annotation, normalize="raw")
    >>> mb.pp.normalize(adata, "noob")
    >>> mb.pp.normalize(adata, "bmiq")
    """
    record = NORMALIZERS.find(method)
    adata = editable(adata, copy)
    arrays, state, details = record.estimator(adata, record, seed, options), state_of(adata), dict[str, Any]()
    if record.needs_intensities:
        _warn_of_undone_steps(record.name, state)
        _replace_signals(adata, record, arrays)
        state, details["cohort_wide"] = State(), record.cohort_wide or options.get("dyeMethod") == "reference"
    else:
        details["failed_samples"] = _note_failures(adata, record.name, arrays["cause"])
    adata.X = arrays["X"]
    if record.effect:
        state = replace(state, normalization={**state.normalization, record.effect: record.name})
    set_state(adata, state.adding(cohort_wide=[record.name] if details.get("cohort_wide") else []))
    details |= r_provenance(record.r_packages)
    record_step(adata, "normalize", method=record.name, options=options, seed=seed, **details)
    return adata if copy else None


def _warn_of_undone_steps(method: str, state: State) -> None:
    undone = [*state.normalization.values(), *state.cohort_wide, *["imputation"] * bool(state.imputation)]
    if undone:
        warn(f"{method} starts from the raw intensities, and so undoes {listing(dict.fromkeys(undone))}.")


def _replace_signals(adata: AnnData, record: Normalizer, arrays: dict[str, Any]) -> None:
    adata.layers.pop(IMPUTED, None)
    adata.obs = adata.obs.drop(columns=FAILED, errors="ignore")
    if record.effect and (layers := {name: values for name, values in arrays.items() if name != "X"}):
        for name in OUT_OF_BAND:
            del adata.layers[name]
        adata.layers.update(layers)
        adata.uns[KEY] = {**metadata(adata), "signals": record.name}


def _note_failures(adata: AnnData, method: str, causes: Iterable[str]) -> dict[str, str]:
    failed = {name: cause for name, cause in zip(adata.obs_names, causes, strict=True) if cause}
    if failed:
        name, cause = next(iter(failed.items()))
        if len(failed) == adata.n_obs:
            raise InputError(f"{method} could fit no sample. For {name!r}: {cause}.")
        warn(
            f"{method} could not fit {listing(failed, 10)} (for {name!r}: {cause}). Such samples keep their "
            f"values, are marked in the column {FAILED}, and take part in no contrast."
        )
    if failed or FAILED in adata.obs:
        adata.obs[FAILED] = adata.obs_names.isin(failed)
    return failed
