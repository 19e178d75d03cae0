"""The result folder of preprocessing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from methbridge import io, pl, pp
from methbridge._runtime.errors import InputError
from methbridge._runtime.output import write_csv
from methbridge._runtime.result_files import QC_FILES
from methbridge._runtime.results import written_folder
from methbridge.cohort.contract import metadata, steps
from methbridge.cohort.names import find_column
from methbridge.cohort.quality import QC_FAILED, failure_causes, full_names, measures_quality, own_names
from methbridge.cohort.sites import EXTREME_DEPTH, marked
from methbridge.illumina.chips import chip_positions
from methbridge.illumina.controls import CONVERSION, RATIOS
from methbridge.matrix.blocks import MatrixView
from methbridge.pl.components import associations, associations_chart, pca_chart
from methbridge.pp.components import Components, overview_components, standing_apart
from methbridge.pp.sample_quality import measures
from methbridge.report._html import write_page
from methbridge.report._methods import quality_paragraph
from methbridge.report._provenance import Inputs, provenance, sample_checks
from methbridge.study.columns import as_text

_APART = "stands apart from the others on the first two principal components"


def write_qc(
    checked: AnnData,
    clean: AnnData,
    folder: str | Path,
    *,
    condition: str = "condition",
    inputs: Inputs | None = None,
    notes: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write the clean cohort, `samples.csv`, `removed.csv`, `run.json` and `qc.html`, all or none.

    The cohort goes to `cohort.h5ad`, or if it lies on disk to `cohort.zarr`.

    Parameters
    ----------
    checked
        The cohort as it was read, after `mb.pp.qc`.
    clean
        What the later steps have made of it.
    condition
        The column of `obs` that colours the plots, if there is one.
    folder, inputs, notes, force
        As for `mb.report.write_discovery`.

    Returns
    -------
    The path of the report, which is one HTML file that works offline.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> mb.pp.qc(adata)
    >>> mb.report.write_qc(adata, mb.pp.filter_samples(adata, copy=True), "quality").name
    'qc.html'
    """
    folder = Path(folder).expanduser()
    if "qc_problems" not in checked.obs:
        raise InputError("The first cohort must have been through mb.pp.qc.")
    removed = pp.removed(clean)
    record: dict[str, Any] = {
        "samples": {"read": checked.n_obs, "kept": clean.n_obs},
        "sites": {"read": checked.n_vars, "kept": clean.n_vars},
        **{name: metadata(clean)[name] for name in ("platform", "genome")},
        **provenance(clean, inputs, notes),
        "sample_checks": sample_checks(_with_removals(checked, clean, removed), notes),
    }
    group, components = find_column(checked.obs, condition, "Sample_Group"), overview_components(checked)
    samples = checked.obs.assign(
        kept=checked.obs_names.isin(clean.obs_names), stands_apart=standing_apart(components)
    )
    plots, checks = _plots(checked, clean, group, components), record["sample_checks"]
    checks["samples"] += [
        {"sample": sample, "name": name, "problem": _APART, "failed": False, "swapped": False}
        for sample, name in full_names(samples)[samples["stands_apart"] & samples["kept"]].items()
        if samples["qc_problems"].isna()[sample]
    ]
    record["checks_not_run"] = _checks_not_run(checked, plots)
    with written_folder(folder, QC_FILES, record, force=force) as stage:
        io.write(clean, stage / ("cohort.zarr" if MatrixView.of(clean).on_disk else "cohort.h5ad"))
        write_csv(
            samples.drop(columns="sample", errors="ignore").rename_axis("sample"), stage / "samples.csv"
        )
        write_csv(removed, stage / "removed.csv")
        write_page(
            "quality.html",
            stage / "qc.html",
            run=record,
            plots=plots,
            condition=_restating(checked.obs, group),
            methods=quality_paragraph(record, removed),
            arrays=_array_section(checked),
            reads=_read_section(checked, group),
            limits=measures(checked),
        )
    return folder / "qc.html"


def _with_removals(checked: AnnData, clean: AnnData, removals: pd.DataFrame) -> AnnData:
    """The samples, of which those count as failed that are gone, whichever step removed them."""
    removed, obs = removals.query("kind == 'sample'")["reason"], checked.obs.copy()
    causes = failure_causes(obs).combine_first(removed[~removed.index.duplicated()]).reindex(obs.index)
    obs[QC_FAILED] = causes.fillna("removed").where(~obs.index.isin(clean.obs_names))
    return AnnData(obs=obs)


def _plots(checked: AnnData, clean: AnnData, color: str | None, components: Components) -> dict[str, Any]:
    """Those that the cohort has the data for."""
    obs, check = checked.obs, [step for step in steps(checked) if step["step"] == "qc"][-1]
    p_values, has_sex = associations(obs, components), "sex_score" in obs and obs["sex_score"].notna().any()
    return {
        "detection": "qc_undetected" in obs and pl.detection.chart(checked),
        "depth": "coverage" in checked.layers and pl.depth.chart(checked, color=color),
        "missingness": pl.missingness.chart(checked),
        "densities": replace(pl.densities.chart(checked, color=color), title="Betas as read"),
        "densities_after": replace(pl.densities.chart(clean, color=color), title="Betas after cleaning"),
        "pca": pca_chart(obs, components, color),
        "covariates": len(p_values) and associations_chart(p_values),
        "sex": has_sex and pl.sex.chart(checked),
        "genotypes": check["genotypes"] and pl.genotypes.chart(checked, subject=check["subject"]),
    }


def _restating(obs: pd.DataFrame, group: str | None) -> list[str]:
    """The column of groups, and those that part the samples in just the same way."""
    if group is None:
        return []
    codes = {str(name): pd.factorize(as_text(obs[name]))[0] for name in obs if not measures_quality(name)}
    own = pd.factorize(as_text(obs[group]))[0]
    return [name for name, each in codes.items() if own.any() and (each == own).all()]


def _checks_not_run(checked: AnnData, plots: dict[str, Any]) -> dict[str, list[str]]:
    """By what they need and the cohort lacks."""
    obs, is_array = checked.obs, "coverage" not in checked.layers
    has = {name for name in obs if obs[name].notna().any()}
    checks = (
        ("detection", is_array and "qc_undetected" not in has, "IDATs or detection p-values"),
        ("signal intensity", is_array and "qc_intensity" not in has, "IDATs"),
        (
            "bisulfite conversion",
            CONVERSION not in has,
            "IDATs"
            if is_array and "qc_intensity" not in has
            else "conversion controls or calls outside CpGs",
        ),
        ("sex", not plots["sex"], "enough sites on X"),
        ("sample swaps", not plots["genotypes"], "an array's SNP probes"),
        ("contamination", "qc_contamination" not in has, "an array's SNP probes"),
    )
    lacking: dict[str, list[str]] = {}
    for check, is_skipped, need in checks:
        if is_skipped:
            lacking.setdefault(need, []).append(check)
    return lacking


def _read_section(checked: AnnData, group: str | None) -> dict[str, Any] | None:
    """For a cohort with read counts: each sample's figures, and each group's medians."""
    if "coverage" not in checked.layers:
        return None
    obs = checked.obs
    figures = obs.reindex(columns=["qc_coverage", "qc_covered_sites", CONVERSION]).astype(float)
    groups = pd.Series("all", obs.index) if group is None else as_text(obs[group]).fillna("no label")
    by_group = figures.groupby(groups)
    medians = by_group.median().assign(
        n=by_group.size(), low=by_group["qc_coverage"].min(), high=by_group["qc_coverage"].max()
    )
    return {
        "groups": medians.rename_axis("group").reset_index().to_dict("records"),
        "samples": figures.assign(name=own_names(obs), group=groups).to_dict("records"),
        "has_conversion": figures[CONVERSION].notna().any(),
        "extreme": int(marked(checked.var, EXTREME_DEPTH).sum()),
    }


def _array_section(checked: AnnData) -> dict[str, Any] | None:
    """For a cohort that was read from IDATs."""
    obs = checked.obs
    if "qc_intensity" not in obs:
        return None
    shown = {
        name: each for name, each in measures(checked).items() if name in obs and obs[name].notna().any()
    }
    places, has_controls = (
        chip_positions(obs),
        any(each.limit and name in obs for name, each in RATIOS.items()),
    )
    cells = {
        name: [("–" if pd.isna(value) else each.shown(value), each.is_past(value)) for value in obs[name]]
        for name, each in shown.items()
    }
    table = places.assign(name=own_names(obs), cells=list(zip(*cells.values(), strict=True)))
    is_placed = places.notna().all(axis=1).any()
    return {
        "measures": shown,
        "rows": table.sort_values(["chip", "position"]).to_dict("records"),
        "chips": {name: pl.chips.chart(checked, measure=name) for name in shown if is_placed},
        "controls": has_controls and pl.control_metrics.chart(checked),
    }
