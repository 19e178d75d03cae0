"""Meta-analysis of marker tables, joined by locus."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.options import as_list, choice
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.marker_lists import named_effects
from methbridge.cohort.record import record_of, with_record
from methbridge.matrix.blocks import spans
from methbridge.stats.inflation import genomic_inflation, inflation_figures
from methbridge.stats.meta_analysis import Pooled, moment_tau_squared, pooled, reml_tau_squared
from methbridge.stats.p_values import benjamini_hochberg
from methbridge.tl._meta_checks import check_studies
from methbridge.tl._meta_studies import (
    StudyResult,
    common_scale,
    in_one_direction,
    named_alike,
    named_sources,
    shared_annotation,
)
from methbridge.tl.result_tables import Found, as_markers

_TAU_SQUARED = {"reml": reml_tau_squared, "dl": moment_tau_squared}
_NORMAL_QUANTILE = 1.959963984540054


def meta_analyze(
    tables: Mapping[str, Found] | Sequence[str | Path],
    *,
    model: str = "fixed",
    tau2: str = "reml",
    fdr: float = 0.05,
    scale: str | Mapping[str, str] | None = None,
    contrast: str | Mapping[str, str] | None = None,
    genome: str | Mapping[str, str] | None = None,
    unfiltered: bool = False,
) -> pd.DataFrame:
    """Pool the effects of several studies by inverse variance, as metafor's `rma` does.

    Probes are joined by locus, so EPICv2's replicates count once and meet the other arrays' probes. Sequenced
    sites meet probes by position.

    Parameters
    ----------
    tables
        A list of files or result folders, or by study name anything that `mb.io.read_summary_statistics`
        takes.
    model
        `"fixed"` or `"random"`: the model that ranks and selects the sites. Both are always fitted.
    tau2
        How the variance between studies is estimated: `"reml"`, or `"dl"` for DerSimonian and Laird.
    fdr
        Sites that at least two studies have, and whose q-value is at most this, are selected.
    scale, contrast, genome
        What holds for the tables that do not state it, for all of them or by study name: `"m"` or `"beta"`, a
        direction such as `"tumor vs normal"`, and a build such as `"hg38"`.
    unfiltered
        Confirms that no table was cut by its own results, though one holds only small p-values.

    Returns
    -------
    One row a locus, best first, with the marker table's leading columns and the `effect`, `se` and interval
    of `model`. Both models follow, as in `effect_fixed` and `p_value_random`. Then come `tau2`, `i2` in
    percent, `cochran_q`, `p_heterogeneity`, `n_studies`, `direction` (a sign for each study, or `?`) and each
    study's own values, as in `effect[name]`. If a study's method is more conservative than the Wald test, its
    errors are widened to match, and `p_wald` is the result without that.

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
    if not 0 <= fdr <= 1:
        raise InputError(f"fdr is a rate from 0 to 1, not {fdr}.")
    sources = named_sources(tables)
    told = [_by_study(given, list(sources)) for given in (scale, contrast, genome)]
    studies = {
        name: StudyResult.of(name, source, *(each.get(name) for each in told))
        for name, source in sources.items()
    }
    scale = common_scale(studies)
    studies, contrast = in_one_direction(named_alike(studies))
    sites = pd.Index(pd.unique(np.concatenate([each.sites.index for each in studies.values()])), name="site")
    aligned = {name: replace(each, sites=each.sites.reindex(sites)) for name, each in studies.items()}
    check_studies(aligned, unfiltered=unfiltered)
    effects, errors, wald_errors, sizes = (
        np.array([each.sites[name] for each in aligned.values()], np.float64)
        for name in ("effect", "se", "se_wald", "n")
    )

    columns = _pooled_columns(effects, errors, estimate)
    if not np.array_equal(errors, wald_errors, equal_nan=True):
        columns["p_wald"] = _p_values(_fit(effects, wald_errors, estimate if model == "random" else None))
    effect, se, p_values, q_values = (
        columns[f"{name}_{model}"] for name in ("effect", "se", "p_value", "q_value")
    )
    evidence = np.abs(effect / se)
    places = shared_annotation(aligned)
    table = pd.DataFrame(
        {
            # A site that only one study has cannot be selected, and so ranks behind the pooled ones.
            "score": ((columns["n_studies"] > 1) + evidence / (evidence.max() or 1)) / 2,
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
            "n": pd.Series(np.where(np.isnan(effects), 0, sizes).sum(axis=0).round(), sites, "Int64"),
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
    record = {
        "studies": list(studies),
        "study_details": [_details(study) for study in studies.values()],
        "meta_model": model,
        "tau2": tau2,
        "fdr": fdr,
        "inflation": inflation_figures(table),
    }
    return with_record(table, record)


def leave_one_out(pooled: Found, *, sites: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Pool each site again without each study in turn, to see whether one study alone carries it.

    Parameters
    ----------
    pooled
        What `mb.tl.meta_analyze` returned, or its CSV file. The model is the one that ranked it.
    sites
        The sites' ids. By default they are the selected sites.

    Returns
    -------
    One row for each site and each study that has it, with the name of the study that is `left_out`, and the
    others' `effect`, `se`, interval and `p_value`.

    Examples
    --------
    >>> cohorts = {str(seed): mb.datasets.blood_cohort(40, seed=seed) for seed in range(3)}
    >>> tables = {name: mb.tl.ewas(adata, "~ age") for name, adata in cohorts.items()}
    >>> weakest = mb.tl.leave_one_out(mb.tl.meta_analyze(tables)).groupby("site")["p_value"].max()
    """
    if "effect_fixed" not in (table := as_markers(pooled)):
        raise InputError("Leave-one-out takes the table of mb.tl.meta_analyze.")
    is_fixed = np.array_equal(table["se"], table["se_fixed"])
    estimate = None if is_fixed else _TAU_SQUARED[dict[str, Any](record_of(table)).get("tau2", "reml")]
    wanted = table.index[table["selected"]] if sites is None else pd.Index(as_list(sites))
    if len(absent := wanted.difference(table.index)):
        raise InputError(f"The meta-analysis has no site {listing(absent)}.")
    names, table = named_effects(table), table.loc[wanted].query("n_studies > 1")
    effects, errors = (
        table[[f"{kind}[{name}]" for name in names]].to_numpy(float).T for kind in ("effect", "se")
    )
    parts = []
    for row, name in enumerate(names):
        has_site = ~np.isnan(effects[row])
        others = np.ix_(np.arange(len(names)) != row, has_site)
        found = _fit(effects[others], errors[others], estimate)
        reach = _NORMAL_QUANTILE * found.se
        columns = {
            "effect": found.effect,
            "se": found.se,
            "ci_low": found.effect - reach,
            "ci_high": found.effect + reach,
        }
        part = pd.DataFrame({"left_out": name, **columns, "p_value": _p_values(found)}, table.index[has_site])
        parts.append(part.join(table.filter(["contrast", "effect_scale"])))
    return pd.concat(parts).loc[table.index].rename_axis("site")


def _by_study(given: str | Mapping[str, str] | None, names: list[str]) -> Mapping[str, str | None]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    if unknown := set(map(str, given)) - set(names):
        raise InputError(
            f"There is no study {listing(sorted(unknown))}; the studies are {listing(names, 12)}."
        )
    return {str(name): text for name, text in given.items()}


def _details(study: StudyResult) -> dict[str, Any]:
    sites = study.sites
    return {
        "sites": len(sites),
        "samples": int(sites["n"].max()) if sites["n"].notna().any() else None,
        "lambda": genomic_inflation(2 * special.ndtr(-(sites["effect"] / sites["se"]).abs().to_numpy())),
        "contrast": study.contrast,
        "is_guarded": bool((sites["se"] != sites["se_wald"]).any()),
    }


def _p_values(found: Pooled) -> Array:
    return 2 * special.ndtr(-np.abs(found.effect / found.se))


def _with_variances(effects: Array, errors: Array) -> tuple[Array, Array]:
    return np.nan_to_num(effects), np.where(np.isnan(effects), np.inf, errors**2)


def _tau_squared(effects: Array, variances: Array, estimate: Any) -> Array:
    parts = spans(effects.shape[1], 2**13)
    return np.concatenate(
        [[], *parallel_map(lambda part: estimate(effects[:, part], variances[:, part]), parts)]
    )


def _fit(effects: Array, errors: Array, estimate: Any) -> Pooled:
    """The fixed-effect model, unless there is an estimator of τ²."""
    effects, variances = _with_variances(effects, errors)
    return pooled(effects, variances + (_tau_squared(effects, variances, estimate) if estimate else 0))


def _pooled_columns(effects: Array, errors: Array, estimate: Any) -> dict[str, Any]:
    known = ~np.isnan(effects)
    signs = np.where(known, np.where(effects < 0, b"-", b"+"), b"?")
    effects, variances = _with_variances(effects, errors)
    tau_squared = _tau_squared(effects, variances, estimate)
    fixed, columns = pooled(effects, variances), dict[str, Any]()
    for name, found in (("fixed", fixed), ("random", pooled(effects, variances + tau_squared))):
        p_values = _p_values(found)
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
