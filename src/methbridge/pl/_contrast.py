"""What CDReg's contrastive term did to the samples' embeddings, as in Fig. 4d and e of its paper."""

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.pl._draw import plot
from methbridge.pl._style import CASE, CONTROL, MUTED, SLATE, density, jitter
from methbridge.pl.chart import Axis, Chart, Layer, categories, segments
from methbridge.tl import Comparison

_STAGES = {"start": "before", "end": "after"}
_MOST_DISTANCES = 20_000


def _table(result: Comparison, method: str | None) -> pd.DataFrame:
    name = next(iter(result.embeddings), None) if method is None else method
    if name not in result.embeddings:
        raise InputError(
            "Only cdreg has embeddings, and only where two subjects or more have both conditions."
        )
    table = result.embeddings[name].rename_axis("sample").reset_index()
    return table.assign(paired=table.groupby("subject")["is_case"].transform("nunique") == 2)


def _pairs(table: pd.DataFrame) -> np.ndarray:
    """The rows of the case and of the control, for every two such samples of one subject."""
    rows = table.reset_index()
    return (
        rows[rows["is_case"]].merge(rows[~rows["is_case"]], on="subject")[["index_x", "index_y"]].to_numpy()
    )


@plot
def embeddings(result: Comparison, *, method: str | None = None) -> Chart:
    """Plot the paired samples on CDReg's unit circle, before its contrastive term acts and after.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned.
    method
        Which method's embeddings to plot. By default it is the first that has any.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> result = mb.tl.discover(adata[:, :300], method="cdreg", case="case", control="control", folds=0)
    >>> ax = mb.pl.embeddings(result)
    """
    table, layers, ticks = _table(result, method), [], []
    radius, (cases, controls) = 1 + jitter(len(table), 0.15), _pairs(table).T
    names = table["sample"].astype(str).to_numpy(object)
    for offset, (stage, title) in zip((0, 2.4), _STAGES.items(), strict=True):
        x, y = table[f"{stage}_x"].to_numpy() * radius + offset, table[f"{stage}_y"].to_numpy() * radius
        ticks.append((x[[cases, controls]].mean(), title))
        layers.append(segments(x[cases], y[cases], x[controls], y[controls], MUTED, width=0.4))
        for role, colour, own in (
            ("case", CASE, np.unique(cases)),
            ("control", CONTROL, np.unique(controls)),
        ):
            label = None if offset else result.run[role][:24]
            layers.append(Layer("points", x[own], y[own], colour, label, 4, names=names[own], opacity=0.8))
    across = Axis(ticks=ticks, has_line=False)
    return Chart(across, Axis(ticks=[], has_line=False), layers, title="CDReg's embeddings", size=(6.4, 3.4))


@plot
def pair_distances(result: Comparison, *, method: str | None = None) -> Chart:
    """Plot the distances between CDReg's embeddings of a case and a control, as shares of the largest.

    Parameters
    ----------
    result
        What `mb.tl.compare` or `mb.tl.discover` returned.
    method
        Which method's embeddings to plot. By default it is the first that has any.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> result = mb.tl.discover(adata[:, :300], method="cdreg", case="case", control="control", folds=0)
    >>> ax = mb.pl.pair_distances(result)
    """
    table, rng, layers = _table(result, method), np.random.default_rng(0), []
    groups = {"one subject": _pairs(table)}
    for label, among in (("paired samples", table["paired"]), ("unpaired samples", ~table["paired"])):
        cases, controls = (np.flatnonzero(among & side) for side in (table["is_case"], ~table["is_case"]))
        if total := len(cases) * len(controls):
            case, control = np.divmod(
                rng.choice(total, min(total, _MOST_DISTANCES), replace=False), len(controls)
            )
            groups[label] = np.column_stack([cases[case], controls[control]])
    for (stage, title), colour, side in zip(_STAGES.items(), (SLATE, CASE), (-0.19, 0.19), strict=True):
        points = table[f"{stage}_x"].to_numpy() + 1j * table[f"{stage}_y"].to_numpy()
        largest = max(np.abs(points - point).max() for point in points) or 1
        for place, rows in enumerate(groups.values()):
            distances, y = np.abs(np.diff(points[rows])).T / largest, np.array([place + side])
            (x, (heights,)), (low, middle, high) = (
                density(distances),
                np.quantile(distances, [0.25, 0.5, 0.75]),
            )
            half = 0.17 * heights / (heights.max() or 1)
            layers += [
                Layer("band", x, y - half, colour, None if place else title, y_high=y + half, opacity=0.6),
                segments(low, y, high, y, width=1.5),
                Layer("points", np.array([middle]), y, size=5),
            ]
    across, up = Axis("Distance of a case from a control", (0, 1.02)), categories(groups, downwards=True)
    return Chart(across, up, layers, title="Distances in CDReg's embedding, with their quartiles")
