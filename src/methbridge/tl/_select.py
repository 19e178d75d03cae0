"""From a cohort and a contrast to the marker table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import count, warn
from methbridge.cohort.contract import KEY
from methbridge.cohort.sites import flags
from methbridge.pp.cleaning import for_study
from methbridge.select import DEFAULT_METHOD, ModeratedT, Selector
from methbridge.study.study import Study
from methbridge.tl._held_out.leaks import label_users
from methbridge.tl._methods import named_selector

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
    join_replicates: bool = True,
    clean: bool = True,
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
    join_replicates
        Count samples whose values show them to be replicates as one subject, whatever the sheet says.
    clean
        Start with `mb.pp.clean`, and check sex and genotypes. Unreliable probes, and sites on X and Y that
        may only show the samples' sex, then rank last. False takes every value and site as it is.
    seed
        Seeds the methods that draw random numbers.
    **options
        Passed to the method's estimator.

    Returns
    -------
    One row a site, best first, with `rank`, `score`, `delta_beta`, `p_value`, `q_value`, `selected`,
    `chrom`, `pos`, `gene` and the method's own columns. `island` and `promoter` follow where the annotation
    has them. Last, `flag` names what makes a site suspect.
    `attrs["methbridge"]` describes the run.
    """
    selector = named_selector(method, seed=seed, **options)
    adata = for_study(adata, clean=clean, subject=subject)
    study = Study.from_anndata(
        adata,
        labels=(control, case),
        condition=condition,
        subject=subject,
        covariates=covariates,
        join_replicates=join_replicates,
    )
    return marker_table(adata, study, selector.fit_study(study), seed)


def marker_table(adata: AnnData, study: Study, selector: Selector, seed: int) -> pd.DataFrame:
    """A fitted selector's sites in rank order, with the moderated t's p-values if it has none of its own."""
    has_test = "p_value" in selector.table_
    tested, test = _site_test(selector if has_test else ModeratedT(scale=selector.scale).fit_study(study))
    sites = adata.var if len(adata.var) == len(study.sites) else adata.var.loc[study.sites.index]
    columns = {
        "delta_beta": study.delta_beta,
        **tested,
        **{name: values.array for table in (study.sites, selector.table_) for name, values in table.items()},
        **{name: sites[name].array for name in ("island", "promoter") if name in sites},
        "flag": flags(sites),
    }
    order = np.asarray(selector.order_)
    ordered = {name: columns.pop(name).take(order) for name in dict.fromkeys([*_LEADING_COLUMNS, *columns])}
    markers = pd.DataFrame(ordered, index=study.sites.index.take(order).rename("site"), copy=False)

    if peeked := label_users(adata, study):
        warn(f"{' and '.join(peeked)} has used the labels, so the p-values and q-values are too small.")
    if study.exclusions:
        study.exclusions.warn()
    if untestable := int((~study.informative).sum()):
        warn(f"Ranked last: {count(untestable, 'site')} without variation or without values in a group.")
    if (
        not selector.record.states_error_rate
        and markers["selected"].any()
        and not (markers["q_value"] <= 0.05).any()
    ):
        warn("No site reaches a q-value of 0.05, so this ranking may be noise.")
    markers.attrs[KEY] = {
        "method": selector.method_name,
        **study.describe(),
        "seed": seed,
        "scale": test.get("scale"),
        "options": {name: _plain(value) for name, value in selector.get_params(deep=False).items()},
        "fit": selector.info_,
        "versions": selector.info_.get("versions", {}),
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
