"""Effect size against significance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methbridge.cohort.contract import KEY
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


def volcano(markers: pd.DataFrame, *, n_labels: int = 5, ax: Axes | None = None) -> Axes:
    """Plot a marker table's `delta_beta` against its p-values, with the best sites numbered by rank."""
    ax = axes(ax)
    run = markers.attrs.get(KEY, {})
    case, control = plain(run.get("case", "case")), plain(run.get("control", "control"))
    delta, height = markers["delta_beta"].to_numpy(), minus_log10(markers["p_value"])
    selected = markers["selected"].to_numpy(dtype=bool)
    for shown, colour, label in (
        (~selected, MUTED, "not selected"),
        (selected & (delta >= 0), CASE, f"selected, higher in {case}"),
        (selected & (delta < 0), CONTROL, f"selected, lower in {case}"),
    ):
        size = 3 if colour == MUTED or selected.sum() > 2000 else 4.5
        label = f"{label} ({shown.sum():,})"
        ax.plot(
            *visible(delta, height, shown), "o", ms=size, mew=0, color=colour, label=label, rasterized=True
        )

    mark_significance(ax, markers)
    number_best(ax, markers, delta, height, n_labels)
    reach = 1.08 * np.fmax.reduce(np.abs(delta), initial=1e-3)
    ax.set(xlim=(-reach, reach), xlabel=f"Difference in mean beta ({case} − {control})", ylabel="−log10 p")
    legend_above(ax, 2)
    return ax
