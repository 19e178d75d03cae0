"""Meta-analysis of marker tables, joined by locus."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge._runtime.options import choice
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.genome import UNKNOWN
from methbridge.cohort.record import record_of, with_record
from methbridge.matrix.blocks import spans
from methbridge.stats.meta_analysis import moment_tau_squared, pooled, reml_tau_squared
from methbridge.stats.p_values import benjamini_hochberg
from methbridge.tl._analysis import inflation_of
from methbridge.tl._meta_studies import (
    check_studies,
    common_contrast,
    common_scale,
    named_alike,
    shared_annotation,
    study_by_locus,
)

_TAU_SQUARED = {"reml": reml_tau_squared, "dl": moment_tau_squared}
_NORMAL_QUANTILE = 1.959963984540054


def meta_analyze(
    tables: Mapping[str, pd.DataFrame],
    *,
    model: str = "fixed",
    tau2: str = "reml",
    fdr: float = 0.05,
) -> pd.DataFrame:
    """Pool the effects of several studies by inverse variance, as metafor's `rma` does.

    Probes are joined by locus, so EPICv2's replicates count once and meet the other arrays' probes. Sequenced
    sites meet probes by position.

    Parameters
    ----------
    tables
        By study name, a marker table or any table by site id with `effect` and `se`.
    model
        `"fixed"` or `"random"`: the model that ranks and selects the sites. Both are always fitted.
    tau2
        How the variance between studies is estimated: `"reml"`, or `"dl"` for DerSimonian and Laird.
    fdr
        Sites that at least two studies have, and whose q-value is at most this, are selected.

    Returns
    -------
    One row a locus, best first, with the marker table's leading columns and the `effect`, `se` and interval
    of `model`. Both models follow, as in `effect_fixed` and `p_value_random`. Then come `tau2`, `i2` in
    percent, `cochran_q`, `p_heterogeneity`, `n_studies`, `direction` (a sign for each study, or `?`) and each
    study's own values, as in `effect[name]`.

    Examples
    --------
    >>> cohorts = {"first": mb.datasets.blood_cohort(40), "second": mb.datasets.blood_cohort(40, seed=1)}
    >>> tables = {name: mb.tl.ewas(adata, "~ age + sex", test="age") for name, adata in cohorts.items()}
    >>> best = mb.tl.meta_analyze(tables)[["effect", "se", "q_value"]].head()
    """
    estimate, model = (
        _TAU_SQUARED[choice(tau2, _TAU_SQUARED, "tau2")],
        choice(model, ("fixed", "random"), "model"),
    )
    if not isinstance(tables, Mapping) or len(tables) < 2:
        raise InputError("A meta-analysis takes two tables or more, by name: {'a': table_a, 'b': table_b}.")
    if not 0 <= fdr <= 1:
        raise InputError(f"fdr is a rate from 0 to 1, not {fdr}.")
    studies = {str(name): study_by_locus(str(name), table) for name, table in tables.items()}
    genomes = {str(name): record_of(table).get("genome", UNKNOWN) for name, table in tables.items()}
    scale, (contrast, signs) = common_scale(tables), common_contrast(tables)
    studies = named_alike(studies, genomes)
    sites = pd.Index(pd.unique(np.concatenate([each.index for each in studies.values()])), name="site")
    aligned = {name: each.reindex(sites) for name, each in studies.items()}
    effects, errors, sizes = (
        np.array([each[name] for each in aligned.values()], np.float64) for name in ("effect", "se", "n")
    )
    effects *= np.array(signs)[:, None]
    check_studies(list(studies), effects, sizes)

    columns = _pooled_columns(effects, errors, estimate)
    effect, se, p_values, q_values = (
        columns[f"{name}_{model}"] for name in ("effect", "se", "p_value", "q_value")
    )
    evidence = np.abs(effect / se)
    places = shared_annotation(aligned, genomes)
    table = pd.DataFrame(
        {
            "score": evidence / (evidence.max() or 1),
            "p_value": p_values,
            "q_value": q_values,
            "selected": (q_values <= fdr) & (columns["n_studies"] > 1),
            **places.drop(columns="flag"),
            "effect": effect,
            "se": se,
            "ci_low": effect - _NORMAL_QUANTILE * se,
            "ci_high": effect + _NORMAL_QUANTILE * se,
            "effect_scale": pd.Series(scale, sites, "category"),
            "contrast": pd.Series(contrast, sites, "category"),
            "n": pd.DataFrame(sizes.T, sites).sum(axis=1, min_count=1).astype("Int64"),
            **columns,
            **{
                f"{kind}[{name}]": values[row]
                for row, name in enumerate(studies)
                for kind, values in (("effect", effects), ("se", errors))
            },
            "flag": places["flag"],
        },
        index=sites,
    ).sort_values("score", ascending=False, kind="stable")
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    record = {"studies": list(studies), "meta_model": model, "tau2": tau2, "inflation": inflation_of(table)}
    return with_record(table, record)


def _pooled_columns(effects: Array, errors: Array, estimate: Any) -> dict[str, Any]:
    known = ~np.isnan(effects)
    signs = np.where(known, np.where(effects < 0, b"-", b"+"), b"?")
    effects, variances = np.nan_to_num(effects), np.where(known, errors**2, np.inf)
    parts = spans(effects.shape[1], 2**13)
    tau_squared = np.concatenate(
        parallel_map(lambda part: estimate(effects[:, part], variances[:, part]), parts)
    )
    fixed, columns = pooled(effects, variances), dict[str, Any]()
    for name, found in (("fixed", fixed), ("random", pooled(effects, variances + tau_squared))):
        p_values = 2 * special.ndtr(-np.abs(found.effect / found.se))
        values = {
            "effect": found.effect,
            "se": found.se,
            "p_value": p_values,
            "q_value": benjamini_hochberg(p_values),
        }
        columns |= {f"{kind}_{name}": each for kind, each in values.items()}
    df = np.where(known.sum(axis=0) > 1, known.sum(axis=0) - 1, np.nan)
    cochran_q = np.where(df > 0, fixed.cochran_q, np.nan)
    return columns | {
        "tau2": np.where(df > 0, tau_squared, np.nan),
        "i2": 100 * (1 - df / np.maximum(cochran_q, df)),
        "cochran_q": cochran_q,
        "p_heterogeneity": special.chdtrc(df, cochran_q),
        "n_studies": known.sum(axis=0),
        "direction": pd.Categorical(np.ascontiguousarray(signs.T).view(f"S{len(signs)}").ravel().astype(str)),
    }
