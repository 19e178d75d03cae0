"""From a cohort and a contrast to the marker table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.core.contract import KEY, steps_that_used_labels
from methbridge.core.errors import count, warn
from methbridge.core.sites import flags
from methbridge.core.study import Study
from methbridge.select import DEFAULT_METHOD, ModeratedT, Problem, Selector, make_selector

_LEADING_COLUMNS = ["rank", "score", "delta_beta", "p_value", "q_value", "selected", "chrom", "pos", "gene"]


def select(
    adata: AnnData,
    *,
    method: str = DEFAULT_METHOD,
    case: object,
    control: object,
    condition: str = "condition",
    subject: str | None = "subject",
    covariates: str | Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Rank every site of a cohort as a marker of `case` against `control`. `adata` is not changed.

    Parameters
    ----------
    adata
        Betas in `X`, the sample sheet in `obs`, and `chrom`, `pos` and `gene` in `var` where known.
    method
        A name in `mb.select.METHODS`.
    case, control
        Two labels in `obs[condition]`. Samples with another label are left out.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated.
    covariates
        Columns of `obs` to adjust for.
    seed
        Seeds the methods that draw random numbers.
    **options
        Passed to the method's estimator.

    Returns
    -------
    One row a site, best first, with `rank`, `score`, `delta_beta`, `p_value`, `q_value`, `selected`,
    `chrom`, `pos`, `gene` and the method's own columns. Last, `flag` names what makes a site suspect.
    `attrs["methbridge"]` describes the run.
    """
    selector = make_selector(method, seed=seed, **options)
    study, problem = Problem.pose(
        adata, case=case, control=control, condition=condition, subject=subject, covariates=covariates
    )
    markers = marker_table(adata, study, problem, selector.fit_problem(problem), seed)
    markers.attrs[KEY]["method"] = method.lower()
    return markers


def marker_table(
    adata: AnnData, study: Study, problem: Problem, selector: Selector, seed: int
) -> pd.DataFrame:
    """A fitted selector's sites in rank order, with the moderated t's p-values if it has none of its own."""
    has_test = "p_value" in selector.table_
    tested, test = _site_test(selector if has_test else ModeratedT(scale=selector.scale).fit_problem(problem))
    sites = adata.var if len(adata.var) == len(problem.sites) else adata.var.loc[problem.sites.index]
    columns = {
        "delta_beta": problem.delta_beta,
        **tested,
        **{
            name: values.array for table in (problem.sites, selector.table_) for name, values in table.items()
        },
        "flag": flags(sites),
    }
    order = np.asarray(selector.order_)
    ordered = {name: columns.pop(name).take(order) for name in dict.fromkeys([*_LEADING_COLUMNS, *columns])}
    markers = pd.DataFrame(ordered, index=problem.sites.index.take(order).rename("site"), copy=False)

    if peeked := steps_that_used_labels(adata):
        warn(f"{', '.join(peeked)} has used the labels, so the p-values and q-values are too small.")
    if untestable := int((~problem.testable).sum()):
        warn(f"Ranked last: {count(untestable, 'site')} without variation or without values in a group.")
    states_fdr = "fdr" in selector.get_params()
    if not states_fdr and markers["selected"].any() and not (markers["q_value"] <= 0.05).any():
        warn("No site reaches a q-value of 0.05, so this ranking may be noise.")
    markers.attrs[KEY] = {
        "method": None,
        **study.describe(),
        "seed": seed,
        "scale": test.get("scale"),
        "options": {name: _plain(value) for name, value in selector.get_params(deep=False).items()},
        "fit": selector.info_,
        "test": None if has_test else test,
        "sites": {
            "total": len(markers),
            "untestable": untestable,
            "selected": int(markers["selected"].sum()),
        },
    }
    return markers


def _site_test(test: Selector) -> tuple[dict[str, Any], dict[str, Any]]:
    return {name: test.table_[name].to_numpy() for name in ("p_value", "q_value")}, test.info_


def _plain(option: Any) -> Any:
    """pandas copies `attrs` with every operation, so an estimator stands there only as text."""
    return repr(option) if hasattr(option, "fit") or callable(option) else option
