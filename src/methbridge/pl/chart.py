"""A plot as data. `mb.pl` draws it with matplotlib, and a report has the browser draw it.

All text is plain, and sizes are in points.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

INK = "#22272E"


class ColourScale(NamedTuple):
    """The colours run evenly from `low` to `high`. Only a scale with a title gets a colour bar."""

    colours: tuple[str, ...]
    low: float
    high: float
    title: str | None = None


@dataclass(frozen=True)
class Layer:
    """Marks of one kind and colour.

    - `points`, `line` and `curve`, which has both, go through `x` and `y`. If `y` is a matrix, each row
      is a series of its own, and a report keeps 255 levels of it.
    - A `band` reaches from `y` to `y_high`, and `boxes` also from `x` to `x_high`.
    - `cells` shows the matrix `y` on a `scale`. Its first row and column lie at 0.
    - A `rule` crosses the plot at the one value that `x` or `y` has.

    `names` tell what each point, box, cell, row of a matrix or column of cells is. Where these are sites,
    `rows` has their rows in the marker table.
    """

    kind: Literal["points", "line", "curve", "band", "boxes", "cells", "rule"]
    x: NDArray[Any]
    y: NDArray[Any]
    colour: str = INK
    label: str | None = None
    size: float = 3
    dashed: bool = False
    y_high: NDArray[Any] | None = None
    x_high: NDArray[Any] | None = None
    rows: NDArray[Any] | None = None
    names: NDArray[Any] | None = None
    width: float = 0.7
    opacity: float | None = None
    marker: Literal["o", "s", "|"] = "o"
    scale: ColourScale | None = None

    def __post_init__(self) -> None:
        vars(self)["opacity"] = self.opacity or (0.15 if self.kind == "band" else 1)


class PointLabel(NamedTuple):
    """Text on one `side` of a point. If it is moved further by `offset`, a line leads to the point."""

    x: float
    y: float
    text: str
    side: Literal["left", "right", "centre"]
    offset: tuple[float, float] | None = None
    colour: str = INK


@dataclass(frozen=True)
class Axis:
    """`ticks` has the text for each position. Without them, numbers are chosen and shown in the `unit`."""

    title: str = ""
    limits: tuple[float | None, float | None] | None = None
    ticks: Sequence[tuple[float, str]] | None = None
    is_log: bool = False
    unit: Literal["percent", "whole"] | None = None
    has_line: bool = True


@dataclass(frozen=True)
class Chart:
    """`message` stands in the middle of a chart that has nothing to show.

    `beside` is a narrow second panel on the same vertical axis. `size` is in inches.
    """

    x: Axis
    y: Axis
    layers: list[Layer]
    labels: list[PointLabel] = field(default_factory=list)
    message: str | None = None
    title: str = ""
    size: tuple[float, float] = (6.4, 4.4)
    beside: "Chart | None" = None


def rule(*, x: float | None = None, y: float | None = None, **style: Any) -> Layer:
    across, up = (np.array([] if each is None else [each], float) for each in (x, y))
    return Layer("rule", across, up, **{"dashed": True, **style})


def segments(x0: Any, y0: Any, x1: Any, y1: Any, colour: str = INK, **style: Any) -> Layer:
    """Separate straight lines, each from `x0`, `y0` to `x1`, `y1`."""
    x0, y0, x1, y1, gaps = np.broadcast_arrays(x0, y0, x1, y1, [np.nan])
    x, y = (np.column_stack([first, last, gaps]).ravel() for first, last in ((x0, x1), (y0, y1)))
    return Layer("line", x, y, colour, **style)


def boxes(x0: Any, y0: Any, x1: Any, y1: Any, colour: str, **style: Any) -> Layer:
    x0, y0, x1, y1 = np.broadcast_arrays(*np.atleast_1d(x0, y0, x1, y1))
    return Layer("boxes", x0, y0, colour, x_high=x1, y_high=y1, **style)


def cells(values: NDArray[Any], scale: ColourScale, **style: Any) -> Layer:
    shown = np.clip(values, scale.low, scale.high)
    return Layer("cells", np.arange(values.shape[1]), shown, scale=scale, **style)


def categories(names: Any, title: str = "", *, downwards: bool = False, **more: Any) -> Axis:
    """An axis with a name at 0, 1, 2 and so on."""
    ticks = [(float(at), str(name)) for at, name in enumerate(names)]
    low, high = -0.6, len(ticks) - 0.4
    return Axis(title, (high, low) if downwards else (low, high), ticks, **more)
