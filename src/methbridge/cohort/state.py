"""The state of `X`: what its values have been through, and whether labels were used.

The history tells what was done, in words for a reader. The state tells what holds now, and is what code asks.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from anndata import AnnData

from methbridge._runtime.output import plain_json
from methbridge.cohort.contract import FORMAT_VERSION, KEY, metadata, steps

BMIQ = "bmiq"


@dataclass(frozen=True, kw_only=True)
class State:
    """What holds of a cohort's values.

    Attributes
    ----------
    normalization
        Each normalisation in effect, such as `noob`, with the method that did it, such as `r.noob`.
    imputation
        The `method` and `options` that filled in the values which `layers["imputed"]` marks.
    cohort_wide
        The methods after which a sample's values depend on the other samples.
    labels_used_by
        The steps that have looked at the condition.
    columns_used
        The other columns of the sheet that a step has fitted the values to.
    gaps_filled
        Whether promoter averages have had missing sites filled from the other samples.
    detection_masked
        Whether values have been masked by their detection p-values.
    cleaned
        Whether failed samples and unreliable probes have been marked, so that a study leaves them out.
    """

    normalization: dict[str, str] = field(default_factory=dict)
    imputation: dict[str, Any] | None = None
    cohort_wide: list[str] = field(default_factory=list)
    labels_used_by: list[str] = field(default_factory=list)
    columns_used: list[str] = field(default_factory=list)
    gaps_filled: bool = False
    detection_masked: bool = False
    cleaned: bool = False

    def adding(self, **more: Iterable[str]) -> Self:
        """With further entries in some of the lists."""
        changes: dict[str, Any] = {
            name: list(dict.fromkeys([*getattr(self, name), *entries])) for name, entries in more.items()
        }
        return replace(self, **changes)


def state_of(adata: AnnData) -> State:
    stored = adata.uns.get(KEY, {}).get("state")
    return _from_format_1(steps(adata)) if stored is None else State(**json.loads(stored))


def set_state(adata: AnnData, state: State) -> None:
    """As JSON text, which every storage format can hold."""
    text = json.dumps(plain_json(asdict(state)), default=str)
    # A new dict, since slices of one cohort share the old one.
    adata.uns[KEY] = {**metadata(adata), "format_version": FORMAT_VERSION, "state": text}


def update_state(adata: AnnData, **more: Iterable[str]) -> None:
    set_state(adata, state_of(adata).adding(**more))


def merged_state(states: Sequence[State]) -> State:
    """A normalisation or a cleaning holds if every part has had it, and anything else if any part has."""
    merged = State(
        normalization={
            name: method
            for name, method in states[0].normalization.items()
            if all(name in each.normalization for each in states)
        },
        imputation=next(filter(None, (each.imputation for each in states)), None),
        gaps_filled=any(each.gaps_filled for each in states),
        detection_masked=all(each.detection_masked for each in states),
        cleaned=all(each.cleaned for each in states),
    )
    for each in states:
        merged = merged.adding(
            cohort_wide=each.cohort_wide, labels_used_by=each.labels_used_by, columns_used=each.columns_used
        )
    return merged


def _from_format_1(history: Sequence[Mapping[str, Any]]) -> State:
    """The migration of a cohort that was stored with a history and no state."""
    state, parts = State(), dict[str, list[Mapping[str, Any]]]()
    for step in history:
        if "cohort" in step:
            parts.setdefault(step["cohort"], []).append({k: v for k, v in step.items() if k != "cohort"})
        elif step["step"] == "merge" and parts:
            state, parts = merged_state([_from_format_1(each) for each in parts.values()]), {}
        else:
            state = _after_format_1_step(state, step)
    return state


def _after_format_1_step(state: State, step: Mapping[str, Any]) -> State:
    method = step.get("method", "")
    if step["step"] == "normalize":
        effect = method.removeprefix("r.").removeprefix("champ_")
        if effect not in (BMIQ, "pbc"):
            state = State(imputation=state.imputation)
        if effect != "raw":
            state = replace(state, normalization={**state.normalization, effect: method})
    elif step["step"] == "impute" and step.get("imputed_values", 1):
        state = replace(state, imputation={"method": method, "options": step.get("options", {})})
    elif step["step"] == "mask" and "detection_p" in step.get("limits", {}):
        state = replace(state, detection_masked=True)
    return replace(state, gaps_filled=state.gaps_filled or bool(step.get("filled"))).adding(
        cohort_wide=[method] if step.get("cohort_wide") else [],
        labels_used_by=[step["step"]] if step.get("uses_labels") else [],
        columns_used=step.get("covariates", []),
    )
