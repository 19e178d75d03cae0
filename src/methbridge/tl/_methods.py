"""The methods that the workflows take, as selectors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd
from sklearn.base import clone

from methbridge._runtime.errors import InputError
from methbridge.cohort.names import require_unique
from methbridge.select import Foreign, Screened, Selector, make_selector

Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any]


def named_selectors(methods: Methods, seed: int, prefilter: int | None) -> dict[str, Selector]:
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",")]
    elif not isinstance(methods, Mapping | list | tuple):
        methods = (
            list(methods) if isinstance(methods, Collection) and not hasattr(methods, "fit") else [methods]
        )
    listed = methods.items() if isinstance(methods, Mapping) else methods
    pairs = [each if isinstance(each, tuple) else (_name(each), each) for each in listed]
    if not pairs:
        raise InputError("There are no methods to compare.")
    require_unique(
        pd.Index([name for name, _ in pairs]), "method", "methods= (a dict gives each its own name)"
    )
    selectors = {str(name): _selector(name, method, seed) for name, method in pairs}
    if prefilter is None:
        return selectors
    # A false discovery rate holds only over all sites, and the methods that state one are fast.
    return {
        name: each if each.record.states_error_rate else Screened(selector=each, n_screened=prefilter)
        for name, each in selectors.items()
    }


def named_selector(method: str, *, seed: int, **options: Any) -> Selector:
    if "top_k" in options:
        raise InputError(
            "top_k is no option of a method: the marker table has every site, and `selected` is the method's "
            "own call. For the best few take markers.head(), or give top_k to discover, compare or train."
        )
    return make_selector(method, seed=seed, **options)


def _name(method: Any) -> str:
    if isinstance(method, str):
        return method.lower()
    known = method.method_name if isinstance(method, Selector) else None
    return known or getattr(method, "__name__", type(method).__name__)


def _selector(name: str, method: Any, seed: int) -> Selector:
    if isinstance(method, str):
        return named_selector(method, seed=seed)
    if isinstance(method, Mapping):
        return named_selector(**{"method": name, "seed": seed, **method})
    if isinstance(method, Selector):
        return method
    if isinstance(method, type) or not (hasattr(method, "fit") or callable(method)):
        raise InputError(f"A method is a name, an estimator instance or a function, and {method!r} is not.")
    if getattr(method, "random_state", 0) is None and hasattr(method, "set_params"):
        method = clone(method).set_params(random_state=seed)
    return Foreign(estimator=method)
