"""Every use of another library's private names. A new release of one can break only this module.

Libraries are imported where they are used, so that importing this loads none of them.
"""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from methbridge._runtime.errors import InputError

# Without rpy2's callbacks, R prints to the worker's log and never calls back into Python.
RPY2_START_OPTIONS: dict[str, Any] = {"interactive": False, "_want_setcallbacks": False}


def replace_contents(adata: Any, source: Any) -> None:
    """Make the AnnData `adata` hold what `source` does, even if it is a view or has another shape."""
    adata._init_as_actual(source)


def wrapped_by_dask(array: Any) -> Any:
    """The object that `dask.array.from_array` made `array` of, or None if anything was done to it since."""
    key = f"original-{array.name}"
    return array.dask.layers.get(key, {}).get(key)


def with_self_repairing_cache(dispatcher: Any) -> Any:
    """Make a numba function compile anew if its cache cannot be read, as after a full disk or a crash."""
    if (cache := getattr(dispatcher, "_cache", None)) is None:  # NUMBA_DISABLE_JIT leaves a plain function.
        return dispatcher
    load = cache.load_overload

    def load_or_clear(*signature_and_context: Any) -> Any:
        try:
            return load(*signature_and_context)
        except Exception:  # Damaged bytes can raise anything as they are unpickled.
            return cache.flush()

    cache.load_overload = load_or_clear
    return dispatcher


class JoblibConfiguration(NamedTuple):
    uses_threads: bool
    n_jobs: int | None


def joblib_configuration() -> JoblibConfiguration:
    """What the innermost `joblib.parallel_config` asks for."""
    from joblib.parallel import get_active_backend

    return JoblibConfiguration(
        getattr(get_active_backend(prefer="threads")[0], "uses_threads", False), get_active_backend()[1]
    )


def interval(
    least: float | None, most: float | None, *, whole: bool = False, open_below: bool = False
) -> Any:
    """A constraint of scikit-learn's. A side without a bound leaves out infinity."""
    from sklearn.utils._param_validation import Interval

    closed = {(True, True): "both", (True, False): "left", (False, True): "right", (False, False): "neither"}
    sides = least is not None and not open_below, most is not None
    return Interval(Integral if whole else Real, least, most, closed=closed[sides])


def logistic_regression(C: float, **options: Any) -> Any:
    """scikit-learn's, whose later releases take the ridge as `alpha`, the inverse of `C`."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(**options)
    return model.set_params(**({"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C}))


def one_of(*names: str) -> Any:
    from sklearn.utils._param_validation import StrOptions

    return StrOptions(set(names))


def check_constraints(constraints: Mapping[str, list[Any]], given: Mapping[str, Any], caller: str) -> None:
    from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

    try:
        validate_parameter_constraints(constraints, given, caller)
    except InvalidParameterError as error:
        raise InputError(str(error)) from None
