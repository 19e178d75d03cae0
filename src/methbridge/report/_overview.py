"""The top of a report on markers: what was analysed, and what puts the result in doubt."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.errors import count
from methbridge.cohort.marker_lists import SET_ASIDE
from methbridge.cohort.quality import failure_causes, full_names
from methbridge.cohort.record import record_of
from methbridge.cohort.sites import marked
from methbridge.pl.marker_charts import effect_scale
from methbridge.pl.plotted_samples import PlottedSamples
from methbridge.report._methods import named_test
from methbridge.tl.result_tables import is_partial

_NAMED_SAMPLES, _CHECKED_MARKERS = 30, 25
_MOST_INFLATION, _MOST_BIAS = 1.2, 0.3


def doubts(markers: pd.DataFrame, run: Mapping[str, Any]) -> list[str]:
    """The method's own cautions, and those that the table and the record show."""
    own = record_of(markers)
    found = [*own.get("fit", {}).get("cautions", ())]
    if users := run["state"]["labels_used_by"]:
        found.append(
            f"{' and '.join(users)} has used the labels, so the p-values and q-values are too small."
        )
    if not markers["selected"].any():
        has_q_values = markers["q_value"].notna().any()
        found.append(
            f"No site {'was selected' if has_q_values else 'has a q-value'}, so the ranking may be noise."
        )
    if (held_out := run.get("held_out")) and held_out["auroc_low"] <= 0.5:
        found.append("On held-out samples, these sites are not shown to do better than chance.")
    null = own.get("inflation") or {}
    if null.get("bias") is not None and (
        null["inflation"] > _MOST_INFLATION or abs(null["bias"]) > _MOST_BIAS
    ):
        found.append(
            f"The empirical null has an inflation of {null['inflation']:.2f} and a bias of "
            f"{null['bias']:.2f}, where 1 and 0 are expected. Either much of the genome differs, or the "
            "model lacks something that does. Cell fractions and surrogates adjust for that."
        )
    top = markers.iloc[:_CHECKED_MARKERS]
    if "flag" in top and (flagged := int((top["flag"].notna() & top["selected"]).sum())):
        found.append(
            f"{flagged} of the top {len(top)} sites are flagged; the column Caution gives the reasons."
        )
    if is_partial(markers):
        found.append(
            f"The marker table holds only {count(len(markers), 'site')} of those that were tested. The "
            "counts, the plots and λ describe these alone."
        )
    return list(dict.fromkeys(found))


def analysis(markers: pd.DataFrame, samples: PlottedSamples) -> list[tuple[str, str]]:
    """Rows of a heading and its text."""
    run, unit = record_of(markers), effect_scale(markers)
    effects = [("Unit of effects", unit)] if unit else []
    if "fit" not in run:
        plotted = dict(zip(samples.labels, np.bincount(samples.groups), strict=False))
        shown = f"The plots show {count(len(samples.rows), 'sample')}{_group_sizes(plotted)}."
        unknown = "The marker table does not record its model, covariates or samples."
        others = samples.cohort.obs.drop(samples.cohort.obs_names[samples.rows])
        by_reason = others.groupby(failure_causes(others).fillna("not in the groups")).groups
        return [
            ("Model", unknown),
            *effects,
            ("Samples", shown),
            *_left_out(samples, by_reason, "Not plotted"),
        ]
    if formula := run["specification"]["formula"]:
        hidden = f", with {count(run['surrogates'], 'surrogate variable')}" if run["surrogates"] else ""
        tested = f"{formula}{hidden}, testing {run['tested']}"
    else:
        tested = f"{run['case']} against {run['control']}, from the column {run['variables'][0]}"
    sizes, treatment = run["samples"], (run["test"] or run["fit"]).get("subjects", "unrelated")
    described = (
        f"{sizes['total']:,} from {count(sizes['subjects'], 'subject')}{_group_sizes(sizes['groups'])}"
    )
    described += "." if sizes["events"] is None else f", with {count(sizes['events'], 'event')}."
    if run["subject"] is None:
        described += " No column names the subjects, so the samples count as unrelated."
    elif sizes["subjects"] < sizes["total"] and treatment != "unrelated":
        described += f" The test takes the subjects, from the column {run['subject']}, as {treatment}."
    factors, n_aside = run["fit"].get("hidden_factors"), int(marked(markers, SET_ASIDE).sum())
    readings = {name: text for name, text in run["read_as"].items() if formula or name in run["covariates"]}
    return [
        ("Model", tested),
        ("Test", f"The markers are ranked by {run['method']}. P-values come from {named_test(run)}."),
        ("Samples", described),
        *(
            (f"{'Variable' if formula else 'Covariate'} {name}", f"Read as {text}.")
            for name, text in readings.items()
        ),
        *([] if readings else [("Covariates", "None.")]),
        *(
            [("Hidden factors", f"{factors['found']} found, {factors['adjusted_for']} adjusted for.")]
            if factors
            else []
        ),
        *_left_out(samples, run["left_out"], "Left out"),
        *[("Set aside", f"{count(n_aside, 'site')}, which rank last. The column Caution gives the reasons.")]
        * bool(n_aside),
    ]


def _group_sizes(sizes: Mapping[str, int]) -> str:
    return ": " * bool(sizes) + ", ".join(f"{label} ({size:,})" for label, size in sizes.items())


def _left_out(samples: PlottedSamples, by_reason: Mapping[str, Any], heading: str) -> list[tuple[str, str]]:
    names, rows = full_names(samples.cohort.obs), []
    for reason, ids in by_reason.items():
        more = f" and {len(ids) - _NAMED_SAMPLES:,} more" if len(ids) > _NAMED_SAMPLES else ""
        rows.append(
            (f"{heading}: {reason}", ", ".join(names.get(each, each) for each in ids[:_NAMED_SAMPLES]) + more)
        )
    return rows or [(heading, "No sample.")]
