"""From a cohort and a contrast to the marker table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.core.contract import KEY, steps
from methbridge.core.errors import count, warn
from methbridge.core.sites import flags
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
        Passed to the method's estimator. `scale` also sets the scale of the p-values that are shown
        for a method without a test of its own.

    Returns
    -------
    One row a site, best first, with `rank`, `score`, `delta_beta`, `p_value`, `q_value`, `selected`,
    `chrom`, `pos`, `gene` and the method's own columns. Last, `flag` names what makes a site suspect.
    `attrs["methbridge"]` describes the run.
    """
    test_options = {"scale": options.pop("scale")} if "scale" in options else {}
    selector = make_selector(method, seed=seed, **options)
    if "scale" in selector.get_params():
        selector.set_params(**test_options)
    study, problem = Problem.pose(
        adata, case=case, control=control, condition=condition, subject=subject, covariates=covariates
    )
    selector.fit_problem(problem)
    test = selector if "p_value" in selector.table_ else ModeratedT(**test_options).fit_problem(problem)

    markers = marker_table(problem, selector, test)
    markers["flag"] = flags(adata.var).take(selector.order_)
    if peeked := [step["step"] for step in steps(adata) if step.get("uses_labels")]:
        warn(f"{', '.join(peeked)} has used the labels, so the p-values and q-values are too small.")
    untestable = int((~problem.testable).sum())
    if untestable:
        warn(f"Ranked last: {count(untestable, 'site')} without variation or without values in a group.")
    if test is not selector and markers["selected"].any() and not (markers["q_value"] <= 0.05).any():
        warn("No site reaches a q-value of 0.05, so this ranking may be noise.")
    markers.attrs[KEY] = {
        "method": method.lower(),
        "case": study.case,
        "control": study.control,
        "condition": condition,
        "subject": subject if "subject" in study.table else None,
        "covariates": list(study.design.covariate_names),
        "seed": seed,
        "scale": test.info_.get("scale"),
        "options": selector.get_params(),
        "fit": selector.info_,
        "test": None if test is selector else test.info_,
        "samples": study.counts(),
        "sites": {
            "total": len(markers),
            "untestable": untestable,
            "selected": int(markers["selected"].sum()),
        },
    }
    return markers


def marker_table(problem: Problem, selector: Selector, test: Selector) -> pd.DataFrame:
    """A fitted selector's sites in rank order, with the p-values of `test`."""
    columns = {
        "delta_beta": problem.delta_beta,
        **{name: test.table_[name].array for name in ("p_value", "q_value")},
        **{
            name: values.array for table in (problem.sites, selector.table_) for name, values in table.items()
        },
    }
    names = dict.fromkeys([*_LEADING_COLUMNS, *columns])
    order = np.asarray(selector.order_)
    index = problem.sites.index.take(order).rename("site")
    return pd.DataFrame({name: columns[name].take(order) for name in names}, index=index, copy=False)
