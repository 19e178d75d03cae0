"""One logistic regression on a panel, with standard errors and Wald tests."""

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing, warn
from methbridge.study.study import Study


def coefficient_table(study: Study) -> pd.DataFrame:
    """A row for the intercept and each site, in log-odds per unit of beta. `attrs["estimate"]` says how.

    Where the sites part the groups perfectly, maximum likelihood has no finite answer, and Firth's penalised
    estimate is given. A site that the others determine has no estimate.
    """
    design = study.design
    if not study.informative.all():
        raise InputError(
            f"{listing(study.sites.index[~study.informative])} do not vary, or lack values in a group."
        )
    x = np.column_stack(
        [np.ones(len(design.is_case)), design.covariates, study.imputed(np.arange(len(study.sites)))]
    )
    usable = _independent(x)
    x, y = x[:, usable], design.is_case.astype(np.float64)
    if firth := _is_separated(x, y):
        warn("The panel parts the groups perfectly, so its coefficients are Firth's penalised estimates.")
    coefficients, covariance = _fit(x, y, firth)
    variance = covariance.diagonal()
    if design.has_repeats:
        # A subject's samples are not independent, which must never make an error look smaller.
        influence = design.membership @ (x * (y - special.expit(x @ coefficients))[:, None]) @ covariance
        variance = np.maximum(variance, np.square(influence).sum(axis=0))
    z = coefficients / np.sqrt(variance)
    columns = {
        "coefficient": coefficients,
        "se": np.sqrt(variance),
        "z": z,
        "wald_p": 2 * special.ndtr(-np.abs(z)),
    }
    rows = [0, *range(1 + design.covariates.shape[1], 1 + design.covariates.shape[1] + len(study.sites))]
    table = pd.DataFrame(columns, usable).reindex(rows).set_axis(["intercept", *study.sites.index])
    table.attrs["estimate"] = "Firth" if firth else "maximum likelihood"
    return table


def _independent(x: Array) -> list[int]:
    """The columns that the earlier ones do not span."""
    kept, basis = [], np.empty((len(x), 0))
    for at, column in enumerate(x.T):
        rest = column - basis @ (basis.T @ column)
        if linalg.norm(rest) > 1e-7 * linalg.norm(column):
            kept.append(at)
            basis = np.column_stack([basis, rest / linalg.norm(rest)])
    return kept


def _is_separated(x: Array, y: Array) -> bool:
    """Konis' test: whether some direction puts no sample on the wrong side, and some on the right one."""
    signed = x * (2 * y - 1)[:, None]
    return -optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun > 1e-6


def _fit(x: Array, y: Array, firth: bool) -> tuple[Array, Array]:
    coefficients = np.zeros(x.shape[1])
    for _ in range(1000):
        p = special.expit(x @ coefficients)
        covariance = linalg.pinvh(x.T * (p * (1 - p)) @ x, rtol=1e-15)
        leverage = firth * p * (1 - p) * np.einsum("is,is->i", x @ covariance, x)
        step = covariance @ x.T @ (y - p + leverage * (0.5 - p))
        reach = np.abs(x @ step).max()
        if reach < 1e-9:
            break
        # Firth's score is not the gradient that this curvature belongs to, so full steps can swing for ever.
        coefficients += step / max(reach / 5, 1 + firth)
    return coefficients, covariance
