"""What the reports show of one marker table."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge import io, pl
from methbridge._runtime.errors import InputError, quiet
from methbridge._runtime.output import write_csv, write_parquet
from methbridge.cohort.marker_lists import effect_of, eligible, named_effects, stated_contrast
from methbridge.cohort.quality import full_names
from methbridge.cohort.record import record_of
from methbridge.cohort.site_ids import is_genome_wide
from methbridge.pl.chart import Chart
from methbridge.pl.marker_charts import (
    effect_scale,
    hazard_unit,
    is_placed,
    manhattan_chart,
    qq_chart,
    volcano_chart,
)
from methbridge.pl.plotted_samples import PlottedSamples, plotted_samples
from methbridge.report._genome import shown_part
from methbridge.report._locus_data import locus_charts
from methbridge.report._overview import analysis, doubts
from methbridge.report._tables import MOST_CONTRASTS, MOST_REGIONS, listed_rows, marker_table, region_table
from methbridge.tl import Comparison
from methbridge.tl.result_tables import SIGNIFICANT, is_partial

_PLAIN_ROWS, _TOP_SETS, _LABELS, _ANNOTATIONS = 25, 200, 8, 2


def marker_section(
    adata: AnnData,
    markers: pd.DataFrame,
    regions: pd.DataFrame | None,
    enrichment: pd.DataFrame | None,
    run: Mapping[str, Any],
) -> dict[str, Any]:
    """The content of `markers.html`. Its `data` are for the page's scripts."""
    whole = markers
    if is_genome_wide(whole.index):
        adata, markers = shown_part(adata, whole, regions)
    samples, own = plotted_samples(adata, markers), record_of(markers)
    rows, held = listed_rows(markers, len(whole))
    # The studies of a meta-analysis have effects too, but no p-values.
    contrasts = [name for name in named_effects(markers) if f"p_value[{name}]" in markers]
    has_one_effect = "effect" in markers or "delta_beta" in markers
    q_values, n_tests = eligible(whole, "q_value").to_numpy(), None
    if whole is not markers and not is_partial(whole):
        n_tests = int(eligible(whole, "p_value").count())
    shown: list[Any] = [None] if has_one_effect else contrasts[:MOST_CONTRASTS]
    all_sites_file = "markers.csv" if whole is markers else "markers.parquet"
    n_regions = 0 if regions is None else len(regions)
    groups = samples.labels[::-1] if samples.is_case_control else None
    return {
        "run": own,
        "groups": groups,
        "doubts": doubts(whole, run),
        "analysis": analysis(whole, samples),
        "best_effect": _best_effect(markers, groups),
        "effects": _effects_in_words(markers, groups, has_trait=samples.trait is not None),
        "adjusted_for": _adjusted_for(markers),
        "kind": samples.kind,
        "held": held,
        "verdicts": set(markers["verdict"].dropna().unique()) if "verdict" in markers else set(),
        "top": markers.iloc[:_PLAIN_ROWS].filter(["rank", "gene", "delta_beta", "p_value", "q_value"]),
        "n_sites": len(whole),
        "all_sites_file": all_sites_file,
        "n_selected": int(whole["selected"].sum()),
        "n_significant": int((q_values <= SIGNIFICANT).sum()) if not np.isnan(q_values).all() else None,
        "n_regions": None if regions is None else len(regions),
        "most_regions": MOST_REGIONS,
        "region_q_is_a_sites": regions is not None and "q_value" not in regions and "fdr" in regions,
        "gene_sets": None
        if enrichment is None
        else enrichment.head(_TOP_SETS).reset_index().to_dict("records"),
        "volcanoes": [volcano_chart(markers, name, _LABELS, (170, 110)) for name in shown],
        "manhattan": is_placed(markers).any() and manhattan_chart(markers, _LABELS, (330, 60), n_tests),
        "qq": qq_chart(whole),
        "heatmap": _heatmap(adata, markers),
        "samples": _sample_rows(samples),
        "search": "search" in own.get("fit", {}) and pl.hit_rates.chart(markers),
        "data": {
            "rows": rows.astype("uint32"),
            "markers": marker_table(markers.iloc[rows] if held else markers),
            "regions": region_table(regions.iloc[:MOST_REGIONS], effect_scale(markers))
            if regions is not None and n_regions
            else None,
            "loci": locus_charts(samples, markers, regions),
            "elsewhere": {
                "markers": held and all_sites_file,
                "regions": n_regions > MOST_REGIONS and "regions.csv",
            },
            "where": f" in {groups[0]}" if groups else "",
        },
    }


def _heatmap(adata: AnnData, markers: pd.DataFrame) -> Chart | None:
    covariates = [name for name in record_of(markers).get("covariates", ()) if name in adata.obs]
    # It refuses a table none of whose best sites was tested.
    with suppress(InputError):
        return pl.heatmap.chart(adata, markers, annotate=covariates[:_ANNOTATIONS], z_score=True)
    return None


def _sample_rows(samples: PlottedSamples) -> pd.DataFrame:
    """Each sample that was analysed, by the name in the sheet, with what it was tested for."""
    table = full_names(samples.cohort.obs).iloc[samples.rows].to_frame("Sample")
    if samples.labels:
        table["Group"] = np.array(samples.labels, object)[samples.groups]
    return pd.concat([table, samples.trait, samples.survival], axis=1)


def contrast_plots(result: Comparison | None) -> dict[str, Chart]:
    if result is None or not result.embeddings:
        return {}
    return {"embeddings": pl.embeddings.chart(result), "pair_distances": pl.pair_distances.chart(result)}


def write_markers(markers: pd.DataFrame, regions: pd.DataFrame | None, folder: Path) -> None:
    """A genome's sites would take gigabytes as text, so its CSV file has only the selected ones."""
    selected = markers.iloc[np.flatnonzero(markers["selected"].to_numpy())]
    if is_whole_genome := is_genome_wide(markers.index):
        write_parquet(markers, folder / "markers.parquet")
    write_csv(selected if is_whole_genome else markers, folder / "markers.csv")
    with quiet():
        if "score" in markers and selected["pos"].notna().any():
            io.write_bed(selected, folder / "markers.bed")
        if regions is not None:
            write_csv(regions, folder / "regions.csv")
            if regions["chrom"].notna().any():
                io.write_bed(regions, folder / "regions.bed")


def _best_effect(markers: pd.DataFrame, groups: tuple[str, ...] | None) -> str:
    """A clause on the first site, or nothing if it has no single effect."""
    best = markers.iloc[0]
    if pd.notna(ratio := best.get("hazard_ratio")):
        return f", with a hazard ratio of {ratio:.3g}{hazard_unit(markers)}"
    if pd.isna(change := best.get("delta_beta")) or not (groups or effect_of(markers)):
        return ""
    where = f"in {groups[0]}" if groups else f"({effect_of(markers)})"
    return f", whose beta is {abs(change):.2g} {'higher' if change > 0 else 'lower'} {where}"


def _effects_in_words(markers: pd.DataFrame, groups: tuple[str, ...] | None, *, has_trait: bool) -> str:
    scale, contrast = effect_scale(markers), stated_contrast(markers)
    if "hazard_ratio" in markers:
        return f"The table shows the hazard ratio, and the plots the {scale or 'log hazard ratio'}."
    if "effect" not in markers and "delta_beta" not in markers:
        return "p and q test all effects together." if "effect_scale" in markers else ""
    if groups:
        meaning = " minus ".join(groups)
    elif contrast:
        meaning = f"{'per unit' if has_trait else 'those'} of {contrast}"
    else:
        meaning = "as the table states them"
    adjusted = f", adjusted for {terms}" if (terms := _adjusted_for(markers)) else ""
    return f"The effect{scale and f' ({scale})'} and Δ beta are {meaning}{adjusted}."


def _adjusted_for(markers: pd.DataFrame) -> str:
    run = record_of(markers)
    has_factors = run.get("fit", {}).get("hidden_factors", {}).get("adjusted_for")
    terms = {"the covariates": run.get("covariates"), "the hidden factors": has_factors}
    return " and ".join(name for name, is_used in terms.items() if is_used)
