"""A chart on matplotlib's axes. matplotlib is loaded only to draw, so that reports need not wait for it."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, cast

import numpy as np

from methbridge.pl.chart import INK, Axis, Chart, Layer, PointLabel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Given = ParamSpec("Given")
_SHARED_DOCS = """
ax
    The matplotlib axes to draw on. By default a new figure is made.

Returns
-------
The axes that were drawn on.

Examples
"""
_LEGEND: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False, "fontsize": 8}
_LEGEND |= {"borderaxespad": 0, "columnspacing": 1, "handletextpad": 0.4}
_SIDES = {"left": (-4, "right"), "right": (4, "left"), "centre": (0, "center")}


class Plot(Protocol[Given]):
    chart: Callable[Given, Chart]

    def __call__(self, *arguments: Any, ax: Axes | None = None, **options: Any) -> Axes: ...


def plot(define: Callable[Given, Chart]) -> Plot[Given]:
    """Make a public plot of a function that returns a chart. The function stays at hand as `.chart`."""

    @wraps(define)
    def drawn(*arguments: Any, **options: Any) -> Axes:
        ax = options.pop("ax", None)
        return draw(define(*arguments, **options), ax)

    ax = inspect.Parameter("ax", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="Axes | None")
    given = inspect.signature(define).parameters.values()
    vars(drawn).update(chart=define, __signature__=inspect.Signature([*given, ax], return_annotation="Axes"))
    # Sphinx would follow it, and match this signature against the source, which has no `ax`.
    del vars(drawn)["__wrapped__"]
    drawn.__doc__ = (inspect.getdoc(define) or "").replace("\n\nExamples\n", _SHARED_DOCS)
    return cast(Plot[Given], drawn)


def draw(chart: Chart, ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        figure, ax = plt.subplots(figsize=chart.size, layout="constrained")
        if window := figure.canvas.manager:
            # The window's title is the file name that its button for saving offers.
            window.set_window_title(re.sub(r"\W+", "_", chart.title).strip("_")[:80])
    width = ax.bbox.width * 72 / ax.figure.dpi
    _panel(chart, ax, width * (0.8 if chart.beside else 1))
    handles, names = ax.get_legend_handles_labels()
    if chart.beside:
        beside = ax.inset_axes((1.04, 0, 0.2, 1), sharey=ax)
        _panel(chart.beside, beside, width * 0.2)
        beside.spines["left"].set_visible(False)
        beside.tick_params(left=False, labelleft=False)
    n_rows = 0
    if names:
        widths = [28 + 4.2 * len(name) for name in names]
        n_columns = len(names) if sum(widths) < width else max(int(1.1 * width / max(widths)), 1)
        for line in ax.legend(handles, names, ncols=n_columns, **_LEGEND).get_lines():
            line.set_alpha(1)
        n_rows = -(-len(names) // n_columns)
    title = textwrap.fill(_plain(chart.title), max(int(width / 5.2), 20))
    ax.set_title(title, loc="left", fontsize=10, pad=8 + 12.5 * n_rows)
    return ax


def _plain(text: object) -> str:
    """Users' text, kept from being read as a formula."""
    return str(text).replace("$", r"\$")


def _panel(chart: Chart, ax: Axes, width: float) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    for order, layer in enumerate(chart.layers):
        _layer(layer, ax, 1 + order / len(chart.layers))
    for label in chart.labels:
        _label(label, ax)
    if chart.message:
        ax.text(0.5, 0.5, _plain(chart.message), ha="center", transform=ax.transAxes)
    _axis(chart.x, ax, "x")
    _axis(chart.y, ax, "y")
    if ticks := chart.x.ticks:
        longest = max(len(line) for _, text in ticks for line in text.split("\n"))
        ax.tick_params("x", labelrotation=90 if longest > 2 and 6.2 * longest * len(ticks) > width else 0)
    ax.minorticks_off()


def _layer(layer: Layer, ax: Axes, order: float) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import LinearSegmentedColormap

    # matplotlib leaves a label out of the legend if it begins with an underscore.
    label = layer.label and re.sub("^_", " _", _plain(layer.label))
    style: dict[str, Any] = {"color": layer.colour, "label": label, "alpha": layer.opacity, "zorder": order}
    line: dict[str, Any] = {**style, "lw": layer.width, "ls": "--" if layer.dashed else "-"}
    x, y = layer.x, layer.y
    if scale := layer.scale:
        colours = LinearSegmentedColormap.from_list("", scale.colours)
        image = ax.imshow(y, colours, vmin=scale.low, vmax=scale.high, aspect="auto", interpolation="nearest")
        if scale.title:
            bar = ax.figure.colorbar(image, ax.inset_axes((1.02, 0.1, 0.025, 0.6)), label=_plain(scale.title))
            bar.ax.tick_params(labelsize=8)
    elif layer.x_high is not None and layer.y_high is not None:
        corners = np.array([(x, y), (layer.x_high, y), (layer.x_high, layer.y_high), (x, layer.y_high)])
        ax.add_collection(PolyCollection(list(corners.transpose(2, 0, 1)), lw=0, **style))
        ax.autoscale_view()
    elif layer.y_high is not None:
        ax.fill_between(x, y, layer.y_high, lw=0, **style)
    elif layer.kind == "rule":
        (ax.axvline if len(x) else ax.axhline)([*x, *y][0], **line)
    else:
        if y.ndim == 2:
            gap = ((0, 0), (0, int(layer.kind != "points")))
            x, y = (
                np.pad(each.astype(float), gap, constant_values=np.nan).ravel()
                for each in np.broadcast_arrays(x, y)
            )
        (drawn,) = ax.plot(x, y, ms=layer.size, mew=0.8 * (layer.marker == "|"), **line)
        if layer.kind == "points":
            drawn.set(linestyle="", marker=layer.marker, rasterized=len(x) > 5000)
        elif layer.kind == "curve":
            # A perfect score lies on the edge.
            drawn.set(marker="s" if layer.dashed else "o", linewidth=1.3, clip_on=False)


def _label(label: PointLabel, ax: Axes) -> None:
    gap, alignment = _SIDES[label.side]
    line = {"arrowstyle": "-", "lw": 0.5, "color": INK, "shrinkA": 0, "shrinkB": 2}
    ax.annotate(
        _plain(label.text),
        (label.x, label.y),
        label.offset or (gap, 0),
        textcoords="offset points",
        arrowprops=line | {"relpos": (float(label.side == "left"), 0.5)} if label.offset else None,
        bbox={"fc": "#FFFFFFB0", "lw": 0, "pad": 0.5} if label.offset else None,
        in_layout=False,
    ).set(fontsize=8, color=label.colour, ha=alignment, va="center")


def _axis(axis: Axis, ax: Axes, name: str) -> None:
    from matplotlib import ticker

    drawn, edge = (ax.xaxis, "bottom") if name == "x" else (ax.yaxis, "left")
    drawn.set_label_text(_plain(axis.title))
    if axis.is_log:
        ax.set(**{f"{name}scale": "log"})
    if axis.ticks is not None:
        texts = [_plain(text) for _, text in axis.ticks]
        drawn.set_ticks([at for at, _ in axis.ticks], texts, fontsize=7 if len(texts) > 12 else 9)
    elif axis.unit == "percent":
        drawn.set_major_formatter(ticker.PercentFormatter(1))
    elif axis.unit == "whole":
        drawn.set(
            major_locator=ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True), major_formatter="{x:,.0f}"
        )
    if axis.limits:
        ax.set(**{f"{name}lim": axis.limits})
    if not axis.has_line:
        ax.spines[edge].set_visible(False)
        drawn.set_tick_params(length=0)
