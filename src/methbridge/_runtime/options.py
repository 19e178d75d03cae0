"""Checks of the options that users give."""

from collections.abc import Collection, Sequence
from typing import Any

from methbridge._runtime.compat import check_constraints
from methbridge._runtime.errors import InputError


def choice(name: str, known: Collection[str], kind: str = "method") -> str:
    if str(name).lower() not in known:
        raise InputError(f"Unknown {kind} {name!r}; choose from {', '.join(known)}.")
    return name.lower()


def check_options(estimator: Any) -> None:
    """Refuse what the `_parameter_constraints` of the estimator's class, or of a base class, rule out."""
    constraints: dict[str, list[Any]] = {}
    for kind in reversed(type(estimator).__mro__):
        constraints |= vars(kind).get("_parameter_constraints", {})
    check_constraints(constraints, estimator.get_params(deep=False), type(estimator).__name__)


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
