"""A selector's fit to a study, whole: all that tables, plots and reports may come to need."""

import gc
import time
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from methbridge import r
from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import quiet
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.scale import SCALE_NAMES
from methbridge.cohort.site_ids import GENOME_WIDE
from methbridge.select import ModeratedT, Selector
from methbridge.stats.delta_beta import delta_betas
from methbridge.stats.p_values import interval_factors
from methbridge.study.study import Study


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """A fit that only chooses a panel has just the first of `order`, and nothing from `sites` on.

    Attributes
    ----------
    order
        The study's columns, best first.
    sites
        One row for each of `order`: the effects with their tests, and the method's own columns.
    factors, embeddings
        One row a sample: the hidden factors that were adjusted for, and the points before and after CDReg.
    findings, test
        What the method has found out, and the same of the moderated t-test if that gave the p-values.
    """

    order: Index
    n_selected: int
    converged: bool
    seconds: float
    warnings: list[str]
    versions: dict[str, str]
    sites: pd.DataFrame = field(default_factory=pd.DataFrame)
    effect_scale: str = ""
    regions: pd.DataFrame | None = None
    factors: Array | None = None
    embeddings: Array | None = None
    findings: dict[str, Any] = field(default_factory=dict)
    test: dict[str, Any] | None = None

    @classmethod
    def of(cls, selector: Selector, study: Study, *, panel_size: int | None = None) -> Self:
        """With a `panel_size`, only so many sites are kept, or else those that are selected."""
        selector, start = clone(selector), time.perf_counter()
        with quiet() as warnings:
            selector.fit_study(study)
        n_selected = int(selector.table_["selected"].sum())
        ranking: dict[str, Any] = {
            "n_selected": n_selected,
            "converged": selector.converged_,
            "seconds": time.perf_counter() - start,
            "warnings": warnings,
            "versions": r.versions(),
        }
        if panel_size is not None:
            return cls(order=selector.order_[: max(panel_size, n_selected)].copy(), **ranking)
        columns, effect_scale, test = _site_columns(selector, study)
        del selector.table_
        if len(selector.order_) > GENOME_WIDE:
            gc.collect()  # Compiling a loop leaves its callers' arrays in a reference cycle.
        points = selector.start_embedding_, selector.embedding_
        return cls(
            order=selector.order_,
            **ranking,
            sites=pd.DataFrame(reordered(columns, selector.order_), copy=False),
            effect_scale=effect_scale,
            regions=selector.regions_,
            factors=selector.hidden_factors_,
            embeddings=None if points[0] is None or points[1] is None else np.hstack([points[0], points[1]]),
            findings=selector.info_,
            test=test,
        )


def reordered(columns: dict[str, Any], order: Index) -> dict[str, Any]:
    """`columns` is emptied on the way, so that a genome's table is never in memory twice."""
    names, order = list(columns), order.astype(np.intp, copy=False)
    most = None if len(order) > GENOME_WIDE else 1
    taken = parallel_map(lambda values: values.take(order), map(columns.pop, names), most_at_once=most)
    return dict(zip(names, taken, strict=True))


def _site_columns(selector: Selector, study: Study) -> tuple[dict[str, Any], str, dict[str, Any] | None]:
    """A fitted selector's `sites` in the study's order, with their `effect_scale` and `test`."""
    own, tester = selector.table_, selector
    if "p_value" not in own or "df" not in own:
        tester = ModeratedT(scale=selector.scale).fit_study(study)
        # The row's interval is the tester's, and would not belong to another estimate.
        own = own.rename(columns={"effect": "method_effect", "se": "method_se"})
    effect_scale = getattr(tester, "effect_scale", SCALE_NAMES[tester.scale_])
    columns = _effect_columns(study.adjusted_for(selector.hidden_factors_), tester, effect_scale)
    columns |= {name: values.array for name, values in own.items()}
    return columns, effect_scale, None if "p_value" in own else tester.info_


def _effect_columns(study: Study, tester: Selector, effect_scale: str) -> dict[str, Any]:
    """With several contrasts, each has its own columns, named like `effect[III vs I]`."""
    table = tester.table_
    columns = {name: table[name].to_numpy() for name in ("p_value", "q_value")}
    if not (names := study.description.contrasts):
        return columns
    reach = interval_factors(table["df"].to_numpy()) * tester.info_.get("interval_widening", 1)
    suffixes = [""] if "effect" in table else [f"[{name}]" for name in names]
    on_betas: Any
    if study.coverage is not None and effect_scale == SCALE_NAMES["beta"]:
        # A plain mean would count one read as much as a hundred.
        on_betas = [table[f"effect{suffix}"].to_numpy() for suffix in suffixes]
    else:
        # In a Cox model the site is the predictor, so nothing changes its beta.
        on_betas = delta_betas(study) if study.design.survival is None else [None]
    for suffix, delta_beta in zip(suffixes, on_betas, strict=True):
        effect, se = (table[kind + suffix].to_numpy() for kind in ("effect", "se"))
        found = {"effect": effect, "se": se, "ci_low": effect - reach * se, "ci_high": effect + reach * se}
        found |= {} if delta_beta is None else {"delta_beta": delta_beta}
        found |= {kind: table[kind + suffix].to_numpy() for kind in ("p_value", "q_value")}
        columns |= {kind + suffix: values for kind, values in found.items()}
    return columns
