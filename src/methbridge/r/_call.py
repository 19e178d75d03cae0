"""The user's own R code and any R function, in the worker."""

import sys
from numbers import Integral
from pathlib import Path
from typing import Any

from methbridge._runtime.errors import InputError
from methbridge.r._handles import Outgoing, received
from methbridge.r._plots import Plot, remember, show_in_notebook
from methbridge.r._values import Arguments
from methbridge.r.client import USER_WORKERS, request, unwrap


def eval(
    code: str,
    /,
    *,
    seed: int | None = 0,
    timeout: float | None = None,
    as_handle: bool = False,
    **inputs: Any,
) -> Any:
    """Run R code with `inputs` as its variables, and return the value of its last expression.

    Values cross as in `mb.r.call`. Variables last for one call, and attached packages until the worker ends.
    What the code prints is printed here. A notebook shows what it draws, and code that draws and ends
    without a visible value returns its last `Plot`.

    Parameters
    ----------
    code
        One or more R expressions, as text.
    seed, timeout, as_handle
        As in `mb.r.call`. Inputs need other names than these.
    **inputs
        The variables that the code can use.

    Returns
    -------
    The value of the last expression, converted as in `mb.r.call`.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(20)
    >>> code = "limma::eBayes(limma::lmFit(t(betas), model.matrix(~ age)))"
    >>> fit = mb.r.eval(code, betas=adata.X, age=adata.obs["age"])
    >>> mb.r.eval("limma::topTable(fit, 2, number = 5)", fit=fit).shape
    (5, 6)
    """
    outgoing = Outgoing()
    reply = _exchange("evaluate", code, outgoing(inputs), outgoing, seed, timeout, as_handle)
    sys.stdout.write(reply.get("printed") or "")
    return _result(reply, has_value=as_handle or reply.get("visible", False))


def call(
    function: str,
    /,
    *arguments: Any,
    seed: int | None = 0,
    timeout: float | None = None,
    as_handle: bool = False,
    **keywords: Any,
) -> Any:
    """Run an R function, such as `"stats::p.adjust"`, and return its result.

    Arrays, Series and DataFrames cross with their names, factor levels and missing values. An AnnData
    arrives as a SummarizedExperiment, or as what `mb.r.as_class` made of it, and such objects come back as
    AnnData. A result that has no Python form comes back as a `Handle`, and a function that only draws
    returns its `Plot`. The package's `Depends` are attached, and relative paths start at Python's folder.

    Parameters
    ----------
    function
        The function's name, with its package in front as in `"limma::lmFit"`.
    *arguments, **keywords
        The function's arguments, by position and by name.
    seed
        Given to `set.seed` first. None leaves R's generator as it is.
    timeout
        Seconds after which the worker is ended and `RError` is raised.
    as_handle
        Leave the result in R even if it has a Python form, so that it can be passed on exactly as it is.

    Returns
    -------
    The function's result, as an array, a table, a cohort or another Python value, or else as a `Handle`.

    Examples
    --------
    >>> mb.r.call("stats::p.adjust", [0.01, 0.02, 0.5], method="holm").round(2).tolist()
    [0.03, 0.04, 0.5]
    """
    outgoing = Outgoing()
    given = Arguments(outgoing(arguments), outgoing(keywords))
    return _result(_exchange("call_by_name", function, given, outgoing, seed, timeout, as_handle), True)


def _exchange(
    function: str,
    text: str,
    values: Any,
    outgoing: Outgoing,
    seed: int | None,
    timeout: float | None,
    as_handle: bool,
) -> dict[str, Any]:
    if not isinstance(text, str):
        raise InputError(
            f"R code and the names of R functions are text, and this is a {type(text).__name__}."
        )
    if not (seed is None or isinstance(seed, Integral)):
        raise InputError("seed is a whole number for set.seed; give an input another name.")
    arguments = Arguments([text, values, Path.cwd(), bool(as_handle)], {})
    with USER_WORKERS.lend(outgoing.worker) as worker:
        return request(worker, f"session/{function}", arguments, seed, timeout) | {"worker": worker}


def _result(reply: dict[str, Any], has_value: bool) -> Any:
    remember(pages := [Plot(page.tobytes()) for page in reply.get("plots", [])])
    value = unwrap(reply)
    returns_plot = pages and (value is None or not has_value)
    # A notebook shows what is returned by itself.
    show_in_notebook(pages[:-1] if returns_plot else pages)
    value = received(value, reply["worker"])
    return pages[-1] if returns_plot else value
