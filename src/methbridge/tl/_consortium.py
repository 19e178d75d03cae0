"""What a consortium's analysis plan asks for beside the tests."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methbridge.cohort.marker_lists import SET_ASIDE
from methbridge.cohort.record import record_of
from methbridge.matrix.algebra import column_variances
from methbridge.stats.inflation import z_scores
from methbridge.stats.p_values import benjamini_hochberg
from methbridge.study.specification import MOST_GROUPS
from methbridge.tl._analysis import Analysis

_FIGURES = ("variable", "group", "level", "n", "percent", "mean", "sd", "min", "q1", "median", "q3", "max")


def consortium_markers(analysis: Analysis) -> pd.DataFrame:
    """The marker table, with each site's spread and with the statistics corrected by the empirical null."""
    markers, null = analysis.markers(), analysis.record["inflation"]
    spread = analysis.study.matrix.map_sites(lambda betas, _: np.sqrt(column_variances(betas)))[
        analysis.fit.order
    ]
    markers.insert(markers.columns.get_loc("n") + 1, "sd_beta", spread)
    if null["bias"] is not None:
        effect, se = markers["effect"].to_numpy(), markers["se"].to_numpy()
        z = (z_scores(effect, markers["p_value"].to_numpy()) - null["bias"]) / null["inflation"]
        p_values = 2 * special.ndtr(-np.abs(z))
        corrected = {
            "effect": effect - null["bias"] * se,
            "se": se * null["inflation"],
            "p_value": p_values,
            "q_value": benjamini_hochberg(np.where(markers[SET_ASIDE], np.nan, p_values)),
        }
        for name, values in corrected.items():
            markers.insert(markers.columns.get_loc(SET_ASIDE), f"corrected_{name}", values)
    return markers


def characteristics(samples: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
    """Each variable of the model in all samples, and in each group of a tested factor. It names no sample."""
    run, rows = record_of(markers), []
    samples = samples.iloc[:, : samples.shape[1] - (run.get("surrogates") or 0)]
    samples = samples.drop(columns=[run.get("subject")], errors="ignore")
    if run.get("samples", {}).get("events") is not None:
        event = samples.columns[1]
        samples = samples.assign(
            **{event: pd.Categorical.from_codes(samples[event].astype(int), ["censored", "event"])}
        )
    groups = [("all", samples)]
    if len(tested := samples.filter(run.get("variables", ())).select_dtypes("category").columns) == 1:
        by_level = list(samples.groupby(tested[0], observed=True))
        groups += [
            (f"{tested[0]}: {level}", part) for level, part in by_level if len(by_level) <= MOST_GROUPS
        ]
    rows += [{"variable": "samples", "group": label, "n": len(part)} for label, part in groups]
    for name in samples:
        for label, part in groups:
            rows += [{"variable": name, "group": label, **figures} for figures in _summary(part[name])]
    return pd.DataFrame(rows, columns=_FIGURES).set_index("variable")


def _summary(values: pd.Series) -> list[dict[str, Any]]:
    if pd.api.types.is_numeric_dtype(values):
        return [dict(zip(("n", *_FIGURES[5:]), values.describe(), strict=True)) | {"n": len(values)}]
    sizes = values.value_counts(sort=False)
    return [{"level": level, "n": n, "percent": 100 * n / len(values)} for level, n in sizes.items()]
