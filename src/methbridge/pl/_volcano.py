"""Effect size against significance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.contract import KEY
from methbridge.cohort.marker_lists import eligible, named_effects, stated_contrast
from methbridge.cohort.scale import SCALE_NAMES
from methbridge.pl._style import (
    CASE,
    CONTROL,
    MUTED,
    axes,
    legend_above,
    mark_significance,
    minus_log10,
    number_best,
    plain,
    visible,
)


def volcano(
    markers: pd.DataFrame, *, contrast: str | None = None, n_labels: int = 5, ax: Axes | None = None
) -> Axes:
    """Plot a marker table's effects against its p-values, with the best sites numbered by rank.

    The axis has `delta_beta` if the effect is one on the mean, and the colours follow `effect`. Of a table
    with several effects, name the `contrast` to plot, such as `"III vs I"`.
    """
    markers = _one_contrast(markers, contrast)
    ax, effect, height = (
        axes(ax),
        markers.get("effect", markers.get("delta_beta")),
        minus_log10(eligible(markers, "p_value")),
    )
    scale = plain(markers["effect_scale"].iloc[0]) if "effect_scale" in markers else ""
    tested = plain(stated_contrast(markers) or "")
    on_betas = "delta_beta" in markers and scale in ("", *SCALE_NAMES.values())
    delta, rising = (markers["delta_beta"] if on_betas else effect).to_numpy(), (effect >= 0).to_numpy()
    run = markers.attrs.get(KEY, {})
    where = f" in {plain(run['case'])}" if "case" in run else ""
    selected = markers["selected"].to_numpy(dtype=bool)
    for shown, colour, label in (
        (~selected, MUTED, "not selected"),
        (selected & rising, CASE, f"selected, higher{where}"),
        (selected & ~rising, CONTROL, f"selected, lower{where}"),
    ):
        size = 3 if colour == MUTED or selected.sum() > 2000 else 4.5
        label = f"{label} ({shown.sum():,})"
        ax.plot(
            *visible(delta, height, shown), "o", ms=size, mew=0, color=colour, label=label, rasterized=True
        )

    mark_significance(ax, markers)
    number_best(ax, markers, delta, height, n_labels)
    reach = 1.08 * np.fmax.reduce(np.abs(delta), initial=1e-9)
    measure = (
        ("Adjusted Δβ" if run.get("covariates") else "Δβ") if on_betas else scale[:1].upper() + scale[1:]
    )
    ax.set(
        xlim=(-reach, reach),
        xlabel=f"{measure} ({tested})" if tested and "hazard_ratio" not in markers else measure,
        ylabel="−log10 p",
    )
    legend_above(ax, 2)
    return ax


def _one_contrast(markers: pd.DataFrame, contrast: str | None) -> pd.DataFrame:
    if contrast is None and ("effect" in markers or "delta_beta" in markers):
        return markers
    if f"effect[{contrast}]" not in markers:
        names = named_effects(markers)
        raise InputError(
            f"Give as contrast= one of this table's effects: {listing(names, 12) or 'it has none'}."
        )
    own = {kind: markers[f"{kind}[{contrast}]"] for kind in ("effect", "delta_beta")}
    own["p_value"], own["q_value"] = (
        eligible(markers, f"{kind}[{contrast}]") for kind in ("p_value", "q_value")
    )
    return markers[["rank", "effect_scale"]].assign(**own, contrast=contrast, selected=own["q_value"] <= 0.05)
